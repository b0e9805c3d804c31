"""Try to break the linear models' promise on seeded, deliberately nasty problems.

    python benchmarks/stress_linear.py --count 5000
    python benchmarks/stress_linear.py --family constrained --count 1000
    python benchmarks/stress_linear.py --family cancelling --size 300 --count 100 --no-rival

Every certificate is checked in extended precision: its objective against the definition, and its
lower bound against other models' objectives. Those are Clarabel's, and one that was fitted to the
same rows without their hostile trait. Exits 1 on a false certificate or a crash, or if under 99% of
the "mixed" family is "optimal".
"""

import argparse
import sys
import time
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import cvxpy
import numpy as np
import scipy.sparse as sp

from separatrix import NotSeparableError
from separatrix.estimators.linear.fit import DEFAULT_TOLS

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from linear_reference import clarabel, drawn_constraints, estimator, objective

FAMILIES = ["mixed", "cancelling", "sentinels", "tails", "constrained", "constrained-plain"]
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
    tame: np.ndarray  # X before its hostile traits, on which a good model is easy to find
    to_hostile: np.ndarray  # takes that model's weights to X's columns
    constraints: dict = field(default_factory=dict)

    def fit(self, **parameters):
        parameters |= self.constraints
        model = estimator(
            self.loss, self.l1_ratio, C=self.C, fit_intercept=self.fit_intercept, **parameters
        )
        return model.fit(sp.csr_array(self.X) if self.sparse else self.X, self.y, self.weights)

    def objective(self, coef, intercept):
        X, weights = self.X.astype(np.longdouble), self.weights
        if np.inf == self.C and self.loss != "logistic":
            return 0.5 * np.sum(coef**2)
        factors = self.constraints.get("penalty_factors", 1.0)
        lower, upper = (self.constraints.get(f"{end}_bounds", coef) for end in ("lower", "upper"))
        if (coef < lower).any() or (coef > upper).any():
            return np.inf
        stated = self.loss, self.C, self.l1_ratio, weights, factors
        return objective(X, self.y, coef, intercept, *stated)

    def __str__(self):
        return (f"{self.loss} l1={self.l1_ratio} {self.X.shape} classes={self.y.max() + 1} "
                f"C={self.C:.0e} {' '.join(self.traits)}")  # fmt: skip


def make_case(seed, size=1, family="mixed"):
    if family.startswith("constrained"):
        return make_constrained_case(seed, size, family == "constrained-plain")
    if family != "mixed":
        return make_hostile_case(seed, family, size)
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
    stated = y, weights, loss, l1_ratio, C, fit_intercept, sparse, traits
    return Case(X, *stated, X, np.eye(X.shape[1]))


