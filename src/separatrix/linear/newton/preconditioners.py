"""Stand-ins for the inverse Hessian, from cheap to exact, and the choice among them.

The rule is to rent until buying would have paid. A better stand-in is built once slow steps have
cost half as much as it does, as a slow descent mostly has further to go than it has come.
"""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum

import numpy as np

from separatrix.compute.cholesky import LARGEST_SYSTEM, Cholesky
from separatrix.data.blocks import MemoryRows
from separatrix.data.sampling import spaced_rows
from separatrix.linear import cost_model
from separatrix.linear.hessian import Sampling, class_hessians, column_moments, hessian
from separatrix.linear.newton.diagonal import Diagonal, apply_in_place, invert
from separatrix.linear.problem import Evaluation, Problem
from separatrix.problems.losses.hinge import Hinge

_DRAWS_PER_UNKNOWN = 12.0
_PATIENCE = 1.5  # what slow steps may cost, beside a rebuild, before one is made
_MOST_BLOCK_ENTRIES = 1 << 25

Solve = Callable[[np.ndarray], np.ndarray]


class Kind(IntEnum):
    DIAGONAL = 0  # of the Hessian in columns centred by curvature
    BY_CLASS = 1  # a sampled block for each class
    SAMPLED = 2  # the whole Hessian from some rows, in single precision
    EXACT = 3


def ridge_of(problem: Problem, shape: tuple[int, ...]) -> np.ndarray:
    """The penalty's second derivative for each parameter. An absent intercept's is infinite."""
    ridge = np.full(shape, problem.penalty.l2)
    ridge[-1] = 0.0 if problem.fit_intercept else np.inf
    return ridge


