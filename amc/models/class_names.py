"""Matching the classes of two datasets, which spell the same modulation in many ways."""

import re
from collections import defaultdict
from collections.abc import Sequence

_SYNONYMS = {"psk2": "bpsk", "psk4": "qpsk", "ask2": "ook"}


def canonical(name: str) -> str:
    """Without case or separators, and with a leading order moved to the end: 16-QAM is qam16."""
    bare = re.sub(r"[\s_-]", "", name).casefold()
    bare = re.sub(r"^(\d+)(\D+)$", r"\2\1", bare)
    return _SYNONYMS.get(bare, bare)


def match_classes(theirs: Sequence[str], ours: Sequence[str]) -> dict[str, str]:
    """For each of `theirs` that is exactly one of `ours`, that one."""
    spellings = defaultdict(list)
    for name in ours:
        spellings[canonical(name)].append(name)
    found = {name: [name] if name in ours else spellings[canonical(name)] for name in theirs}
    return {name: matches[0] for name, matches in found.items() if len(matches) == 1}
