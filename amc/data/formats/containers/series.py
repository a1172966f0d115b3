"""The columns of a table that together hold a frame."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from amc.data.formats.names import parse
from amc.data.source import MIN_LENGTH
from amc.errors import UserError


def numbered_series(names: Sequence[str]) -> dict[str, list[int]]:
    """The places of columns such as s0, s1, ... or I_0, I_1, ..., in the order of their numbers, under one name."""
    found: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for place, name in enumerate(names):
        if match := re.fullmatch(r"(\D*)(\d+)(\D*)", name.strip()):
            stem = " ".join(re.findall(r"[^\W_]+", f"{match[1]} {match[3]}"))
            found[next((known for known in found if known.lower() == stem.lower()), stem)].append(
                (int(match[2]), place)
            )
    series = {stem: sorted(members) for stem, members in found.items() if len(members) >= MIN_LENGTH}
    for members in series.values():
        for (number, place), (following, _) in pairwise(members):
            if following != number + 1:
                problem = "occurs twice" if following == number else f"is not followed by number {number + 1}"
                raise UserError(f"Its column {names[place]} {problem}.")
    lone = len(series) == 1 and not parse(next(iter(series))).role
    return {
        "samples" if lone or not stem else stem: [place for _, place in members] for stem, members in series.items()
    }
