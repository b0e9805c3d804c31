"""Try to break the kernel SVM's promise on seeded, deliberately nasty problems.

    python benchmarks/stress_kernel.py [--count 1500] [--first 0] [--rows 4 300] [--no-clarabel]
    python benchmarks/stress_kernel.py --families [--count 2] [--rows 300 5000]

Each certificate is checked in extended precision against the fitted attributes, and against a
rival: Clarabel's answer to the dual or, for the families of hard columns, a known good model.
Exits 1 on a false certificate or a crash.
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import clarabel
import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from separatrix import SVC, NotSeparableError

KERNELS = ("rbf", "poly", "sigmoid", "precomputed", "callable", "rbf", "linear")
COLUMNWISE = ("laplacian", "chi2", "intersection")  # which take half of the turns of "rbf"
ROWS = (4, 300)
TOL = 1e-4
WIDE = np.longdouble


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    kernel: str
    formula: str  # of a precomputed or callable kernel too
    options: dict
    sparse: bool


def make_case(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    n, d = int(rows[0] * (rows[1] / rows[0]) ** rng.random()), int(60 ** rng.random())
    X = rng.normal(size=(n, d))
    y = X @ rng.normal(size=d) + rng.choice([0, 0.5, 3]) * rng.normal(size=n) > 0
    if rng.random() < 0.1:
        y[:] = False
    y[:2] = True, False
    sparse = rng.random() < 0.2
    if sparse:
        X *= rng.random((n, d)) < 0.3
    if rng.random() < 0.3:
        X *= 10.0 ** rng.uniform(-8, 8, rng.choice([1, d]))
    if rng.random() < 0.2:
        X += X.std(0) * 10.0 ** rng.uniform(0, 6, d)
    if rng.random() < 0.2:
        X = np.c_[X, X[:, 0], np.full(n, 3.0)]
    if rng.random() < 0.2:
        twins = rng.integers(n, size=1 + n // 20)
        X, y = np.r_[X, X[twins]], np.r_[y, ~y[twins]]
    weights = 10.0 ** rng.uniform(-3, 3, len(y)) if rng.random() < 0.3 else np.ones(len(y))
    kernel = KERNELS[seed % len(KERNELS)]
    if kernel == "rbf" and seed % 2:
        kernel = COLUMNWISE[seed // 2 % 3]
        X = X if kernel == "laplacian" else np.abs(X)
    formula = rng.choice(["rbf", "poly"]) if kernel in ("precomputed", "callable") else kernel
    spread = X.var(0).sum() if formula == "rbf" else np.square(X).sum(1).mean()
    spread = np.abs(X - X.mean(0)).sum(1).mean() if formula in COLUMNWISE else spread
    options = {
        "C": 10.0 ** rng.uniform(-10, 10),
        "gamma": 10.0 ** rng.uniform(-2, 2) / (spread or 1.0),
        "degree": int(rng.integers(1, 6)),
        "coef0": rng.choice([0.0, 1.0, 1.0, -1.0 if kernel == formula else 0.0]),
    }
    if rng.random() < 0.05 and formula != "sigmoid" and options["coef0"] >= 0:
        options["C"] = np.inf
    return Case(X, y.astype(int), weights, kernel, str(formula), options, sparse)


def gram(case, A, B):
    """In extended precision, where the platform has it."""
    A, B, gamma = A.astype(WIDE), B.astype(WIDE), case.options["gamma"]
    if case.formula == "rbf":
        return np.exp(-gamma * np.array([np.square(row - B).sum(1) for row in A]))
    if case.formula == "laplacian":
        return np.exp(-gamma * np.array([np.abs(row - B).sum(1) for row in A]))
    if case.formula == "chi2":
        distances = [(np.square(row - B) / (row + B + 1e-300)).sum(1) for row in A]
        return np.exp(-gamma * np.array(distances))
    if case.formula == "intersection":
        return np.array([np.minimum(row, B).sum(1) for row in A])
    if case.formula == "linear":
        return A @ B.T
    inner = gamma * (A @ B.T) + case.options["coef0"]
    return inner ** case.options["degree"] if case.formula == "poly" else np.tanh(inner)


def fit(case):
    """The model, and the kernel matrix that defines its problem."""
    X, kernel = case.X, case.kernel
    K = gram(case, X - X.mean(0), X - X.mean(0)) if kernel == "linear" else gram(case, X, X)
    if kernel == "precomputed":
        X = K = K.astype(float)
    elif kernel == "callable":
        K, kernel = K.astype(float), lambda A, B: gram(case, A, B).astype(float)
    elif case.sparse:
        X = sp.csr_array(X)
    try:
        return SVC(kernel=kernel, **case.options).fit(X, case.y, case.weights), K.astype(WIDE)
    except NotSeparableError as error:
        return error, K.astype(WIDE)


def total_loss(case, squared_norm, scores):
    signs, costs = 2 * case.y - 1, case.options["C"] * case.weights
    slack = np.maximum(0, 1 - signs * scores)
    if np.isinf(costs[0]):
        return float(squared_norm / 2) if slack.max() <= 1e-6 else np.inf
    return float(squared_norm / 2 + costs @ slack)


def objective(case, model, K=None):
    """Without K, the model may have been fitted to other rows."""
    if case.kernel == "linear":
        w = model.model_.coef[0].astype(WIDE)
        return total_loss(case, w @ w, case.X.astype(WIDE) @ w + model.intercept_[0])
    coef, vectors = model.model_.dual_coef[0].astype(WIDE), model.support_vectors_
    if case.kernel == "intersection" and K.max() * np.abs(coef).sum() > 1e13:
        # Its sums cancel in more digits than even extended precision has.
        X, coef = (np.vectorize(Fraction)(each) for each in (case.X, model.model_.dual_coef[0]))
        scores = np.array([np.minimum(row, X[model.support_]).sum(1) @ coef for row in X])
        norm, scores = coef @ scores[model.support_], scores + Fraction(model.intercept_[0])
        return total_loss(case, float(norm), scores.astype(float))
    if K is not None:
        scores = K[:, model.support_] @ coef
        return total_loss(case, coef @ scores[model.support_], scores + model.intercept_[0])
    scores, own = (gram(case, rows, vectors) @ coef for rows in (case.X, vectors))
    return total_loss(case, coef @ own, scores + model.intercept_[0])


def clarabel_objective(case, K):
    """The objective of Clarabel's model: no lower bound may exceed it, however rough it is."""
    n, signs, costs = len(K), 2.0 * case.y - 1, case.options["C"] * case.weights
    if np.isinf(costs[0]):
        return np.inf
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_iter = False, 50
    A = sp.vstack([signs[None], -sp.eye(n), sp.eye(n)], format="csc")
    Q = sp.csc_matrix(np.triu(K.astype(float) * np.outer(signs, signs)))
    cones = [clarabel.ZeroConeT(1), clarabel.NonnegativeConeT(2 * n)]
    bounds = np.r_[np.zeros(n + 1), costs]
    answer = clarabel.DefaultSolver(Q, -np.ones(n), A, bounds, cones, settings).solve()
    if answer.status != clarabel.SolverStatus.Solved:
        return np.inf
    coef = (signs * answer.x).astype(WIDE)
    scores = K @ coef
    return float(coef @ scores / 2 + costs @ np.maximum(0, 1 - signs * (scores + answer.z[0])))