class Preconditioner:
    def __init__(self, problem: Problem) -> None:
        self.problem = self._steered = problem
        if isinstance(loss := problem.loss, Hinge):
            # A row just outside the margin may be all that holds a rare column's weight.
            self._steered = problem.changed(loss=replace(loss, reach=0.01 * loss.width))
        self.solve: Solve | None = None
        self._ridge = ridge_of(problem, problem.shape)
        self.pass_cost = cost_model.step_cost(problem)
        self._diagonal: np.ndarray | None = None  # of the last Hessian, penalty included
        self._sampling = Sampling(0.0)
        self._curved_share = 1.0
        self._hessian: np.ndarray | None = None
        self.work = self._spent = self._spent_since_build = 0.0  # the last two on passes alone
        self._built_at = np.inf  # the objective there
        self._patience = _PATIENCE
        size = self._ridge.size
        # Rows that cost no more than a pass to add are worth adding.
        row_cost = cost_model.draw_cost(problem.rows, single=True)
        self._draws = max(_DRAWS_PER_UNKNOWN * size, 0.7 * self.pass_cost / row_cost)
        if problem.rows.sparse and self._ridge.ndim == 1:  # short rows cost less than the factor
            affordable = cost_model.factor_cost(size, single=True) / row_cost
            self._draws = max(self._draws, min(affordable, 2 * _DRAWS_PER_UNKNOWN * size))
        self._kinds = [Kind.DIAGONAL]
        width = problem.shape[0]
        if size > width and size * width <= _MOST_BLOCK_ENTRIES and width <= LARGEST_SYSTEM:
            self._kinds.append(Kind.BY_CLASS)
        if size <= LARGEST_SYSTEM:
            self._kinds += [Kind.SAMPLED, Kind.EXACT]
        cheap = (
            kind
            for kind in reversed(self._kinds)
            if kind <= Kind.SAMPLED and self.cost(kind) <= 20 * self.pass_cost + 2e6
        )
        self.kind = next(cheap, Kind.DIAGONAL)
        self._build_cost = 0.0

    def cost(self, kind: Kind) -> float:
        rows, size, width = self.problem.rows, self._ridge.size, len(self._ridge)
        exact_pass = cost_model.pass_cost(rows)
        if kind == Kind.DIAGONAL:
            return 3 * exact_pass
        if kind == Kind.BY_CLASS:
            factors = size / width * (cost_model.factor_cost(width, single=True) + 5e4)
            grams = cost_model.gram_cost(
                rows, min(self._draws, rows.n_rows * size / width), single=True
            )
            return 2 * exact_pass + grams + factors
        pairs = rows.n_classes * (rows.n_classes - 1) // 2
        single = kind == Kind.SAMPLED
        draws = min(self._draws if single else np.inf, self._curved_share * rows.n_rows * pairs)
        grams = cost_model.gram_cost(rows, draws, single) + (3e3 if single else 1e4) * pairs
        drawing = exact_pass if pairs > 1 else self.pass_cost
        return (1.0 if single else 0.3) * drawing + grams + cost_model.factor_cost(size, single)

    def best_cost(self) -> float:
        """Of a sampled Hessian, or infinity if it would be too large."""
        return self.cost(Kind.SAMPLED) if Kind.SAMPLED in self._kinds else np.inf

    def _skip_useless_sampling(self) -> None:
        if self.kind == Kind.SAMPLED and self.cost(Kind.EXACT) <= self.cost(Kind.SAMPLED) + 1e5:
            self.kind = Kind.EXACT

    def inherit(self, other: "Preconditioner", with_hessian: bool) -> None:
        """Take over from the preconditioner of a like problem, such as one on a sample."""
        self._diagonal = other._diagonal
        if with_hessian and other._hessian is not None:
            self._build_cost = self.cost(self.kind)
            self._factorise(other._hessian)

    def is_due(self, passes: int, contraction: float, objective: float) -> bool:
        """Count a step that shrank the expected decrease by `contraction`. Is a rebuild due?"""
        self.work += passes * self.pass_cost
        self._spent += passes * self.pass_cost
        self._spent_since_build += passes * self.pass_cost
        cost = self._build_cost
        if contraction < min(0.25, 0.04 * cost / self.pass_cost):
            return False
        if self.kind == Kind.EXACT and self._curved_share < 0.5 and cost < 3 * self.pass_cost:
            return contraction > 0.1  # a hinge's curvature jumps, which no history can learn
        settled = objective > 0.995 * self._built_at
        if self.kind < Kind.SAMPLED:
            better = [kind for kind in self._kinds if self.kind < kind <= Kind.SAMPLED]
            if affordable := [kind for kind in better if self.cost(kind) <= 2 * self._spent]:
                self.kind = max(affordable)
                self._patience = _PATIENCE
                return True
        if self._spent_since_build < self._patience * cost * (1.0 if settled else 0.5):
            return False
        if self.kind == Kind.DIAGONAL or (settled and self.kind < Kind.SAMPLED):
            self._patience *= 6.0  # little will have changed, and rebuilding loses the history
        if settled and self.kind > Kind.DIAGONAL:
            self._draws, self._sampling = 2.0 * self._draws, Sampling(0.0)
            if self.kind == Kind.SAMPLED and self._draws > 64 * self.problem.rows.n_rows:
                self.kind = Kind.EXACT  # only single precision can be at fault now
        return True

    def upgrade(self) -> bool:
        """Go to the best kind, after a step has failed. False if that is in use already."""
        improved = self.kind < self._kinds[-1] or self._steered is not self.problem
        self.kind, self._steered = self._kinds[-1], self.problem
        return improved

    def build(self, here: Evaluation) -> Solve:
        self._spent_since_build, self._built_at = 0.0, here.objective
        self._curved_share = _curved_share(self.problem, here)
        self._skip_useless_sampling()
        self._build_cost = self.cost(self.kind)
        self.work += self._build_cost
        self.solve = self._hessian = None  # frees their memory first
        try:
            if self.kind == Kind.DIAGONAL:
                self._build_diagonal(here.parameters, here.scores)
            elif self.kind == Kind.BY_CLASS:
                self._build_by_class(here, self._sample(self._draws / self.problem.shape[1]))
            else:
                sampling = None if self.kind == Kind.EXACT else self._sample(self._draws)
                self._factorise(
                    hessian(self._steered, here.parameters, sampling, None, here.scores)
                )
        except FloatingPointError:  # the squares overflow single precision
            self.problem.rows.check_values()
            self._kinds = [kind for kind in self._kinds if kind in (Kind.DIAGONAL, Kind.EXACT)]
            self.kind = self._kinds[0 if self.kind == Kind.EXACT else -1]
            return self.build(here)
        assert self.solve is not None
        return self.solve

    def _sample(self, draws: float) -> Sampling:
        rows = self.problem.rows
        if self._sampling.column_weights is None and self._diagonal is not None:
            self._sampling = self._sampling.by_diagonal(rows, self._diagonal)
        return self._sampling.drawing(draws / rows.n_rows)

    def _build_diagonal(self, parameters: np.ndarray, scores: np.ndarray | None) -> None:
        if not self.problem.penalty:  # columns whose rows are all certain would get endless steps
            parameters, scores = np.zeros_like(parameters), None
        first, second = column_moments(self.problem, parameters, scores)
        self._diagonal = second + self._ridge
        rows, outputs = self.problem.rows, self.problem.rows.n_scores
        guide = Diagonal(first.ravel(), second.ravel(), outputs)
        invert(guide, self._ridge.ravel(), rows.n_rows, rows.class_costs)

        def solve(gradient: np.ndarray) -> np.ndarray:
            step = gradient.copy()
            apply_in_place(guide, step.ravel())
            return _without_common_shift(step)

        self.solve = solve

    def _build_by_class(self, here: Evaluation, sampling: Sampling) -> None:
        blocks = class_hessians(self.problem, here, sampling)
        self._diagonal = blocks.diagonal(0, 1, 2).T + self._ridge
        factors = [Cholesky.of(block, self._ridge[:, 0].copy()) for block in blocks]

        def solve(gradient: np.ndarray) -> np.ndarray:
            steps = [factor.solve(part) for factor, part in zip(factors, gradient.T, strict=True)]
            return _without_common_shift(np.stack(steps, axis=1))

        self.solve = solve

    def _factorise(self, matrix: np.ndarray) -> None:
        self._hessian, ridge, shape = matrix, self._ridge, self._ridge.shape
        diagonal = matrix.diagonal().reshape(shape)
        self._diagonal = diagonal + ridge
        if diagonal.flat[-1] == 0 and self.problem.fit_intercept:
            ridge = ridge.copy()  # no row has curvature: the line search will find the length
            ridge[-1] = self.problem.rows.class_costs.sum()
        if len(shape) == 1:
            self.solve = Cholesky.of(matrix, ridge).solve
            return
        # Softmax ignores what all classes share. So hold each column's stiffest class still, and
        # charge the penalty on what is left once that common shift is taken out.
        width, n_classes = shape
        columns, ridge = np.arange(width), ridge.copy()
        ridge[columns, diagonal.argmax(axis=1)] = np.inf
        within_columns = (columns[:-1], slice(None), columns[:-1])
        blocks = matrix.reshape(shape + shape)
        plain = blocks[within_columns]
        blocks[within_columns] = plain - self.problem.penalty.l2 / n_classes
        factor = Cholesky.of(matrix, ridge.ravel())
        blocks[within_columns] = plain
        self.solve = lambda g: _without_common_shift(factor.solve(g.ravel()).reshape(shape))


def _curved_share(problem: Problem, here: Evaluation) -> float:
    """Of the rows, roughly: those whose curvature is not exactly zero."""
    loss, rows = problem.loss, problem.rows
    if not isinstance(loss, Hinge) or here.scores is None or rows.n_rows < 4000:
        return 1.0
    assert isinstance(rows, MemoryRows)
    some = spaced_rows(rows.n_rows, 500)
    curvatures = loss.curvatures(here.scores[some], rows.block.targets[some], np.ones(len(some)))
    return np.count_nonzero(curvatures) / len(some)


def _without_common_shift(step: np.ndarray) -> np.ndarray:
    """Softmax ignores what all classes share, and the L2 penalty is least without it."""
    if step.ndim == 2:
        step -= (step @ np.full(step.shape[1], 1.0 / step.shape[1]))[:, None]
    return step
