"""The optimisers and the impairments that every model's recipe has."""

import numpy as np
import pytest
import torch
from helpers import build, quick, tiny_spec, trained
from hypothesis import given
from hypothesis import strategies as st
from signals import dataset_of, noisy, qam
from torch.testing import assert_close

from amc.data.splits import Split
from amc.dsp.signals import as_complex
from amc.models import MODELS
from amc.models.base import IMPAIRMENTS, Config
from amc.models.layers.common import unit_power
from amc.training.augmentation import augment
from amc.training.harmless import harmless
from amc.training.optimizers import hidden_matrices
from amc.training.optimizers.muon import Muon

BARE = {"flip": False, "rotate": "none"}


@quick
@given(st.integers(8, 40), st.integers(3, 20))
def test_muon_is_torchs_and_takes_convolutions(rows, columns):
    torch.manual_seed(0)
    start = torch.randn(2, rows, columns, 3)
    ours, theirs = [each.clone() for each in start], [each.flatten(1).clone() for each in start]
    optimizers = (
        Muon(ours, torch.tensor(0.1), 0.3, torch.float32),
        torch.optim.Muon(theirs, 0.1, 0.3, adjust_lr_fn="match_rms_adamw"),
    )
    for gradients in torch.randn(4, *start.shape):
        for mine, other, gradient in zip(ours, theirs, gradients, strict=True):
            mine.grad, other.grad = gradient.clone(), gradient.flatten(1).clone()
        for optimizer in optimizers:
            optimizer.step()
    assert_close(torch.stack(ours).flatten(2), torch.stack(theirs), atol=0.01, rtol=0)  # Torch's works in bfloat16.


@pytest.mark.parametrize("model", MODELS)
def test_muon_takes_hidden_matrices_of_every_model_and_never_the_last_layer(model):
    classifier = build(model, 32, 11)
    hidden = hidden_matrices(classifier)
    assert sum(each.numel() for each in hidden) > 0.1 * classifier.parameter_count
    assert not [each for each in hidden if len(each) == 11]


def test_a_model_learns_with_muon(feed):
    muon, adamw = (trained(tiny_spec(4, optimizer=name), feed).history[-1] for name in ("muon", "adamw"))
    assert muon.val_accuracy > 0.6 and muon.train_loss != adamw.train_loss


@pytest.mark.parametrize("name", IMPAIRMENTS)
def test_an_impairment_changes_frames_and_leaves_them_normalised(name):
    torch.manual_seed(0)
    iq = unit_power(torch.randn(400, 2, 64))
    changed = augment(iq, Config(**BARE, **{name: 0.1}))
    share = ((changed - iq).abs().amax((1, 2)) > 1e-5).float().mean()
    assert share == pytest.approx(1 if name.endswith("offset") else 0.5, abs=0.1)
    assert_close(changed, unit_power(changed))


def test_impairments_have_the_sizes_that_are_asked_for():
    torch.manual_seed(0)
    carrier = torch.tensor([1.0, 0])[:, None].expand(500, 2, 1024)
    x = as_complex(augment(carrier, Config(**BARE, carrier_offset=0.02)))
    offsets = (x[:, 1] * x[:, 0].conj()).angle() / (2 * torch.pi)
    assert [offsets.min(), offsets.max()] == pytest.approx([-0.02, 0.02], abs=1e-3)
    noise = as_complex(augment(carrier, Config(**BARE, added_noise=0.5, normalize=False)) - carrier).std(1)
    assert [noise[noise > 0].min(), noise.max()] == pytest.approx([0.05, 0.5], rel=0.1)


def test_a_carrier_offset_is_left_out_where_classes_differ_in_their_carrier(tmp_path):
    rng, time = np.random.default_rng(0), np.arange(128)
    offsets = [("low", -0.012), ("high", 0.012)] * 200
    rows = [(noisy(rng, qam(rng, 4) * np.exp(2j * np.pi * f * time), 20), name, 20) for name, f in offsets]
    dataset = dataset_of(tmp_path, rows)
    train = Split().ids(dataset)["train"]
    assert harmless({}, dataset, train)["carrier_offset"] == 0 and "added_noise" not in harmless({}, dataset, train)
    assert harmless({"carrier_offset": 0.01}, dataset, train)["carrier_offset"] == 0.01


def test_adamw_takes_the_steps_of_torchs_class():
    from amc.training.optimizers.adamw import AdamW

    torch.manual_seed(0)
    ours = [torch.randn(size, requires_grad=True) for size in ((4,), (3, 5), (2, 2))]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    groups = [{"params": theirs[1:]}, {"params": theirs[:1], "weight_decay": 0}]
    optimizers = AdamW(ours, torch.tensor(0.1), 0.3), torch.optim.AdamW(groups, 0.1, weight_decay=0.3)
    for _ in range(3):
        for mine, other in zip(ours[:2], theirs, strict=False):  # The last one gets no gradient.
            mine.grad = other.grad = torch.randn_like(mine)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)
