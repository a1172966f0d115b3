"""The shapes of DeepSig's RadioML datasets, and the classes of HisarMod."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Edition:
    title: str
    classes: tuple[str, ...]
    snrs: range
    length: int
    per_cell: int
    """Frames for each class and SNR."""


_CLASSES_2016 = ("8PSK", "AM-DSB", "AM-SSB", "BPSK", "CPFSK", "GFSK", "PAM4", "QAM16", "QAM64", "QPSK", "WBFM")
# The order of the one-hot columns. The classes.txt that comes with the download gives another, wrongly.
_CLASSES_2018 = (
    *("OOK", "4ASK", "8ASK", "BPSK", "QPSK", "8PSK", "16PSK", "32PSK"),
    *("16APSK", "32APSK", "64APSK", "128APSK", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    *("AM-SSB-WC", "AM-SSB-SC", "AM-DSB-WC", "AM-DSB-SC", "FM", "GMSK", "OQPSK"),
)

RADIOML = {
    "2016a": Edition("RML2016.10a", _CLASSES_2016, range(-20, 20, 2), 128, 1000),
    "2016b": Edition("RML2016.10b", tuple(c for c in _CLASSES_2016 if c != "AM-SSB"), range(-20, 20, 2), 128, 6000),
    "2018": Edition("RadioML2018.01A", _CLASSES_2018, range(-20, 32, 2), 1024, 4096),
}

_HISARMOD_FAMILIES = (
    ("BPSK", "QPSK", "8PSK", "16PSK", "32PSK", "64PSK"),
    ("4QAM", "8QAM", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    ("2FSK", "4FSK", "8FSK", "16FSK"),
    ("4PAM", "8PAM", "16PAM"),
    ("AM-DSB", "AM-DSB-SC", "AM-USB", "AM-LSB", "FM", "PM"),
)
HISARMOD = {10 * n + family: name for family, names in enumerate(_HISARMOD_FAMILIES) for n, name in enumerate(names)}
"""Its classes by their codes, family after family."""

_SILENCE = "The analogue classes are often silent, so WBFM and AM-DSB are confused at any SNR."
_SNR_SCALE = "The true SNR moves 2 dB for each labelled dB."
_ERRATA = {
    "2016a": f"AM-SSB is pure noise. {_SILENCE} {_SNR_SCALE}",
    "2016b": f"It comes from the generator of RML2016.10a, of which this is known: {_SILENCE} {_SNR_SCALE}",
    "2018": "Its classes.txt is in the wrong order; the right one is used here. Frames are not normalised.",
}


def recognise(classes: Sequence[str], snrs: Sequence[float], length: int, frames: int) -> str | None:
    """The RadioML dataset that has exactly this shape."""
    for name, layout in RADIOML.items():
        shape = layout.classes, list(layout.snrs), layout.length, len(classes) * len(snrs) * layout.per_cell
        if (tuple(classes), list(snrs), length, frames) == shape:
            return name
    return None


def errata(classes: Sequence[str], snrs: Sequence[float], length: int, frames: int) -> list[str]:
    name = recognise(classes, snrs, length, frames)
    return [f"This has the shape of {RADIOML[name].title}. Known errata: {_ERRATA[name]}"] if name else []


def class_order(names: Iterable[str], length: int) -> list[str]:
    """The one order of these classes, whatever file they came in: RadioML 2018's for its own, else sorted."""
    names, radioml = set(names), RADIOML["2018"]
    if length == radioml.length and names <= set(radioml.classes):
        return [name for name in radioml.classes if name in names]
    return sorted(names, key=lambda name: (0, int(name), name) if name.isdecimal() else (1, 0, name))
