"""Try to break the promise of the regressions, the ν forms and one class on nasty problems.

    python benchmarks/stress_other_svms.py [--count 1200] [--first 0] [--rows 4 300] [--no-clarabel]

The rows, kernels and weights are those of stress_kernel.py. Targets come in any unit, with offsets,
ties and wild values. Each certificate is checked in extended precision against the fitted
attributes, and against Clarabel's answer. Exits 1 on a false certificate or a crash.
"""

import argparse
import runpy
import sys
import time
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

import cvxpy
import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from separatrix import SVR, LinearSVR, NuSVC, NuSVR, OneClassSVM

HERE = Path(__file__).resolve().parent
kernels = runpy.run_path(str(HERE / "stress_kernel.py"))
clarabel_optimum = runpy.run_path(str(HERE.parent / "tests/kernel_reference.py"))[
    "clarabel_optimum"
]

KINDS = (SVR, NuSVR, NuSVC, OneClassSVM, LinearSVR)
MAX_TIME = 10  # seconds; a fit that needs more counts as stopped
WIDE = np.longdouble


def make_problem(seed, rows):
    """The estimator, the case that holds its rows, and its labels or targets."""
    case, rng = kernels["make_case"](seed, rows), np.random.default_rng([seed, 1])
    kind, n = KINDS[seed % len(KINDS)], len(case.y)
    targets = case.y + rng.choice([0.0, 0.1, 1.0]) * rng.standard_t(rng.choice([1, 30]), n)
    targets = np.round(targets, rng.choice([0, 15, 15]))
    unit = 10.0 ** rng.uniform(-6, 7) if rng.random() < 0.5 else 1.0
    targets = unit * (targets + rng.choice([0, 0, 10, 1e7]))
    nu, epsilon = rng.choice([0.001, 0.1, 0.5, 0.9, 1.0]), unit * rng.choice([0, 0.1, 0.1, 3])
    options = case.options | {"kernel": case.kernel}
    C = unit * min(options.pop("C"), 1e10) ** 0.6
    if kind is LinearSVR:
        case.kernel = case.formula = "linear"
        loss = rng.choice(["", "squared_"]) + "epsilon_insensitive"
        model = LinearSVR(C=C, epsilon=epsilon, loss=loss, fit_intercept=bool(rng.random() < 0.8))
        return model, case, targets
    if kind is NuSVC:
        lighter = np.bincount(case.y, case.weights).min() / case.weights.sum()
        return NuSVC(nu=min(nu * 2 * lighter, 1.0), **options), case, case.y
    own = {SVR: {"C": C, "epsilon": epsilon}, NuSVR: {"C": C, "nu": nu}}.get(kind, {"nu": nu})
    return kind(**options, **own), case, targets


def objective(model, case, y, squared_norm, scores, epsilon):
    """`epsilon` is that of a regression."""
    weights = case.weights.astype(WIDE)
    mass = getattr(model, "nu", 0.0) * weights.sum()
    if isinstance(model, OneClassSVM):  # whose `epsilon` stands for the intercept
        return squared_norm / 2 + mass * epsilon + weights @ np.maximum(0, -scores)
    if isinstance(model, NuSVC):  # at the best multiple of the model
        gain = mass - weights @ np.maximum(0, 1 - (2 * y - 1) * scores)
        return -(max(gain, 0) ** 2) / (2 * squared_norm) if squared_norm > 0 else 0.0
    power = 2 if getattr(model, "loss", "").startswith("squared") else 1
    losses = np.maximum(0, np.abs(y - scores) - epsilon) ** power
    return squared_norm / 2 + model.C * (mass * epsilon + weights @ losses)


def own_objective(model, case, y, K):
    b = model.intercept_[0]
    if case.kernel == "linear":
        w = model.coef_ if isinstance(model, LinearSVR) else model.model_.coef[0]
        squared_norm, scores = np.square(w.astype(WIDE)).sum(), case.X.astype(WIDE) @ w
    else:
        coef = model.model_.dual_coef[0].astype(WIDE)
        scores = K[:, model.support_] @ coef
        squared_norm = coef @ scores[model.support_]
    epsilon = getattr(model, "epsilon_", getattr(model, "epsilon", b))
    return objective(model, case, y, squared_norm, scores + b, epsilon)


