"""Parquet files, a batch of rows at a time."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from separatrix.tables.cells.table import DataError, Table

MAGIC = b"PAR1"

_CELLS_IN_A_BATCH = 1 << 21


def parquet_batches(stream: BinaryIO) -> Iterator[Table]:
    stream.seek(-len(MAGIC), os.SEEK_END)
    if stream.read() != MAGIC:
        raise EOFError("it doesn't end as a Parquet file does")
    stream.seek(0)
    try:
        yield from _batches(_scan(stream))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"Polars can't read this Parquet file ({error}).") from None


def _scan(stream: BinaryIO) -> pl.LazyFrame:
    # Or Polars panics at an offset such as +05:30. The times themselves are stored in UTC.
    os.environ["POLARS_IGNORE_TIMEZONE_PARSE_ERROR"] = "1"
    scan = pl.scan_parquet(stream)
    schema: dict[str, Any] = dict(scan.collect_schema())
    times = {name: kind for name, kind in schema.items() if isinstance(kind, pl.Datetime)}
    if naive := [name for name, kind in times.items() if kind == pl.Datetime("ns")]:
        # Spark's INT96 times look like these, and in nanoseconds they would end in the year 2262.
        schema |= dict.fromkeys(naive, pl.Datetime("us"))
        options = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
        scan = pl.scan_parquet(stream, schema=schema, cast_options=options)
    offsets = [name for name, kind in times.items() if ":" in (kind.time_zone or "")]
    return scan.with_columns(pl.col(name).dt.convert_time_zone("UTC") for name in offsets)


def _batches(scan: pl.LazyFrame) -> Iterator[Table]:
    schema, start = scan.collect_schema(), 1
    for frame in scan.collect_batches(chunk_size=max(1, _CELLS_IN_A_BATCH // max(1, len(schema)))):
        yield Table(frame, np.arange(start, start + frame.height))
        start += frame.height
    if start == 1:
        yield Table(pl.DataFrame(schema=schema), np.arange(0))
