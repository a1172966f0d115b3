"""`report`: the figures and tables of one run, or of several side by side."""

import re
from collections.abc import Sequence
from pathlib import Path

from amc.data.prepare import Location
from amc.errors import UserError
from amc.reports.document import Document, Written
from amc.runs.run import ABOUT, Run
from amc.storage import Folder, file_name
from tune.analysis import comparison, experiment
from tune.analysis.report import comparison_report, search_report
from tune.analysis.stored import STORED, Stored

_MARK = "report.json"
"""Lists a report's files, so that a later one replaces them and nothing else."""


def report(*runs: Location, out: Location | None = None) -> Written:
    """Write report.html, figures/ as PDF, and tables/ as CSV and LaTeX. The runs may be unfinished."""
    if len(runs) == 1 and (source := Folder.at(runs[0])).has(STORED) and not source.has(ABOUT):
        return rebuild(source, Folder.at(out) if out else source)
    named = named_runs(runs, unfinished=True)
    first = next(iter(named.values()))
    folder = (
        Folder.at(out) if out else first.folder / "report" if len(named) == 1 else joint_folder("reports", list(named))
    )
    return replace_report(search_report(first) if len(named) == 1 else comparison_report(named), folder)


def rebuild(source: Folder, out: Folder) -> Written:
    """The report on a comparison or an experiment, from its stored results alone."""
    stored = Stored.load(source)
    return replace_report((experiment if stored.kind == experiment.KIND else comparison).document(stored), out)


def named_runs(locations: Sequence[Location], *, unfinished: bool = False) -> dict[str, Run]:
    """By as much of the end of their paths as tells them apart."""
    runs = [Run.open(location, unfinished=unfinished) for location in locations]
    paths = [run.folder.location.split("/") for run in runs]
    if not runs or len({run.folder.location for run in runs}) < len(runs):
        raise UserError("Give one run or more, each of them once.")
    for run in runs:
        if "model" not in run.summary or "command" not in run.summary:
            raise UserError(f"{run.folder} is not a search or a training. Its own report is report.html.")
    depth = next(n for n in range(1, max(map(len, paths)) + 1) if len({tuple(p[-n:]) for p in paths}) == len(runs))
    return {"/".join(path[-depth:]): run for path, run in zip(paths, runs, strict=True)}


def joint_folder(parent: str, names: list[str]) -> Folder:
    return Folder.at(parent) / file_name("-vs-".join(names))[:120]


def check_replaceable(folder: Folder) -> None:
    if not folder.has(_MARK) and (
        Path(folder.location).is_file() or {"report.html", "figures", "tables"} & set(folder.names())
    ):
        raise UserError(f"{folder} holds files that a report would overwrite. Choose another --out.")


def replace_report(document: Document, folder: Folder) -> Written:
    check_replaceable(folder)
    before = folder.read_json(_MARK)["files"] if folder.has(_MARK) else []
    files = document.files()
    folder.write_json(_MARK, {"files": list(files)})
    for name, content in files.items():
        folder.write(name, content)
    for name in set(before) - files.keys():
        if re.fullmatch(r"(figures|tables)/\w+\.\w+", name):
            folder.delete(name)
    return Written(document, folder)