def make_constrained_case(seed, size, is_plain):
    """A logistic case of the mixed family, with factors and bounds. If plain, C is moderate."""
    rng = np.random.default_rng([seed, FAMILIES.index("constrained")])
    case = make_case(seed // 6 * len(KINDS) + seed % 6, size)
    if rng.random() < 0.3:
        case.traits.append("one-hot")
        case.X = case.tame = np.c_[case.X, np.eye(3)[rng.integers(3, size=len(case.y))]]
    sizes = np.abs(case.X - case.fit_intercept * case.X.mean(axis=0)).max(axis=0)
    by_class = case.y.max() + 1 if case.y.max() > 1 and rng.random() < 0.5 else None
    scales = 1 / np.where(sizes > 1e-9 * np.abs(case.X).max(axis=0), sizes, 1.0)
    C = np.inf if rng.random() < 0.25 else 10 ** rng.uniform(-2, 3) if is_plain else case.C
    return replace(case, C=C, constraints=drawn_constraints(rng, scales, by_class))


def make_hostile_case(seed, family, size=1):
    """Ordinary rows and settings, but for one trait on which float64's rounding bites."""
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    loss, l1_ratio, classes = KINDS[seed % len(KINDS)]
    n, d = size * int(rng.integers(60, 300)), int(rng.integers(2, 7))
    tame, back = rng.normal(size=(n, d)), np.eye(d)
    noise = rng.choice([0.0, 1.0, 1.0]) * rng.gumbel(size=(n, classes))
    if family == "cancelling":  # a start and an end, whose difference is the first tame column
        unit, span = 10.0 ** rng.integers(0, 5), 10 ** rng.uniform(5, 14)
        tame[:, 0] = np.round(unit * rng.exponential(size=n))
    elif family == "tails":
        tame = np.sign(tame) * np.exp(rng.uniform(1, 8, d) * rng.normal(size=(n, d)))
    typical = np.abs(tame).mean(axis=0) if family == "cancelling" else 1.0
    y = (np.arcsinh(tame / typical) @ rng.normal(size=(d, classes)) + noise).argmax(axis=1)
    if not noise.any():
        y = (tame / typical @ rng.normal(size=(d, classes))).argmax(axis=1)
    y[:classes] = y[:classes] if len(np.unique(y)) == classes else np.arange(classes)
    X = tame.copy()
    if family == "cancelling":
        start = np.round(span * (rng.choice([0, 50]) + rng.random(n)))
        X = np.c_[start + tame[:, 0], tame[:, 1:], start]
        back = np.c_[back, -back[:, 0]]
    elif family == "sentinels":
        rows = rng.choice(n, rng.choice([1, 1, 3, n // 20]), replace=False)
        X[rows, 0] = rng.choice([-1, 1]) * (10.0 ** rng.integers(6, 17) - 1)
        tame[rows, 0] = np.sign(X[rows, 0]) * 1e3
    C = np.inf if not l1_ratio and rng.random() < 0.3 else 10.0 ** rng.integers(-1, 3)
    stated = y, None, loss, l1_ratio, C, True, rng.random() < 0.2, [family]
    return Case(X, *stated, tame, back)


def objective_of_rival(case, coef, intercept):
    if np.inf == case.C and case.loss != "logistic":
        least = ((2 * case.y - 1) * (case.X.astype(np.longdouble) @ coef[0] + intercept)).min()
        return case.objective(coef / float(least), None) if least > 0.5 else np.inf
    return case.objective(coef, intercept)


def rival_objectives(case, with_clarabel):
    """Each is an upper bound on the optimum, however poor its model."""
    yield np.inf
    if with_clarabel:
        stated = case.loss, min(case.C, 1e12), case.l1_ratio, case.weights, case.fit_intercept
        with suppress(AssertionError, cvxpy.SolverError):
            yield objective_of_rival(case, *clarabel(case.X, case.y, *stated, case.constraints))
    if case.tame is not case.X:
        with suppress(NotSeparableError):
            model = replace(case, X=case.tame).fit()
            yield objective_of_rival(case, model.coef_ @ case.to_hostile, model.intercept_)


def overlaps(case):
    """Is there surely no separating direction? Rows that a hostile trait changed are left out."""
    plain = (case.X[:, 0] == case.tame[:, 0]) | (case.X.shape != case.tame.shape)
    columns = np.c_[case.tame, case.X[:, case.tame.shape[1] :]][plain]
    model = replace(case, X=columns, y=case.y[plain], sparse=False).fit()
    return model.certificate_.status == "optimal" and len(model.classes_) == case.y.max() + 1


def outcome(case, with_rival=True):
    """The fit's status, "inseparable", or a fault in capitals."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            model = case.fit()
        except NotSeparableError:
            found = min(rival_objectives(case, with_rival)) < np.inf
            return "FALSELY INSEPARABLE" if found else "inseparable"
        certificate, value = model.certificate_, case.objective(model.coef_, model.intercept_)
        if certificate.status == "separated" and case.tame is not case.X and overlaps(case):
            return "FALSELY SEPARATED"
        best = min(rival_objectives(case, with_rival))
    if certificate.status == "optimal":
        if not abs(certificate.objective - value) <= 0.1 * DEFAULT_TOLS[case.loss] * value < np.inf:
            return "FALSE OBJECTIVE"
        if value - certificate.lower_bound > 1.01 * DEFAULT_TOLS[case.loss] * value:
            return "FALSE GAP"
        best = min(best, value)
    return "FALSE BOUND" if certificate.lower_bound > best * (1 + 1e-9) else certificate.status


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--family", choices=FAMILIES, default="mixed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--size", type=int, default=1, help="multiplies the rows")
    parser.add_argument("--no-rival", action="store_true", help="skip Clarabel, which is slower")
    arguments = parser.parse_args()
    tally, slowest = Counter(), (0.0, 0)
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.count):
        case, started = make_case(seed, arguments.size, arguments.family), time.perf_counter()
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
    return int(
        any(result.isupper() for result in tally) or (share < 0.99 and arguments.family == "mixed")
    )


if __name__ == "__main__":
    sys.exit(main())
