"""HisarMod2019.1: CSV files of frames, labels and SNRs, without headers. Train and Test are pooled."""

from functools import partial
from pathlib import Path

import numpy as np

from amc.data.source import Frames, Source, spans
from amc.errors import UserError
from amc.system.console import progress

_FAMILIES = (
    ("BPSK", "QPSK", "8PSK", "16PSK", "32PSK", "64PSK"),
    ("4QAM", "8QAM", "16QAM", "32QAM", "64QAM", "128QAM", "256QAM"),
    ("2FSK", "4FSK", "8FSK", "16FSK"),
    ("4PAM", "8PAM", "16PAM"),
    ("AM-DSB", "AM-DSB-SC", "AM-USB", "AM-LSB", "FM", "PM"),
)
_CODES = {10 * place + family: name for family, names in enumerate(_FAMILIES) for place, name in enumerate(names)}
_PART_ROWS = 4096


def read_hisarmod(tables: list[Path]) -> Source:
    codes, snrs, parts, length = [], [], [], 0
    for table in sorted(tables, key=lambda path: path.name.lower(), reverse=True):  # train, then test
        offsets = _row_offsets(table)
        rows = len(offsets) - 1
        length = length or _parse(table, offsets[0], offsets[1], 0, None).shape[2]
        codes.append(_numbers(table, "labels", rows))
        snrs.append(_numbers(table, "snr", rows))
        for s in spans(rows, _PART_ROWS):
            parts.append((s.stop - s.start, partial(_parse, table, offsets[s.start], offsets[s.stop], s.start, length)))
    present, labels = np.unique(np.concatenate(codes), return_inverse=True)
    if strange := set(present.tolist()) - _CODES.keys():
        raise UserError(f"Its label {strange.pop():g} is not one of HisarMod's codes.")
    classes = [_CODES[code] for code in present.tolist()]
    return Source(classes=classes, length=length, labels=labels, snrs=np.concatenate(snrs), parts=parts)


def _row_offsets(table: Path) -> list[int]:
    """Where each row starts, and the file's end."""
    offsets, position = [], 0
    with table.open("rb", 2**22) as file, progress(f"Indexing {table.name}", table.stat().st_size) as advance:
        for line in file:
            if not line.isspace():
                offsets.append(position)
            position += len(line)
            advance(position)
    if not offsets:
        raise UserError(f"{table.name} is empty.")
    return [*offsets, position]


def _numbers(table: Path, kind: str, rows: int) -> np.ndarray:
    name = table.name.lower().replace("data", kind)
    path = next((file for file in table.parent.iterdir() if file.name.lower() == name), None)
    if path is None:
        raise UserError(f"{table.name} has no {name} beside it.")
    try:
        values = np.loadtxt(path, delimiter=",", encoding="utf-8-sig").reshape(-1)
    except ValueError as error:
        raise UserError(f"{path.name} is not a column of numbers: {error}") from None
    if len(values) != rows:
        raise UserError(f"{table.name} has {rows:,} rows and {path.name} has {len(values):,}. One may be truncated.")
    return values


def _parse(table: Path, start: int, stop: int, first_row: int, length: int | None) -> Frames:
    with table.open("rb") as file:
        file.seek(start)
        text = file.read(stop - start).decode("utf-8-sig", errors="replace")
    lines = [line for line in text.replace("i", "j").replace(" ", "").splitlines() if line]
    try:
        values = np.loadtxt(lines, np.complex64, delimiter=",", ndmin=2)
    except ValueError as error:
        raise UserError(
            f"{table.name} is truncated or damaged, counting from its row {first_row + 1}: {error}"
        ) from None
    if length not in (None, values.shape[1]):
        raise UserError(f"Its frames differ in length: some have {length} samples, some {values.shape[1]}.")
    return np.stack([values.real, values.imag], 1)
