"""Ray Tune's and Optuna's own parts, given to a search."""

import optuna
import pytest
from helpers import TINY
from tensorboardX.proto.event_pb2 import Event

from amc.errors import UserError
from tune import search

pytestmark = pytest.mark.usefixtures("ray_up")  # so that Ray is imported by the launcher


def events(folder):
    (content,) = (file.read_bytes() for file in folder.iterdir())
    while content:
        size = int.from_bytes(content[:8], "little")
        yield Event.FromString(content[12 : 12 + size])
        content = content[16 + size :]


def test_stock_asha_with_a_users_sampler_and_callback(toy, tmp_path):
    from ray.tune import Callback
    from ray.tune.schedulers import ASHAScheduler

    class Listener(Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            seen.append((trial.config["trial"], trial.config["lr"], result["epoch"], result["val_accuracy"]))

    class Listed(optuna.samplers.RandomSampler):
        def sample_independent(self, *_):
            return rates.pop(0)

        def after_trial(self, study, trial, state, values):
            told.append((trial.params["lr"], state.name))

    seen, told, rates = [], [], [1e-2, 1e-8, 2e-8]
    (tmp_path / "space.toml").write_text("search_recipe = false\nlr = { low = 1e-9, high = 1, log = true }")
    scheduler = ASHAScheduler(max_t=6, grace_period=2, reduction_factor=2)
    parts = {"scheduler": scheduler, "sampler": Listed(), "callbacks": [Listener()]}
    options = {"space": tmp_path / "space.toml", "trials": 4, "epochs": 6, "settings": TINY, "parallel": 1}
    run = search("ctgnet", toy, tmp_path / "run", **options, **parts)

    assert list(run.trials.lr) == [1e-3, 1e-2, 1e-8, 2e-8]
    assert list(zip(run.trials.status, run.trials.epochs, strict=True)) == [("complete", 6)] * 2 + [("pruned", 2)] * 2
    assert told == [(1e-3, "COMPLETE"), (1e-2, "COMPLETE"), (1e-8, "PRUNED")]
    history = run.history.assign(lr=run.history.trial.map(run.trials.lr))
    assert seen == list(history[["trial", "lr", "epoch", "val_accuracy"]].itertuples(index=False, name=None))
    assert (run.summary["scheduler"], run.summary["sampler"]) == ("AsyncHyperBandScheduler", "Listed")

    logged = [
        (e.step, v.simple_value)
        for e in events(tmp_path / "run/tensorboard/trial-1")
        for v in e.summary.value
        if v.tag == "val_accuracy"
    ]
    assert logged == [(epoch, pytest.approx(accuracy)) for trial, _, epoch, accuracy in seen if trial == 1]


def test_no_scheduler_stops_a_baseline_and_one_that_pauses_is_refused(toy, tmp_path):
    from ray.tune.schedulers import FIFOScheduler, HyperBandScheduler

    class Merciless(FIFOScheduler):
        def on_trial_result(self, *_):
            return self.STOP

    options = {"trials": 3, "epochs": 3, "settings": TINY, "parallel": 1}
    with pytest.raises(UserError, match="pauses trials"):
        search("ctgnet", toy, tmp_path, scheduler=HyperBandScheduler(), **options)
    run = search("ctgnet", toy, tmp_path, scheduler=Merciless(), **options)
    assert list(run.trials.status) == ["complete", "complete", "pruned"]


def test_an_error_in_a_users_callback_is_raised_and_the_search_can_continue(toy, tmp_path):
    from ray.tune import Callback

    class Faulty(Callback):
        def on_step_end(self, iteration, trials, **info):
            if any(trial.config["trial"] for trial in trials):
                raise KeyError("mine")

    options = {"trials": 2, "epochs": 2, "settings": TINY, "parallel": 1}
    with pytest.raises(KeyError, match="mine"):
        search("ctgnet", toy, tmp_path, callbacks=[Faulty()], **options)
    assert list(search("ctgnet", toy, tmp_path, **options).trials.status) == ["complete"] * 2
