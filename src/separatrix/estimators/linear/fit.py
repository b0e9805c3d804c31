"""From checked inputs to a solved linear problem, in the caller's own terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.compute.jit import compiled
from separatrix.control import Control
from separatrix.data.blocks import LARGEST_VALUE, Block, MemoryRows, Rows, UnusableValuesError
from separatrix.data.intake import as_matrix
from separatrix.linear.certificate.relations import cancelling_columns
from separatrix.linear.plan import solve
from separatrix.linear.problem import Problem
from separatrix.linear.small.one_call import solve_in_one_call
from separatrix.models.checks import refuse_nonfinite
from separatrix.problems.constraints import ColumnPenalty, Constraints
from separatrix.problems.losses import Loss
from separatrix.problems.losses.hinge import HARD_MARGIN, HINGE, SQUARED_HINGE
from separatrix.problems.losses.logistic import Logistic
from separatrix.problems.losses.softmax import Softmax
from separatrix.problems.penalty import Penalty, penalty_value

if TYPE_CHECKING:  # svm-train does without scikit-learn, which is slow to import
    from separatrix.estimators.validation.inputs import Targets

DEFAULT_TOLS = {"logistic": 1e-6, "squared_hinge": 1e-6, "hinge": 1e-4}

_MOST_WEIGHTS = 1 << 29  # 4 GB for each copy, of which a fit needs several


class Objective(NamedTuple):
    """What a linear model minimises. `loss` is one of `DEFAULT_TOLS`."""

    loss: str
    C: float
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    constraints: Constraints | None = None  # only with the log loss

    def on(self, rows: Rows) -> Problem:
        return Problem(rows, *self.parts(rows.n_classes))

    def parts(self, n_classes: int) -> tuple[Loss, Penalty, bool, float]:
        """Of a `Problem`, after its rows."""
        name, C, l1_ratio, fit_intercept, constraints = self
        if name == "logistic":
            loss = log_loss(n_classes)
        elif inf == C:
            return HARD_MARGIN, Penalty(0.0, 1.0), fit_intercept, 1.0
        else:
            loss = HINGE if name == "hinge" else SQUARED_HINGE
        l1, l2 = l1_ratio / C, (1.0 - l1_ratio) / C
        penalty = Penalty(l1, l2) if constraints is None else ColumnPenalty(l1, l2, constraints)
        return loss, penalty, fit_intercept, 1.0 if inf == C else C

    @property
    def is_penalised(self) -> bool:
        return bool(self.parts(2)[1])

    @property
    def has_support_vectors(self) -> bool:
        return self.loss != "logistic" and not self.l1_ratio


def log_loss(n_classes: int) -> Loss:
    return Logistic() if n_classes == 2 else Softmax()


class LinearFit(NamedTuple):
    coef: np.ndarray  # (scores, columns)
    intercept: np.ndarray
    certificate: Certificate
    iterations: int
    support: np.ndarray | None  # an L2 SVM's rows with λ > 0, if they are in memory
    dual_coef: np.ndarray | None  # their λy
    separating_columns: np.ndarray | None
    method: str = ""

    @property
    def margin(self) -> float:
        """2 / ‖w‖, with two classes."""
        square = 2.0 * penalty_value(self.coef[0], 0.0, 1.0)  # BLAS would wake its threads
        return 2.0 / sqrt(square) if square else inf


def methods_of(fits: list[LinearFit]) -> str:
    """For `method_`, where one model has several fits."""
    return ", ".join(sorted({fit.method for fit in fits} - {""}))


def rows_in_memory(
    X: Any, codes: np.ndarray, weights: np.ndarray, n_classes: int, centred: bool
) -> MemoryRows:
    """`X` is from `as_features`, and the rest from `as_targets`, for the same rows."""
    check_model_size(X.shape[1], n_classes)
    costs = weights if weights.flags.writeable else weights.copy()
    return MemoryRows(Block(as_matrix(X, centred), codes, costs), n_classes)


def check_model_size(n_columns: int, n_classes: int) -> None:
    if (n_columns + 1) * (1 if n_classes == 2 else n_classes) > _MOST_WEIGHTS:
        raise ValueError(
            f"{n_columns:,} columns and {n_classes:,} classes need more than the limit of "
            f"{_MOST_WEIGHTS:,} weights. Drop the unused columns, or merge rare classes."
        )


@contextmanager
def naming_bad_values(X: Any, column_names: Any = None) -> Iterator[None]:
    """A pass only notices that some value is unusable. This finds out which."""
    try:
        yield
    except UnusableValuesError:
        refuse_nonfinite(X, column_names)
        row, column = np.unravel_index(abs(X).argmax(), X.shape)
        raise ValueError(
            f"Input X contains {X[row, column]:g} at row {row}, column {column}, counting from 0. "
            f"Values must be below about {LARGEST_VALUE:g} in size. Rescale that column."
        ) from None


def fit_if_small(
    X: Any, targets: "Targets", objective: Objective, control: Control
) -> LinearFit | None:
    """A shortcut past `Rows` and the threads, from a cold start. None if it is not taken."""
    classes, labels, costs, _, _, kept, *_ = targets
    if type(X) is not np.ndarray or len(classes) > 2 or kept is not None or inf == objective.C:
        return None
    loss, penalty, fit_intercept, C = objective.parts(2)
    if not (
        answer := solve_in_one_call(X, labels, costs, loss, penalty, fit_intercept, C, control)
    ):
        return None
    (model, certificate, slopes, method), support, dual_coef = answer, None, None
    if objective.has_support_vectors:
        support, dual_coef = _support_of(slopes, C)
    return LinearFit(
        model[None, :-1],
        model[-1:],
        certificate,
        control.iterations,
        support,
        dual_coef,
        None,
        method,
    )


def fit_linear(
    rows: Rows,
    objective: Objective,
    control: Control,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> LinearFit:
    """Solve one problem; an SVM's has two classes. `start` is an earlier (coef, intercept).

    Call it inside `threads.team` and `naming_bad_values`.
    """
    return fit_problem(objective.on(rows), objective.has_support_vectors, control, start)


def fit_problem(
    problem: Problem,
    has_support_vectors: bool,
    control: Control,
    start: tuple[np.ndarray, np.ndarray] | None,
) -> LinearFit:
    first = None if start is None else problem.start_from(*start)
    if first is not None and first.ndim == 2 and not (problem.penalty.l1 or problem.is_constrained):
        first -= first.mean(axis=1, keepdims=True)  # softmax ignores what all classes share
    answer = solve(problem, control, first)
    if answer.certificate.status == "stopped" and not control.exhausted():
        control.cancelling.update(cancelling_columns(problem).tolist())
    coef, intercept = problem.model_of(answer.parameters)
    support = dual_coef = None
    if has_support_vectors and isinstance(problem.rows, MemoryRows):
        supports, coefs = problem.rows.sum(_support, problem, answer)
        support, dual_coef = np.concatenate(supports), np.concatenate(coefs)
    return LinearFit(
        coef,
        intercept,
        answer.certificate,
        control.iterations,
        support,
        dual_coef,
        answer.separating_columns,
        answer.method,
    )


def _support(block: Block, problem: Problem, answer: Any) -> tuple[list[Any], list[Any]]:
    rows, dual_coef = _support_of(answer.slopes(problem.loss, block), problem.unit)
    return [rows + block.first_id], [dual_coef]


@compiled(keep_gil=True)
def _support_of(slopes: np.ndarray, C: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows with λ > 0, and their λy."""
    rows, dual_coef, count = np.empty(len(slopes), np.intp), np.empty(len(slopes)), 0
    for row in range(len(slopes)):  # always write: a branch would be unpredictable
        rows[count], dual_coef[count] = row, -C * slopes[row]
        count += slopes[row] != 0.0
    return rows[:count], dual_coef[:count]
