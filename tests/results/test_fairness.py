"""What a search says of its gain and its training is true of the run."""

import json
import re
import shutil

import pytest
from helpers import TINY, summary_of, toy_cells, write_pickle

import amc
from amc.errors import UserError
from tune import report, search


def searched(toy, folder, start):
    (folder / "space.toml").write_text(f"search_recipe = false\nlr = {{ choices = [1e-9, 0.01], start = {start} }}")
    options = {"space": folder / "space.toml", "settings": TINY, "epochs": 4, "prune": False, "parallel": 1}
    return search("ctgnet", toy, folder / "run", trials=3, **options)


def test_a_search_that_found_nothing_better_than_its_start_says_so_and_names_no_paper(toy, tmp_path):
    run = searched(toy, tmp_path, 0.01)
    page = (tmp_path / "run" / "report.html").read_text()
    for text in (summary_of(run), page):
        assert "found nothing better than its start" in text
    assert "paper" not in summary_of(run) and list(run.trials.role[:2]) == ["default", "best known"]
    assert f"up to {run.trials.frames[run.leader]:,} frames, which is 4 passes" in page


def test_a_gain_is_measured_from_the_start_and_unequal_runs_are_called_so(toy, tmp_path):
    run = searched(toy, tmp_path, 1e-9)
    gain = 100 * (run.summary["val_accuracy"] - run.trials.val_accuracy[1])
    assert gain > 20 and f"{gain:+.2f} points from the search's start" in summary_of(run)
    assert list(run.comparison().columns[:2]) == ["winner", "start"]
    amc.train("ctgnet", toy, tmp_path / "brief", epochs=1, settings=TINY)
    said = report(tmp_path / "run", tmp_path / "brief", out=tmp_path / "both").describe()
    assert re.search("not equals.*run trains on 1,728 frames, after 3 trials; brief trains on 432 frames", said)


def test_a_run_of_format_version_1_that_lacked_a_safeguard_is_read_but_not_continued(tmp_path):
    cells = {(name, snr): frames[: 10 if name == "UP" else 40] for (name, snr), frames in toy_cells(40).items()}
    source, out = write_pickle(tmp_path / "uneven.pkl", cells), tmp_path / "run"
    accuracy = amc.train("ctgnet", source, out, epochs=1, settings=TINY).summary["test_accuracy"]
    identity = json.loads((out / "run.json").read_text())
    del identity["safeguards"]
    (out / "run.json").write_text(json.dumps(identity | {"format_version": 1}))
    assert amc.Run.open(out).summary["test_accuracy"] == accuracy
    shutil.rmtree(out / "best")
    (out / "summary.json").unlink()
    with pytest.raises(UserError, match="did not weigh unbalanced classes equally"):
        amc.train("ctgnet", source, out, epochs=1, settings=TINY)
