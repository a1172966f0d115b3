import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from amc.runs.live_parquet import successor


@quick
@given(st.lists(st.integers(0, 3000), min_size=2, max_size=25), st.booleans())
def test_a_reader_that_straddles_two_versions_gets_a_whole_table(sizes, growing):
    rng, file, old = np.random.default_rng(0), b"", None
    for rows in sorted(sizes) if growing else sizes:
        table = pa.table(
            {"x": rng.random(rows), "s": pa.array(map(str, range(rows)), pa.string()), "b": rng.random(rows) < 0.5}
        )
        previous, file = file, successor(file, table)
        pd.testing.assert_frame_equal(pd.read_parquet(io.BytesIO(file)), table.to_pandas())
        if previous:
            old_footer = pq.read_metadata(pa.BufferReader(previous))
            assert pq.ParquetFile(pa.BufferReader(file), metadata=old_footer).read().equals(old)
            assert pq.read_table(pa.BufferReader(file[: len(previous)])) in (old, table)
        old = table
    assert len(file) < 8 * (20 * max(sizes) + 2000)
