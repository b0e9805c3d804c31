"""Time the kernel SVM beside its peers on settings that the race leaves out.

    python benchmarks/kernel_speed.py --data FOLDER [--peer-times FILE] [NAME ...]
    python benchmarks/kernel_speed.py --data FOLDER --methods [NAME ...]

A NAME is the start of a line's name, such as fit/small or predict. Peers run at their default
tolerance, which is usually short of the gap that separatrix proves. `--methods` times each method
of the plan instead, and stars its choice: that is how to check the costs in `kernel/plan.py`.
"""

import argparse
import json
import time
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.svm
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import chi2_kernel, laplacian_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import separatrix
from separatrix.control import forcing
from separatrix.kernel import plan

PEERS = {"sklearn": partial(sklearn.svm.SVC, cache_size=2000)}
with suppress(ImportError):
    import sklearnex.svm

    PEERS["sklearnex"] = partial(sklearnex.svm.SVC, cache_size=2000)

GRID = {"C": [0.1, 1.0, 10.0, 100.0], "gamma": [0.25, 1.0, 4.0]}  # gamma times 1 / columns


def load(folder, name, rows=None):
    """Shuffled rows. Tables are standardised unless the name ends in -raw."""
    name, _, raw = name.partition("-")
    if name == "noisy":
        X, y = datasets.make_classification(rows, 20, n_informative=8, flip_y=0.05, random_state=0)
    elif name == "rare":
        X, y = datasets.make_classification(rows, 30, weights=[0.99], flip_y=0, random_state=0)
    elif name == "genes":
        X, y = datasets.make_classification(rows, 5000, n_informative=50, random_state=0)
    elif name == "moons":
        X, y = datasets.make_moons(rows, noise=0.3, random_state=0)
    elif name in ("hundred", "many"):
        classes = 100 if name == "hundred" else 500
        X, y = datasets.make_blobs(rows, 20, centers=classes, cluster_std=6, random_state=0)
    elif name in ("digits", "breast_cancer", "iris"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    elif name in ("imdb", "sms_spam"):
        table = pd.read_csv(folder / f"{name}.csv.gz", keep_default_na=False)
        table = table.sample(min(rows, len(table)), random_state=0)
        return TfidfVectorizer(min_df=2).fit_transform(table["text"]), table["label"].to_numpy()
    else:
        with np.load(folder / f"{name}.npz") as arrays:
            X, y = arrays["X"].astype(float), arrays["y"]
    order = np.random.default_rng(0).permutation(len(y))[:rows]
    return X[order] if raw else scale(X[order]), y[order]


def fit(X, y, make, **options):
    if options.get("kernel") == "precomputed":
        X = rbf_kernel(X)
    return lambda: make(**options).fit(X, y)


def intersection_kernel(A, B):
    return (A.sum(1)[:, None] + B.sum(1) - cdist(A, B, "cityblock")) / 2


def fit_columnwise(X, y, make, kernel):
    """Peers lack these kernels, and take them as functions."""
    ours = separatrix.SVC(kernel=kernel)
    if make is separatrix.SVC:
        return partial(ours.fit, X, y)
    radial = {"laplacian": laplacian_kernel, "chi2": chi2_kernel}.get(kernel)
    function = partial(radial, gamma=ours.fit(X, y).gamma_) if radial else intersection_kernel
    return lambda: make(kernel=function).fit(X, y)


def predict(X, y, make, rows, **options):
    new = X[np.arange(rows) % X.shape[0]]
    return partial(make(**options).fit(X, y).predict, new)


def tune(X, y, make):
    grid = GRID | {"gamma": [gamma / X.shape[1] for gamma in GRID["gamma"]]}
    if make is separatrix.SVC:
        return lambda: separatrix.SVCCV(Cs=grid["C"], gammas=grid["gamma"]).fit(X, y)
    GridSearchCV(make(), {}, n_jobs=2).fit(X[:200], y[:200])  # starts the workers
    return lambda: GridSearchCV(make(), grid, n_jobs=2).fit(X, y)


LINES = {
    **{f"fit/small/{n}": (fit, "noisy", n, {}) for n in (50, 200, 500, 2000)},
    "fit/small/iris": (fit, "iris", None, {}),
    "fit/small/sonar": (fit, "sonar", None, {"C": 10}),
    "fit/small/cancer": (fit, "breast_cancer", None, {}),
    "fit/small/digits": (fit, "digits", None, {}),
    "fit/data/satellite": (fit, "satellite", None, {"C": 10}),
    "fit/data/musk": (fit, "musk", None, {"C": 10}),
    "fit/data/dna": (fit, "dna", None, {}),
    "fit/data/shuttle": (fit, "shuttle", None, {"C": 10}),
    "fit/data/spambase-raw": (fit, "spambase-raw", None, {}),
    "fit/data/rare": (fit, "rare", 20_000, {}),
    "fit/data/100-classes": (fit, "hundred", 5000, {}),
    "fit/data/500-classes": (fit, "many", 10_000, {}),
    "fit/data/genes": (fit, "genes", 1000, {}),
    "fit/C/1e-4": (fit, "noisy", 5000, {"C": 1e-4}),
    "fit/C/1e4": (fit, "noisy", 5000, {"C": 1e4}),
    "fit/C/1e4-moons": (fit, "moons", 5000, {"C": 1e4}),
    "fit/C/100-noisy": (fit, "noisy", 20_000, {"C": 100}),
    "fit/kernel/narrow-rbf": (fit, "noisy", 5000, {"gamma": 1.0}),
    "fit/kernel/poly": (fit, "noisy", 5000, {"kernel": "poly", "coef0": 1}),
    "fit/kernel/sigmoid": (fit, "noisy", 5000, {"kernel": "sigmoid"}),
    "fit/kernel/linear": (fit, "noisy", 5000, {"kernel": "linear"}),
    "fit/kernel/linear-digits": (fit, "digits", None, {"kernel": "linear"}),
    "fit/kernel/precomputed": (fit, "noisy", 5000, {"kernel": "precomputed"}),
    "fit/kernel/precomputed-checked": (fit, "noisy", 1500, {"kernel": "precomputed"}),
    "fit/kernel/callable": (fit, "noisy", 5000, {"kernel": laplacian_kernel}),
    **{
        f"fit/kernel/{name}": (fit_columnwise, "satellite-raw", 4000, {"kernel": name})
        for name in ("laplacian", "chi2", "intersection")
    },
    "fit/text/sms": (fit, "sms_spam", 6000, {}),
    "fit/text/imdb": (fit, "imdb", 3000, {}),
    "fit/probability/two": (fit, "noisy", 3000, {"probability": True}),
    "fit/probability/digits": (fit, "digits", None, {"probability": True}),
    "predict/batch/narrow": (predict, "noisy", 5000, {"rows": 10_000}),
    "predict/batch/satellite": (predict, "satellite", None, {"rows": 10_000}),
    "predict/batch/wide": (predict, "dna", None, {"rows": 5000}),
    "predict/batch/text": (predict, "sms_spam", 6000, {"rows": 5000}),
    "predict/one/iris": (predict, "iris", None, {"rows": 1}),
    "predict/one/cancer": (predict, "breast_cancer", None, {"rows": 1}),
    "predict/one/digits": (predict, "digits", None, {"rows": 1}),
    "predict/one/spambase": (predict, "spambase", None, {"rows": 1}),
    "predict/one/letter": (predict, "letter", 6000, {"rows": 1}),
    "tune/cancer": (tune, "breast_cancer", None, {}),
    "tune/digits": (tune, "digits", None, {}),
    "tune/spambase": (tune, "spambase", 3000, {}),
    "tune/dna": (tune, "dna", 1500, {}),
    "tune/noisy": (tune, "noisy", 2000, {}),
    "tune/satellite": (tune, "satellite", 3000, {}),
}


def best_time(call):
    times = []
    while sum(times) < 0.2 or (len(times) < 2 and sum(times) < 1):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def method_times(call):
    chosen, figures = call().method_, []
    for name in [*(method.name for method in plan.METHODS), "linear"]:
        with forcing(name):
            if name in call().method_.split(", "):
                figures.append(f"{'*' * (name == chosen)}{name} {1e3 * best_time(call):.1f} ms")
    return ", ".join(figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--peer-times", type=Path, help="keep the peers' times here, and reuse them"
    )
    parser.add_argument("--methods", action="store_true")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", category=FutureWarning)
    kept = args.peer_times
    peer_times = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for name, (task, data, rows, options) in LINES.items():
        if not name.startswith(tuple(args.names)):
            continue
        prepare = partial(task, *load(args.data, data, rows), **options)
        ours = prepare(separatrix.SVC)
        if args.methods:
            print(f"{name:32}{method_times(ours) if task is fit else ''}", flush=True)
            continue
        ours()  # compiles
        seconds = best_time(ours)
        if name not in peer_times:
            peers = PEERS if task is fit else {"sklearn": PEERS["sklearn"]}
            peer_times[name] = {peer: best_time(prepare(make)) for peer, make in peers.items()}
            if kept:
                kept.write_text(json.dumps(peer_times))
        peer, theirs = min(peer_times[name].items(), key=lambda item: item[1])
        figures = f"{1e3 * seconds:9.3f} ms {1e3 * theirs:10.3f} ms {theirs / seconds:6.1f}x"
        print(f"{name:32}{figures}  {peer}", flush=True)


if __name__ == "__main__":
    main()
