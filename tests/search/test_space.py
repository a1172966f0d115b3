"""Spaces, proposals, pruning and the time budget, without Ray Tune."""

import itertools
import math
from dataclasses import replace

import numpy as np
import optuna
import pytest
import torch
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st
from optuna.storages.journal import JournalFileBackend

from amc.data.splits import Split
from amc.errors import UserError
from amc.models import MODELS
from amc.storage import Folder
from amc.training.report import Evaluation
from tune.options import parse_duration
from tune.spaces.cost import Constraints, relative_cost
from tune.spaces.parser import read_spaces
from tune.spaces.space import Space
from tune.strategies.base import choose, proposal
from tune.strategies.budget import Capacity, Plan
from tune.strategies.pruning import Pruner
from tune.study.proposer import Proposer
from tune.study.study import Study

PLAN = Plan(epochs=8, epoch_frames=1, val_frames=1, test_frames=1)


def fit(toy, text, tmp_path, fixed=None):
    (tmp_path / "space.toml").write_text(f"search_recipe = false\n{text}", encoding="utf-8-sig", newline="\r\n")
    return fitted("ctgnet", toy, tmp_path / "space.toml", fixed)


def fitted(model, toy, file=None, fixed=None):
    return Space.fit(model, read_spaces(model, file, {})[model], fixed or {}, toy, Split().ids(toy)["train"])


def epoch(number, accuracy):
    return Evaluation(epoch=number, train_loss=1, val_accuracy=accuracy, val_f1=0, seconds=1, frames_per_second=1)


def candidates(study, space, seed):
    return Proposer(space, seed).candidates(study.records if study else ())


def add_config(study, space, config):
    return study.add(proposal(study, space, PLAN.spec(space.model, config, 0)), space).trial


def add(study, space):
    config = next(candidates(study, space, 0))
    return add_config(study, space, config), config


@pytest.mark.parametrize("model", MODELS)
def test_a_built_in_space_has_the_recipe_and_proposes_only_what_is_possible(model, toy):
    space = fitted(model, toy)
    assert space.distributions.keys() >= {"optimizer", "shift", "carrier_offset", "added_noise", "weight_decay"}
    configs = list(itertools.islice(candidates(None, space, 0), 20))
    assert len(configs) == 20 and all(c["stride"] <= c["window"] for c in configs if "stride" in c)
    assert space.shape(configs[-1]).build()(torch.ones(1, 2, 32)).shape == (1, 3)


def test_constraints_cost_no_trial(toy):
    space = replace(fitted("lagnet", toy), constraints=Constraints(max_parameters=20_000))
    for config in itertools.islice(candidates(None, space, 0), 5):
        assert sum(p.numel() for p in space.shape(config).build().parameters()) <= 20_000
    assert not replace(space, constraints=Constraints(max_latency=1e-6)).allows(config)


def test_a_small_space_is_tried_once_and_runs_out(toy, tmp_path):
    space, study = (
        fit(toy, "window = [4, 8]\nstride = [4, 8]\nwidth = [8, 16]", tmp_path, {"width": 8}),
        Study(Folder.at(tmp_path)),
    )
    tried = {(c["window"], c["stride"], c["width"]) for _, c in (add(study, space) for _ in range(3))}
    assert tried == {(4, 4, 8), (8, 4, 8), (8, 8, 8)}
    assert next(candidates(study, space, 0), None) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("widht = [8]", "Did you mean width"),
        ("lr = { low = 1e-3 }", "low and high"),
        ("lr = { low = 1, high = 0.1 }", "lr is not valid"),
        ("lr = { low = 0, high = 1, log = true }", "greater than 0"),
        ("lr = { low = 1, hgh = 2 }", "Did you mean high"),
        ("width = []", "width is not valid"),
        ("width = [1.5]", "width=1.5"),
        ("augment = { low = false, high = true }", "give choices"),
        ("width = ", "Invalid value"),
        ("# width = [8]", "it is empty"),
    ],
)
def test_mistakes_in_a_space_are_named(text, cause, toy, tmp_path):
    with pytest.raises(UserError, match=cause):
        fit(toy, text, tmp_path)


def test_the_sampler_learns_and_keeps_its_history_when_reopened(toy, tmp_path):
    space, study = fit(toy, "lr = { low = 1e-6, high = 1, log = true }", tmp_path), Study(Folder.at(tmp_path))
    misses = []
    for _ in range(30):
        number, config = add(study, space)
        misses.append(abs(math.log10(config["lr"]) + 2))
        study.evaluate(number, epoch(1, 1 - misses[-1] / 4))
        study.finish(number, "complete")
    assert sorted(misses[15:])[7] < 1  # half of all random draws miss by over 1.5
    study.commit()
    assert next(candidates(Study(Folder.at(tmp_path)), space, 0)) == next(candidates(study, space, 0))
    stock = optuna.storages.JournalStorage(JournalFileBackend(str(tmp_path / "study.journal")))
    assert optuna.load_study(study_name=None, storage=stock).best_trial.number == study.leaders[0].trial


