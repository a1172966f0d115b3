"""What the name of an array, a column or a file says that it holds."""

import re
from dataclasses import dataclass
from functools import lru_cache

TRAIN, VALIDATION, TEST = range(3)
SIDES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "eval", "evaluation"), VALIDATION),
    **dict.fromkeys(("test", "testing", "holdout"), TEST),
}

# In order of precedence: snr_label holds SNRs, and data_labels holds labels.
_ROLES = {
    "snr": "snr snrs z",
    "split": "split splits subset partition",
    "classes": "classes",
    "label": "y label labels lbl lbls mod mods modulation modulations class target targets category",
    "iq": "x data iq signal signals sig sample samples frame frames waveform waveforms features input inputs",
}
_CHANNELS = {
    **dict.fromkeys(("i", "re", "real", "inphase"), 0),
    **dict.fromkeys(("q", "im", "imag", "imaginary", "quadrature"), 1),
}
_MEMBERSHIP = ("idx", "index", "indices", "indexes", "ids", "mask", "is")
_FILLERS = "db array list all save set dataset vec type types name names onehot id rx complex values part"
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_WORDS = sorted({*_ROLE_OF, *_CHANNELS, *_MEMBERSHIP, *_FILLERS.split(), *SIDES}, key=len, reverse=True)
_USUAL = {
    *("x", "data", "iq", "signals", "samples", "y", "mod", "mod_label", "label", "labels", "modulation", "mods"),
    *("z", "snr", "snr_label", "snrs", "classes", "class_names"),
}
_SETTINGS = {
    "rate": r"fs|samp(le|ling)?(rate|freq(uency)?)(hz)?",
    "frequency": r"fc|(cent(er|re)|carrier)freq(uency)?(hz)?",
}
_LONGEST_WORD = 40


@dataclass(frozen=True)
class Name:
    role: str | None
    """iq, label, classes, snr, split, rate, frequency, or members: the list or mask of a side's frames."""
    usual: bool
    """Whether it is one of the commonest names of its role, which win over the others."""
    side: int | None
    channel: int | None
    """0 for I and 1 for Q."""
    rest: tuple[str, ...]
    """The words that mean nothing here, and so tell one array of a role from another."""


@lru_cache(maxsize=2**14)
def parse(name: str) -> Name:
    """Whatever its case and separators: X_train, trainX and xtrain are alike."""
    for setting, pattern in _SETTINGS.items():
        if re.fullmatch(pattern, re.sub(r"[\W_]", "", name.lower())):
            return Name(setting, False, None, None, ())
    known: list[str] = []
    rest: list[str] = []
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"(?i)one.?hot", "onehot", name.replace("dB", "db")))
    for field in re.findall(r"-?\d+(?:\.\d+)?|[^\W\d_]+", spaced.lower().replace("in-phase", "inphase")):
        if words := _words(field[:_LONGEST_WORD]):
            known += words
        else:
            rest.append(field)
    roles = {_ROLE_OF.get(word) for word in known}
    role = next((role for role in _ROLES if role in roles), None)
    role = "classes" if role == "label" and "names" in known else role
    side, channel = (_only({table[word] for word in known if word in table}) for table in (SIDES, _CHANNELS))
    if side is not None and role is None and set(known) & set(_MEMBERSHIP):
        role = "members"
    usual = "_".join(word for word in known if word not in SIDES) in _USUAL
    return Name(role, usual and not rest, side, channel, tuple(rest))


def without_channel(name: str) -> tuple[str, ...]:
    """What is left of QAM64_I or realQAM64, in its own spelling where that can be told."""
    kept = tuple(part for part in re.split(r"[_ ]", name) if parse(part).rest or parse(part).role == "snr")
    return kept if parse("_".join(kept)).channel is None else parse(name).rest


def is_numbered(name: str) -> bool:
    """Whether it only says where something stands: in a tuple, a cell array, an .npz or a table without a header."""
    return bool(re.fullmatch(r"(arr_|column )?\d+", name))


def natural(name: str) -> list[tuple[int, str]]:
    """A key that sorts 9 before 10."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d{1,18})|(\D+)", name)]


@lru_cache(maxsize=2**14)
def _words(field: str) -> tuple[str, ...]:
    """The known words that make up the whole of `field`, if any do."""
    for word in _WORDS:
        if field == word:
            return (word,)
        if field.startswith(word) and (others := _words(field[len(word) :])):
            return word, *others
    return ()


def _only(values: set[int]) -> int | None:
    return values.pop() if len(values) == 1 else None
