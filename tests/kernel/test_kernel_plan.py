"""Every method of the plan on every form of the dual, against Clarabel."""

from functools import cache

import numpy as np
import pytest
from kernel_reference import clarabel_optimum, gram, noisy
from numpy.testing import assert_allclose

from separatrix import SVC, SVCCV
from separatrix.compute.threads import team
from separatrix.control import Control, forcing
from separatrix.kernel.dual import Dual, classification
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.kernel.plan import METHODS, Plan
from separatrix.kernel.solver import active_set, descent, sampling
from separatrix.kernel.solver.pivoting import pivot
from separatrix.kernel.solver.workload import Workload, _count_taken_alone
from separatrix.problems.kernels import Kernel

NAMES = [method.name for method in METHODS]
FORMS = ["C-SVC", "SVR", "raw SVR", "one class", "nu-SVC", "nu-SVR", "three groups"]
GAMMA = 0.4


@cache
def problem(form, n):
    """The rows, and a dual on them."""
    (X, y), rng = noisy(n, n, 3), np.random.default_rng(n)
    rows, weights, zeros = np.arange(n), rng.uniform(0.5, 2, n), np.zeros(n)
    svc, one = classification(rows, 2.0 * y - 1, weights), np.zeros(n, np.intp)
    if form == "C-SVC":
        return X, svc
    if form == "one class":
        return X, Dual(rows, zeros, zeros, weights, one, np.array([0.2 * weights.sum()]))
    if form == "nu-SVC":
        totals = np.array([-0.3, 0.3]) * weights.sum()
        return X, svc._replace(linear=zeros, groups=y.astype(np.intp), totals=totals)
    if form == "three groups":
        return X, Dual(rows, rng.normal(size=n), -weights, 2 * weights, rows % 3, np.r_[-2.0, 0, 5])
    targets = np.sin(X[:, 0]) + X[:, 1] + 0.3 * rng.normal(size=n)
    targets = 1e7 + 1e6 * targets if form == "raw SVR" else targets
    twice, bounds = np.r_[rows, rows], (np.r_[zeros, -weights], np.r_[weights, zeros])
    if form == "nu-SVR":
        totals = np.array([0.25, -0.25]) * weights.sum()
        return X, Dual(twice, np.r_[targets, targets], *bounds, np.r_[one, one + 1], totals)
    return X, Dual(
        twice, np.r_[targets - 0.1, targets + 0.1], *bounds, np.r_[one, one], np.zeros(1)
    )


@cache
def optimum(form, n, C):
    X, dual = problem(form, n)
    unit, K = 1e6 if form == "raw SVR" else 1.0, gram(X[dual.rows], X[dual.rows], "rbf", GAMMA)
    return unit * clarabel_optimum(K / unit, dual.linear / unit, *dual.times(C)[2:])[2]


def solved(name, form, n, Cs, control, copies=1):
    X, dual = problem(form, n)
    matrix, size = ComputedKernel(X, Kernel("rbf", GAMMA)), len(dual.rows)
    control.forced = name
    plan = Plan(Workload(matrix, np.arange(n), 3, size, size, 1, 1e9), METHODS, control)
    return plan.solve([dual] * copies, Cs, control)[-1]


def primal(form, n, C, solution):
    X, dual = problem(form, n)
    dual = dual.times(C)
    scores = gram(X, X[solution.support], "rbf", GAMMA) @ solution.dual_coef
    excess = dual.linear - scores[dual.rows] - np.array(solution.intercepts)[dual.groups]
    loss = np.maximum(dual.upper * excess, dual.lower * excess).sum()
    return (
        solution.dual_coef @ scores[solution.support] / 2 + dual.totals @ solution.intercepts + loss
    )


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", NAMES)
def test_each_method_brackets_clarabels_optimum(name, form):
    Cs = [0.01, 1.0, 10.0]
    for C, solution in zip(Cs, solved(name, form, 170, Cs, Control(1e-6), 3), strict=True):
        certificate, best = solution.certificate, optimum(form, 170, C)
        assert certificate.status == "optimal"
        assert solution.method == name or C > 1  # where SMO crawls, a batch falls back
        assert certificate.lower_bound - 1e-8 * abs(best) <= best
        assert certificate.objective == pytest.approx(best, rel=1.1e-6)
        assert certificate.objective == pytest.approx(primal(form, 170, C, solution), rel=1e-9)
        assert (best < 0) == (form in ("one class", "nu-SVC")) or form == "three groups"


