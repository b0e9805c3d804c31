"""Data frames, arrays and lists from Python, as tables and their columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from separatrix.tables.cells.runtime import require_threads
from separatrix.tables.cells.table import (
    DataError,
    NumberedRows,
    Rows,
    Table,
    listing,
    refuse_repeated_names,
)


def as_rows(data: Any) -> Rows:
    """Wrap a pandas, Polars or Arrow frame, or a dict of columns or of one row's values."""
    if isinstance(data, Table | NumberedRows):
        return data
    require_threads()
    if hasattr(data, "column_names") and hasattr(data, "itercolumns"):  # PyArrow's
        refuse_repeated_names(data.column_names)
        data = dict(zip(data.column_names, map(_from_arrow, data.itercolumns()), strict=True))
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if hasattr(data, "__dask_graph__"):
        raise TypeError("Expected a data frame in memory. If this Dask one fits, pass X.compute().")
    if isinstance(data, dict) and all(map(_is_one_value, data.values())):
        data = {name: [value] for name, value in data.items()}
    if (hasattr(data, "iloc") and hasattr(data, "columns")) or isinstance(data, dict):
        refuse_repeated_names([str(name) for name in data])
        columns = {str(name): as_cells(cells) for name, cells in data.items()}
        if len(lengths := set(map(len, columns.values()))) > 1:
            raise DataError(f"The columns differ in length: {listing(sorted(lengths))}.")
        data = pl.DataFrame(columns)
    elif not isinstance(data, pl.DataFrame):
        if not hasattr(data, "__arrow_c_stream__") or hasattr(data, "iloc"):
            raise TypeError(
                f"Expected a data frame or a dict of columns, got {type(data).__name__}."
            )
        data = pl.DataFrame(data)
    return Table(data, np.arange(data.height), from_file=False)


def _is_one_value(value: Any) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def as_cells(values: Any) -> pl.Series:
    """One column from pandas, NumPy or a list. Values of mixed types become their text."""
    require_threads()
    if isinstance(values, pl.Series):
        return values
    if _is_one_value(values):
        raise DataError(f"Expected a column of values, got the single value {listing([values])}.")
    if len(shape := getattr(values, "shape", ())) > 1:
        if shape[1:] != (1,):
            raise DataError(f"Expected one column of values, got the shape {shape}.")
        is_array = isinstance(values, np.ndarray)
        return as_cells(values[:, 0] if is_array else values[values.columns[0]])
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufMmU":
        array = np.asarray(values)
        if dtype.kind in "Mm":
            array = array.astype(f"{dtype.char}8[us]")
        return pl.Series(array, nan_to_null=True)
    if getattr(dtype, "name", None) == "category":
        levels = as_cells(np.asarray(values.dtype.categories))
        if levels.dtype == pl.Object:  # such as the intervals of pandas.cut
            levels = pl.Series(list(map(str, values.dtype.categories)))
        levels = levels.dt.to_string() if levels.dtype == pl.Duration else levels.cast(pl.String)
        codes = pl.Series(np.asarray(getattr(values, "cat", values).codes), dtype=pl.Int64)
        kind = pl.Enum(levels.unique(maintain_order=True))  # 1 and "1" have the same text
        return levels.cast(kind).gather(codes.set(codes < 0, None))
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(values.array.__arrow_array__())
    if hasattr(values, "isna"):
        values = values.to_numpy(dtype=object, na_value=None)
    values = list(values)
    kinds = set(map(type, values)) - {type(None)}
    if gaps := {kind for kind in kinds if kind.__name__ in ("NAType", "NaTType")}:  # of pandas
        values = [None if type(value) in gaps else value for value in values]
    if len(kinds - gaps) > 1:
        values = [None if value is None or value != value else str(value) for value in values]
    return pl.Series(values, strict=False, nan_to_null=True)


def _from_arrow(array: Any) -> pl.Series:
    """Polars refuses a time zone such as +05:30, and would forget the order of categories."""
    if getattr(array.type, "tz", None):
        import pyarrow

        array = array.cast(pyarrow.timestamp(array.type.unit, "UTC"))
    cells = pl.Series(array)
    if getattr(array.type, "ordered", False) and cells.dtype == pl.Categorical:
        return cells.cast(pl.Enum(array.combine_chunks().dictionary.to_pylist()))
    return cells
