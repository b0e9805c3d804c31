"""With an L2 penalty the weights lie in the span of the rows, so n rows need only n columns."""

import numpy as np
from scipy.linalg import lapack, qr, solve_triangular

from separatrix.compute.cholesky import LARGEST_SYSTEM
from separatrix.control import Control
from separatrix.data.blocks import Block, MemoryRows
from separatrix.data.dense import DenseMatrix
from separatrix.data.dominant import dominant_columns
from separatrix.data.matrix import Matrix
from separatrix.data.sampling import spaced_rows
from separatrix.linear import cost_model
from separatrix.linear.certificate.proposals import ListedSlopes
from separatrix.linear.iterate import Iterate, Iterates, Solve
from separatrix.linear.problem import Problem
from separatrix.problems.losses.hinge import HARD_MARGIN

_ROUNDING = 1e-13
_MOST_QR_WORK = 5e8
_SHORTEST_CLEAR = 1e-2  # beside the longest direction: inner products then keep 12 digits
_STEPS, _TURNING_COST = 20, 200  # the second in Hessians, so that it is only a last resort


def supports(problem: Problem) -> bool:
    """On tall rows it only turns the columns, which parts those that nearly cancel."""
    rows = problem.rows
    if not isinstance(rows, MemoryRows) or problem.penalty.l1 or problem.loss == HARD_MARGIN:
        return False
    is_wide = rows.n_rows < LARGEST_SYSTEM and is_worth_reducing(rows.n_rows, rows.n_columns)
    is_turned = isinstance(rows.block.matrix, _Coordinates)
    return not is_turned and (is_wide or _qr_work(rows.block.matrix) <= _MOST_QR_WORK)


def cost(profile: cost_model.Profile) -> float:
    rows = profile.rows
    if not is_worth_reducing(rows.n_rows, rows.n_columns):
        hessian = cost_model.gram_cost(rows, rows.n_scores * rows.n_rows, False)
        return _TURNING_COST * (profile.pass_cost + hessian)
    products = rows.n_rows * rows.entries * (0.1 if rows.sparse else 1 / 30)
    factor = cost_model.factor_cost(rows.n_rows * min(rows.n_scores, 2), single=False)
    return profile.expected("row space", profile.pass_cost + products / _STEPS + factor)


def iterates(
    solve: Solve, problem: Problem, control: Control, start: np.ndarray | None
) -> Iterates:
    assert isinstance(problem.rows, MemoryRows)
    problem.rows.check_values()
    space = RowSpace(problem.rows.block)
    narrow = solve(
        problem.changed(rows=MemoryRows(space.block, problem.rows.n_classes)), control, None
    )
    slopes = narrow.slopes(problem.loss, space.block)
    yield Iterate.candidate(space.widen(narrow.parameters), ListedSlopes(slopes))


def _qr_work(matrix: Matrix) -> int:
    return matrix.n_rows * matrix.n_columns * min(matrix.n_rows, matrix.n_columns)


class _Coordinates(DenseMatrix):
    """Rows that are in such a basis already."""


class RowSpace:
    """`block` has the same rows in an orthonormal basis of their span."""

    def __init__(self, wide: Block) -> None:
        matrix = self._matrix = wide.matrix
        self._basis: np.ndarray | None = None
        can_afford_qr = _qr_work(matrix) <= _MOST_QR_WORK
        needs_qr = can_afford_qr and not is_worth_reducing(matrix.n_rows, matrix.n_columns)
        if not needs_qr:
            coordinates, pivots = self._by_inner_products()
            # Centring takes away one direction. Any other short one may be rounding's work.
            lengths = np.diag(self._triangle)
            clear = int(np.count_nonzero(lengths > _SHORTEST_CLEAR * lengths[0]))
            needs_qr = can_afford_qr and clear < matrix.n_rows - 1
        if needs_qr:
            coordinates, pivots = self._by_qr()
        self.block = wide._replace(matrix=_Coordinates.uncentred(coordinates[np.argsort(pivots)]))

    def _by_inner_products(self) -> tuple[np.ndarray, np.ndarray]:
        """Many times quicker than QR, but with half its digits."""
        matrix = self._matrix
        # Inner products would lose the others beside dominant columns, so those stay apart.
        self._dominant, apart = _dominant_columns(matrix), np.empty((matrix.n_rows, 0))
        if len(self._dominant):
            apart = matrix.take_columns(self._dominant).to_array()[:, :-1]
            matrix = matrix.take_columns(np.delete(np.arange(matrix.n_columns), self._dominant))
        factor, pivots, rank, _ = lapack.dpstrf(matrix.inner_products(), lower=1)
        pivots, rank = pivots - 1, max(rank, 1)
        coordinates = np.hstack([np.tril(factor[:, :rank]), apart[pivots]])
        self._spanning_rows, self._triangle = pivots[:rank], coordinates[:rank, :rank].copy()
        self._triangle[0, 0] = self._triangle[0, 0] or 1.0  # all rows are zero
        return coordinates, pivots

    def _by_qr(self) -> tuple[np.ndarray, np.ndarray]:
        """With the large columns first, pivoted QR does not lose the small ones beside them."""
        columns = self._matrix.to_array()[:, :-1].T
        sizes = np.abs(columns).max(axis=1)
        order = np.argsort(-sizes, kind="stable")
        basis, triangle, pivots = qr(columns[order], mode="economic", pivoting=True)
        self._basis = basis[np.argsort(order)]
        # Rounding must not lend dependent rows a direction of their own.
        triangle[np.abs(triangle) <= _ROUNDING * sizes[order[: len(triangle)], None]] = 0.0
        return triangle.T, pivots

    def widen(self, parameters: np.ndarray) -> np.ndarray:
        """The same model, on the original columns."""
        wide = np.zeros((self._matrix.n_columns + 1, *parameters.shape[1:]))
        if self._basis is not None:
            wide[:-1] = self._basis @ parameters[:-1]
        else:
            rank = len(self._triangle)
            factors = np.zeros((self._matrix.n_rows, *parameters.shape[1:]))
            factors[self._spanning_rows] = solve_triangular(
                self._triangle, parameters[:rank], lower=True, trans="T", check_finite=False
            )
            self._matrix.add_combination(factors, wide)
            wide[self._dominant] = parameters[rank:-1]
        wide[-1] = parameters[-1]
        return wide


def _dominant_columns(matrix: Matrix) -> np.ndarray:
    """In rising order. Dense rows are judged from a few, as their squares would take a copy."""
    if isinstance(matrix, DenseMatrix):
        matrix = matrix.take(spaced_rows(matrix.n_rows, 8))
    return np.sort(dominant_columns(matrix.column_squares(), ratio=100.0)[0])


def is_worth_reducing(n_rows: int, n_columns: int) -> bool:
    return n_columns > max(64, 1.5 * n_rows)
