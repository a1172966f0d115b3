"""Class, SNR and side of the split, from the names on the paths of a source's files or arrays."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise, takewhile

from amc.data.formats.modulations import mostly_modulations, split_modulations
from amc.data.formats.names import SIDES, TRAIN, parse
from amc.data.options import NONE
from amc.errors import UserError

Names = tuple[str, ...]

_SIGN, _VALUE = r"(?P<sign>[-+−]|m(?:inus)?_?|n(?:eg)?_?|p(?:lus|os)?_?)?", r"(?P<value>\d+(?:[.p]\d+)?)"
_SNRS = (
    re.compile(rf"(?i)snr(?:_?db)?(?P<gap>[_= ]|-(?=[-+mnp]))?{_SIGN}{_VALUE}(?:[_ ]?db)?"),
    re.compile(
        rf"(?i)(?P<gap>^|[_= (,]|-(?=[-+mnp])|(?<=[a-z])(?=[-+\d])|(?<=\d)(?=[-+]))"
        rf"{_SIGN}{_VALUE}[_ ]?db(?![a-z])(?:.?snr)?"
    ),
)
_NOT_SNR = re.compile(r"(?i)(gain|att(n|en\w*)?|power|pwr|lna|vga|sir|jsr|(?<![a-z])g)[-_= ]*$")
_SIDE = re.compile(rf"(?i)(?<![a-z])({'|'.join(SIDES)})(?![a-z])")
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_HIGHEST_SNR = 60


class Paths:
    """Each method takes the option that overrides it: a regular expression on the path."""

    def __init__(self, names: Sequence[Names], texts: Sequence[Sequence[str]], *, framed: bool) -> None:
        """`names` lack extensions; `texts` are the ways to write each path. `framed`: each holds many frames."""
        shared = shared_depth([path[:-1] for path in names])
        self._names, self._texts, self._framed = [path[shared:] for path in names], texts, framed

    def matches(self, option: str, pattern: str) -> list[str]:
        """For each path, the first group of `pattern`, or else its whole match."""
        try:
            compiled = re.compile(pattern)
        except re.error as error:
            raise UserError(f"{option} {pattern} is not a valid regular expression: {error}.") from None
        values = []
        for texts in self._texts:
            match = next(filter(None, map(compiled.search, texts)), None)
            if not match or (value := match[min(1, compiled.groups)]) is None:
                raise UserError(f"{option} {pattern} does not match {texts[-1]}.")
            values.append(value)
        return values

    def sides(self, pattern: str | None) -> list[int] | None:
        if pattern == NONE:
            return None
        if pattern:
            return [side_named(value) for value in self.matches("--split-key", pattern)]
        sides = [side for side in self._sides if side is not None]
        if self._side_folders and len(sides) < len(self._sides):
            raise UserError(
                f"{self._texts[self._sides.index(None)][-1]} lies outside the folders of the split. "
                "Move it, or give --split-key none."
            )
        return sides if len(sides) == len(self._sides) and is_split(set(sides)) else None

    def snrs(self, pattern: str | None, classes: Sequence[str]) -> list[float] | None:
        """Names that gave the `classes` are not SNRs too."""
        if pattern == NONE:
            return None
        if pattern:
            return [snr_named(value) for value in self.matches("--snr-key", pattern)]
        found = [next(filter(None, map(_snr, path)), None) for path in self._names]
        matches = [match for match in found if match]
        if len(matches) < len(found):
            return self._bare_snrs(classes)
        hyphen_separates = self._hyphen_separates(matches)
        return [_decibels(match, signed=not (hyphen_separates and _hyphenated(match))) for match in matches]

    def classes(self, pattern: str | None, *, any_name: bool) -> list[str]:
        """Empty where a path names none. Unless `any_name`, a file's own name counts only if it is a modulation's."""
        if pattern:
            return self.matches("--label-key", pattern)
        folders, leaves, _ = self._levels
        if not any(folders):
            return leaves if mostly_modulations(leaves) or (any_name and not _is_series(leaves)) else [""] * len(leaves)
        first = [path[0] if path else "" for path in folders]
        if mostly_modulations(first):
            return first
        deeper = [list(level) for level in zip(*folders, strict=False)][1:]
        for level in (*deeper, leaves):
            divides = level is not leaves and len(set(level)) > len(set(first))  # digital/BPSK and digital/QPSK
            if mostly_modulations(level) and (divides or _repeats(level, first)):
                return list(level)
        for level in [*deeper, *[leaves] * self._framed][:1]:
            counts = _is_series(level) or all(map(_NUMBER.fullmatch, set(level)))
            if len(set(level)) > 1 and _repeats(level, first) and (not counts or (deeper and _is_series(first))):
                if _are_signed(first):
                    return list(level)
                raise self._either(first[0], level[0])
        return [""] * len(first) if _are_signed(first) or any(map(_is_snr, set(first))) else first

    def _either(self, outer: str, inner: str) -> UserError:
        steps = self._texts[0][-1].split("/")
        first = next((depth for depth, step in enumerate(steps) if outer in step), 0)
        second = next((depth for depth, step in enumerate(steps) if inner in step and depth > first), len(steps) - 1)
        ends = ["[.]" * steps[depth].startswith(f"{name}.") for depth, name in ((first, outer), (second, inner))]
        options = [f"--label-key '^{'[^/]+/' * n}([^/]+){end}'" for n, end in zip((first, second), ends, strict=True)]
        return UserError(
            f"In {'/'.join(steps)}, the class could be {outer} or {inner}. "
            f"Give {options[0]} for the first, or {options[1]} for the second."
        )

    @cached_property
    def _sides(self) -> list[int | None]:
        return [next((side for name in path if (side := parse(name).side) is not None), None) for path in self._names]

    @cached_property
    def _side_folders(self) -> bool:
        return is_split({parse(path[0]).side for path in self._names if len(path) > 1 and not parse(path[0]).rest})

    @cached_property
    def _levels(self) -> tuple[list[Names], list[str], list[str]]:
        """Without sides and SNRs: each path's folders, the class that its last name may give, and that name's rest."""
        sided = None not in self._sides
        all_have_snr = all(any(map(_snr, path)) for path in self._names)
        paths: list[Names] = []
        for path in self._names:
            path = path[1:] if self._side_folders and not sided and len(path) > 1 else path
            *folders, leaf = (_bare(name, sided, all_have_snr) for name in path)
            paths.append((*filter(None, folders), leaf))
        # In BPSK/snr_10 and BPSK.mat/X, the name that counts is the one before.
        while len({path[-1] for path in paths}) == 1 and self._framed and all(len(path) > 1 for path in paths):
            paths = [path[:-1] for path in paths]
        shared = shared_depth([path[:-1] for path in paths])
        leaves, rests = zip(*_split_leaves([path[-1] for path in paths]), strict=True)
        return [path[shared:-1] for path in paths], list(leaves), list(rests)

    def _bare_snrs(self, classes: Sequence[str]) -> list[float] | None:
        """Numbers alone, as in BPSK/-20, if they cannot be a count."""
        folders, leaves, rests = self._levels
        for level in (*zip(*folders, strict=False), leaves, rests):
            if list(level) != classes and all(map(_NUMBER.fullmatch, set(level))):
                values = sorted({float(name) for name in level})
                gaps = len(values) > 1 and min(b - a for a, b in pairwise(values)) > 1
                if _are_signed(level) or (self._framed and gaps and values[-1] <= _HIGHEST_SNR):
                    return list(map(float, level))
        return None

    def _hyphen_separates(self, matches: list[re.Match[str]]) -> bool:
        """In snr-10 it is a minus sign beside snr10, and a separator beside snr--10 or snr-0."""
        hyphenated = [match for match in matches if _hyphenated(match)]
        if any(match["gap"] == "-" for match in matches) or any(not _decibels(match) for match in hyphenated):
            return True
        if len(hyphenated) == len(matches):
            raise UserError(
                f"In {matches[0].string}, the hyphen may be a minus sign. "
                f"Give --snr-key '(-[0-9.]+){_after(matches[0])}' if it is, "
                f"and --snr-key '-([0-9.]+){_after(matches[0])}' if not."
            )
        return False


def shared_depth(paths: Sequence[Names]) -> int:
    """How many names they all begin with."""
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False)))


def is_split(sides: set[int] | set[int | None]) -> bool:
    return TRAIN in sides and len(sides - {None}) > 1


def side_named(text: str) -> int:
    side = parse("val" if text.strip().lower() == "dev" else text).side
    if side is None:
        raise UserError(
            f"Its split has the value {text!r}, not train, val or test. To ignore it, give --split-key none."
        )
    return side


def snr_named(text: str) -> float:
    if not (match := re.fullmatch(rf"(?i)\s*{_SIGN}{_VALUE}\.?\s*(db)?\s*", text)):
        raise UserError(f"Its SNR {text!r} is not a number. Choose other SNRs with --snr-key, or give --snr-key none.")
    return _decibels(match)


def without_snr(name: str) -> str:
    match = _snr(name)
    return name[: match.start()].rstrip("-_ ") + name[match.end() :] if match else name


@lru_cache(maxsize=2**14)
def _snr(name: str) -> re.Match[str] | None:
    for pattern in _SNRS:
        for match in pattern.finditer(name):
            if not _NOT_SNR.search(name[: match.start()]):
                return match
    return None


def _is_snr(name: str) -> bool:
    return bool(name) and not without_snr(name)


def _hyphenated(match: re.Match[str]) -> bool:
    return match["sign"] == "-" and not match["gap"] and match.start("sign") > 0


def _after(match: re.Match[str]) -> str:
    """What follows the number, as a pattern."""
    return re.escape(match.string[match.end("value") : match.end()])


def _decibels(match: re.Match[str], signed: bool = True) -> float:
    negative = signed and (match["sign"] or "+")[0].lower() in "-−mn"
    return float(match["value"].lower().replace("p", ".")) * (-1 if negative else 1) + 0.0


def _bare(name: str, sided: bool, all_have_snr: bool) -> str:
    """`name` without its side, its SNR, and the key of label=BPSK."""
    bare = name
    if sided and (parsed := parse(name)).side is not None:
        bare = _SIDE.sub("", name) if parsed.rest else ""
    if all_have_snr or not _is_snr(bare):
        bare = without_snr(bare)
    key, equals, value = bare.partition("=")
    bare = value if equals and parse(key).role == "label" else bare
    return name if bare == name else bare.strip("-_ .,()")


def _split_leaves(names: list[str]) -> list[tuple[str, str]]:
    """BPSK_rx2 and wifi_007 as a class and a rest, where every name has a rest."""
    modulations = split_modulations(names)
    counted = {name: re.fullmatch(r"(.*?[^-_ ])[-_ ]([-+]?\d+)", name) for name in set(names) - modulations.keys()}
    parts = modulations | {name: (match[1], match[2]) if match else (name, "") for name, match in counted.items()}
    if all(rest for _, rest in parts.values()) and len({start for start, _ in parts.values()}) > 1:
        return [parts[name] for name in names]
    return [(name, "") for name in names]


def _repeats(inner: Sequence[str], outer: Sequence[str]) -> bool:
    """As BPSK does in day1/BPSK and day2/BPSK."""
    return len(set(zip(outer, inner, strict=True))) > len(set(inner))


def _is_series(names: Sequence[str]) -> bool:
    """As part1 and part2 are, and class1 and class2 are not."""
    stems = {re.sub(r"[\d\W_]", "", name) for name in names}
    return len(stems) == 1 and parse(stems.pop()).role != "label" and not all(map(str.isdecimal, names))


def _are_signed(names: Sequence[str]) -> bool:
    distinct = set(names)
    return all(map(_NUMBER.fullmatch, distinct)) and min(map(float, distinct)) < -1
