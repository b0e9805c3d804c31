"""Penalty factors and bounds: the optimum against Clarabel, and separation against an LP."""

import warnings
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import clarabel, documents, drawn_constraints, many_classes, noisy, objective
from scipy.optimize import linprog
from sklearn.exceptions import ConvergenceWarning

from separatrix import LogisticRegression, SeparationWarning, logistic_path
from separatrix.compute.threads import team
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.linear.certificate import certify
from separatrix.problems.constraints import ColumnPenalty, Constraints

inf = np.inf


def with_repeats(k):
    X, y = many_classes(4, 150, 3, k)
    return np.c_[X, X[:, 0], np.eye(3)[np.arange(150) % 3]], y


SHAPES = {
    "dense": lambda k: many_classes(0, 120, 5, k),
    "raw": lambda k: (lambda X, y: (X * [1, 30, 0.1, 300] + 50, y))(*many_classes(1, 100, 4, k)),
    "repeats": with_repeats,
    "sparse": lambda k: documents(2, 150, 40, k, length=6),
    "wide": lambda k: many_classes(3, 40, 60, k),
}


def value_of(coef, intercept, X, y, C, l1_ratio, constraints, weights=None):
    assert (coef >= constraints.get("lower_bounds", -inf)).all()
    assert (coef <= constraints.get("upper_bounds", inf)).all()
    factors = constraints.get("penalty_factors", 1.0)
    return objective(X, y, coef, intercept, "logistic", C, l1_ratio, weights, factors)


def best_value(X, y, C, l1_ratio, constraints, weights=None, fit_intercept=True):
    model = clarabel(X, y, "logistic", C, l1_ratio, weights, fit_intercept, constraints)
    return value_of(*model, X, y, C, l1_ratio, constraints, weights)


