"""The linear certificate holds for the caller's exact numbers, and ordinary problems are proved."""

import warnings
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_reference import LOSSES, assert_certified, estimator, many_classes, noisy, objective
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import StandardScaler

from separatrix import LinearSVC, LogisticRegression, NotSeparableError
from separatrix.data.intake import as_matrix
from separatrix.linear.certificate.sharp import add_exactly

KINDS = [(loss, 0.0, 1.0) for loss in LOSSES] + [
    ("logistic", 1.0, 1.0),
    ("squared_hinge", 1.0, 1.0),
    ("logistic", 0.0, np.inf),
]


def start_and_end(n, span, latency=10):
    """Whole numbers whose difference decides the label, and that difference beside the rest."""
    rng = np.random.default_rng(0)
    start = np.round(span * (50 + rng.random(n)))
    duration, other = np.round(latency * rng.exponential(size=n)), rng.normal(size=n)
    y = (duration / latency - 1 + other + rng.logistic(size=n) > 0).astype(int)
    return np.c_[start, start + duration, other], np.c_[duration, other], y


def with_sentinel(value, noise, n=500):
    X, y = noisy(0, n, 4)
    y = y if noise else (X @ [2, 1, 0, -1] > 0).astype(int)
    dirty = X.copy()
    dirty[np.flatnonzero(y)[7], 0] = value
    return X, dirty, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("loss", "l1_ratio", "C"), KINDS)
@pytest.mark.parametrize("span", [3e7, 3e10, 3e13])
@pytest.mark.parametrize("n", [300, 20_000])
def test_no_bound_exceeds_a_model_of_the_difference(loss, l1_ratio, C, span, n):
    X, easy, y = start_and_end(n, span)
    known = estimator(loss, l1_ratio, C=C).fit(easy, y)
    coef = np.c_[-known.coef_[:, :1], known.coef_]
    reached = objective(X.astype(np.longdouble), y, coef, known.intercept_, loss, C, l1_ratio)
    certificate = estimator(loss, l1_ratio, C=C).fit(X, y).certificate_
    assert certificate.lower_bound <= reached * (1 + 1e-9)


@pytest.mark.parametrize(("loss", "l1_ratio", "C"), KINDS)
def test_start_and_end_in_seconds_are_solved(loss, l1_ratio, C):
    X, _, y = start_and_end(5000, 3e7, latency=600)
    assert estimator(loss, l1_ratio, C=C).fit(X, y).certificate_.status == "optimal"


@pytest.mark.parametrize(("loss", "l1_ratio", "C"), KINDS)
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_one_column_of_nanoseconds_is_proved(loss, l1_ratio, C, container):
    X, y = noisy(0, 3000, 4)
    X[:, 0] = 1.7e18 + 1e16 * X[:, 0]
    assert estimator(loss, l1_ratio, C=C).fit(container(X), y).certificate_.status == "optimal"


@pytest.mark.parametrize("model", [LogisticRegression(), LinearSVC(), LinearSVC(penalty="l1")])
def test_the_warning_names_the_columns_that_nearly_cancel(model):
    X, _, y = start_and_end(2000, 3e13)
    with pytest.warns(ConvergenceWarning, match="columns 'start', 'end' nearly cancel"):
        model.fit(pd.DataFrame(X, columns=["start", "end", "other"]), y)
    assert model.certificate_.status == "stopped"


def test_a_rounded_total_is_not_taken_for_an_exact_one():
    X, y = noisy(0, 500, 3)
    with pytest.warns(ConvergenceWarning, match="columns 0, 2, 3 nearly cancel"):
        model = LogisticRegression(C=np.inf).fit(np.c_[X, X[:, 0] + X[:, 2]], y)
    without = LogisticRegression(C=np.inf).fit(X, y).certificate_
    assert model.certificate_.objective == pytest.approx(without.objective, rel=1e-2)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", ["twins", "one-hot", "scaled", "multiple", "constant", "cubic"])
