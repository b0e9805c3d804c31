"""Columns that are combinations of others: exactly, which is proved here, or only nearly.

A relation is found from the Gram matrix, rounded to whole coefficients, and checked on every row
without rounding. A column of two values counts as an indicator, so scaling one hides no relation.
"""

from fractions import Fraction
from math import lcm
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import lapack, solve_triangular

from separatrix.compute.jit import compiled
from separatrix.compute.precise import two_product, two_sum
from separatrix.compute.row_access import row_entry, row_span
from separatrix.data.blocks import Block
from separatrix.data.extremes import Least, class_extremes
from separatrix.linear.hessian import gram_of_columns
from separatrix.linear.problem import Problem

_NEARLY_DEPENDENT = 1e-11  # the share of a column's squares that the others leave unexplained
_PART_OF_RELATION = 1e-6  # a coefficient's least size, with all columns scaled alike
_LARGEST_DENOMINATOR = 1000
_MOST_SEARCHED = 1000  # columns, for a warning


class Relations(NamedTuple):
    implied: np.ndarray  # columns that are exact combinations of the rest, and of the intercept
    cancelling: np.ndarray  # all the columns of the relations that hold only nearly


def relations_among(problem: Problem, columns: np.ndarray) -> Relations:
    """The rows remember the answer. `columns` must rise."""
    key = columns.tobytes(), problem.fit_intercept
    if key not in problem.rows.known_relations:
        problem.rows.known_relations[key] = _find(problem, columns)
    return problem.rows.known_relations[key]


def cancelling_columns(problem: Problem) -> np.ndarray:
    """Those to name if a fit is not proved. Of very many, only the largest are searched."""
    rows, columns = problem.rows, np.arange(problem.rows.n_columns)
    with np.errstate(all="ignore"):
        if rows.n_columns > (most := min(_MOST_SEARCHED, rows.n_rows // 2)):
            columns = np.sort(np.argsort(-rows.column_squares)[:most])
        return relations_among(problem, columns).cancelling


def _find(problem: Problem, columns: np.ndarray) -> Relations:
    rows, intercept = problem.rows, problem.fit_intercept
    least = class_extremes(rows).min(axis=1)
    lowest, highest = least[0], -least[1]
    is_constant = (lowest == highest) & (intercept | (highest == 0))
    constants, columns = columns[is_constant[columns]], columns[~is_constant[columns]]
    gram = rows.sum(_gram, columns, part_size=len(columns) ** 2)
    gram = gram[:-1, :-1] - intercept * np.outer(gram[-1, :-1] / gram[-1, -1], gram[-1, :-1])
    if not np.isfinite(gram).all() or not (found := _nearly_null(gram)):
        return Relations(constants, columns[:0])

    has_two_values = ~rows.sum(_lies_between, lowest, highest).astype(bool)
    is_indicator = has_two_values & (intercept | (lowest == 0) | (highest == 0))
    marks = np.where(is_indicator, np.where(highest == 0, lowest, highest), np.nan)
    steps = np.where(is_indicator, 2 * marks - lowest - highest, 1.0)
    whole = sp.lil_array((len(found), rows.n_columns))
    for index, (places, coefficients) in enumerate(found):
        whole[index, columns[places]] = _as_whole_numbers(coefficients * steps[columns[places]])
    by_column = whole.tocsc()
    terms = by_column.data, by_column.indices.astype(np.int64), by_column.indptr.astype(np.int64)
    sums = rows.sum(_range_of_sums, marks, terms, len(found)).values
    holds = (sums[0] == -sums[1]) & (intercept | (sums[0] == 0))

    implied, cancelling = [constants], [columns[:0]]
    for (places, _), is_exact in zip(found, holds, strict=True):
        implied.append(columns[places[: int(is_exact)]])
        cancelling.append(columns[places[: 0 if is_exact else None]])
    return Relations(np.concatenate(implied), np.unique(np.concatenate(cancelling)))


def _gram(block: Block, columns: np.ndarray) -> np.ndarray:
    n_rows = len(block.targets)
    return gram_of_columns(block.matrix, np.arange(n_rows), np.ones(n_rows), np.float64, columns)


def _nearly_null(gram: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """The places and coefficients of each relation. Its first place is in no other."""
    if not len(gram):
        return []
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    factor, order, rank, _ = lapack.dpstrf(gram / lengths / lengths[:, None], tol=_NEARLY_DEPENDENT)
    order, found = order - 1, []
    shares = solve_triangular(factor[:rank, :rank], factor[:rank, rank:])
    for dependent, share in zip(order[rank:], shares.T, strict=True):
        takes_part = np.abs(share) > _PART_OF_RELATION
        places = np.append(dependent, order[:rank][takes_part])
        found.append((places, np.append(1.0, -share[takes_part]) / lengths[places]))
    return found


def _as_whole_numbers(coefficients: np.ndarray) -> list[float]:
    """In about the same proportions, and none of them zero."""
    ratios = np.nan_to_num(coefficients / np.abs(coefficients).min(), nan=1.0).clip(-1e15, 1e15)
    fractions = [Fraction(ratio).limit_denominator(_LARGEST_DENOMINATOR) for ratio in ratios]
    common = min(lcm(*(each.denominator for each in fractions)), _LARGEST_DENOMINATOR**2)
    return [float(round(each * common)) for each in fractions]


@compiled
def _mark_between(storage: Any, n_rows: int, lowest: Any, highest: Any, found: Any) -> None:
    stored = np.zeros(len(found), np.int64)
    for row in range(n_rows):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            found[column] |= lowest[column] < value < highest[column]
            stored[column] += 1
    for column in range(len(found)):
        found[column] |= stored[column] < n_rows and lowest[column] < 0.0 < highest[column]


def _lies_between(block: Block, lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    found = np.zeros(len(lowest), np.bool_)
    for chunk in block.chunks():
        _mark_between(chunk.matrix.as_given().storage, len(chunk.targets), lowest, highest, found)
    return found


@compiled
def _bound_sums(storage: Any, n_rows: int, marks: np.ndarray, terms: Any, least: Any) -> None:
    coefficients, relations, starts = terms
    sums = np.zeros(least.shape[1])
    for row in range(n_rows):
        start, stop = row_span(storage, row)
        for position in range(start, stop):
            column, value = row_entry(storage, row, position)
            value = value if np.isnan(marks[column]) else 1.0 * (value == marks[column])
            for at in range(starts[column], starts[column + 1]):
                term, of_product = two_product(value, coefficients[at])
                total, of_sum = two_sum(sums[relations[at]], term)
                sums[relations[at]] = total if of_product == 0.0 and of_sum == 0.0 else np.nan
        for relation, total in enumerate(sums):
            least[0, relation] = min(least[0, relation], -np.inf if np.isnan(total) else total)
            least[1, relation] = min(least[1, relation], -np.inf if np.isnan(total) else -total)
            sums[relation] = 0.0


def _range_of_sums(block: Block, marks: np.ndarray, terms: Any, count: int) -> Least:
    """The least of each relation's sums and of their negatives, or -∞ if any had to be rounded."""
    least = np.full((2, count), np.inf)
    for chunk in block.split(len(block.targets) * count >> 26):
        _bound_sums(chunk.matrix.as_given().storage, len(chunk.targets), marks, terms, least)
    return Least(least)
