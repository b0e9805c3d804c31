"""Logistic fits with bounds, free columns or an offset, beside glum.

    python benchmarks/constraints.py [NAME ...]

glum gets the loosest tolerance that brings it within 1e-6 of the optimum, which is what our
defaults prove. Each time is the least of three.
"""

import argparse
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from glum import GeneralizedLinearRegressor

from separatrix import LogisticRegression

sys.path.insert(0, str(Path(__file__).resolve().parent / "race"))
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from linear_reference import documents, many_classes, objective
from problems import tall

ACCURACY = 1e-6


def first_free(count, width):
    return {"penalty_factors": 1.0 * (np.arange(width) >= count)}


def offset(width):
    lower = np.r_[1.0, np.full(width - 1, -np.inf)]
    return {"lower_bounds": lower, "upper_bounds": np.abs(lower)}


PROBLEMS = {
    "signs": lambda: (*tall(1_000_000, 50), {"lower_bounds": 0.0}),
    "signs-unpenalised": lambda: (*tall(1_000_000, 50), {"C": np.inf, "lower_bounds": 0.0}),
    "offset": lambda: (*tall(1_000_000, 50), {"C": np.inf, **offset(50)}),
    "sparse-signs": lambda: (*documents(0, 100_000, 2000), {"lower_bounds": 0.0}),
    "lasso-free": lambda: (
        *many_classes(0, 500, 5000, 2),
        {"C": 0.1, "l1_ratio": 1.0, **first_free(5, 5000)},
    ),
}


def timed(fit, repeats=3):
    seconds = []
    for _ in range(repeats):
        start, model = time.perf_counter(), fit()
        seconds.append(time.perf_counter() - start)
    return min(seconds), model


def glum(X, y, ours, tol):
    """An offset is given as one, and not as a column."""
    width, factors, extras = X.shape[1], ours.penalty_factors, {}
    settings = {"alpha": 1 / (ours.C * len(y)), "l1_ratio": ours.l1_ratio, "gradient_tol": tol}
    if ours.upper_bounds is not None:
        X, extras = np.ascontiguousarray(X[:, 1:]), {"offset": X[:, 0].copy()}
    elif ours.lower_bounds is not None:
        settings["lower_bounds"] = np.full(width, ours.lower_bounds)
    if factors is not None:
        settings |= {"P1": factors, "P2": factors}
    X = X.tocsc() if sp.issparse(X) else X
    model = GeneralizedLinearRegressor(family="binomial", max_iter=1000, **settings)
    return lambda: model.fit(X, y, **extras)


def race(name):
    X, y, settings = PROBLEMS[name]()
    seconds, ours = timed(lambda: LogisticRegression(**settings).fit(X, y))
    factors, best = settings.get("penalty_factors", 1.0), ours.certificate_.objective
    line = f"{name:18} ours {seconds:6.3f} s ({ours.certificate_.status})"
    for tol in 10.0 ** -np.arange(2, 11):
        first, other = timed(fit := glum(X, y, ours, tol), 1)
        coef = np.r_[np.ones(X.shape[1] - len(other.coef_)), other.coef_][None]
        stated = "logistic", ours.C, ours.l1_ratio, None, factors
        if objective(X, y, coef, other.intercept_, *stated) <= best * (1 + ACCURACY):
            theirs = min(first, timed(fit, 2)[0])
            return f"{line}   glum {theirs:6.3f} s at {tol:.0e}   {theirs / seconds:.1f}x"
    return f"{line}   glum does not reach the optimum"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help=", ".join(PROBLEMS))
    warnings.simplefilter("ignore")
    for name in parser.parse_args().names or PROBLEMS:
        print(race(name), flush=True)


if __name__ == "__main__":
    main()