def rival_objective(model, case, y, K):
    """That of Clarabel's model: no lower bound may exceed it, however rough it is."""
    if isinstance(model, LinearSVR):
        w, b = cvxpy.Variable(case.X.shape[1]), cvxpy.Variable()
        losses = cvxpy.pos(cvxpy.abs(y - case.X @ w - model.fit_intercept * b) - model.epsilon)
        losses = losses**2 if model.loss.startswith("squared") else losses
        total = cvxpy.sum_squares(w) / 2 + model.C * case.weights @ losses
        with suppress(cvxpy.SolverError):
            cvxpy.Problem(cvxpy.Minimize(total)).solve("CLARABEL", max_iter=50)
        if w.value is None:
            return np.inf
        scores = case.X.astype(WIDE) @ w.value + model.fit_intercept * b.value
        return objective(model, case, y, w.value @ w.value, scores, model.epsilon)
    n, limits = len(y), getattr(model, "C", 1.0) * case.weights
    zeros, one, mass = np.zeros(n), np.zeros(n, int), getattr(model, "nu", 0.0) * limits.sum()
    if isinstance(model, OneClassSVM):
        dual = zeros, zeros, limits, one, [mass]
    elif isinstance(model, NuSVC):
        dual = zeros, -limits * (y == 0), limits * (y == 1), y, [-mass / 2, mass / 2]
    else:
        bounds, tube = (np.r_[zeros, -limits], np.r_[limits, zeros]), getattr(model, "epsilon", 0)
        groups = (np.r_[one, one + 1], [mass / 2, -mass / 2]) if mass else (np.r_[one, one], [0.0])
        dual = np.r_[y - tube, y + tube], *bounds, *groups
    copies = len(dual[0]) // n
    if not (found := clarabel_optimum(np.tile(K.astype(float), (copies, copies)), *dual)):
        return np.inf
    coef, intercepts = found[0].reshape(copies, n).sum(0).astype(WIDE), found[1]
    squared_norm, b, half = coef @ K @ coef, intercepts.mean(), (intercepts[0] - intercepts[-1]) / 2
    scale = 1 / half if isinstance(model, NuSVC) and half > 0 else 1.0
    epsilon = b if isinstance(model, OneClassSVM) else getattr(model, "epsilon", max(half, 0))
    return objective(model, case, y, scale**2 * squared_norm, scale * (K @ coef + b), epsilon)


def examine(seed, ask_clarabel=True, rows=kernels["ROWS"]):
    """The outcome of one problem. An AssertionError is a broken promise."""
    model, case, y = make_problem(seed, rows)
    X, K = sp.csr_array(case.X) if case.sparse else case.X, kernels["gram"](case, case.X, case.X)
    if case.kernel in ("precomputed", "callable"):
        X, K = K.astype(float) if case.kernel == "precomputed" else case.X, K.astype(float)
    if case.kernel == "callable":
        model.set_params(kernel=lambda A, B: kernels["gram"](case, A, B).astype(float))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        proof = model.set_params(max_time=MAX_TIME).fit(X, y, case.weights).certificate_
    expected = [ConvergenceWarning] * (proof.status == "stopped")
    assert [warning.category for warning in caught] == expected, [str(w.message) for w in caught]
    if isinstance(model, OneClassSVM):
        share = np.average(model.predict(X) < 0, weights=case.weights)
        assert share <= model.nu * (1 + 1e-12), "there are too many outliers"
    if proof.lower_bound == -np.inf:
        assert proof.status != "optimal", "no proof is possible"
        return proof.status
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value = own_objective(model, case, y, K := K.astype(WIDE))
        rival = rival_objective(model, case, y, K) if ask_clarabel else np.inf
    assert proof.lower_bound <= value + 1e-9 * abs(value), "the bound is above the objective"
    assert proof.lower_bound <= rival + 1e-9 * abs(rival), "the bound is above the rival's"
    if proof.status == "optimal":
        tol = 1e-6 if getattr(model, "loss", "").startswith("squared") else 1e-4
        assert value - proof.lower_bound <= 1.01 * tol * abs(value), "the true gap is too wide"
    elif isinstance(model, NuSVC | OneClassSVM) and is_negligible(proof, model, case, K):
        return "no margin"
    return proof.status


def is_negligible(proof, model, case, K):
    """Whether the best w is proved to be under 1e-5 of its terms' sizes."""
    return (
        -2 * proof.lower_bound < 1e-10 * (model.nu * case.weights.sum()) ** 2 * K.diagonal().max()
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1200)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--rows", type=int, nargs=2, default=kernels["ROWS"])
    parser.add_argument("--no-clarabel", action="store_true")
    args = parser.parse_args()
    outcomes, slowest = {kind.__name__: Counter() for kind in KINDS}, (0.0, 0)
    for seed in range(args.first, args.first + args.count):
        started, note = time.process_time(), ""
        try:
            outcome = examine(seed, not args.no_clarabel, args.rows)
        except Exception as error:
            outcome, note = "FAULT", repr(error)
        slowest = max(slowest, (time.process_time() - started, seed))
        outcomes[KINDS[seed % len(KINDS)].__name__][outcome] += 1
        if outcome in ("FAULT", "stopped"):
            model, case, _ = make_problem(seed, args.rows)
            print(outcome, seed, " ".join(repr(model).split()), case.X.shape, note, flush=True)
    for name, counts in outcomes.items():
        print(name, dict(counts))
    print("slowest: {:.2f} s, at seed {}".format(*slowest))
    return int(any("FAULT" in counts for counts in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
