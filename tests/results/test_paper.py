"""Tables that compile and fit, and figures that can be read, whatever they are given."""

import numpy as np
import pandas as pd
import pytest
from drawing import check_legible
from latex import floats, typeset

from amc.reports import scores
from amc.reports.tables import Column, Table
from tune.analysis import figures

NAMES = ["LagNet", r"a_b & $5% #1 \input{x} ~^", "π/4-DQPSK [ours]*", "My rather long name for a network, version 2"]


def test_the_best_is_bold_and_so_is_what_looks_the_same():
    frame = pd.DataFrame(
        {"name": list("abc"), "score": [0.6171, 0.6169, 0.5], "std": 0.003, "size": [76919, 99960, 3e6]}
    )
    columns = [
        Column("name", "Name"),
        Column.percent("score", "Score", best="max", spread="std"),
        Column("size", "Size", ".3", "k", 1e-3, "min"),
    ]
    assert Table("", "", frame, columns=columns).rows() == [
        [("a", False), ("61.7 ± 0.3", True), ("76.9", True)],
        [("b", False), ("61.7 ± 0.3", True), ("100", False)],
        [("c", False), ("50.0 ± 0.3", False), ("3,000", False)],
    ]


@pytest.mark.parametrize("layout", ["", "twocolumn"])
def test_any_table_fits_its_line_and_loses_no_number(tmp_path, layout):
    rng, numbers = np.random.default_rng(0), []
    for case in range(12):
        values = rng.integers(10, 10 ** rng.integers(2, 8), (rng.integers(1, 5), rng.integers(1, 12)))
        heads = [f"{rng.choice(NAMES)} {n}" for n in range(values.shape[1])]
        frame = pd.DataFrame({"name": NAMES[: len(values)], "ok": True}).join(pd.DataFrame(values, columns=heads))
        (tmp_path / f"{case}.tex").write_text(Table("", NAMES[1], frame, caption="a\n\\b").latex())
        numbers += values.ravel().tolist()
    text = typeset(floats(tmp_path.glob("[0-9]*.tex")), tmp_path, layout)
    assert [number for number in numbers if str(number) not in text] == [] and "True" not in text


def test_the_band_is_one_standard_deviation_over_the_seeds():
    seeds = pd.DataFrame({"snr": [0, 0, 0, 10, 10, 10], "accuracy": [0.4, 0.5, 0.6, 0.9, 0.9, 0.9]})
    picture, table = scores.accuracy_by_snr({"SNR (dB)": seeds})
    corners = picture.figure.axes[0].collections[0].get_paths()[0].vertices
    assert {*map(tuple, corners.round(6))} == {(0, 0.4), (0, 0.6), (10, 0.9)}
    assert table.frame.to_numpy().tolist() == [[0, 0.5], [10, 0.9]]


def test_a_confusion_matrix_has_the_percentages_of_each_true_class():
    classes = ["OOK", "AM-DSB-SC-WIDE-BAND", "never sent"]
    rows = pd.DataFrame({"true": [classes[n] for n in (0, 0, 1)], "predicted": [classes[n] for n in (0, 2, 1)]})
    (picture,) = scores.confusions({"net": (rows := rows.assign(frames=[3, 1, 7]))}, classes)
    numbers = {text.get_position(): text.get_text() for text in picture.figure.axes[0].texts[6:]}
    assert numbers == {(0, 0): "75", (2, 0): "25", (1, 1): "100"}
    assert scores.recall_by_class({"net": rows}, classes)[0].frame.net.tolist() == [0.75, 1]
    check_legible(picture)


@pytest.mark.parametrize("decades", [0.01, 0.8, 1.5, 2.1, 5])
def test_ticks_stay_apart_and_labels_inside_at_any_span(decades):
    rng = np.random.default_rng(0)
    spread = 10 ** (decades * rng.random(30))
    trials = pd.DataFrame(
        {"status": "complete", "val_accuracy": 0.6 + 0.02 * decades * rng.random(30), "parameters": 2e4 * spread}
        | {"latency_ms": 0.13 * spread, "lr": 1.3e-4 * spread, "decay": rng.choice(2.3e-3 * spread[:6], 30)}
        | {"channels": rng.choice(["[16, 32, 64, 128]", "[32, 64]", "[8]"], 30)}
    )
    names = ["lr", "decay", "channels", "parameters"]
    check_legible(*figures.effects(trials, names, ""), *figures.accuracy_against_cost({"": trials}))
