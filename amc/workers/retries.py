"""What becomes of a training whose process dies or hangs."""

from dataclasses import dataclass, replace

from amc.system.hangs import is_hang
from amc.training.report import Report
from amc.training.spec import TrainingSpec

_MOST_LOSSES, _MOST_CLIENT_LOSSES = 3, 10


@dataclass
class Retries:
    """It continues from its checkpoint, in the end with eager steps, and fails if it never gets any further."""

    epochs: int = 0
    suspect: bool = False
    """Whether it must run alone: after a death until it ends a new epoch, and after two in company for good."""
    shared_losses: int = 0
    losses: int = 0
    """Deaths since its last new epoch, at which it had the process to itself."""
    client_losses: int = 0
    eager: bool = False

    def applied(self, spec: TrainingSpec) -> TrainingSpec:
        return spec.limited("eager", "A trial takes eager steps, since its process died twice.") if self.eager else spec

    def reached(self, epoch: int) -> None:
        if epoch > self.epochs:
            self.epochs, self.suspect, self.losses = epoch, self.shared_losses > 1, 0

    def excuses_client(self) -> bool:
        """After the death of a process that only watches the training: whether that is not yet held against it."""
        self.client_losses += 1
        return self.client_losses <= _MOST_CLIENT_LOSSES

    def after_loss(self, cause: str | None, *, alone: bool) -> Report:
        """`lost` if it is to be started again, and else `failed`."""
        if alone and is_hang(cause):  # It would hang again, and each time costs a long wait.
            return Report(outcome="failed", error=cause)
        self.suspect, self.losses, self.shared_losses = True, self.losses + alone, self.shared_losses + (not alone)
        self.eager |= self.losses == _MOST_LOSSES - 1
        report = Report(outcome="lost", error=cause or "It most likely ran out of memory.")
        if self.losses < _MOST_LOSSES:
            return report
        return replace(report, outcome="failed", error=f"Its process died {_MOST_LOSSES} times. {report.error}")
