"""The strategies, driven by a simulated clock and simulated trainings."""

import heapq
import math
from collections import Counter
from dataclasses import replace

import pytest

from amc.data.splits import Split
from amc.errors import UserError
from amc.storage import Folder
from amc.training.report import Evaluation
from tune.commands.spaces import fit_spaces
from tune.options import SearchOptions
from tune.spaces.parser import read_spaces
from tune.strategies.base import Situation
from tune.strategies.budget import Capacity, Plan
from tune.strategies.equal_trials import EqualTrials
from tune.strategies.promotions import Promotions
from tune.study.proposer import Proposer
from tune.study.study import Study

CAPACITY = Capacity(device="", lanes=1, train_speed=5000, val_speed=15000, score_speed=15000)
CEILINGS = {"lagnet": 0.6, "ctgnet": 0.5, "ltransformer": 0.4, "gru": 0.3}
SLOWNESS = {"ltransformer": 3}
"""How much longer a model takes than its arithmetic suggests."""


def strategy_for(model, toy, kind=None, **options):
    options = SearchOptions(model=model, settings={}, **options)
    entries = {name: each for name, each in read_spaces(model, None, {}).items() if name in CEILINGS}
    proposers = [Proposer(space, 0) for space in fit_spaces(entries, options, toy, Split().ids(toy)["train"])]
    kind = kind or (Promotions if model == "auto" else EqualTrials)
    return kind(proposers, Plan(30, 100_000, 30_000, 30_000), options)


def simulate(strategy, study, *, seconds=math.inf, trials=math.inf, slots=2, capacity=CAPACITY):
    """Returns when the last trial ended, and what the user was told."""
    now, running, said = 0.0, [], []
    while True:
        while len(running) < slots and len(study.records) < trials:
            situation = Situation(
                capacity=capacity,
                slots=slots,
                seconds=seconds,
                seconds_left=seconds - now - strategy.closing_seconds(study, CAPACITY),
                trials_left=trials - len(study.records),
                winner_in_sight=bool(study.records),
                notify=said.append,
            )
            if not (record := strategy.propose(study, situation)):
                break
            spec = study.add(record, strategy.spaces[record.spec.model]).spec
            epoch = spec.epoch_frames / CAPACITY.train_speed + spec.val_frames / CAPACITY.val_speed
            whole = spec.epochs * epoch * strategy.cost(spec) * SLOWNESS.get(spec.model, 1)
            taken = min(whole, spec.allowance.seconds) if spec.allowance else whole
            heapq.heappush(running, (now + taken, record.trial, taken, int(spec.epoch_frames * taken / whole)))
        if not running:
            return now, " ".join(said)
        now, number, taken, frames = heapq.heappop(running)
        spec, parent = study.records[number].spec, study.records[number].parent
        assert parent is None or study.records[parent] in strategy.worth_keeping(study)
        before = 0 if parent is None else study.records[parent].total_frames
        for epoch in range(1, spec.epochs + 1):
            score = CEILINGS[spec.model] - abs(math.log10(spec.config["lr"]) + 2) / 100
            score -= (before + epoch * frames) ** -0.3
            scores = {"train_loss": 1, "val_accuracy": score, "val_f1": score, "seconds": 0, "frames_per_second": 0}
            study.evaluate(number, Evaluation(epoch=epoch, frames=epoch * frames, **scores))
        study.note_progress(number, {"frames": spec.epochs * frames, "inherited_frames": before, "seconds": taken})
        study.finish(number, "complete")


@pytest.fixture
def study(tmp_path):
    return Study(Folder.at(tmp_path))


