"""Try to break the linear models' promise on seeded, deliberately nasty problems.

    python benchmarks/stress_linear.py --count 5000

Every certificate is checked: its objective against the definition in extended precision, and its
lower bound against the objective of Clarabel's model. That is an upper bound on the optimum even
where Clarabel is inaccurate. Exits 1 on a false certificate, a crash, or under 99% "optimal".
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import cvxpy
import numpy as np
import scipy.sparse as sp

from separatrix import NotSeparableError

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from linear_reference import clarabel, estimator, objective

KINDS = [("logistic", 0.0, 2), ("logistic", 1.0, 2), ("logistic", 0.5, 2), ("logistic", 0.0, 3),
         ("logistic", 1.0, 4), ("logistic", 0.5, 3), ("squared_hinge", 0.0, 2),
         ("squared_hinge", 1.0, 2), ("hinge", 0.0, 2), ("hinge", 0.0, 2)]  # fmt: skip


@dataclass
class Case:
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    loss: str
    l1_ratio: float
    C: float
    fit_intercept: bool
    sparse: bool
    traits: list[str]

    def fit(self, **parameters):
        model = estimator(
            self.loss, self.l1_ratio, C=self.C, fit_intercept=self.fit_intercept, **parameters
        )
        return model.fit(sp.csr_array(self.X) if self.sparse else self.X, self.y, self.weights)

    def objective(self, coef, intercept):
        X, weights = self.X.astype(np.longdouble), self.weights
        if np.inf == self.C and self.loss != "logistic":
            return 0.5 * np.sum(coef**2)
        return objective(X, self.y, coef, intercept, self.loss, self.C, self.l1_ratio, weights)

    def __str__(self):
        return (f"{self.loss} l1={self.l1_ratio} {self.X.shape} classes={self.y.max() + 1} "
                f"C={self.C:.0e} {' '.join(self.traits)}")  # fmt: skip


def make_case(seed, size=1):
    rng = np.random.default_rng(seed)
    loss, l1_ratio, classes = KINDS[seed % len(KINDS)]
    traits = []

    def has(trait, chance):
        if happens := rng.random() < chance:
            traits.append(trait)
        return happens

    n = size * int(10 ** rng.uniform(0.9, 2.4))
    d = n + int(rng.integers(1, 60)) if size == 1 and n < 80 and has("wide", 0.25) else 0
    d = d or int(10 ** rng.uniform(0, 1.4))
    X = rng.normal(size=(n, d))
    if has("correlated", 0.3):
        X += 3 * rng.normal(size=(n, 1))
    if has("zeros", 0.3):
        X *= rng.random((n, d)) < 0.3
    signal = 10 ** rng.uniform(-1, 1.5) * X @ rng.normal(size=(d, classes)) / d**0.5
    y = (signal + rng.gumbel(size=(n, classes))).argmax(axis=1)
    if has("lone-row", 0.1):
        y[y == 0] = 1
    y[:classes] = np.arange(classes)
    if has("offsets", 0.3):
        X += 10 ** rng.uniform(0, 6, d) * (rng.random(d) < 0.5)
    if has("scales", 0.5):
        X *= 10 ** rng.uniform(-8, 8, d)
    if has("constant", 0.2):
        X = np.c_[X, np.full(n, rng.choice([0.0, 1.0, 1e6]))]
    if has("twin-columns", 0.2):
        X = np.c_[X, X[:, :2]]
    if has("contradictions", 0.2):
        X, y = np.r_[X, X[-3:]], np.r_[y, (y[-3:] + 1) % classes]
    weights = 10 ** rng.uniform(-3, 3, len(y)) if has("weights", 0.3) else None
    C = np.inf if not l1_ratio and has("infinite", 0.12) else 10 ** rng.uniform(-10, 10)
    fit_intercept, sparse = not has("no-intercept", 0.15), has("sparse", 0.25)
    return Case(X, y, weights, loss, l1_ratio, C, fit_intercept, sparse, traits)


def rival_objective(case):
    """Of Clarabel's model, or infinity if it has none."""
    C = 1e12 if np.inf == case.C else case.C
    try:
        coef, intercept = clarabel(
            case.X, case.y, case.loss, C, case.l1_ratio, case.weights, case.fit_intercept
        )
    except (AssertionError, cvxpy.SolverError):
        return np.inf
    if np.inf == case.C and case.loss != "logistic":
        least = ((2 * case.y - 1) * (case.X.astype(np.longdouble) @ coef[0] + intercept)).min()
        return case.objective(coef / least, None) if least > 0.5 else np.inf
    return case.objective(coef, intercept)


def outcome(case, with_rival=True):
    """The fit's status, "inseparable", or a fault in capitals."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model = case.fit()
        except NotSeparableError:
            found = with_rival and rival_objective(case) < np.inf
            return "FALSELY INSEPARABLE" if found else "inseparable"
        certificate, value = model.certificate_, case.objective(model.coef_, model.intercept_)
        if certificate.status == "optimal" and abs(certificate.objective - value) > 1e-7 * value:
            return "FALSE OBJECTIVE"
        best = min(value, rival_objective(case)) if with_rival else value
    return "FALSE BOUND" if certificate.lower_bound > best * (1 + 1e-7) else certificate.status


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=1, help="multiplies the rows")
    parser.add_argument("--no-rival", action="store_true", help="skip Clarabel, which is slower")
    arguments = parser.parse_args()
    tally, slowest = Counter(), (0.0, 0)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        case, started = make_case(seed, arguments.size), time.perf_counter()
        try:
            result = outcome(case, not arguments.no_rival)
        except Exception as error:
            result = f"CRASH {type(error).__name__.upper()}"
        slowest = max(slowest, (time.perf_counter() - started, seed))
        tally[result] += 1
        if result not in ("optimal", "inseparable", "separated"):
            print(f"{seed} {result}: {case}", flush=True)
    print(dict(tally), f"slowest: {slowest[0]:.2f} s at seed {slowest[1]}")
    share = tally["optimal"] / (tally.total() - tally["inseparable"] - tally["separated"])
    print(f"optimal: {share:.2%} of the problems that have an optimum")
    return int(any(result.isupper() for result in tally) or share < 0.99)


if __name__ == "__main__":
    sys.exit(main())
