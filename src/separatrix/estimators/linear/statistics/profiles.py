"""Which profiles a fit with Firth's correction traces, and a table's figures from them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtr, ndtri

from separatrix.compute.threads import parallel_map
from separatrix.control import Control
from separatrix.data.blocks import Block, MemoryRows
from separatrix.linear.problem import Problem
from separatrix.linear.statistics.firth import FirthObjective
from separatrix.linear.statistics.firth_profile import Profile, value_at
from separatrix.linear.statistics.information import Identified
from separatrix.models.estimates import Estimates

_MOST_WORK = 1e10  # rows × coefficients × (coefficients + 20)²: up to about half a minute
_LEAST_ROWS = 2000  # fewer save no time, as their steps are more
_WORTH_THREADS = 2e6  # rows × coefficients²

_wanted: ContextVar[Any] = ContextVar("terms", default=None)


@contextmanager
def profiling(terms: Any) -> Iterator[None]:
    """Let a fit in this block profile the rows of `terms` @ [intercept, *coef], not its own."""
    token = _wanted.set(terms)
    try:
        yield
    finally:
        _wanted.reset(token)


def can_be_profiled(problem: Problem) -> bool:
    """Coefficients that the data can't identify count too: each step works on them all."""
    rows = problem.rows
    n_parameters = problem.shape[0] * (rows.n_classes - 1)
    work = max(rows.n_rows, _LEAST_ROWS) * n_parameters * (n_parameters + 20) ** 2
    return work <= _MOST_WORK and n_parameters <= rows.n_rows <= rows.most_gathered


def _whole(block: Block) -> list[Block]:
    return [block]


def trace_profiles(
    problem: Problem,
    identified: Identified,
    parameters: np.ndarray,
    to_terms: np.ndarray,
    control: Control,
) -> dict[str, Any]:
    """The fields of `Estimates`. `to_terms` takes the free parameters to each class's terms."""
    rows, terms = problem.rows, _wanted.get()
    if not isinstance(rows, MemoryRows):  # thousands of passes are to come
        problem = problem.changed(rows=MemoryRows(Block.stack(rows.sum(_whole)), rows.n_classes))
    terms = sp.eye_array(to_terms.shape[1], format="csr") if terms is None else sp.csr_array(terms)
    optimum = FirthObjective(problem, identified).at(parameters)

    def trace(contrast: np.ndarray) -> Any:
        if optimum is None or not contrast.any():
            return None
        with np.errstate(all="ignore"):  # a step that overflows is halved
            return Profile(problem, identified, optimum, contrast, control).trace()

    contrasts = [contrast for by_class in to_terms for contrast in terms @ by_class]
    is_heavy = rows.n_rows * len(identified.free) ** 2 > _WORTH_THREADS
    traced = parallel_map(trace, contrasts) if is_heavy else list(map(trace, contrasts))
    return {"profiled_terms": terms, "profiles": traced}


def profile_figures(estimates: Estimates, terms: Any, alpha: float) -> np.ndarray:
    """The p-value and the interval's ends, by class and row of `terms`. NaN without a profile."""
    figures = np.full((3, len(estimates.coef), terms.shape[0]), np.nan)
    if estimates.profiles is None:
        return figures
    known = {
        key: (place, size) for place, (key, size) in enumerate(_lines(estimates.profiled_terms))
    }
    quantile, n_known = -ndtri(alpha / 2), estimates.profiled_terms.shape[0]
    for line, (key, size) in enumerate(_lines(terms)):
        if key in known:
            place, own_size = known[key]
            for label, traced in enumerate(estimates.profiles[place::n_known]):
                if traced is not None:
                    knots, root = traced
                    ends = [size / own_size * value_at(knots, z) for z in (-quantile, quantile)]
                    figures[:, label, line] = 2 * ndtr(-abs(root)), min(ends), max(ends)
    return figures


def _lines(terms: Any) -> Iterator[tuple[bytes, float]]:
    """Each row's direction and size. A change of units only rescales a profile."""
    for row in range(terms.shape[0]):
        weights = terms[[row]].toarray().ravel()
        size = weights[np.abs(weights).argmax()] or 1.0
        yield (weights / size + 0.0).tobytes(), size
