"""What earlier runs found, for a confirmation or for a search to start from."""

from collections.abc import Sequence

from amc.data.prepare import Location
from amc.errors import UserError
from amc.models import short_name
from amc.runs.run import Run
from amc.training.spec import TrainingSpec
from tune.study.records import Record
from tune.study.study import Study

_FROM_EACH = 3


def best_configurations(run: Run, count: int) -> list[Record]:
    """Best first, the best trial of each."""
    summary = run.summary
    if "searched" not in summary and run.finished:
        names = "model", "config", "epochs", "epoch_frames"
        return [Record(trial=0, spec=TrainingSpec(**{name: summary[name] for name in names}, init=summary.get("init")))]
    best: dict[object, Record] = {}
    for record in Study(run.folder).leaders:
        best.setdefault(record.configuration, record)
    if not best:
        lacks = "has lost its study.journal, which holds its trials" if run.finished else "has no complete trial"
        raise UserError(f"{run.folder} {lacks}.")
    return list(best.values())[:count]


def found_by(runs: Sequence[Location], models: Sequence[str]) -> list[TrainingSpec]:
    """For `--from`: each run's best configurations of those `models`, with the winners first."""
    ranked: list[tuple[int, TrainingSpec]] = []
    for location in runs:
        specs = (record.spec for record in best_configurations(Run.open(location, unfinished=True), 2**31))
        # A user's own model may have been edited since.
        if not (kept := [spec for spec in specs if short_name(spec.model) in map(short_name, models)]):
            raise UserError(f"{location} has no complete trial of {' or '.join(map(short_name, models))}.")
        ranked += enumerate(kept[:_FROM_EACH])
    return [spec for _, spec in sorted(ranked, key=lambda pair: pair[0])]
