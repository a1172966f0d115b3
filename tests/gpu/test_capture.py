"""The fast path of a GPU, on the CPU's stand-in."""

from dataclasses import replace

import pytest
import torch
from helpers import curve, small_spec, trained
from torch.testing import assert_close

from amc.models import MODELS
from amc.models.base import IMPAIRMENTS
from amc.storage import Folder
from amc.training.checkpoint import Checkpoint
from amc.training.gpu.lane import Lane
from amc.training.loop import Training


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("model", MODELS)
def test_replays_equal_eager_steps_bit_for_bit_through_a_checkpoint(model, bfloat16, gpu, tmp_path):
    recipe = {"optimizer": "muon", **dict.fromkeys(IMPAIRMENTS, 0.02)} if bfloat16 else {"optimizer": "adamw"}
    spec = small_spec(model, batch_size=8, dropout=0.2, shift=0.1, rotate="any", averaging=0.3, pool_loss=0.1, **recipe)
    spec = replace(spec, epochs=2, epoch_frames=45, val_frames=77, bfloat16=bfloat16)
    checkpoint = Checkpoint(Folder.at(tmp_path), "state")
    stopped = Training(spec, gpu, Lane(gpu.device), checkpoint)
    stopped.run(lambda: stopped.steps_done == 7 and stopped.stop())
    resumed, eager = trained(spec, gpu, checkpoint), trained(replace(spec, mode="eager"), gpu)
    assert [each.report().step_mode for each in (stopped, resumed, eager)] == ["captured", "captured", "eager"]
    assert curve(resumed.history) == curve(eager.history)
    assert_close(resumed.classifier.state_dict(), eager.classifier.state_dict(), atol=0, rtol=0)
    iq = next(eager.validation.batches())
    logits = resumed.path.logits(iq)
    assert_close(logits, eager.path.logits(iq), atol=0, rtol=0)
    assert logits.dtype == torch.float32 and (logits != logits.bfloat16()).any()
