"""The live view of a search: a panel on a terminal, and a line for each finished trial elsewhere."""

import math
import time
from collections import Counter
from collections.abc import Collection, Sequence
from datetime import timedelta

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from amc.models import short_name
from amc.runs.run import show
from amc.runs.tables import TrialRecord
from amc.system.console import console, note
from tune.study.study import Study

_LEADERS, _RUNNING, _COLUMNS = 5, 6, 7
_REFRESH_SECONDS, _LOG_SECONDS = 0.5, 30.0


class ProgressView:
    def __init__(self, study: Study, trials: float, seconds: float, searched: list[str]) -> None:
        self._study, self._trials, self._seconds, self._searched = study, trials, seconds, searched
        self.live = Live(console=console, transient=True, auto_refresh=False) if console.is_terminal else None
        """To be entered while the search runs."""
        self._shown_at = time.monotonic()

    def ended(self, record: TrialRecord) -> None:
        if record.status == "failed":
            note(f"Trial {record.trial} failed: {record.error}")
        elif record.status != "interrupted" and not self.live:
            settings = " ".join(f"{name}={_value(record, name)}" for name in self._searched)
            score = f"epoch {len(record.history)}: {record.val_accuracy:.2%}" if record.history else "too slow"
            note(f"Trial {record.trial} {record.status}, {score}  {settings}")

    def update(self, running: Collection[int], seconds: float) -> None:
        if time.monotonic() - self._shown_at < (_REFRESH_SECONDS if self.live else _LOG_SECONDS):
            return
        self._shown_at = time.monotonic()
        records, leaders = self._study.table(running), self._study.leaders
        counts = Counter(record.status for record in records)
        ended = len(records) - counts["running"] - counts["interrupted"]
        share = min(1, max(seconds / self._seconds, ended / self._trials))
        trials = ", ".join(f"{count} {status}" for status, count in counts.items()) or "starting workers"
        left = seconds / share - seconds if share else math.inf
        line = f"{_clock(seconds)} gone, {_clock(left)} left. Trials: {trials}."
        if self.live:
            shown = leaders[:_LEADERS] + [records[number] for number in sorted(running)[:_RUNNING]]
            self.live.update(Group(ProgressBar(1, share), Text(f"\n{line}"), self._table(shown)), refresh=True)
        else:
            note(line + (f" Trial {leaders[0].trial} leads with {leaders[0].val_accuracy:.2%}." if leaders else ""))

    def _table(self, records: Sequence[TrialRecord]) -> Table:
        table = Table(box=None, pad_edge=False, collapse_padding=True, header_style="dim")
        for name in ("trial", "status", "epoch", "val", *self._searched[:_COLUMNS]):
            table.add_column(name.replace("_", "\n", 1), justify="right")
        for record in records:
            table.add_row(
                str(record.trial),
                record.status,
                str(len(record.history)),
                f"{record.val_accuracy:.1%}" if record.history else "",
                *(Text(_value(record, name)) for name in self._searched[:_COLUMNS]),
                style="bold" if record.status == "complete" and record is records[0] else None,
            )
        return table


def _value(record: TrialRecord, name: str) -> str:
    value = (record.row() | record.spec.config)[name]
    return show(short_name(value) if name == "model" else value)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))) if seconds < math.inf else "?"
