"""What the methods are expected to cost, in nanoseconds of one core.

A method's cost is that of its typical step, times a number of steps whose logarithm is linear in a
few features of the problem. All of it follows from the data, since a clock would make the choice,
and so the result, vary. `benchmarks/fit_costs.py` fits `STEP_TIMES` and `STEP_COUNTS` to timings.
"""

from math import exp, expm1, log, log1p
from operator import mul
from typing import NamedTuple

import numpy as np

from separatrix.caching import cached_property
from separatrix.data.blocks import MemoryRows, Rows
from separatrix.data.dominant import without_dominant
from separatrix.data.likeness import mean_squared_cosine
from separatrix.data.passes.gram import tiled_time
from separatrix.data.sampling import spaced_rows
from separatrix.data.sparse import scattered_time
from separatrix.linear.cost_model.fitted import STEP_COUNTS, STEP_TIMES, StepCounts
from separatrix.linear.problem import Problem

_FEWEST_SAMPLED, _MOST_SAMPLED = 12, 200  # rows, for the features
_LARGEST_SIZE = 2.0  # beyond it, Python's overhead and idle threads no longer matter
_RAREST = 5.0  # as a logarithm; no drawn problem has rarer classes
_LEAST_LEVERAGE = 0.0025  # below it, no row notices another
_LOG_STEPS = -1.0, 30.0  # limits, for a problem unlike any that the weights were fitted on


def pass_cost(rows: Rows) -> float:
    """Of the objective and gradient."""
    times, scores = STEP_TIMES, rows.n_scores
    if rows.sparse:
        per_entry = times.sparse_entry + times.sparse_entry_a_class * (scores - 1)
    else:
        per_entry = times.dense_entry + times.dense_entry_a_class * (scores - 1)
    by_score = times.row_a_score * rows.n_rows + times.weight * rows.n_columns
    return times.python + per_entry * rows.entries + times.row * rows.n_rows + scores * by_score


def epoch_cost(rows: Rows) -> float:
    """Of a sweep of dual descent, which mostly leaves the other cores waiting."""
    visits = STEP_TIMES.visit_a_score * (rows.n_scores + 2) * rows.n_rows
    return STEP_TIMES.sweep_in_passes * pass_cost(rows) + visits


def draw_cost(rows: Rows, single: bool, columns: int | None = None) -> float:
    """Of each row that a Hessian is made from, on all or some of the columns."""
    width = 1 + (rows.n_columns if columns is None else columns)
    tiled = tiled_time(width, np.float32 if single and not rows.sparse else np.float64)
    return (
        min(tiled, scattered_time(min(rows.entries / rows.n_rows, width))) if rows.sparse else tiled
    )


def gram_cost(rows: Rows, draws: float, single: bool, columns: int | None = None) -> float:
    return STEP_TIMES.python + draws * draw_cost(rows, single, columns)


def factor_cost(size: int, single: bool) -> float:
    """Of a Cholesky factorisation, during which the other cores wait."""
    cube = STEP_TIMES.factor_cube * size**3
    return (0.5 * cube if single else cube) + STEP_TIMES.factor_square * size**2


def step_cost(problem: Problem) -> float:
    """Of most of a descent's passes, which are rough ones if it has those."""
    cost, python = pass_cost(problem.rows), STEP_TIMES.python
    return python + STEP_TIMES.rough_share * (cost - python) if problem.has_rough_pass else cost


class Features(NamedTuple):
    """Each is log(1 + x). A row's *leverage* is cost × ‖x‖² / l2: Qᵢᵢ in the SVM's dual."""

    leverage: float  # of a typical row
    coupling: float  # how far all the rows together can move one row's score
    likeness: float  # the rows' number times their mean squared cosine
    tallness: float  # rows for each column
    size: float  # a step's cost, in units of Python's overhead


class Profile:
    """What costs depend on. The features are estimated from a few rows, once they are asked for."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.rows, self.pass_cost = problem, problem.rows, pass_cost(problem.rows)

    @cached_property
    def _features(self) -> list[float]:
        rows, problem = self.rows, self.problem
        if not isinstance(rows, MemoryRows):
            return [0.0] * (len(Features._fields) - 1)
        count = min(max(rows.n_rows // 40, _FEWEST_SAMPLED), _MOST_SAMPLED)
        matrix, _, row_costs, _ = rows.block.take(spaced_rows(rows.n_rows, count))
        storage, norms = matrix.storage, matrix.squared_norms()
        strength = problem.penalty.l2 + problem.penalty.l1 or 1e-30
        if norms @ row_costs > len(norms) * strength:  # every method rescales such columns
            storage, norms = without_dominant(matrix)
        leverage = min(float(norms @ row_costs) / len(norms) / strength, 1e30)
        likeness = rows.n_rows * mean_squared_cosine(storage, norms, rows.n_columns)
        coupling = leverage * (rows.n_rows * likeness) ** 0.5
        values = leverage, coupling, likeness, rows.n_rows / (rows.n_columns + 1)
        return [log1p(value) if value >= 0 else 0.0 for value in values]

    def terms(self, step: float) -> StepCounts:
        """What the weights in `STEP_COUNTS` multiply."""
        rows, costs = self.rows, self.rows.class_costs.tolist()
        size = min(log1p(step / STEP_TIMES.python), _LARGEST_SIZE)
        features = Features._make([*self._features, size])
        leverage = features.leverage
        mild, crowding = min(leverage, 3.0), min(features.tallness, 3.0)
        rarity = min(log(0.5 * sum(costs) / (sum(costs) - max(costs) + 1e-300)), _RAREST)
        wideness = log1p(rows.n_columns / rows.n_rows)
        # Uncorrelated columns of one scale leave a mean squared cosine of 1 / columns.
        whiteness = min(max(1.0 + features.tallness - features.likeness, 0.0), 1.0)
        return StepCounts(
            1.0,
            *features,
            mild_leverage=mild,
            tall_and_mild=crowding * mild,
            tall_by_leverage=crowding * leverage,
            sparse=float(rows.sparse),
            rare_by_leverage=rarity * leverage,  # a rare class leaves most rows flat
            sparse_by_leverage=rows.sparse * leverage,  # lightening softens sparse rows
            row_length=log1p(rows.entries / rows.n_rows),
            wideness=wideness,
            intercept=float(self.problem.fit_intercept),
            wide_and_mild=min(wideness, 3.0) * mild,
            log_leverage=log(max(expm1(leverage), _LEAST_LEVERAGE)),
            mild_coupling=min(features.coupling, 8.0),
            tall_and_white=crowding * whiteness * (not rows.sparse),
        )

    def expected(self, method: str, step: float) -> float:
        """The cost of a whole fit by `method`, whose typical step costs `step`."""
        weights = STEP_COUNTS[method, self.problem.loss.name]
        log_steps = sum(map(mul, weights, self.terms(step)))
        return step * exp(min(max(log_steps, _LOG_STEPS[0]), _LOG_STEPS[1]))
