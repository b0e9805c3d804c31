"""Predictions as CSV, in which no cell can turn into a spreadsheet formula."""

import io
from collections.abc import Iterable, Sequence
from typing import BinaryIO, Literal

import numpy as np
import polars as pl

from separatrix.models.scores import probabilities
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Rows, Table
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.columns.reasons import Explainer

Extra = Literal["probabilities", "scores", "nothing"]

_FORMULA = r"^\s*[=+\-@＝＋－＠]\s*\S|^[\t\r]"
_NUMBER = r"^\s*[+-]?[0-9.,]+([eE][+-]?[0-9]+)?\s*$"


def _as_plain_text(cells: pl.Series) -> pl.Series:
    """An apostrophe in front is how spreadsheets mark text."""
    if cells.dtype.is_extension():
        cells = cells.ext.storage()
    if cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Date, pl.Datetime):
        return cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Duration):
        cells = pl.Series(cells.name, [None if c is None else str(c) for c in cells.to_list()])
    cells = cells.cast(pl.String)
    risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name) if risky.any() else cells


def write_predictions(
    output: BinaryIO,
    predictor: Predictor,
    batches: Iterable[Rows],
    reading: Reading,
    keep: Sequence[str],
    extra: Extra,
    n_reasons: int = 0,
) -> None:
    explainer = Explainer.of(predictor) if n_reasons else None
    names = list(map(str, predictor.classes.tolist()))
    labels = _as_plain_text(pl.Series(names, dtype=pl.String))
    for number, rows in enumerate(batches):
        columns = _kept(rows, keep)
        scores = predictor.scores(rows, reading)
        answers = scores if predictor.task == "regression" else labels[predictor.decide(scores)]
        columns += [pl.Series("prediction", answers), *_extras(predictor, scores, extra)]
        if explainer is not None:
            columns += _reasons(
                explainer.terms, explainer.reasons(rows, reading, scores, n_reasons)
            )
        names = [column.name for column in columns]
        if len(set(names)) < len(names):
            clash = next(name for name in names if names.count(name) > 1)
            raise DataError(f"--keep would give the output two columns named {clash!r}.")
        frame = pl.DataFrame(columns)
        frame.columns = _as_plain_text(pl.Series(names)).to_list()
        text = io.BytesIO()
        frame.write_csv(text, include_header=number == 0)
        unwritten = text.getbuffer()
        while unwritten:  # an unbuffered standard output may take only a part
            unwritten = unwritten[output.write(unwritten) :]
        output.flush()


def _kept(rows: Rows, keep: Sequence[str]) -> list[pl.Series]:
    if isinstance(rows, Table):
        return [_as_plain_text(rows.cells(name).alias(name)) for name in keep]
    if keep:
        raise DataError("A LIBSVM file has no named columns to keep.")
    return []


def _reasons(terms: list[str], chosen: np.ndarray) -> list[pl.Series]:
    used = np.flatnonzero(np.bincount(chosen[chosen >= 0]))
    names = _as_plain_text(pl.Series([None, *(terms[term] for term in used)], dtype=pl.String))
    places = used.searchsorted(chosen, "right")  # 0 for none
    return [names[places[:, rank]].alias(f"reason_{rank + 1}") for rank in range(chosen.shape[1])]


def _extras(predictor: Predictor, scores: np.ndarray, extra: Extra) -> list[pl.Series]:
    if extra == "nothing":
        return []
    if extra == "probabilities":
        prefix, values = "probability", probabilities(scores)
    else:
        prefix, values = "score", predictor.decision_scores(scores)
    if values.ndim == 1:
        return [pl.Series(prefix, values)]
    labels = predictor.classes.tolist()
    return [pl.Series(f"{prefix}_{labels[k]}", values[:, k]) for k in predictor.by_label]
