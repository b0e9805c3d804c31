"""A table's preprocessing, from scikit-learn's transformers, with the same features in order.

Each is fitted on a few made-up rows from which it learns just what ours learnt.
"""

from typing import Any

import numpy as np
import polars as pl
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, OneHotEncoder, StandardScaler

from separatrix.io.exports import ExportError
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import listing
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.quantities import Date, Number

_RARE = "(other)"
_HUGE = 1e38  # twice this is still a float32


def transformer_for(encoder: Encoder | NumberedEncoder, may_be_sparse: bool) -> Any:
    if isinstance(encoder, NumberedEncoder):
        scales = np.ones(encoder.width) if encoder.scales is None else encoder.scales
        scaler = StandardScaler(with_mean=bool(encoder.centres.any()))
        return _scaling_by(scaler.fit(np.zeros((1, encoder.width))), encoder.offsets(), scales)
    if isinstance(encoder, FormulaEncoder):
        raise ExportError("it has no transformer for a formula's terms")
    if Reading(encoder.missing_words).missing_numbers:
        raise ExportError("it takes only NaN for a missing number, and this model has other codes")
    parts = {
        f"{role}{j}": (transformer, column.name, cells)
        for j, column in enumerate(encoder.used)
        for role, transformer, cells in _parts_for(column)
    }
    n_rows = max(len(cells) for _, _, cells in parts.values())
    rows = {name: cells + cells[:1] * (n_rows - len(cells)) for _, name, cells in parts.values()}
    steps = [(role, transformer, [name]) for role, (transformer, name, _) in parts.items()]
    whole = ColumnTransformer(steps, sparse_threshold=0.3 * may_be_sparse).fit(pl.DataFrame(rows))
    for j, column in enumerate(encoder.used):
        if isinstance(column, Number):
            _scaling_by(
                whole.named_transformers_[f"number{j}"][-1], [column.offset], [column.scale]
            )
    return whole


def _scaling_by(scaler: StandardScaler, offsets: Any, scales: Any) -> StandardScaler:
    scaler.mean_ = np.array(offsets)
    scaler.scale_ = np.array(scales)
    scaler.var_ = np.square(scales)
    return scaler


def _parts_for(column: Any) -> list[tuple[str, Any, list[Any]]]:
    """Each one's role, its transformer, and the cells to fit that on."""
    if isinstance(column, Number):
        # skl2onnx can convert these two, and not scikit-learn's MissingIndicator.
        marking = SimpleImputer(strategy="constant", fill_value=2 * _HUGE)
        flag = "missing", make_pipeline(marking, Binarizer(threshold=_HUGE)), [column.fill]
        number = "number", make_pipeline(SimpleImputer(), StandardScaler()), [column.fill]
        return [number, flag] if column.missing else [number]
    if isinstance(column, Category):
        return [("category", *_indicators(column))]
    if isinstance(column, Date):
        raise ExportError(f"it has no transformer for the dates of {column.name!r}")
    raise ExportError(f"it can't split the text of {column.name!r} into the same words")


def _indicators(column: Category) -> tuple[Any, list[Any]]:
    common, rare = _categories(column)
    encoder = OneHotEncoder(
        drop="first" if column.drop_reference else None,
        handle_unknown="warn" if column.rare or not isinstance(rare, str) else "ignore",
        min_frequency=2 if column.rare else None,
    )
    pooled = [rare] * bool(column.rare)
    if not isinstance(rare, str):
        return encoder, 2 * common + pooled  # which it sorts, with NaN last
    encoder.set_params(categories=[common + pooled])
    imputers = [
        SimpleImputer(missing_values=gap, strategy="constant", fill_value=common[-1])
        for gap in (np.nan, None)
    ]
    return make_pipeline(*imputers, encoder) if column.missing else encoder, 2 * common + pooled


def _categories(column: Category) -> tuple[list[Any], Any]:
    """The value of each indicator but the pool's, as a data frame has it, and one that is none."""
    spellings: list[list[str]] = [[] for _ in range(len(column.levels) + bool(column.missing))]
    for cell, place in column.spellings.items():
        spellings[place].append(cell)
    if column.missing and len(spellings[-1]) > 1 and "" in spellings[-1]:
        spellings[-1].remove("")  # an imputer gives it the other spelling
    if several := next((cells for cells in spellings if len(cells) > 1), None):
        raise ExportError(
            f"it can't take {listing(several)} in {column.name!r} for one level. Spell them alike"
        )
    cells = [cell for (cell,) in spellings]
    numbers = [_as_read(cell) for cell in cells[: len(column.levels)]]
    if None in numbers or not numbers:
        return cells, _RARE + "?" * max(map(len, cells)) * (_RARE in cells)
    if (np.diff(np.array(numbers)) <= 0).any():
        raise ExportError(f"it sorts levels that are numbers, and those of {column.name!r} are not")
    return numbers + [np.nan] * bool(column.missing), _HUGE


def _as_read(cell: str) -> float | None:
    """The number that a reader of CSV would make of it. A code such as 042 stays text."""
    if cell.lower() in ("false", "true"):
        return float(cell.lower() == "true")
    try:
        number = float(cell)
    except ValueError:
        return None
    is_plain = cell in (repr(number), repr(number).removesuffix(".0")) and np.isfinite(number)
    return number if is_plain else None
