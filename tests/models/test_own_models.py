"""A user's own module. The example is searched in test_docs.py, and on a cluster in test_cluster.py."""

import pytest
import torch

import amc
from amc import cluster
from amc.errors import UserError
from amc.models import own
from amc.models.probing import capture_obstacle
from tune import search

TEMPLATE = """\
import random
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, classes, length, width=4):
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(2 * length, width), nn.LazyLinear(classes))

    def forward(self, x):
        return {}
"""


def write(folder, body="self.layers(x)"):
    (folder / "net.py").write_text(TEMPLATE.format(body), encoding="utf-8-sig", newline="\r\n")
    return f"{folder}/net.py:Net"


@pytest.mark.parametrize(
    ("body", "space", "cause"),
    [
        ("self.layer(x)", "", r"\(5, 2, 32\) in net.py, line 11, `return self.layer\(x\)`: AttributeError"),
        ("self.layers(x", "", "in net.py, line 11, .*SyntaxError"),
        ("self.layers(x)[:, :2]", "", r"logits of shape \(5, 3\) for frames of shape \(5, 2, 32\), not \(5, 2\)"),
        ("self.layers(x).detach()", "", "does not require grad"),
        ("self.layers(x)", "widht = [8]", "Did you mean width"),
        ("self.layers(x)", "width = [-1, -2]", "No draw from the space works"),
    ],
)
def test_a_mistake_is_reported_before_ray_is_needed(body, space, cause, toy, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "connect", lambda: pytest.fail("Ray was asked for"))
    (tmp_path / "space.toml").write_text(space or "lr = [0.01]")
    with pytest.raises(UserError, match=cause):
        search(write(tmp_path, body), toy, tmp_path / "run", space=tmp_path / "space.toml")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("body", "capturable", "bfloat16"),
    [
        ("self.layers(x)", True, True),
        ("self.layers(x if x.sum() > 0 else -x)", False, True),
        ("self.layers(x * random.random())", False, True),
        ("self.layers(x * torch.tensor(2.0, device=x.device))", False, True),
        ("self.layers(x * x.new_tensor([2.0]))", False, True),
        ("self.layers(x[:, [1, 0]])", False, True),
        ("self.layers(x[:, :, None][..., 0, :] * torch.as_tensor(x))", True, True),
        ("self.layers(x) * torch.linalg.inv((x @ x.mT).float() + torch.eye(2, device=x.device)).sum()", False, True),
        ("self.layers(x) * torch.linalg.eigh((x @ x.mT).float())[0].sum()", False, True),
        ("self.layers(x) * torch.linalg.norm(x)", True, True),
        ("self.layers(x if self.training or x.sum() > 0 else -x)", False, True),
        ("torch.fft.fft(self.layers(x)).abs() + torch.complex(*[self.layers(x)] * 2).abs()", True, False),
    ],
)
def test_the_fast_path_is_taken_where_the_module_allows_it(body, capturable, bfloat16, tmp_path):
    network = amc.Classifier(own.adopt(write(tmp_path, body)), {}, 32, "abc").network
    assert (network.capture_obstacle is None, network.takes_bfloat16) == (capturable, bfloat16)


def test_state_that_a_graph_would_lose_or_share_is_found():
    class Smoothed(torch.nn.BatchNorm1d):
        def forward(self, x):
            self.running_mean = 0.9 * self.running_mean + 0.1 * x.mean((0, 2))
            return x - self.running_mean[:, None]

    assert "replaces a buffer" in capture_obstacle(Smoothed(2), (2, 2, 8))
    assert "cuDNN" in capture_obstacle(torch.nn.LSTM(8, 4, 2, dropout=0.5), (2, 2, 8))
    assert capture_obstacle(torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.LSTM(8, 4, 2)), (2, 2, 8)) is None
