"""Finding the name of a modulation within the name of a file or folder."""

import re
from collections.abc import Collection

_ORDERED = "a?psk|qam|g?fsk|ask|pam|ofdm"
_OTHERS = (
    r"(?:pi.?4.?)?[do]?[bq]psk|dpsk|(?:a|cp|m)fsk|g?msk|cpm|ook|"
    r"(?:[wn]b?|b-?|l|nl)?fm|am|pm|[sdul]sb|cw|lora|chirp|noise"
)
_WORD = re.compile(rf"(?i)(?<![a-z])(?:(?:{_OTHERS})(?:[-_]?(?:[sdul]sb|[sw]c))*|(?P<ordered>{_ORDERED}))(?![a-z])")
_ORDERS = {str(2**power) for power in range(1, 13)}
# Where an order may stand, likeliest first: 16QAM, QAM16, QAM_16, 16_QAM.
_PLACES = ((r"(\d+)$", True), (r"^(\d+)", False), (r"^[-_](\d+)(?![\da-zA-Z])", False), (r"(\d+)[-_]$", True))


def mostly_modulations(names: Collection[str]) -> bool:
    distinct = set(names)
    return 2 * sum(bool(_WORD.search(name)) for name in distinct) >= len(distinct) > 1


def split_modulations(names: Collection[str]) -> dict[str, tuple[str, str]]:
    """For each name that has one, its modulation and the rest of it.

    A number beside the word is its order only if all such numbers are powers of two: FSK_1 and FSK_2 are counted.
    """
    if any(len(_WORD.findall(name)) > 1 for name in set(names)):  # Of OFDM_BPSK, neither word alone is the class.
        return {}
    found = {name: match for name in set(names) if (match := _WORD.search(name))}
    spans = {name: match.span() for name, match in found.items()}
    waiting = {name: match[0].lower() for name, match in found.items() if match["ordered"]}
    for pattern, before in _PLACES:
        beside = {name: name[: spans[name][0]] if before else name[spans[name][1] :] for name in waiting}
        numbers = {name: match for name, text in beside.items() if (match := re.search(pattern, text))}
        counted = {waiting[name] for name, match in numbers.items() if match[1] not in _ORDERS}
        for name, match in numbers.items():
            if waiting[name] not in counted:
                start, stop = spans[name]
                spans[name] = (start - len(match[0]), stop) if before else (start, stop + len(match[0]))
                del waiting[name]
    return {
        name: (name[start:stop], name[:start].rstrip("-_ .") + re.sub(r"^[-_ .]", "", name[stop:]))
        for name, (start, stop) in spans.items()
    }
