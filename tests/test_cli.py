"""The commands, as a user runs them."""

import json
import shlex
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pandas
import pytest
from helpers import TINY_OPTIONS, run, user_environment

from amc import cli
from amc.__main__ import parse
from amc.data.options import Data, Reading, Selection
from amc.errors import UserError
from amc.models import MODELS, configure
from tune.options import SearchOptions


@pytest.mark.parametrize("module", ["amc train", "tune.search", "tune.report", "tune.confirm", "tune.reproduce"])
def test_help_loads_nothing_heavy(module):
    script = "import sys; import atexit, runpy; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
    script += f"runpy.run_module({module.split()[0]!r}, run_name='__main__')"
    shown = subprocess.run(
        [sys.executable, "-c", script, *module.split()[1:], "--help"], capture_output=True, text=True
    )
    loaded = shown.stderr.split()
    assert "--out" in shown.stdout and "tyro" in loaded
    assert not {"torch", "ray", "numpy", "pandas"} & set(loaded)


def test_the_amc_command_is_installed(toy):
    shown = subprocess.check_output([Path(sys.executable).with_name("amc"), "info", toy.path], env=user_environment())
    assert b"720 of 32 samples" in shown


def test_the_repeat_command_gives_the_options_that_it_came_from():
    data = Data("a b.pkl", Reading(iq_key="x"), Selection(classes=("A", "B C"), min_snr=-4.0))
    given = {"settings": {"lr": "0.1"}, "prune": False, "time": "90s", "objective_min_snr": -2.0, "split_seed": 3}
    options = SearchOptions(model="lagnet", data=data, out="-x", parallel=2, **given)
    words = shlex.split(options.command("tune.search", "lagnet"))
    assert cli.parse(SearchOptions, "", words[3:]) == replace(options, parallel=None)
    assert options.identity()["--no-prune"] and "--time" not in options.identity()


def test_info_train_and_evaluate(toy, tmp_path):
    info = json.loads(run("amc", "info", toy.path, "--json").stdout)
    assert (info["frames"], info["length"], info["snrs"]) == (720, 32, [-10, 0, 10])
    trained = run("amc", "train", "ctgnet", "--data", toy.path, "--out", tmp_path, "--epochs=2", *TINY_OPTIONS)
    scores = json.loads(run("amc", "evaluate", tmp_path / "best", "--data", toy.path, "--json").stdout)
    assert f"{scores['accuracy']:.2%}" in trained.stdout
    assert list(scores["by_snr"]) == ["-10", "0", "10"]
    assert list(eval(trained.stdout.split("Tables: ")[1], {"pandas": pandas}).status) == ["complete"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["amc", "info", "missing.pkl"], "missing.pkl does not exist"),
        (["tune.search", "ctgnet", "--trials", "0"], "1 or more"),
        (["tune.search", "ctgnet", "--set", "widht=8"], "Did you mean width"),
    ],
)
def test_a_mistake_exits_2_and_writes_nothing(arguments, cause, tmp_path):
    result = run(*arguments, expect=2, cwd=tmp_path)
    assert cause in result.stderr and not result.stdout
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_cluster_that_is_not_there_is_reported_at_once(toy, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"--address=127.0.0.1:{deaf.getsockname()[1]}"
        result = run("tune.search", "ctgnet", "--data", toy.path, "--out", tmp_path, address, expect=2)
    assert "Cannot join the Ray cluster" in result.stderr


def test_one_program_can_start_ray_twice_and_keeps_its_environment():
    script = (
        "import os; from amc import cluster\n"
        "for number in range(2):\n"
        "    with cluster.connect():\n"
        "        import ray; print(ray.get(ray.remote(lambda: number).remote()))\n"
        "print('RAY_AUTH_TOKEN' in os.environ)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], env=user_environment(), text=True, timeout=120)
    assert output.split() == ["0", "1", "False"]


def test_the_models_are_listed_and_one_is_shown_with_its_space(capsys):
    parse(["models"]).run()
    listed = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in listed[1:-2]] == list(MODELS) and max(map(len, listed)) <= 80
    for model in MODELS:
        parse(["models", model, "--frame-length=1024"]).run()
        rows = {line.split()[0]: line.split()[1:] for line in capsys.readouterr().out.splitlines() if line}
        config = configure(model, {}, 1024)
        assert rows.keys() >= config.model_dump().keys() and float(rows["lr"][0]) == config.lr and "log" in str(rows)
        assert model != "gru" or rows["patch"][1:] == ["8,", "16,", "32,", "64;", "first", "32"]


def test_a_mistyped_command_or_option_gets_a_suggestion(capsys):
    with pytest.raises(UserError, match="Did you mean train"):
        parse(["trian"])
    for mistake, suggestion in {"--epohcs=3": "--epochs", "--dta=x": "--data", "--lr=0.1": "--set lr="}.items():
        with pytest.raises(SystemExit):
            parse(["train", "lagnet", mistake])
        assert suggestion in capsys.readouterr().err


def test_something_is_said_before_anything_heavy_is_loaded():
    script = "import sys; from amc.__main__ import parse; parse(['train', 'lagnet']); print(*sys.modules)"
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert shown.stderr == "Starting amc train\n" and not {"torch", "ray", "numpy"} & set(shown.stdout.split())