def examine(seed, ask_clarabel=True, rows=ROWS):
    """The outcome of one problem. An AssertionError is a broken promise."""
    case = make_case(seed, rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model, K = fit(case)
    if isinstance(model, NotSeparableError):
        difference = (model.weights * (2 * case.y - 1)).astype(WIDE)
        assert model.weights.min() >= 0 and np.allclose(np.bincount(case.y, model.weights), 1)
        assert difference @ K @ difference <= 1e-12 * K.diagonal().max(), "the hulls are apart"
        return "not separable"
    certificate, value = model.certificate_, objective(case, model, K)
    expected = [ConvergenceWarning] * (certificate.status == "stopped")
    assert [warning.category for warning in caught] == expected, [str(w.message) for w in caught]
    if case.formula == "sigmoid" or (case.formula == "poly" and case.options["coef0"] < 0):
        assert certificate.status != "optimal", "no proof is possible"
        return certificate.status
    return checked(certificate, value, clarabel_objective(case, K) if ask_clarabel else np.inf)


def checked(certificate, value, rival):
    assert certificate.lower_bound <= value * (1 + 1e-9), "the bound is above the model's objective"
    assert certificate.lower_bound <= rival * (1 + 1e-9), "the bound is above the rival's objective"
    if certificate.status == "optimal":
        assert value - certificate.lower_bound <= 1.01 * TOL * value, "the true gap is too wide"
    return certificate.status


def plain_case(X, y, kernel, **options):
    options = {"C": 1.0, "gamma": 1 / X.shape[1], "degree": 3, "coef0": 0.0} | options
    return Case(X, y.astype(int), np.ones(len(y)), kernel, kernel, options, False)


def fitted_rival(case, X, y, shift=0.0):
    """The objective of a model that was fitted to easier rows."""
    model = SVC(kernel=case.kernel, tol=1e-6, **case.options).fit(X, y)
    return objective(replace(case, X=case.X - shift), model)


def timestamps(rng, n, kernel, hard=False):
    """Start and end in whole microseconds, and the label depends on their difference."""
    first, z = 1.68e15, rng.normal(size=n)
    start, duration = first + np.round(3e13 * rng.random(n)), np.round(10 * rng.exponential(size=n))
    y = duration > 7.5 if hard else duration / 10 - 1 + z + rng.logistic(size=n) > 0
    X, C = np.c_[start, start + duration, z], np.inf if hard else 1.0
    case = plain_case(X, y, kernel, C=C, gamma=rng.choice([1.0, 1 / (3 * X.var())]))
    if kernel == "rbf":
        shift = np.array([first, first, 0])
        return case, np.inf if hard else fitted_rival(case, X - shift, y, shift)
    # f = (v·x)(start / first)^(degree - 1) + b, whose squared norm is at most this.
    v, b = (np.array([-4, 4, 0], WIDE), -30) if hard else (np.array([-0.1, 0.1, 1], WIDE), -1)
    powers, squared_norm = (0, v @ v) if kernel == "linear" else (2, v @ v / WIDE(first) ** 4)
    squared_norm /= WIDE(case.options["gamma"]) ** 3 if powers else 1
    return case, total_loss(case, squared_norm, X @ v * (start / WIDE(first)) ** powers + b)


def sentinel(rng, n, kernel, hard=False):
    """One cell holds a code for "missing", on its class's own side."""
    clean = rng.normal(size=(n, 4))
    scores = clean @ [1, 1, -1, 0.5]
    y = scores > 0 if hard else scores + rng.logistic(size=n) > 0
    clean[:, 0] += hard * (y - 0.5)
    X = clean.copy()
    X[y.argmax(), 0] = 1e15 if hard else rng.choice([99_999_999, 9_999_999_999, 1e15])
    gamma = rng.choice([0.25, 1 / (4 * X.var())])
    case = plain_case(X, y, kernel, C=np.inf if hard else 1.0, gamma=gamma, coef0=1.0)
    return case, fitted_rival(case, clean, y)


def heavy_tails(rng, n, kernel):
    X = rng.standard_t(rng.choice([0.5, 1, 2]), size=(n, 4))
    y = X @ [1, 1, -1, 0.5] + rng.logistic(size=n) > 0
    case = plain_case(X, y, kernel, gamma=rng.choice([0.25, 1 / (4 * X.var())]), coef0=1.0)
    is_mild = np.abs(X).max(1) < 10
    return case, fitted_rival(case, X[is_mild], y[is_mild])


def offset(rng, n, kernel):
    """Columns near 100. The rival is the fit at a smaller C."""
    X = rng.normal(size=(n, 5))
    y = X @ rng.normal(size=5) + rng.logistic(size=n) > 0
    case = plain_case(X + 100, y, kernel, gamma=1 / (5 * X.var()))
    rival = SVC(kernel=kernel, **case.options | {"C": 1e-4}).fit(case.X, y)
    return case, objective(case, rival)


FAMILIES = {
    "timestamps": timestamps,
    "timestamps, hard": lambda *arguments: timestamps(*arguments, hard=True),
    "sentinel": sentinel,
    "sentinel, hard": lambda *arguments: sentinel(*arguments, hard=True),
    "heavy tails": heavy_tails,
    "offset": offset,
}


def examine_family(name, kernel, n, seed):
    """The hard margins are all separable, so a refusal is a fault too."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        case, rival = FAMILIES[name](np.random.default_rng(seed), n, kernel)
        model = SVC(kernel=kernel, **case.options).fit(case.X, case.y)
    return checked(model.certificate_, objective(case, model), rival)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs=2, help="the fewest and the most")
    parser.add_argument("--no-clarabel", action="store_true")
    parser.add_argument("--families", action="store_true")
    args = parser.parse_args()
    seeds = range(args.first, args.first + (args.count or (2 if args.families else 1500)))
    if args.families:
        kernels, sizes = ("linear", "poly", "rbf"), args.rows or (300, 5000)
        run, jobs = examine_family, product(FAMILIES, kernels, sizes, seeds)
    else:
        run, jobs = examine, product(seeds, [not args.no_clarabel], [args.rows or ROWS])
    outcomes, slowest = Counter(), (0.0, ())
    for job in jobs:
        started, note = time.perf_counter(), ""
        try:
            outcome = run(*job)
        except Exception as error:
            outcome, note = "FAULT", repr(error)
        slowest = max(slowest, (time.perf_counter() - started, job))
        outcomes[outcome] += 1
        if outcome in ("FAULT", "stopped"):
            print(outcome, *job if args.families else described(job[0], job[2]), note, flush=True)
    print(dict(outcomes), "slowest: {:.2f} s, {}".format(*slowest))
    return int("FAULT" in outcomes)


def described(seed, rows):
    case = make_case(seed, rows)
    cost = case.options["C"] * case.weights.max()
    return seed, case.kernel, case.X.shape, f"largest cost {cost:.0e}"


if __name__ == "__main__":
    sys.exit(main())
