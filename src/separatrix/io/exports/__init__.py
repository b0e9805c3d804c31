"""A model in another program's format. What the format can't hold exactly is refused."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from separatrix.io.model_file.predictors import linear_parts
from separatrix.io.model_file.values import Saved
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.columns.quantities import Date, Number


class Export(NamedTuple):
    """The file's bytes, and what its user needs to know."""

    content: bytes
    notes: list[str]


class ExportError(ValueError):
    """The format can't hold this model. The message is the reason, in which "it" is the format."""


def hyperplanes(classifier: Saved, predictor: Predictor) -> tuple[np.ndarray, np.ndarray] | None:
    """The coefficients and intercepts of the predictor's scores, if they are linear in features."""
    if (linear := linear_parts(classifier)) is None:
        model = classifier.attributes.get("model_")
        if model is None or model.coef is None or len(model.coef) > 1:
            return None
        linear = model.calibrated_model.coef, model.calibrated_model.intercept
    target = predictor.target_column
    return target.scale * linear[0], target.offset + target.scale * linear[1]


def notes_on_units(columns: Iterable[Any]) -> list[str]:
    """Another program takes plain numbers, so say which number stands for a date or a per cent."""
    notes = []
    for column in columns:
        if isinstance(column, Date):
            notes.append(f"The input {column.name!r} is the number of days since 1970-01-01 UTC.")
        elif isinstance(column, Number) and column.unit == "%":
            value = 0.85 if column.fractions else 85
            notes.append(f"The input {column.name!r} is {value} for 85%.")
    return notes