def test_dependent_columns_are_proved_without_a_penalty(kind, container, classes):
    (X, y), rng = many_classes(0, 3000, 3, classes), np.random.default_rng(1)
    levels = np.c_[np.eye(5)[rng.integers(5, size=3000)], np.eye(3)[rng.integers(3, size=3000)]]
    years, fewer = rng.integers(1990, 2025, (3000, 1)), np.delete(levels, [0, 5], axis=1)
    extra, enough = {
        "twins": (X[:, [0, 0, 2]], X[:, :0]),
        "one-hot": (levels, fewer),
        "scaled": (StandardScaler().fit_transform(levels), fewer),
        "multiple": (years * [12, 5], years),
        "constant": (np.ones((3000, 3)) * [0.0, 1.0, 0.1], X[:, :0]),
        "cubic": (years ** [1, 2, 3], (years - 2000) ** [1, 2, 3]),
    }[kind]
    whole = LogisticRegression(C=np.inf).fit(container(np.c_[X, extra]), y).certificate_
    plain = LogisticRegression(C=np.inf).fit(np.c_[X, enough], y).certificate_
    assert whole.status == "optimal" and whole.lower_bound <= plain.objective
    assert whole.objective == pytest.approx(plain.objective, rel=1e-8)


@pytest.mark.parametrize("value", [9_999_999_999, 1e12, 1e15])
def test_a_sentinel_does_not_separate_overlapping_classes(value):
    clean, X, y = with_sentinel(value, noise=True)
    certificate = LogisticRegression(C=np.inf).fit(X, y).certificate_
    rest = (clean == X).all(axis=1)
    without = LogisticRegression(C=np.inf).fit(X[rest], y[rest]).certificate_
    assert certificate.status == "optimal"
    assert certificate.objective == pytest.approx(without.objective, rel=1e-6)


@pytest.mark.parametrize("value", [99_999_999, 1e15])
@pytest.mark.parametrize("n", [500, 20_000])
def test_a_sentinel_leaves_the_hinge_and_the_hard_margin_as_they_were(value, n):
    for C in 1.0, np.inf:
        clean, X, y = with_sentinel(value, noise=C == 1.0, n=n)
        rest = (clean == X).all(axis=1)
        model, without = (LinearSVC(loss="hinge", C=C).fit(X[own], y[own]) for own in (..., rest))
        assert model.certificate_.status == "optimal"
        assert model.certificate_.objective == pytest.approx(without.certificate_.objective, 2e-4)


def test_a_small_difference_of_large_columns_is_not_called_inseparable():
    X, easy, _ = start_and_end(400, 3e13)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        certificate = LinearSVC(C=np.inf).fit(X, easy[:, 0] > 7).certificate_
    assert certificate.lower_bound <= 4.0  # the weights -2 and 2 keep the margin
    with pytest.raises(NotSeparableError):
        LinearSVC(C=np.inf).fit(X[:, [0, 2]], easy[:, 0] > 7)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_a_tolerance_near_rounding_is_still_proved(loss):
    X, y = noisy(0, 50_000, 5)
    model = estimator(loss, tol=1e-12).fit(1000 * X, y)
    assert_certified(model, 1000 * X, y, loss)
    assert 0 < model.certificate_.relative_gap <= 1e-12


def test_exact_sums_agree_with_fractions():
    rng = np.random.default_rng(0)
    X, slopes = 1e9 + 10 ** rng.uniform(-3, 12, (200, 2)), rng.normal(size=(200, 1))
    matrix, sums = as_matrix(X, centred=True), np.zeros((3, 1, 3))
    add_exactly(matrix.storage, slopes, 1.0, sums)
    for column, centre in enumerate(matrix.centre):
        terms = zip(X[:, column], slopes[:, 0], strict=True)
        truth = sum((Fraction(x) - Fraction(centre)) * Fraction(r) for x, r in terms)
        assert abs(sum(map(Fraction, sums[:2, 0, column])) - truth) < 1e-27 * abs(truth)
