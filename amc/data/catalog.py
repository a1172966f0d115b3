"""The shapes of DeepSig's RadioML datasets."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    title: str
    classes: tuple[str, ...]
    snrs: range
    length: int
    per_cell: int
    """Frames for each class and SNR."""


_CLASSES_2016 = (*("8PSK", "AM-DSB", "AM-SSB", "BPSK", "CPFSK", "GFSK", "PAM4", "QAM16", "QAM64", "QPSK", "WBFM"),)
# The order of the one-hot columns. The classes.txt that comes with the download gives another, wrongly.
_CLASSES_2018 = (
    *("OOK", "4ASK", "8ASK", "BPSK", "QPSK", "8PSK", "16PSK", "32PSK"),
    *("16APSK", "32APSK", "64APSK", "128APSK", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    *("AM-SSB-WC", "AM-SSB-SC", "AM-DSB-WC", "AM-DSB-SC", "FM", "GMSK", "OQPSK"),
)

LAYOUTS = {
    "2016a": Layout("RML2016.10a", _CLASSES_2016, range(-20, 20, 2), 128, 1000),
    "2016b": Layout("RML2016.10b", tuple(c for c in _CLASSES_2016 if c != "AM-SSB"), range(-20, 20, 2), 128, 6000),
    "2018": Layout("RadioML2018.01A", _CLASSES_2018, range(-20, 32, 2), 1024, 4096),
}
