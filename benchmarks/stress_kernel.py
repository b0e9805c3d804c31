"""Try to break the kernel SVM's promise on small, seeded, deliberately nasty problems.

    python benchmarks/stress_kernel.py [--count 1500] [--first 0] [--rows 4 300] [--no-clarabel]

Each certificate is checked in extended precision against the fitted attributes, and against
Clarabel's answer to the dual. Exits 1 on a false certificate or a crash.
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass

import clarabel
import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from separatrix import SVC, NotSeparableError

KERNELS = ("rbf", "poly", "sigmoid", "precomputed", "callable", "rbf", "linear")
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
    formula = rng.choice(["rbf", "poly"]) if kernel in ("precomputed", "callable") else kernel
    spread = X.var(0).sum() if formula == "rbf" else np.square(X).sum(1).mean()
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


def objective(case, model, K):
    signs, costs = 2 * case.y - 1, case.options["C"] * case.weights
    if case.kernel == "linear":
        w = model.model_.coef[0].astype(WIDE)
        scores, squared_norm = case.X.astype(WIDE) @ w, w @ w
    else:
        coef = model.model_.dual_coef[0].astype(WIDE)
        scores = K[:, model.support_] @ coef
        squared_norm = coef @ scores[model.support_]
    slack = np.maximum(0, 1 - signs * (scores + model.intercept_[0]))
    if np.isinf(costs[0]):
        return float(squared_norm / 2) if slack.max() <= 1e-6 else np.inf
    return float(squared_norm / 2 + costs @ slack)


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
    assert certificate.lower_bound <= value * (1 + 1e-9), "the bound is above the model's objective"
    if certificate.status == "optimal":
        assert value - certificate.lower_bound <= 1.01 * TOL * value, "the true gap is too wide"
    if ask_clarabel:
        assert certificate.lower_bound <= clarabel_objective(case, K) * (1 + 1e-9), "Clarabel wins"
    return certificate.status


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1500)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs=2, default=ROWS, help="the fewest and the most")
    parser.add_argument("--no-clarabel", action="store_true")
    args = parser.parse_args()
    outcomes, slowest = Counter(), (0.0, 0)
    for seed in range(args.first, args.first + args.count):
        started, note = time.perf_counter(), ""
        try:
            outcome = examine(seed, not args.no_clarabel, args.rows)
        except Exception as error:
            outcome, note = "FAULT", repr(error)
        slowest = max(slowest, (time.perf_counter() - started, seed))
        outcomes[outcome] += 1
        if outcome in ("FAULT", "stopped"):
            case = make_case(seed, args.rows)
            cost = case.options["C"] * case.weights.max()
            print(
                seed,
                outcome,
                case.kernel,
                case.X.shape,
                f"largest cost {cost:.0e}",
                note,
                flush=True,
            )
    print(dict(outcomes), "slowest: {:.2f} s, seed {}".format(*slowest))
    return int("FAULT" in outcomes)


if __name__ == "__main__":
    sys.exit(main())
