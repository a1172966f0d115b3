"""The report on one of the papers' experiments, drawn from its stored results."""

import pandas as pd

from amc.reports.document import Document, Picture
from amc.reports.plotting import lines
from amc.reports.tables import Column, Table
from tune.analysis import figures, seeds
from tune.analysis.stored import Stored

KIND = "experiment"
_ARM = Column("arm", "Arm")
_RESULTS = (
    _ARM,
    Column.percent("accuracy", "Accuracy", best="max", spread="accuracy_std"),
    Column.percent("accuracy_low", "Interval", up_to="accuracy_high"),
    Column.percent("f1", "F1", best="max"),
    Column("parameters", "Params", ".3", "k", 1e-3, "min"),
    Column("seconds_per_step", "Step", ".3", "ms", 1e3, "min"),
    Column("epochs", "Epochs", ".0f"),
)
_PUBLISHED = (
    _ARM,
    Column.percent("accuracy", "Accuracy"),
    Column.percent("published_accuracy", "paper"),
    Column.percent("f1", "F1"),
    Column.percent("published_f1", "paper"),
    Column("megabytes", "Size", ".2f", "MB"),
    Column("published_megabytes", "paper", ".2f", "MB"),
    Column("seconds_per_step", "Step", ".3", "ms", 1e3),
    Column("published_seconds_per_step", "paper", ".3", "ms", 1e3),
)
_LEAK = (
    _ARM,
    Column.percent("test_frames_in_training", "Test frames trained on"),
    Column.percent("accuracy_on_those", "Accuracy on those"),
    Column.percent("accuracy_on_the_rest", "On the rest"),
    Column.percent("accuracy_at_lowest_snr", "At the lowest SNR"),
)


def document(stored: Stored) -> Document:
    tables, results = stored.tables, stored.tables["results"]
    caption = "Each arm is one seed." if results.seeds.max() == 1 else seeds.caption(int(results.seeds.max()))
    parts: list[Table | Picture] = [Table("results", "Results on test", results, columns=_RESULTS, caption=caption)]
    if "leak" in tables:
        parts.append(Table("leak", "What the leak adds", tables["leak"], columns=_LEAK))
    if "published_accuracy" in results:
        caption = "They are not comparable: the data or the recipe differ." * (not results.comparable.all())
        parts.append(Table("published", "Ours beside the paper's values", results, columns=_PUBLISHED, caption=caption))
    if "window" in results:
        parts += figures.window_by_stride(results.assign(status="complete"), "accuracy")
    if "gate_by_snr" in tables:
        parts += _gate(tables["gate_by_snr"])
    labels = {arm: arm for arm in results.arm[results.accuracy.notna()]}
    parts += seeds.breakdown_parts(tables, labels, stored.classes)
    return stored.document([*parts, *seeds.differences_table(tables.get("differences"), ranked=True)])


def _gate(rows: pd.DataFrame) -> list[Table | Picture]:
    gate, title = rows.groupby("snr").gate.mean(), "The gate by SNR"
    figure = lines({"gate": gate}, "SNR (dB)", "the CNN's share of the mixture")
    figure.axes[0].set_ylim(0, 1)
    columns = Column("snr", "SNR (dB)"), Column.percent("gate", "The CNN's share")
    table = Table("gate_by_snr", title, gate.reset_index(), on_page=False, columns=columns)
    return [Picture("gate_by_snr", title, figure), table]
