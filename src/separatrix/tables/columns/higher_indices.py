"""Indices above those of the training file, where every training row had 0.

They change no product of rows, but they add to each distance. So they count in a radial model of
unscaled columns, as they do in LIBSVM. Beside scaled columns they have no scale, and are ignored.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import NumberedRows, Rows
from separatrix.tables.columns.numbered import NumberedEncoder


def split_off(
    rows: Rows, encoder: Any, model: Any, reading: Reading
) -> tuple[Rows, np.ndarray | None]:
    """If they count for this kernel model: the rows without them, and their share of distances."""
    if not (isinstance(encoder, NumberedEncoder) and isinstance(rows, NumberedRows)):
        return rows, None
    end = encoder.base + encoder.width
    if rows.matrix.shape[1] <= end or model is None or not model.kernel.is_radial:
        return rows, None
    if encoder.scales is not None and (encoder.centres.any() or (encoder.scales != 1).any()):
        return rows, None
    power = 2 if model.kernel.name == "rbf" else 1
    distances = np.ravel(abs(rows.matrix[:, end:]).power(power).sum(axis=1))
    what = f"one above the training file's {end - 1}, which counts only in the kernel's distances"
    reading.count("Indices", what, int(np.count_nonzero(distances)))
    return replace(rows, matrix=rows.matrix[:, :end]), distances


def faded_scores(model: Any, features: Any, distances: np.ndarray) -> np.ndarray:
    """All of a row's kernel values shrink by one factor, and its pairs' sums with them."""
    sums = model.map_pair_scores(features, np.asarray) - model.intercept
    sums *= np.exp(-model.kernel.gamma * distances)[:, None]
    return model.class_scores(sums + model.intercept)