@pytest.mark.parametrize("form", FORMS)
def test_working_sets_close_the_gap_of_a_large_dual(form):
    (solution,) = solved("decomposition", form, 1500, [3.0], Control(1e-4))
    _, dual = problem(form, 1500)
    assert solution.certificate.status == "optimal"
    assert solution.certificate.objective == pytest.approx(primal(form, 1500, 3.0, solution))
    assert solution.dual_coef.sum() == pytest.approx(3 * dual.totals.sum(), abs=1e-8)


@pytest.mark.parametrize("form", ["C-SVC", "SVR", "one class", "nu-SVC", "nu-SVR"])
def test_a_start_from_a_sample_is_feasible_and_saves_rounds(form, monkeypatch):
    (X, dual), rounds = problem(form, 3000), []
    matrix = ComputedKernel(X, Kernel("rbf", GAMMA))
    start = sampling.start_from_sample(matrix, dual, lambda part: part.upper + part.lower)
    assert (dual.lower <= start).all() and (start <= dual.upper).all()
    assert_allclose(np.bincount(dual.groups, start), dual.totals, atol=1e-8)
    for fewest in (3000, np.inf):
        monkeypatch.setattr(sampling, "_FEWEST_ROWS", fewest)
        (solution,) = solved("decomposition", form, 3000, [0.3], Control(1e-4))
        assert solution.certificate.status == "optimal"
        rounds.append(solution.iterations)
    assert rounds[0] < rounds[1]


@pytest.mark.parametrize("form", FORMS)
def test_an_unfinished_answer_is_never_optimal_whatever_the_sign_of_its_objective(form):
    (solution,) = solved("decomposition", form, 170, [10.0], Control(1e-9, max_iter=0))
    certificate, best = solution.certificate, optimum(form, 170, 10.0)
    assert certificate.status == "stopped"
    assert certificate.lower_bound < best < certificate.objective
    gap = (certificate.objective - certificate.lower_bound) / abs(certificate.objective)
    assert certificate.relative_gap == pytest.approx(gap)


def test_a_total_that_fills_every_bound():
    X, dual = problem("one class", 170)
    dual, matrix = (
        dual._replace(totals=dual.upper.sum(keepdims=True)),
        ComputedKernel(X, Kernel("rbf")),
    )
    plan = Plan(Workload(matrix, dual.rows, 1, 170, 170, 1, 1e9), METHODS, Control(1e-6))
    ((solution,),) = plan.solve([dual], [1.0], Control(1e-6))
    assert solution.certificate.status == "optimal"
    assert solution.certificate.objective == pytest.approx(
        -dual.upper @ gram(X, X) @ dual.upper / 2
    )


@pytest.mark.parametrize("form", ["C-SVC", "nu-SVC", "three groups"])
def test_pivoting_alone_finds_the_optimum(form):
    X, dual = problem(form, 170)
    K, state = gram(X, X, "rbf", GAMMA), active_set.initial_state(dual, np.ones(170), np.inf)
    for group, total in enumerate(dual.totals):
        limits = (dual.upper if total > 0 else dual.lower) * (dual.groups == group)
        state[active_set.COEF, :170] += limits * total / limits.sum()
    state[active_set.RESIDUAL, :170] -= K @ state[active_set.COEF, :170]
    _, coef, *_ = part = active_set.extract(state, dual.rows, 0.0)
    pivot(K, *part, 1e-9, 1e-14, 1e9)
    assert_allclose(np.bincount(dual.groups, coef), dual.totals, atol=1e-9)
    assert coef @ (dual.linear - K @ coef / 2) == pytest.approx(optimum(form, 170, 1.0), rel=1e-7)


