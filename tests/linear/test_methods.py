"""Every method of the linear plan, forced, against Clarabel on every problem that it supports."""

from functools import cache
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import documents, estimator, many_classes, noisy, optimum

from separatrix.compute.threads import team
from separatrix.control import Control, forcing
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.linear.plan import METHODS, solve
from separatrix.linear.problem import Problem
from separatrix.problems.losses.hinge import Tube
from separatrix.problems.penalty import Penalty

SHAPES = {
    "dense": lambda k: many_classes(0, 120, 5, k),
    "raw": lambda k: (lambda X, y: (X * [1, 30, 0.1, 300] + 50, y))(*many_classes(1, 100, 4, k)),
    "sparse": lambda k: documents(2, 150, 60, k, length=6),
    "wide": lambda k: many_classes(3, 40, 90, k),
}
# The loss, l1_ratio, C and the number of classes.
OBJECTIVES = [
    ("logistic", 0.0, 2.0, 2), ("logistic", 0.5, 2.0, 2), ("logistic", 0.0, 0.5, 3),
    ("logistic", 1.0, 2.0, 3), ("squared_hinge", 0.0, 0.5, 2), ("squared_hinge", 1.0, 1.0, 2),
    ("hinge", 0.0, 0.5, 2), ("hinge", 0.0, 1e-5, 2), ("logistic", 0.0, np.inf, 2),
]  # fmt: skip
# Its steps are all of one size, so on raw columns it needs more of them than a test can wait for.
TOO_SLOW = {("dual coordinate descent", "raw")}


def stated(shape, objective, fit_intercept):
    loss, l1_ratio, C, k = objective
    X, y = SHAPES[shape](k)
    rows = rows_in_memory(X, y.astype(np.int32), np.ones(len(y)), k, fit_intercept)
    return X, y, Objective(loss, C, l1_ratio, fit_intercept).on(rows)


@cache
def best(shape, objective, fit_intercept):
    (X, y, _), (loss, l1_ratio, C, _) = stated(shape, objective, fit_intercept), objective
    if np.inf == C:
        return optimum(X, y, loss, 1e12, 0.0, None, fit_intercept) / 1e12
    return optimum(X, y, loss, C, l1_ratio, None, fit_intercept)


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_against_clarabel(method):
    supported = 0
    for shape, objective, fit_intercept in product(SHAPES, OBJECTIVES, (True, False)):
        (X, y, problem), (loss, l1_ratio, C, _) = stated(shape, objective, fit_intercept), objective
        has_optimum = np.inf > C or shape in ("dense", "raw")
        if not (has_optimum and method.supports(problem)) or (method.name, shape) in TOO_SLOW:
            continue
        with forcing(method.name):
            model = estimator(loss, l1_ratio, C=C, fit_intercept=fit_intercept).fit(X, y)
        certificate, reached = model.certificate_, best(shape, objective, fit_intercept)
        case = shape, objective, fit_intercept
        assert (model.method_, certificate.status) == (method.name, "optimal"), case
        assert certificate.lower_bound <= reached * (1 + 1e-10), case
        assert certificate.objective == pytest.approx(reached, 1e-4 if loss == "hinge" else 1e-6)
        supported += 1
    assert supported or method.name == "hard margin"  # which test_hard_margin holds to Clarabel


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("epsilon", [0.0, 0.3])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_real_targets_against_clarabel(squared, epsilon, container):
    X, rng = noisy(0, 1500, 4)[0], np.random.default_rng(0)
    targets, costs = X @ [1, 2, 0, -1] + 5 + rng.standard_t(3, 1500), rng.uniform(0.5, 2, 1500)
    w, b = cp.Variable(4), cp.Variable()
    losses = cp.pos(cp.abs(targets - X @ w - b) - epsilon) ** (1 + squared)
    reached = cp.Problem(cp.Minimize(5 * cp.sum_squares(w) + costs @ losses)).solve("CLARABEL")
    loss = Tube(0.5, np.inf, -epsilon) if squared else Tube(0.0, 1.0, -epsilon)
    problem = Problem(rows_in_memory(container(X), targets, costs, 2, True), loss, Penalty(0, 10.0))
    methods = [method.name for method in METHODS if method.supports(problem)]
    assert len(methods) >= 4
    for method in methods:
        with forcing(method), team(None):
            answer = solve(problem, Control(1e-6))
        assert (answer.method, answer.certificate.status) == (method, "optimal")
        assert answer.certificate.lower_bound <= reached * (1 + 1e-8)
        assert answer.certificate.objective == pytest.approx(reached, 1e-6)


def test_a_method_that_crawls_is_set_aside(monkeypatch):
    methods = [
        each._replace(cost=lambda _: 1.0) if each.name == "dual coordinate descent" else each
        for each in METHODS
    ]
    monkeypatch.setattr("separatrix.linear.plan.METHODS", methods)
    X, y = noisy(0, 20_000, 20)
    model = estimator("logistic").fit(X * np.geomspace(1, 1e4, 20), y)
    assert (model.method_, model.certificate_.status) == ("Newton", "optimal")
    assert model.n_iter_ < 50
