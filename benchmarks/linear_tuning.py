"""Time LogisticRegressionCV against scikit-learn's, on the same 10 values of C and 5 folds.

    python benchmarks/linear_tuning.py --data FOLDER [PROBLEM ...]

Every fit on the path must come within 1e-6 of the optimal objective. Each of scikit-learn's solvers
gets the loosest tolerance that does so, and the faster of one process and one for each core.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_svmlight_file, make_classification
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import scale

import separatrix

ACCURACY = 1e-6
PROBLEMS = ["cancer", "spambase", "satellite", "a9a", "tall", "sms_spam"]


def load(name, folder):
    if name == "cancer":
        X, y = load_breast_cancer(return_X_y=True)
        return scale(X), y
    if name == "tall":
        return make_classification(100_000, 100, n_informative=30, random_state=0)
    if name in ("sms_spam", "imdb"):
        table = pl.read_csv(folder / f"{name}.csv.gz")
        return TfidfVectorizer(max_features=30_000).fit_transform(table["text"]), table[
            "label"
        ].to_numpy()
    if name in ("a9a", "w8a"):
        return load_svmlight_file(folder / f"{name}.gz")
    arrays = np.load(folder / f"{name}.npz")
    return scale(arrays["X"].astype(float)), arrays["y"]


def objectives(model, X, y, folds):
    """Of each fold's fit at each C."""
    codes, values = np.unique(y, return_inverse=True)[1], []
    for (train, _), path in zip(folds, model.coefs_paths_[:, 0], strict=True):
        rows = X[train]
        for C, fit in zip(model.Cs_, path, strict=True):
            scores = rows @ fit[:, :-1].T + fit[:, -1]
            scores = np.c_[0 * scores, scores] if len(fit) == 1 else scores
            scores -= scores[np.arange(len(train)), codes[train], None]
            loss = np.logaddexp.reduce(scores, axis=1).sum()
            values.append(C * loss + 0.5 * np.sum(fit[:, :-1] ** 2))
    return np.array(values)


def seconds_to_fit(model, X, y):
    """The best of up to five runs, or of as many as begin within a second."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        start = time.perf_counter()
        model.fit(X, y)
        times.append(time.perf_counter() - start)
    return min(times)


def time_peer(solver, X, y, folds, optima, patience, tols):
    """Its time and tolerance, or None if it takes longer than `patience` to be accurate."""
    settings = {"l1_ratios": [0], "scoring": "accuracy", "use_legacy_attributes": False}
    for tol in tols:
        peer = linear_model.LogisticRegressionCV(
            cv=folds, solver=solver, tol=tol, max_iter=100_000, n_jobs=-1, **settings
        )
        seconds = seconds_to_fit(peer, X, y)
        if (objectives(peer, X, y, folds) <= optima * (1 + ACCURACY)).all():
            return min(seconds, seconds_to_fit(peer.set_params(n_jobs=None), X, y)), tol
        if seconds > patience:
            break
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=PROBLEMS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--solvers", nargs="*", default=["newton-cholesky", "newton-cg", "lbfgs"])
    parser.add_argument("--tols", nargs="*", type=float, default=np.logspace(-3, -12, 10))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    warm_up = load("cancer", None)
    linear_model.LogisticRegressionCV(Cs=1, n_jobs=-1).fit(*warm_up)  # starts the processes
    for name in arguments.problems:
        X, y = load(name, arguments.data)
        folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y))
        ours = separatrix.LogisticRegressionCV(Cs=1, cv=folds).fit(X, y).set_params(Cs=10)
        seconds = seconds_to_fit(ours, X, y)
        print(f"{name} {X.shape[0]:,} x {X.shape[1]:,}: separatrix {seconds:.3f} s", flush=True)
        optima, best = objectives(ours, X, y, folds), np.inf
        for solver in arguments.solvers:
            if solver == "newton-cholesky" and X.shape[1] > 2000:
                continue
            if found := time_peer(solver, X, y, folds, optima, best, arguments.tols):
                best = min(best, found[0])
                ratio = found[0] / seconds
                print(
                    f"  {solver} at tol={found[1]:.0e}: {found[0]:.3f} s, {ratio:.1f}x", flush=True
                )


if __name__ == "__main__":
    main()