@pytest.mark.parametrize("model", ["auto", "lagnet"])
@pytest.mark.parametrize(("seconds", "slots"), [(30, 2), (60, 2), (120, 1), (600, 2), (3600, 4)])
def test_the_time_is_used_to_its_end_and_most_of_it_on_the_best_model(model, seconds, slots, toy, study):
    strategy = strategy_for(model, toy, Promotions, time=seconds)
    ended, said = simulate(strategy, study, seconds=seconds, slots=slots)
    assert ended == pytest.approx(seconds - strategy.closing_seconds(study, CAPACITY), abs=3)
    assert "seconds: the better, the longer" in said
    winner, spent = study.leaders[0], Counter()
    assert (study.records[0].spec.model, winner.spec.model, winner.rung) == ("lagnet", "lagnet", 2)
    for record in study.records:
        spent[record.spec.model] += record.seconds
    assert spent["lagnet"] > 0.9 * spent.total() > 0.85 * slots * ended
    if model == "auto" and seconds >= 600:
        assert all(name in spent or f"{name} is left out" in said for name in CEILINGS)
    children = [record for record in study.records if record.parent is not None]
    assert len({child.parent for child in children}) == len(children)
    assert all(child.configuration == study.records[child.parent].configuration for child in children)
    assert all(child.spec.parent == study.records[child.parent].checkpoint for child in children)


def test_the_likely_winner_has_a_device_from_first_to_last(toy, study):
    ended, _ = simulate(strategy_for("auto", toy, time=600), study, seconds=600)
    line = [record for record in study.records if record.configuration == study.records[0].configuration]
    assert [record.role for record in line] == ["short", "medium", "long", "long"]
    assert sum(record.seconds for record in line) > 0.95 * ended


def test_auto_without_a_time_counts_frames_and_refuses_one_later(toy, study):
    simulate(strategy_for("auto", toy), study, trials=24)
    frames = {record.rung: record.total_frames for record in study.records}
    assert len(study.records) == 24
    assert [frames[2], 4 * frames[1], 16 * frames[0]] == pytest.approx([3_000_000] * 3, abs=50)
    with pytest.raises(UserError, match="Extend it with --trials"):
        simulate(strategy_for("auto", toy, time=60), study, seconds=60)
    with pytest.raises(UserError, match="no meaning"):
        strategy_for("auto", toy, prune=False)


@pytest.mark.parametrize("model", ["auto", "lagnet"])
def test_a_strategy_made_anew_goes_on_as_the_old_one_would(model, toy, study, tmp_path):
    unbroken, strategy = Study(Folder.at(tmp_path / "other")), strategy_for(model, toy)
    for trials in (9, 14):
        simulate(strategy, unbroken, trials=trials, slots=1)
        simulate(strategy_for(model, toy), study, trials=trials, slots=1)
        study.commit()
        study = Study(Folder.at(tmp_path))
    assert [record.spec for record in study.records] == [record.spec for record in unbroken.records]


def test_one_model_starts_with_its_baselines_and_plans_all_trials_alike_within_the_time(toy, study):
    ended, said = simulate(strategy_for("ctgnet", toy), study, seconds=300)
    assert ended <= 300 and "cut from 30 of 100,000" in said
    assert [record.baseline for record in study.records[:3]] == ["default", "best known", None]
    assert len({(r.spec.epochs, r.spec.epoch_frames, r.spec.val_frames, r.spec.seed) for r in study.records}) == 1


def test_a_timed_search_that_is_extended_by_trials_keeps_their_lengths(toy, study):
    simulate(strategy_for("auto", toy, time=40), study, seconds=40)
    before = len(study.records)
    simulate(strategy_for("auto", toy), study, trials=before + 12, capacity=Capacity(device="", lanes=1))
    assert len(study.records) == before + 12
    assert max(r.seconds for r in study.records[before:]) <= 1.5 * max(r.seconds for r in study.records[:before])


def test_impairments_get_a_medium_trial_though_they_trail_in_a_short_one(toy, study, monkeypatch):
    def evaluate(number, evaluation, record=study.evaluate):
        trial = study.records[number]
        change = (0.03 if trial.rung else -0.03) * bool(trial.spec.config["clock_offset"])
        record(number, replace(evaluation, val_accuracy=evaluation.val_accuracy + change))

    monkeypatch.setattr(study, "evaluate", evaluate)
    simulate(strategy_for("auto", toy, time=600), study, seconds=600)
    assert next(record for record in study.records if record.rung == 2).spec.config["clock_offset"]
