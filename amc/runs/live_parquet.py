"""Parquet files that can be replaced while they are being read.

An atomic rename is not enough: `pandas.read_parquet` opens a file once for its footer and again for its pages,
and in an object store it first asks for the size. So each version keeps the last one's pages where they were,
and either keeps its size or keeps all of it as a prefix. A reader that straddles the two gets the older, whole.
"""

import pyarrow as pa
import pyarrow.parquet as pq

_MAGIC = 4
_TAIL = 8
"""The footer's length, and the magic number again."""


def successor(previous: bytes, table: pa.Table) -> bytes:
    """The file that holds `table` and may replace `previous`. It is at most a few times the table's size."""
    plain = _layout(table, b"", b"")
    try:
        start, stop = _pages(previous)
    except pa.ArrowInvalid, OSError:  # There is none that anyone could be reading.
        return plain
    needed = _footer_start(plain) - _MAGIC
    if _MAGIC + needed <= start:
        before, after = b"", previous[_MAGIC + needed : stop]
    else:
        before, after = previous[_MAGIC:stop], b""
    spare = len(previous) - len(_layout(table, before, after))
    if spare >= 0:
        return _layout(table, before, after + bytes(spare))
    return _layout(table, previous[_MAGIC:], bytes(needed // 2 + 1024))


def _layout(table: pa.Table, before: bytes, after: bytes) -> bytes:
    """Parquet finds pages by their offsets, so other bytes may lie before and after them."""
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, table.schema) as writer:
        sink.write(before)
        writer.write_table(table)
        sink.write(after)
    return sink.getvalue().to_pybytes()


def _footer_start(file: bytes) -> int:
    return len(file) - _TAIL - int.from_bytes(file[-_TAIL:-_MAGIC], "little")


def _pages(file: bytes) -> tuple[int, int]:
    metadata = pq.read_metadata(pa.BufferReader(file))
    chunks = [
        metadata.row_group(group).column(column)
        for group in range(metadata.num_row_groups)
        for column in range(metadata.num_columns)
    ]
    start = min((chunk.dictionary_page_offset or chunk.data_page_offset or _MAGIC for chunk in chunks), default=_MAGIC)
    return start, start + sum(chunk.total_compressed_size for chunk in chunks)
