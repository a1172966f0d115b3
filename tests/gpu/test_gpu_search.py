"""Whole commands on the CPU's stand-in for a GPU, with the faults of gpu_faults.py."""

import os
from pathlib import Path

import pytest
from helpers import TINY_OPTIONS, run, table, user_environment

from bench import stand_in
from bench.faults import check_curves

EPOCHS = 12


def on_stand_in(*arguments, **variables):
    env = user_environment(**stand_in.environment("gpu_faults"), **variables)
    env["PYTHONPATH"] += os.pathsep + str(Path(__file__).parent)
    return run(*arguments, *TINY_OPTIONS, env=env).stderr


def search(toy, folder, patience, *options, **variables):
    (folder / "space.toml").write_text(f"search_recipe = false\npatience = {patience}")
    options = f"--space={folder}/space.toml", f"--epochs={EPOCHS}", "--per-device=4", "--no-prune", *options
    said = on_stand_in("tune.search", "ctgnet", "--data", toy.path, "--out", folder / "run", *options, **variables)
    return table(folder / "run").set_index("patience"), said


@pytest.mark.slow
def test_trials_are_packed_and_compiled(toy, tmp_path):
    trials, said = search(toy, tmp_path, [50, 51, 52, 53], "--epochs=50", AMC_PRECISION="bfloat16")
    assert trials.packed_trials.max() == 4 and trials.step_fallback.isna().all() and "lost" not in said
    assert set(zip(trials.status, trials.step_mode, trials.step_dtype, strict=True)) == {
        ("complete", "compiled", "bfloat16")
    }


@pytest.mark.slow
def test_no_neighbour_fails_for_a_trial_that_brings_the_process_down(toy, tmp_path):
    trials, said = search(toy, tmp_path, [50, 101, 102, 103], "--time=175s")
    assert trials.status.to_dict() == {0: "complete", 50: "complete", 101: "failed", 102: "complete", 103: "complete"}
    assert "illegal memory access" in trials.error[101] and "illegal memory access" in said
    assert list(trials.step_mode[[0, 50, 102, 103]]) == ["captured", "captured", "captured", "eager"]
    assert "process died" in trials.step_fallback[103]
    assert check_curves(tmp_path / "run", toy, EPOCHS) == 4 * EPOCHS


@pytest.mark.slow
def test_a_broken_capture_moves_the_trials_to_a_new_process(toy, tmp_path):
    trials, said = search(toy, tmp_path, [50, 104], "--time=175s")
    assert set(trials.status) == {"complete"} and trials.step_mode[104] == "eager"
    assert said.count("cannot be captured") == said.count("new process") == 1 and "lost" not in said
    assert check_curves(tmp_path / "run", toy, EPOCHS) == 3 * EPOCHS


def test_a_lone_training_says_once_that_it_fell_back(toy, tmp_path):
    said = on_stand_in(
        "amc", "train", "ctgnet", "--data", toy.path, "--out", tmp_path, "--epochs=3", "--set=patience=104"
    )
    (trial,) = table(tmp_path).itertuples()
    assert (trial.status, trial.step_mode) == ("complete", "eager") and said.count(trial.step_fallback) == 1
