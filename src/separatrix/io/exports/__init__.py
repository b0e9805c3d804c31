"""A model in another program's format. What the format can't hold exactly is refused."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from separatrix.tables.columns.predictor import Line, Predictor
from separatrix.tables.columns.quantities import Date, Number


class Export(NamedTuple):
    """The file's bytes, and what its user needs to know."""

    content: bytes
    notes: list[str]


class ExportError(ValueError):
    """The format can't hold this model. The message is the reason, in which "it" is the format."""


def hyperplanes(predictor: Predictor) -> Line | None:
    """Those of its scores, in a regression's own units. None unless the model is linear."""
    if predictor.line is None:
        return None
    (coef, intercept), target = predictor.line, predictor.target_column
    return target.scale * coef, target.offset + target.scale * intercept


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
