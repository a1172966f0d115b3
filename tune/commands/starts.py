"""What a search knows beforehand: trained weights, from `--init`, and earlier runs' configurations, from `--from`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from amc.data.dataset import Dataset
from amc.data.splits import Split
from amc.errors import UserError
from amc.models import short_name
from amc.models.classifier import GENERAL, Classifier
from amc.models.fine_tuning import FINE_TUNING, check_unseen, fine_tuning_settings
from amc.runs.run import INIT
from amc.storage import Folder
from tune.commands.earlier import found_by
from tune.options import SearchOptions
from tune.spaces.space import Space
from tune.study.proposer import Proposer
from tune.study.study import Study

_NONE, _EARLIER = "none", "earlier"


@dataclass(frozen=True)
class Starts:
    name: str | None
    weights: Classifier | None
    asked_for: bool
    earlier: list[dict[str, Any]]
    """Each has a `model`, a `config` and an `init`."""

    @classmethod
    def of(cls, options: SearchOptions, models: Sequence[str], folder: Folder, stored: Study | None) -> Starts:
        """A search that is continued keeps those that it began with."""
        begun = bool(stored and stored.records)
        earlier = stored.get(_EARLIER) if stored else None
        if earlier is None:
            found = found_by(options.start_from or (), models)
            earlier = [{"model": spec.model, "config": spec.config, "init": spec.init} for spec in found]
        name = options.init or (GENERAL if models[1:] and not options.space else _NONE)
        if name == _NONE or (begun and not (folder / INIT).names()):
            return cls(None, None, False, earlier)
        weights = Classifier.load((folder / INIT).location if begun else name)
        return cls(name, weights, bool(options.init), earlier)

    def check(self, dataset: Dataset, split: Split) -> None:
        if self.weights and self.name:
            check_unseen(self.weights, dataset, split, self.name)

    def applied(self, spaces: list[Space], frames: int) -> list[Space]:
        """In the order in which they are first tried. A single model's trials all start from the weights."""
        if tuned := self._fine_tuned(spaces, frames):
            spaces = [tuned, *spaces] if spaces[1:] else [tuned]
        ranks = {}
        for rank, found in reversed(list(enumerate(self.earlier))):
            own = [n for n, space in enumerate(spaces) if short_name(space.model) == short_name(found["model"])]
            for number in sorted(own, key=lambda n: bool(spaces[n].init) != bool(found["init"]))[:1]:
                spaces[number] = replace(spaces[number], earlier=[found["config"], *spaces[number].earlier])
                ranks[number] = rank
        ordered = sorted(range(len(spaces)), key=lambda n: ranks.get(n, len(self.earlier)))
        first = next(n for n in ordered if any(Proposer(spaces[n], 0).candidates()))
        return [spaces[n] for n in sorted(ordered, key=lambda n: n != first)]

    def keep(self, spaces: list[Space], folder: Folder, study: Study) -> None:
        if not study.records:
            study.set(_EARLIER, self.earlier)
            if self.weights and any(space.init for space in spaces):
                self.weights.save(folder / INIT)

    def _fine_tuned(self, spaces: list[Space], frames: int) -> Space | None:
        """The weights settle the network, and leave its training to be searched."""
        if not (self.weights and self.name):
            return None
        try:
            model = short_name(self.weights.model)
            space = next((space for space in spaces if short_name(space.model) == model), spaces[0])
            settings = fine_tuning_settings(self.weights, space.model, space.fixed, self.name, frames)
            recipe = {name: settings[name] for name in FINE_TUNING.get(model, {}) if name in settings}
            fixed = {name: value for name, value in settings.items() if name not in recipe} | space.fixed
            distributions = {name: each for name, each in space.distributions.items() if name not in fixed}
            space = replace(space, init=self.name, fixed=fixed, distributions=distributions, start=space.start | recipe)
            if not any(Proposer(space, 0).candidates()):
                raise UserError(f"--init {self.name} is not within --max-parameters and --max-latency.")
        except UserError:
            if self.asked_for:
                raise
            return None
        return space