def test_a_fit_names_its_methods():
    X, y = noisy(0, 900, 4, classes=3)
    assert SVC().fit(X[:100], y[:100]).method_ == "batched SMO"
    assert SVC().fit(X, y > 0).method_ == "decomposition"
    assert SVC(kernel="linear").fit(X, y > 0).method_ == "linear"
    assert SVCCV(Cs=[1], gammas=[1]).fit(X[:100], y[:100]).method_ == "batched SMO"
    with forcing("decomposition on a stored matrix"):
        assert SVC().fit(X, y).method_ == "decomposition on a stored matrix"
    with forcing("batched SMO"):  # which takes no hard margin, and falls back
        assert SVC(C=np.inf, gamma=9).fit(X[:100], y[:100]).method_ == "decomposition"


@pytest.mark.parametrize("name", ["batched SMO", "batched SMO by tiles", "linear"])
def test_the_linear_kernels_methods_agree(name):
    X, y = noisy(1, 240, 30, classes=3)
    with forcing(name):
        model = SVC(kernel="linear", C=0.05, tol=1e-8).fit(X, y)
    assert (model.method_, model.certificate_.status) == (name, "optimal")
    same = SVC(kernel="poly", degree=1, gamma=1, C=0.05, tol=1e-8).fit(X, y)
    assert model.certificate_.objective == pytest.approx(same.certificate_.objective, rel=1e-7)


@pytest.mark.parametrize("form", [form for form in FORMS if form != "raw SVR"])
def test_momentum_keeps_the_dual_feasible_and_its_residuals_right(form, monkeypatch):
    """In working sets so small that 200 rows are many."""
    monkeypatch.setattr(descent, "_SET_SIZE", 12)
    monkeypatch.setattr(descent, "_LARGEST_SET", 12)
    monkeypatch.setattr(descent, "_WORTH_TAKING_WHOLE", 0)
    X, dual = problem(form, 200)
    dual, K, leaps = dual.times(30), gram(X, X, "rbf", 2.0)[np.ix_(dual.rows, dual.rows)], []
    move_to = descent._ActiveSet.move_to

    def checked(active, coef, leap):
        gain, *rest = move_to(active, coef, leap)
        leaps.append(bool(leap))
        errors = (dual.linear - K @ fit.coef)[active.rows]
        errors -= active.state[active_set.RESIDUAL, : len(errors)]
        for group, total in enumerate(dual.totals):
            assert np.ptp(errors[dual.groups[active.rows] == group]) < 2e-3
            assert fit.coef[dual.groups == group].sum() == pytest.approx(total, abs=1e-8)
        assert ((dual.lower <= fit.coef) & (fit.coef <= dual.upper)).all()
        return gain, *rest

    monkeypatch.setattr(descent._ActiveSet, "move_to", checked)
    matrix = ComputedKernel(X, Kernel("rbf", 2.0))
    fit = descent.Descent(matrix, dual, Control(1e-4, max_iter=150), 1e9, None)
    fit.run(1e-4)
    assert sum(leaps) > 3
    assert fit.value == pytest.approx(fit.coef @ (dual.linear - K @ fit.coef / 2), rel=1e-4)


def test_momentum_saves_rounds_on_noisy_rows(monkeypatch):
    X, y = noisy(0, 3000, 12)
    monkeypatch.setattr(descent, "_WORTH_TAKING_WHOLE", 0)
    monkeypatch.setattr(descent, "_SET_SIZE", 128)
    model = SVC(C=100).fit(X, y)
    monkeypatch.setattr(descent, "_PERIOD", np.inf)
    assert model.certificate_.status == "optimal"
    assert model.n_iter_ < 0.8 * SVC(C=100).fit(X, y).n_iter_


@pytest.mark.parametrize("threads", [2, 64])
def test_only_a_problem_that_dwarfs_the_rest_takes_all_threads(threads):
    with team(threads):
        assert _count_taken_alone(np.full(46, 2000.0)) == 0
        assert _count_taken_alone(np.array([90_000.0, 2000, 2000])) == 1
