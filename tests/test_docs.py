"""The documentation's examples, run as they are written, on a small file and with small budgets."""

import importlib
import itertools
import re
import shlex
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import toy_cells, write_pickle
from latex import typeset

import amc
from amc import cli
from bench.identify import example
from tune import options
from tune.spaces.parser import read_spaces

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BUDGETS = {
    "tune.search": ["--trials=2", "--epochs=3", "--parallel=1"],
    "tune.confirm": ["--seeds=2", "--finalists=1", "--parallel=1"],
    "tune.compare": ["--trials=2", "--epochs=1", "--seeds=2", "--parallel=1"],
    "amc train": ["--epochs=1"],
}


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def commands(text):
    """Those of the product, as its module and arguments. Usage lines have brackets."""
    lines = [shlex.split(line, comments=True) for line in text.splitlines() if "[" not in line]
    return [words[2:] for words in lines if words[:2] == ["python", "-m"] and not words[2].startswith("bench")]


def entry_point(module):
    return importlib.import_module("amc.__main__" if module == "amc" else module)


@pytest.fixture(scope="module")
def home(ray_up, tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    for name in ("data", "captures"):
        (folder / name).mkdir()
    with tarfile.open(folder / "data/RML2016.10a.tar.bz2", "w:bz2") as archive:
        archive.add(write_pickle(folder / "toy.pkl", toy_cells(40)), "RML2016.10a_dict.pkl")
    for name in ("capture.cf32", "captures/a.cf32"):
        np.exp(0.3j * np.pi * np.arange(1000)).astype(np.complex64).tofile(folder / name)
    example(folder / "five.cs8")
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


def follow(page, home):
    names = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("ORT_DISABLE_TELEMETRY", "1")
        for language, text in blocks(page):
            if language == "python":
                exec(text.replace('time="10m"', "trials=2, epochs=1, parallel=1"), names)
            for module, *arguments in commands(re.sub(r" --time \w+", "", text)) if language == "sh" else ():
                budget = BUDGETS.get(module) or BUDGETS.get(" ".join([module, *arguments[:1]]), [])
                patch.setattr(sys, "argv", [module, *arguments, *budget])
                entry_point(module).parse().run() if module == "amc" else entry_point(module).main()
    return names


@pytest.fixture(scope="module")
def readme(home):
    return follow("README.md", home)


def test_the_readme_leads_from_a_source_file_to_an_onnx_prediction(readme, home):
    first = pd.read_parquet(home / "frames.parquet").iloc[0]
    assert readme["classes"][readme["probabilities"].argmax()] == first.predicted == "UP"
    assert readme["probabilities"].max() == pytest.approx(first.confidence, abs=1e-4)
    assert (home / "runs/first/confirm/tables/scores.tex").exists()


@pytest.mark.parametrize(
    ("page", "results"),
    [
        ("reports", ["runs/first/report/report.html", "reports/both/report.html", "confirmations/first-vs-vgg"]),
        ("deploying", ["frames.csv", "new.sigmf-meta", "all.parquet"]),
        ("own-models", ["runs/mine/summary.json", "mine.onnx"]),
        ("python", ["runs/second/summary.json", "runs/third/summary.json"]),
        ("datasets", ["data/2016a/manifest.json", "classes.png"]),
    ],
)
def test_a_pages_examples_give_their_results(page, results, readme, home):
    follow(f"docs/{page}.md", home)
    assert [name for name in results if not (home / name).exists()] == []


@pytest.mark.slow
def test_my_model_against_the_baselines_ends_in_a_paper(home):
    results = follow("docs/comparing.md", home)["results"]
    assert list(results.index) == ["Ours", "MCLDNN", "LagNet"] and (results.trials == 2).all()
    assert (home / "paper/tables/results.tex").read_text() == (home / "runs/paper/tables/results.tex").read_text()
    for layout in ("", "twocolumn"):
        assert "Ours" in typeset(dict(blocks("docs/comparing.md"))["latex"], home, layout, "graphicx")


@pytest.mark.slow
def test_the_walkthrough_leads_from_captures_to_a_model_that_knows_a_new_one(ray_up, tmp_path):
    rng = np.random.default_rng(0)

    def record(name, kind):
        """A burst in noise, at a carrier of its own, as an RTL-SDR gives it."""
        bits = np.repeat(rng.integers(0, 2, 400), 40)
        burst = np.pad(bits if kind == "ook" else np.exp(0.1j * np.cumsum(2 * bits - 1)), 10_000)
        signal = burst * np.exp(2j * np.pi * rng.uniform(-0.3, 0.3) * np.arange(len(burst)))
        samples = 127.5 + 60 * np.stack([signal.real, signal.imag], 1) + rng.normal(0, 2, (len(signal), 2))
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        samples.round().astype(np.uint8).tofile(tmp_path / name)

    for kind, device, take in itertools.product(("ook", "fsk"), range(5), range(2)):
        record(f"recordings/{kind}/{kind}{device}__{take}.cu8", kind)
    record("new.cu8", "fsk")
    follow("docs/my-captures.md", tmp_path)
    assert amc.Run.open(tmp_path / "runs/radios").summary["split_groups"] == {"train": 6, "val": 2, "test": 2}
    assert list(pd.read_csv(tmp_path / "signals.csv").predicted) == ["fsk"]
    assert pd.read_csv(tmp_path / "frames.csv").p_fsk.mean() > 0.5 and (tmp_path / "radios.onnx").exists()


def test_every_documented_command_and_space_is_valid(tmp_path):
    found = [command for page in PAGES for kind, text in blocks(page) if kind == "sh" for command in commands(text)]
    assert len(found) > 10
    for module, *arguments in found:
        if module == "amc":
            entry_point(module).parse(arguments)
        elif module == "amc.pretrain":
            cli.parse(entry_point(module).Pretrain, module, arguments)
        else:
            cli.parse(getattr(options, f"{module.removeprefix('tune.').title()}Options"), module, arguments)
    (tmp_path / "space.toml").write_text(dict(blocks("docs/search.md"))["toml"])
    assert "window" in read_spaces("ctgnet", tmp_path / "space.toml", {})["ctgnet"]


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            file = page.parent / target if target else page
            assert file.exists(), (page, target)
            assert not anchor or anchor in re.sub(r"[^\w\n-]", "", file.read_text().lower().replace(" ", "-")), anchor
