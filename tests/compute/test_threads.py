"""Loops shared among threads, and coordinate descent in batches."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import assert_certified, documents, estimator, many_classes, noisy
from numpy.testing import assert_allclose, assert_array_equal

from separatrix import SVC, LogisticRegressionCV
from separatrix.compute.precise import precise_dot
from separatrix.compute.threads import spinning, team
from separatrix.control import forcing
from separatrix.data import matrix as matrices
from separatrix.data.intake import as_matrix, find_centre
from separatrix.data.sampling import spaced_rows
from separatrix.linear.dual_cd import sweeps as dual_sweeps


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("n_rows", [1, 9, 1003])
@pytest.mark.parametrize("parts", [2, 64])
def test_shared_loops_match_numpy_on_any_threads(sparse, n_rows, parts):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 1201)) * (rng.random((n_rows, 1201)) < 0.3)
    matrix = as_matrix(sp.csr_array(X) if sparse else X, centred=False)
    matrix.parts, rows = parts, np.c_[X, np.ones(n_rows)]
    parameters, factors = rng.normal(size=1202), rng.normal(size=n_rows)

    def products(n_jobs):
        with team(n_jobs):
            for _ in range(20):
                matrix.add_combination(factors, combination := np.ones(1202))
            return np.r_[matrix.scores(parameters), combination, matrix.squared_norms()]

    expected = np.r_[rows @ parameters, 1 + factors @ rows, (X**2).sum(axis=1)]
    assert_allclose(alone := products(1), expected, atol=1e-10)
    with ThreadPoolExecutor(3) as pool:  # they compete for the helpers
        for result in pool.map(products, [2, 7, 16]):
            assert_array_equal(result, alone)


@pytest.mark.parametrize(
    ("loss", "options", "make"),
    [
        ("logistic", {}, lambda: noisy(0, 20_000, 30)),
        ("logistic", {}, lambda: documents(0, 3000, 20_000, k=5, length=80)),
        ("logistic", {"l1_ratio": 1}, lambda: documents(0, 3000, 20_000, length=80)),
        ("hinge", {}, lambda: documents(0, 5000, 40_000, length=200)),
    ],
)
def test_fits_do_without_workers_that_fail_their_trial(monkeypatch, loss, options, make):
    X, y = make()
    assert spinning.can_split()
    usual = estimator(loss, n_jobs=2, **options).fit(X, y).certificate_
    monkeypatch.setattr(spinning, "can_split", lambda: False)
    assert spinning.split_into(2) == spinning.WHOLE
    plain = estimator(loss, n_jobs=2, **options).fit(X, y).certificate_
    assert plain.status == "optimal"
    assert plain.lower_bound <= usual.objective and usual.lower_bound <= plain.objective


@pytest.mark.parametrize("density", [0.03, 1])
def test_grams_in_pieces(monkeypatch, density):
    rng = np.random.default_rng(0)
    X = sp.random(500, 60, density, format="csr", rng=rng)
    rows, weights, bounds = rng.permutation(500), rng.random(500), np.array([0, 7, 7, 301, 500])
    monkeypatch.setattr(matrices, "_LONGEST_CALL", 1500)
    grams = as_matrix(X, centred=False).grams(rows, weights, bounds, np.float64)
    for gram, first, last in zip(grams, bounds, bounds[1:], strict=False):
        some = np.c_[X.toarray(), np.ones(500)][rows[first:last]]
        assert_allclose(gram, some.T * weights[first:last] @ some, atol=1e-11)


def test_products_keep_their_digits_when_they_cancel():
    rng = np.random.default_rng(0)
    left, right = 1e9 * rng.normal(size=50), rng.normal(size=50)
    exact = Fraction(left @ right) - sum(map(lambda a, b: Fraction(a) * Fraction(b), left, right))
    assert precise_dot(left @ right, -1.0, left, right) == pytest.approx(float(exact), rel=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (11, 19), (5, 8)])
def test_the_centre_is_the_median(shape, dtype):
    X = np.random.default_rng(0).normal(size=shape).astype(dtype)
    assert_array_equal(find_centre(X)[0], np.median(X, axis=0))
    assert not find_centre(X + 1000)[1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "count"), [(33, 11), (300, 11), (301, 33), (5000, 33)])
def test_the_centre_of_more_rows_is_the_median_of_a_few(n_rows, count, dtype):
    X = np.random.default_rng(0).normal(size=(n_rows, 19)).astype(dtype)
    assert_array_equal(find_centre(X)[0], np.median(X[spaced_rows(n_rows, count)], axis=0))
    assert not find_centre(X + 1000)[1]


def spy_on(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a: calls.append(original(*a)) or calls[-1])
    return calls


def with_ones(data):
    return sp.hstack([data[0], np.ones((len(data[1]), 1))], format="csr"), data[1]


def unit_rows(data):
    return data[0] / np.sqrt(data[0].shape[1]), data[1]


@pytest.mark.parametrize(
    ("loss", "make"),
    [
        ("logistic", lambda: documents(0, 5000, 40_000, length=200)),
        ("logistic", lambda: documents(0, 5000, 20_000, k=5, length=80)),
        ("hinge", lambda: with_ones(documents(0, 5000, 40_000, length=200))),
        ("squared_hinge", lambda: unit_rows(noisy(0, 3000, 901))),
        ("logistic", lambda: unit_rows(many_classes(0, 3000, 601, 5))),
    ],
)
def test_dual_descent_in_batches(monkeypatch, loss, make):
    (X, y), plans = make(), spy_on(monkeypatch, dual_sweeps, "plan_batches")
    with forcing("dual coordinate descent"):
        one, two = (estimator(loss, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert plans[0][1].size > 1
    assert_array_equal(one.coef_, two.coef_)
    monkeypatch.setattr(dual_sweeps.Sweeper, "__init__", without_batches)
    assert_certified(two, X, y, loss, estimator(loss, tol=1e-9).fit(X, y).certificate_.objective)


def without_batches(sweeper, *arguments, set_up=dual_sweeps.Sweeper.__init__):
    set_up(sweeper, *arguments[:-1], False)


def test_fits_side_by_side_do_not_depend_on_the_threads():
    X, y = documents(0, 4000, 12_000, length=150)
    tuned = [
        LogisticRegressionCV(Cs=[3, 10], cv=2, scoring="neg_log_loss", n_jobs=n) for n in (1, 2)
    ]
    assert tuned[0].fit(X, y).best_score_ == tuned[1].fit(X, y).best_score_
    X, y = documents(0, 6000, 12_000, k=3, length=150)
    one, four = (SVC(kernel="linear", n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 4))
    assert_array_equal(one.intercept_, four.intercept_)


@pytest.mark.parametrize(
    "script",
    [
        "fit()",
        "threading.Thread.start = lambda thread: thread.run(); fit()",  # as a greenlet would
        "def refuse(_): raise RuntimeError\nthreading.Thread.start = refuse; fit()",
    ],
)
def test_a_process_ends_cleanly_whatever_becomes_of_the_helpers(script):
    prelude = """
import atexit, threading, numpy as np
X = np.random.default_rng(0).normal(size=(5000, 50))
def fit():
    from separatrix import LogisticRegression
    print(LogisticRegression(n_jobs=3).fit(X, X[:, 0] + X[::-1, 1] > 0).certificate_.status)
atexit.register(fit)  # runs after the helpers have been sent to sleep
"""
    command = [sys.executable, "-c", prelude + script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr, set(done.stdout.split())) == (0, "", {"optimal"})