@pytest.mark.parametrize(
    "sampler", [optuna.samplers.GridSampler({"width": [8, 16, 24]}), optuna.samplers.BruteForceSampler()]
)
def test_a_users_sampler_is_asked_and_told_until_it_runs_out(sampler, toy, tmp_path):
    space, study = fit(toy, "width = [8, 16, 24]", tmp_path), Study(Folder.at(tmp_path))
    proposer = Proposer(space, 0, sampler)
    while config := next(proposer.candidates(study.records), None):
        study.evaluate(number := add_config(study, space, config), epoch(1, config["width"] / 100))
        study.finish(number, "complete")
    assert len(study.records) == 3 and proposer._study.best_params == {"width": 24}


def test_the_sampler_keeps_away_from_running_trials(toy, tmp_path):
    space, study = fit(toy, "lr = { low = 1e-6, high = 1, log = true }", tmp_path), Study(Folder.at(tmp_path))
    for _ in range(14):
        number, config = add(study, space)
        study.evaluate(number, epoch(1, 1 - abs(math.log10(config["lr"]) + 2) / 4))
        study.finish(number, "complete")

    def typical_miss():
        return np.median([abs(math.log10(next(candidates(study, space, n))["lr"] / favourite)) for n in range(12)])

    favourite = study.leaders[0].spec.config["lr"]
    before = typical_miss()
    for _ in range(20):
        add_config(study, space, space.config({"lr": favourite}))
    assert typical_miss() > 1.5 * before


def test_weak_trials_are_pruned_and_pruned_scores_do_not_lead(toy, tmp_path):
    space, study = fit(toy, "lr = { low = 0.1, high = 1 }", tmp_path), Study(Folder.at(tmp_path))
    pruner = Pruner(rungs=(1 / 4,), kept=1 / 2)

    def pruned(*scores):
        number = add(study, space)[0]
        for count, score in enumerate(scores, 1):
            study.evaluate(number, epoch(count, score))
        return pruner.prunes(study.records[number], study.records)

    assert not pruned(0.1, 0.5)
    assert not pruned(0.2, 0.9)
    study.commit()
    study = Study(Folder.at(tmp_path))
    assert pruned(0.3, 0.8)
    assert not pruned(0.0) and not pruned(0.0, 0.0, 0.0)
    study.finish(2, "pruned")
    study.finish(0, "complete")
    assert [record.trial for record in study.leaders] == [0]


def test_a_journal_cut_at_any_byte_opens_and_goes_on(toy, tmp_path):
    space, study = fit(toy, "lr = { low = 0.1, high = 1 }", tmp_path), Study(Folder.at(tmp_path))
    study.evaluate(add(study, space)[0], epoch(1, 0.5))
    study.finish(0, "complete")
    study.commit()
    whole = (tmp_path / "study.journal").read_bytes()
    for size in range(0, len(whole), 37):
        (tmp_path / "study.journal").write_bytes(whole[:size])
        study = Study(Folder.at(tmp_path))
        add(study, space)
        study.commit()
        assert Study(Folder.at(tmp_path)).records == study.records


@quick
@given(st.floats(60, 1e5), st.floats(50, 1e6), st.integers(1, 100), st.integers(1000, 2_000_000))
def test_a_plan_lets_trial_0_finish_and_be_tested_in_time(seconds, speed, epochs, frames):
    capacity = Capacity(device="", lanes=1, train_speed=speed, val_speed=3 * speed, score_speed=3 * speed)
    full = Plan(epochs=epochs, epoch_frames=frames, val_frames=frames // 3, test_frames=frames // 3)
    plan = full.fitted(seconds, capacity, 128)
    assert plan.trial_seconds(capacity, 1) + plan.closing_seconds(capacity, 1) <= seconds
    assert plan.epochs <= epochs and plan.epoch_frames <= frames
    assert full.fitted(1e12, capacity, 128) == full


def test_slow_trials_give_way_to_quick_ones(toy):
    def pick(preferred, limit):
        return choose(iter([{"s": 9}, {"s": 5}, {"s": 3}]), lambda c: c["s"], preferred, limit)

    assert (pick(6, 10), pick(1, 10), pick(6, 2)) == ({"s": 5}, {"s": 3}, None)
    space = fitted("ctgnet", toy)
    paper, narrow, dense = (space.shape(space.config(change)) for change in ({}, {"width": 32}, {"stride": 4}))
    assert relative_cost(narrow, paper) < 0.5 and relative_cost(dense, paper) > 1.5


def test_durations():
    assert [parse_duration(text) for text in ("90s", "10m", "1h30m", "0.5h", 7)] == [90, 600, 5400, 1800, 7]
    for text in ("10", "0s", "ten minutes"):
        with pytest.raises(UserError, match="90s, 10m or 2h"):
            parse_duration(text)
