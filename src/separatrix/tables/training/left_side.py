"""What the left side of a formula says of the labels."""

from functools import partial
from typing import Any

from separatrix.data.partitioned.base import Parts
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import Table, fold_name
from separatrix.tables.columns.formula.counts import count_columns, split_counts
from separatrix.tables.training.gathering import Aim, Origin


def with_left_side(
    left: list[str], rows: Any, y: Any, aim: Aim, reading: Reading
) -> tuple[Any, Any, Aim]:
    """Labels that are given as values, as in cross-validation, take the named column's place."""
    if len(left) == 1:
        if isinstance(y, str) and fold_name(y) != fold_name(left[0]):
            raise ValueError(f"The formula predicts {left[0]!r}, and the target is {y!r}.")
        return rows, left[0] if y is None else y, aim
    if aim.task != "classification" or y is not None or aim.weight_column is not None:
        raise ValueError(
            "cbind(events, others) is for a classifier, and gives all its labels and weights."
        )
    split, (label, count) = partial(split_counts, left, reading), count_columns(left)
    rows = rows.mapped(split) if isinstance(rows, Parts) else split(rows)
    return rows, label, aim._replace(weight_column=count)


def reserving(left: list[str], rows: Any, origin: Origin) -> Origin:
    """The named column is no feature, even if the labels came apart from it."""
    if len(left) != 1 or not isinstance(rows, Table):
        return origin
    reserved = origin.reserved | dict.fromkeys(rows.matches(left[0]), "the label")
    return origin._replace(target=origin.target or left[0], reserved=reserved)
