"""Data-parallel training."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
import torch
import torch.distributed as dist
from helpers import TINY, tiny_spec, wait_for
from torch import nn
from torch.testing import assert_close

from amc.data.batches import Feed
from amc.data.dataset import Dataset
from amc.errors import UserError
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.training.peers import ALONE, Peers
from tune import search


def observe(path, peers):
    """Train a model without BatchNorm, with a batch and splits that the workers cannot share evenly."""
    feed, counted = Feed(Dataset(path), torch.device("cpu")), []
    spec = tiny_spec(2, model="fct", batch_size=25, augment=False, dropout=0, lr=1e-3)
    training = Training(replace(spec, val_frames=101), feed, Lane(feed.device), peers=peers)
    training.classifier.network.transformer.head[0] = nn.Identity()
    blocks = feed.blocks
    feed.blocks = lambda ids, weights: (counted.append(ids[weights > 0]), blocks(ids, weights))[1]
    training.advance()
    gradients = [p.grad.numpy().copy() for p in training.classifier.parameters()]
    training.run()
    return gradients, counted, training.history


def observe_as_worker(path, rank, rendezvous):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{rendezvous}", rank=rank, world_size=2)
    return observe(path, Peers(rank, 2))


def test_two_workers_match_one(precision, toy, tmp_path):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        first, second = pool.map(observe_as_worker, [toy.path] * 2, range(2), [tmp_path / "rendezvous"] * 2)
    gradients, counted, history = observe(toy.path, ALONE)
    # bfloat16 rounds each worker's sum to eight bits, so its error goes with a gradient's largest entry.
    exact, largest = precision == "float32", max(abs(gradient).max() for gradient in gradients)
    assert_close(first[0], gradients, atol=1e-6 if exact else largest / 2**7, rtol=1e-4)
    assert_close(first[0], second[0], atol=0, rtol=0)
    for epoch in range(2):
        together = np.concatenate([first[1][epoch], second[1][epoch]])
        assert sorted(together) == sorted(counted[epoch]) == sorted(set(together))
        assert first[2][epoch].val_accuracy == second[2][epoch].val_accuracy
        assert first[2][epoch].val_accuracy == pytest.approx(history[epoch].val_accuracy, abs=0 if exact else 0.05)
        assert first[2][epoch].train_loss == pytest.approx(history[epoch].train_loss, rel=1e-3 if exact else 2e-2)


@pytest.mark.slow
def test_a_pruned_trial_frees_its_workers(toy, tmp_path):
    import ray

    (tmp_path / "space.toml").write_text("search_recipe = false\nlr = [1e-9]")
    run = search("ctgnet", toy, tmp_path / "run", space=tmp_path / "space.toml", epochs=16, settings=TINY, workers=2)
    assert list(run.trials.status) == ["complete", "pruned"]
    assert run.summary["test_accuracy"] > 0.6
    wait_for(lambda: ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"], 30)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"workers": 5000, "settings": {"batch_size": 10000}}, "needs 5000"), ({"workers": 100}, "under two frames")],
)
@pytest.mark.slow
def test_what_can_never_be_met_is_refused(options, cause, toy, tmp_path):
    with pytest.raises(UserError, match=cause):
        search("ctgnet", toy, tmp_path, **options)
