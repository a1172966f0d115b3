"""Settling a search's spaces before anything trains."""

import shlex
from dataclasses import replace
from itertools import islice
from typing import Any

from amc.data.dataset import Dataset
from amc.data.source import Ids
from amc.errors import UserError
from amc.models import own, settings_for
from amc.runs.lock import IDENTITY
from amc.runs.run import ABOUT
from amc.storage import Folder
from amc.system.console import note
from amc.training.harmless import harmless
from tune.options import SearchOptions
from tune.spaces.cost import Constraints
from tune.spaces.parser import AUTO, SEARCH_RECIPE, Entries
from tune.spaces.space import Params, Space
from tune.study.proposer import Proposer
from tune.study.study import Study

_REHEARSED = 4


def flattened(entries: dict[str, Entries], model: str, fixed: Params) -> dict[str, Any]:
    """As a run's identity has them."""
    prefixes = {name: f"{name}." * (model == AUTO) for name in entries}
    return {prefixes[name] + key: entry for name in entries for key, entry in entries[name].items() if key not in fixed}


def stored_spaces(
    folder: Folder, study: Study, model: str, written: dict[str, Entries] | None
) -> dict[str, Entries] | None:
    """The spaces as they were when the search of `model` in `folder` began. `written` is what --space has now."""
    if (about := folder.read_json(ABOUT)).get("model") != model or "searched" not in about:
        return None
    if any(word.startswith("--space=") for word in shlex.split(about["command"])) != bool(written):
        return None
    if stored := study.get("spaces"):
        return dict(stored)
    if written and not study.records:
        return None
    # The first release searched a file alone, and kept the built-in spaces only in the run's identity.
    if written:
        return {name: {key: each for key, each in written[name].items() if key != SEARCH_RECIPE} for name in written}
    flat = folder.read_json(IDENTITY)["--space"]
    if model != AUTO:
        return {model: flat}
    models = dict.fromkeys(key.partition(".")[0] for key in flat)
    return {name: {key.partition(".")[2]: flat[key] for key in flat if key.startswith(f"{name}.")} for name in models}


def fit_spaces(entries: dict[str, Entries], options: SearchOptions, dataset: Dataset, train: Ids) -> list[Space]:
    """Those that hold a possible configuration. If none does, the first one's reason is raised."""
    limits = Constraints(max_parameters=options.max_parameters, max_latency=options.max_latency)
    spaces: list[Space] = []
    problems, settings = [], harmless(options.settings, dataset, train)
    for model in entries:
        space = Space.fit(model, entries[model], settings_for(model, settings), dataset, train)
        try:
            paper, draws = space.config({}), Proposer(space, options.seed).candidates()
            if not (drawn := list(islice(draws, _REHEARSED if own.is_own(model) else 1))):
                raise UserError(f"No combination in the space is possible for frames of {dataset.length} samples.")
            if own.is_own(model):
                _rehearse(space, paper, drawn)
            space = replace(space, constraints=limits)
            # Finding that nothing fits takes long, so of several models only the first that fits is found now.
            if not spaces and not any(Proposer(space, options.seed).candidates()):
                raise UserError("No combination drawn from the space is within --max-parameters and --max-latency.")
            spaces.append(space)
        except UserError as error:
            if own.is_own(model):  # The user has asked for it by name.
                raise
            problems.append(error)
            if len(entries) > 1:
                note(f"{model} is left out. {error}")
    if not spaces:
        raise problems[0]
    return spaces


def _rehearse(space: Space, default: Params, drawn: list[Params]) -> None:
    """The default must work, and some draw. A combination that fails among others that work is a failed trial."""
    own.rehearse(space.model, default, space.length, space.classes)
    for config in drawn:
        try:
            return own.rehearse(space.model, config, space.length, space.classes)
        except UserError as error:
            problem = UserError(f"No draw from the space works. With {space.params(config)}, {error}")
    raise problem
