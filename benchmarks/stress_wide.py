"""Look for cliffs: seeded sparse problems of thousands of rows and columns, with nasty twists.

    python benchmarks/stress_wide.py --count 400

They are too large for Clarabel, so this only checks each objective against its definition. It
lists the fits that were not "optimal" within `--seconds`, and exits 1 on a wrong objective.
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from linear_reference import LOSSES, documents, estimator, objective


def make_case(seed):
    rng, twists = np.random.default_rng(seed), []
    n, d, k = (
        int(10 ** rng.uniform(2.7, 3.8)),
        int(10 ** rng.uniform(3, 4.6)),
        rng.choice([2, 2, 4]),
    )
    X, y = documents(seed, n, d, k, rng.choice([8, 30, 150]))

    def has(twist, chance=0.25):
        twists.extend([twist] * (rng.random() < chance))
        return twist in twists

    if has("counts"):
        X.data = np.ceil(6 * X.data)
    if has("amounts", 0.5):
        width = rng.integers(1, 12)
        amounts = rng.lognormal(size=(n, width)) * 10 ** rng.uniform(0, 4, width)
        amounts *= (1 + 0.3 * y[:, None]) * (rng.random((n, width)) < rng.choice([0.05, 1], width))
        amounts[:, 0] += 1e6 * has("offset")
        X = sp.hstack([X, amounts, amounts[:, : int(has("twin"))]], format="csr")
    if has("repeats"):
        X = X[np.where(rng.random(n) < 0.1, rng.integers(0, 5, n), np.arange(n))]
    if has("rare"):
        y = np.r_[np.arange(k), np.where(rng.random(n) < 0.05, y, 0)[k:]]
    weights = rng.lognormal(0, 1.5, n) if has("weights") else None
    loss = str(rng.choice(LOSSES))
    l1_ratio = float(loss != "hinge" and has("l1"))
    C = 10 ** rng.uniform(-4, 1 if l1_ratio else 3)
    return X, y, weights, loss, l1_ratio, C, not has("no-intercept"), twists


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=400)
    parser.add_argument("--seconds", type=float, default=10.0)
    arguments, optimal = parser.parse_args(), 0
    warnings.simplefilter("ignore")
    for seed in range(arguments.count):
        X, y, weights, loss, l1_ratio, C, fit_intercept, twists = make_case(seed)
        limits = {"C": C, "fit_intercept": fit_intercept, "max_time": arguments.seconds}
        model = estimator(loss, l1_ratio, **limits).fit(X, y, weights)
        fits = [(y, model.coef_, model.intercept_)]
        if loss != "logistic" and y.max() > 1:  # each class stands against the rest
            fits = [(1 * (y == k), model.coef_[[k]], model.intercept_[[k]]) for k in model.classes_]
        value = sum(objective(X, *fit, loss, C, l1_ratio, weights) for fit in fits)
        if not np.isclose(value, model.certificate_.objective, rtol=1e-6, atol=0):
            sys.exit(f"seed {seed}: the objective is {value}, not as in {model.certificate_}")
        if model.certificate_.status == "optimal":
            optimal += 1
        else:
            gap = model.certificate_.relative_gap
            print(f"{seed}: gap {gap:.0e}, {loss} {X.shape} C={C:.0e}", *twists, flush=True)
    print(f"{optimal} of {arguments.count} optimal")


if __name__ == "__main__":
    main()
