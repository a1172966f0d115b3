"""What only a real GPU can show. Its kernels add in an order that varies, so results are close, not equal."""

from dataclasses import replace

import pytest
import torch
from helpers import small_spec, trained
from torch.testing import assert_close

from amc.data.batches import Feed
from amc.data.synth.in_memory import InMemory
from amc.models import MODELS
from amc.models.base import IMPAIRMENTS
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.gpu.lane import Lane
from amc.training.loop import Training
from amc.workers.packing import Packer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def cuda():
    return Feed(InMemory("2016a", 3), torch.device("cuda", 0))


def short(model, bfloat16=False, **settings):
    recipe = {"optimizer": "muon", **dict.fromkeys(IMPAIRMENTS, 0.02)} if bfloat16 else {"optimizer": "adamw"}
    spec = small_spec(model, batch_size=32, lr=1e-4, dropout=0.2, shift=0.1, averaging=0.3, **recipe | settings)
    return replace(spec, epochs=2, epoch_frames=256, val_frames=77, bfloat16=bfloat16)


def losses(history):
    return pytest.approx([evaluation.train_loss for evaluation in history], rel=5e-3)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_replays_follow_eager_steps_through_a_checkpoint(model, bfloat16, cuda, tmp_path):
    spec, checkpoint = short(model, bfloat16), Checkpoint(Folder.at(tmp_path), "state")
    stopped = Training(spec, cuda, Lane(cuda.device), checkpoint)
    stopped.run(lambda: stopped.steps_done == 7 and stopped.stop())
    stopped.close()
    resumed, eager = trained(spec, cuda, checkpoint), trained(replace(spec, mode="eager"), cuda)
    assert (resumed.report().step_mode, resumed.report().step_fallback) == ("captured", None)
    assert [evaluation.train_loss for evaluation in resumed.history] == losses(eager.history)
    with resumed.lane.active():
        iq = next(resumed.validation.batches()).flip(0)
        assert_close(resumed.path.logits(iq), resumed.validation.logits(iq), atol=1e-2, rtol=1e-2)
    resumed.close()


def test_every_model_learns_in_company_as_it_does_alone(cuda):
    specs = {f"{model} {seed}": replace(short(model), seed=seed, epochs=4) for model in MODELS for seed in (0, 1)}
    reports = {}
    packer = Packer(cuda, reports.__setitem__)
    for key, spec in specs.items():
        packer.add(key, spec, None)
    while packer.keys:
        packer.turn()
    assert max(report.packed_trials for report in reports.values()) > 4
    for key, spec in specs.items():
        assert (reports[key].outcome, reports[key].step_mode) == ("complete", "captured"), reports[key]
        alone = trained(replace(spec, mode="eager"), cuda)
        assert [evaluation.train_loss for evaluation in reports[key].history] == losses(alone.history), key
