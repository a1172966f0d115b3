"""A source's own split and groups, from its files to a run's results."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import summary_of
from signals import noisy, qam, sides_of
from sources import advice, at

import amc
from amc.data.splits import Split
from amc.errors import UserError

SETTINGS = {"width": 8, "filters": 4, "blocks": 0}
LABELS, TEST = np.repeat(["BPSK", "QPSK"], 80), np.arange(160) % 4 == 0
_rng = np.random.default_rng(0)
SIGNALS = np.array([noisy(_rng, qam(_rng, 2 if name == "BPSK" else 4), 0) for name in LABELS])


def opened(path, **options):
    return amc.open_dataset(amc.Data(path, amc.Reading(**options)))


def capture(path, frames, mark=0):
    """Noise, with `mark` as the first sample of each frame."""
    samples = noisy(_rng, np.zeros(128 * frames), 0)
    samples[::128] = mark
    samples.tofile(at(path))


def marks(dataset):
    return [set(dataset.frames(ids)[:, 0, 0].astype(int)) for ids in Split().ids(dataset).values()]


def as_arrays(path):
    sides = {"train": ~TEST, "test": TEST}
    np.savez(
        at(path / "a.npz"),
        **{f"{k}_{s}": v[m] for s, m in sides.items() for k, v in {"X": SIGNALS, "y": LABELS}.items()},
    )


def as_a_column(path):
    np.savez(at(path / "a.npz"), X=SIGNALS, y=LABELS, split=np.where(TEST, "test", "train"))


def as_folders(path):
    for side, chosen in {"train": ~TEST, "test": TEST}.items():
        for name in set(LABELS):
            for number, frames in enumerate(np.split(SIGNALS[chosen & (name == LABELS)], 4)):
                frames.tofile(at(path / side / name / f"{number}.cf32"))


def as_hisarmod(path):
    for side, chosen in {"train": ~TEST, "test": TEST}.items():
        rows = (",".join(f"{v.real:.9g}{v.imag:+.9g}i" for v in frame) for frame in SIGNALS[chosen])
        at(path / side.title() / f"{side}_data.csv").write_text("\n".join(rows))
        np.savetxt(path / side.title() / f"{side}_labels.csv", 10 * (LABELS[chosen] == "QPSK"), "%d")
        np.savetxt(path / side.title() / f"{side}_snr.csv", np.zeros(chosen.sum()), "%d")


@pytest.mark.parametrize("write", [as_arrays, as_a_column, as_folders, as_hisarmod])
def test_test_is_the_given_part_unless_that_is_declined(write, tmp_path):
    def test_frames(dataset):
        return set(dataset.frames(Split().ids(dataset)["test"])[:, 0, 0])

    write(tmp_path / "set")
    given, pooled = opened(tmp_path / "set"), opened(tmp_path / "set", split_key="none")
    assert given.classes == pooled.classes == ["BPSK", "QPSK"]
    assert test_frames(given) == set(SIGNALS[TEST, 0].real) != test_frames(pooled)
    assert np.bincount(sides_of(given, Split())).tolist() == [90, 30, 40]
    assert pooled.sides is None and pooled.fingerprint != given.fingerprint


def test_a_run_scores_the_given_test_frames_and_says_so(ray_up, tmp_path):
    as_a_column(tmp_path / "set")
    dataset = amc.prepare(tmp_path / "set", tmp_path / "prepared")
    run = amc.train("lagnet", dataset, tmp_path / "run", epochs=1, settings=SETTINGS)
    assert sorted(run.predictions.id) == list(np.flatnonzero(TEST))
    assert "The split is the dataset's own, with validation taken from training" in summary_of(run)
    assert amc.evaluate(tmp_path / "run", tmp_path / "set")["frames"] == 40
    with pytest.raises(UserError, match="Give --split-key with its source"):
        opened(tmp_path / "prepared", split_key="none")


def test_a_given_split_that_leaks_is_pooled_as_advised(tmp_path):
    np.savez(tmp_path / "a.npz", X_train=SIGNALS, y_train=LABELS, X_test=SIGNALS[::2], y_test=LABELS[::2])
    with pytest.raises(UserError, match="own split leaks") as caught:
        opened(tmp_path / "a.npz")
    sides = sides_of(opened(tmp_path / "a.npz", **advice(str(caught.value))[0]), Split())
    assert (sides[:160:2] == sides[160:]).all() and set(sides) == {0, 1, 2}


def test_the_captures_of_a_device_stay_together_when_it_is_named(ray_up, tmp_path):
    for device in range(10):
        for number in range(3):
            capture(tmp_path / "set" / "AB"[device % 2] / f"device{device}__{number}.cf32", 4, device)
    assert sum(map(len, marks(opened(tmp_path / "set")))) > 10
    dataset = opened(tmp_path / "set", group="([^/]+)__")
    assert list(map(len, marks(dataset))) == [6, 2, 2]
    said = summary_of(amc.train("lagnet", dataset, tmp_path / "run", epochs=1, settings=SETTINGS))
    assert "test 24 (20%) in 2 groups. Kept together: values of --group ([^/]+)__." in said and "too few" in said
    with pytest.raises(UserError, match=r"--group day does not match A/device0__0\.cf32"):
        opened(tmp_path / "set", group="day")


@pytest.mark.parametrize("form", ["npz", "parquet", "files"])
def test_a_group_is_an_array_a_column_or_a_part_of_the_path(form, tmp_path):
    days = np.arange(160) % 5
    frames = np.stack([SIGNALS.real, SIGNALS.imag], 1)
    frames[:, 0, 0] = days
    if form == "npz":
        np.savez(at(tmp_path / "set" / "a.npz"), X=frames, y=LABELS, day=days)
    elif form == "parquet":
        table = pd.DataFrame({"iq": frames.tolist(), "label": LABELS, "day": np.char.add("May ", days.astype(str))})
        table.to_parquet(at(tmp_path / "set" / "a.parquet"))
    for name, day in set(zip(LABELS, days, strict=True)) if form == "files" else ():
        np.save(at(tmp_path / "set" / f"day{day}" / f"{name}.npy"), frames[(name == LABELS) & (day == days)])
    assert list(map(len, marks(opened(tmp_path / "set", group=r"day\d" if form == "files" else "day")))) == [3, 1, 1]
    with pytest.raises(UserError, match="--group hour"):
        opened(tmp_path / "set", group="hour")


def test_group_none_looks_for_no_copies_but_keeps_recordings_whole(tmp_path):
    preamble = qam(_rng, 16)
    for number in range(10):
        repeated = np.tile(preamble, 8) if number % 2 else np.zeros(128 * 8)
        noisy(_rng, repeated, 20).tofile(at(tmp_path / "set" / "AB"[number % 2] / f"{number}.cf32"))
    dataset = opened(tmp_path / "set", group="none")
    sides = sides_of(dataset, Split()).reshape(10, 8)
    assert (sides == sides[:, :1]).all() and np.bincount(sides[:, 0]).tolist() == [6, 2, 2]
    assert dataset.info()["grouped_by"] == ["recordings"]


def test_one_long_recording_beside_short_ones_gives_nearly_the_shares(tmp_path):
    for name in "AB":
        for number, frames in enumerate((1000, 10, 10)):
            capture(tmp_path / "set" / name / f"{number}.cf32", frames)
    sizes = np.array([len(ids) for ids in Split().ids(opened(tmp_path / "set")).values()])
    assert sizes / sizes.sum() == pytest.approx([0.6, 0.2, 0.2], abs=0.05)


def test_recordings_that_hold_two_classes_put_each_on_every_side(tmp_path):
    for number, pair in enumerate(("AB", "BC", "CD", "DA", "AC", "BD")):
        capture(tmp_path / "set" / f"{number}.sigmf-data", 100, number)
        notes = [{"core:sample_start": 6400 * n, "core:sample_count": 6400, "core:label": pair[n]} for n in (0, 1)]
        meta = {"global": {"core:datatype": "cf32_le"}, "annotations": notes}
        (tmp_path / "set" / f"{number}.sigmf-meta").write_text(json.dumps(meta))
    dataset = opened(tmp_path / "set")
    assert [set(dataset.labels[ids]) for ids in Split().ids(dataset).values()] == [{0, 1, 2, 3}] * 3
    assert list(map(len, marks(dataset))) == [2, 2, 2]


def test_a_small_source_is_prepared_without_ray_and_says_what_was_understood(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("amc.cluster.connect", None)
    as_folders(tmp_path / "set")
    for _ in range(2):  # The second finds it prepared.
        assert len(opened(tmp_path / "set")) == 160
        assert "Frames from 16 captures; labels from paths (test/BPSK/0.cf32 is BPSK)" in capsys.readouterr().err