def assert_proved(certificate, value, best):
    assert certificate.status == "optimal"
    assert certificate.objective == pytest.approx(value, 1e-9)
    assert certificate.lower_bound <= best * (1 + 1e-10)
    assert value <= best * (1 + 1.01e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("k", [2, 3])
def test_against_clarabel(shape, k):
    X, y = SHAPES[shape](k)
    has_few_columns = X.shape[1] < 10
    scales = 1 / X.std(axis=0) if has_few_columns else np.ones(X.shape[1])
    for seed, (C, l1_ratio) in enumerate(
        [(2, 0), (2, 0.5), (1, 1), (inf, 0)][: 3 + has_few_columns]
    ):
        rng = np.random.default_rng([seed, k])
        constraints = drawn_constraints(rng, scales, k if k > 2 and seed == 1 else None)
        constraints["penalty_factors"][:2] = 0.0
        constraints["penalty_factors"][7:] += 0.5
        weights, fit_intercept = rng.uniform(0.5, 2, len(y)), seed != 2
        model = LogisticRegression(C=C, l1_ratio=l1_ratio, fit_intercept=fit_intercept)
        model.set_params(**constraints).fit(X, y, weights)
        stated = X, y, C, l1_ratio, constraints, weights
        best = best_value(*stated, fit_intercept)
        assert_proved(model.certificate_, value_of(model.coef_, model.intercept_, *stated), best)
        for max_iter in 0, 1, 2, 3:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                early = model.set_params(max_iter=max_iter).fit(X, y, weights).certificate_
            assert early.objective == pytest.approx(
                value_of(model.coef_, model.intercept_, *stated)
            )
            assert early.lower_bound <= best * (1 + 1e-10)


@pytest.mark.parametrize(("k", "l1_ratio"), list(product([2, 3], [0.0, 1.0])))
def test_sweeps_over_many_columns_meet_the_conditions_of_optimality(k, l1_ratio):
    X, y = documents(0, 3000, 5000, k)
    factors, upper = np.r_[np.zeros(3), np.linspace(0.5, 2, 4997)], 0.7
    lower = np.r_[-inf, 0.0, 0.3, np.zeros(4997)]
    model = LogisticRegression(C=3, l1_ratio=l1_ratio, penalty_factors=factors, tol=1e-9)
    w = model.set_params(lower_bounds=lower, upper_bounds=upper).fit(X, y).coef_
    assert model.certificate_.status == "optimal"
    pulls = 3 * (np.eye(k)[y] - model.predict_proba(X)).T[-len(w) :] @ X
    moved = w + pulls - factors * (1 - l1_ratio) * w
    moved = np.sign(moved) * np.maximum(np.abs(moved) - factors * l1_ratio, 0)
    assert np.abs(moved.clip(lower, upper) - w).max() < 1e-3
    assert (w[moved > upper + 0.01] == upper).all() and (w == upper).any()
    assert (w == lower)[moved < lower - 0.01].all()


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("lower", [-inf, 0.0])
def test_free_indicators_and_duplicates_are_proved(k, lower):
    X, y = with_repeats(k)
    constraints = {"penalty_factors": np.r_[0, 1, 1, 0, 0, 0, 0], "lower_bounds": lower}
    for C in 0.1, inf:
        model, stated = (
            LogisticRegression(C=C, **constraints).fit(X, y),
            (X, y, C, 0.0, constraints),
        )
        value = value_of(model.coef_, model.intercept_, *stated)
        assert_proved(model.certificate_, value, best_value(*stated))


@pytest.mark.parametrize("rare", [[], [1, 2, 3, 4, 5, 6]])
@pytest.mark.parametrize("C", [0.01, inf])
def test_free_columns_are_proved_on_many_rows(rare, C):
    X, y = noisy(2, 60_000, 4)
    X[:, 1] = np.isin(np.arange(len(y)), rare) if rare else X[:, 1]
    X[:, 2] = X[:, 3] + 1e-3 * X[:, 2]
    model = LogisticRegression(C=C, penalty_factors=[0, 0, 1, 1], lower_bounds=[0, -inf, 0, 0])
    certificate = model.fit(X, y).certificate_
    # With a free column made huge, and the held ones dropped, the plain penalty is the same.
    plain = LogisticRegression(C=C, tol=1e-9).fit(X[:, :2] * 1e6, y).certificate_
    assert not model.coef_[0, 2:].any()
    assert_proved(certificate, plain.objective, plain.objective)


@pytest.mark.parametrize("bound", [inf, 1e30])
def test_a_free_column_that_gains_only_at_a_huge_weight_spoils_the_bound(bound):
    """Its pull is within rounding of zero beside the others', but the optimum is far lower."""
    X, y = noisy(0, 400, 3)
    start = LogisticRegression().fit(X[:, 1:], y)
    X[:, 0] *= 1e-18
    box = np.full((3, 1), bound)
    stated = Objective("logistic", 1.0, 0.0, True, Constraints(np.c_[[0.0, 1, 1]], -box, box))
    problem = stated.on(rows_in_memory(X, y.astype(np.int32), np.ones(400), 2, True))
    model = LogisticRegression(penalty_factors=[0, 1, 1], lower_bounds=-bound, upper_bounds=bound)
    best = model.fit(X, y).certificate_
    with team(1), np.errstate(all="ignore"):
        parameters = problem.start_from(np.c_[0.0, start.coef_], start.intercept_)
        claimed = certify(problem, parameters, 1e-6, thorough=True).certificate
        outside = certify(problem, np.array([1e31, 0, 0, 0]), 1e-6).certificate
    assert (
        best.status == "optimal" and claimed.lower_bound <= best.objective < 0.8 * claimed.objective
    )
    assert (outside.objective == inf) == (bound < inf)


def test_the_conjugate_is_the_greatest_gain_on_a_grid():
    rng, grid = np.random.default_rng(0), np.linspace(-3, 3, 6001)
    for l1, l2 in list(product([0.0, 0.7], [0.0, 0.4])) * 10:
        (lower, upper), pull = np.sort(rng.choice(grid, 2)), rng.normal()
        penalty = ColumnPenalty(l1, l2, Constraints(*np.reshape([2.0, lower, upper], (3, 1, 1))))
        w = grid[(grid >= lower) & (grid <= upper)]
        gains = np.outer([pull - 0.1, pull + 0.1], w) - 2 * l1 * np.abs(w) - l2 * w**2
        assert 0 <= penalty.conjugate(np.r_[pull], np.r_[0.1], 1.0) - gains.max() < 1e-6


def is_separated(X, y, may_fall, may_rise):
    margins = (2 * y - 1)[:, None] * np.c_[X, np.ones(len(y))]
    bounds = np.c_[-np.r_[may_fall, 1.0], np.r_[may_rise, 1.0]]
    return linprog(-margins.sum(axis=0), -margins, np.zeros(len(y)), bounds=bounds).fun < -1e-6


@pytest.mark.parametrize("kind", ["all rows", "a rare flag", "a difference"])
def test_separation_counts_only_in_directions_that_are_free_and_open(kind):
    X, y = noisy(1, 200, 3)
    flag = (np.arange(200) < 30) * y
    if kind == "all rows":
        y = (X[:, 0] > X[:, 1]).astype(int)
    else:
        X[:, 0] = flag + (kind == "a difference") * X[:, 1]
    statuses = set()
    sides = [(-inf, inf), (0, inf), (-inf, 0.5), (-3, 3)]
    for first, second, factor in product(sides, sides[:3], [0, 1]):
        (lower, upper), factors = np.transpose([first, second, sides[0]]), np.array([0, factor, 1])
        with warnings.catch_warnings(record=True, action="always") as caught:
            model = LogisticRegression(
                penalty_factors=factors, lower_bounds=lower, upper_bounds=upper
            )
            status = model.fit(X, y).certificate_.status
        separated = is_separated(X, y, *(np.isinf([lower, upper]) & (factors == 0)))
        assert status == ("separated" if separated else "optimal"), (first, second, factor)
        assert [each.category for each in caught] == [SeparationWarning] * separated
        assert (0 in model.separating_columns_) == separated
        statuses.add(status)
    assert len(statuses) == 2


def test_a_flag_of_one_class_among_three_separates_unless_it_is_boxed_in():
    X, y = many_classes(0, 200, 3, 3)
    X[:, 0] = (np.arange(200) < 40) * (y == 1)
    with pytest.warns(SeparationWarning, match="column 0"):
        LogisticRegression(C=inf, upper_bounds=[0, inf, inf]).fit(X, y)  # the others can fall
    model = LogisticRegression(C=inf, lower_bounds=-2, upper_bounds=2).fit(X, y)
    assert (model.certificate_.status, model.coef_[:, 0].tolist()) == ("optimal", [-2, 2, -2])


@pytest.mark.parametrize(
    ("k", "l1_ratio", "container"),
    [(2, 1.0, np.asarray), (2, 0.5, sp.csr_array), (3, 1.0, np.asarray)],
)
@pytest.mark.parametrize("bounds", [{}, {"lower_bounds": 0.0, "upper_bounds": 0.4}])
def test_a_path_starts_where_the_first_penalised_weight_enters(k, l1_ratio, container, bounds):
    X, y = many_classes(5, 60, 120, k)
    constraints = {"penalty_factors": np.r_[0, 0, np.linspace(0.5, 2, 118)], **bounds}
    path = logistic_path(container(X), y, 30, l1_ratio=l1_ratio, **constraints)
    assert {each.status for each in path.certificates} == {"optimal"}
    later = LogisticRegression(C=1.01 * path.Cs[0], l1_ratio=l1_ratio, tol=1e-10, **constraints)
    assert not path.coefs[0][:, 2:].any() and later.fit(X, y).coef_[:, 2:].any()
    for index in 0, 12, 29:
        stated = X, y, path.Cs[index], l1_ratio, constraints
        value = value_of(path.coefs[index], path.intercepts[index], *stated)
        assert_proved(path.certificates[index], value, best_value(*stated))
