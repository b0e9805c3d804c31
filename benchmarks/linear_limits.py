"""Measure what the race leaves out of the linear models: start-up, memory, Ctrl-C, epochs, scoring.

python benchmarks/linear_limits.py [PART ...]

The parts are epoch, predict, frames, saving, first-fit, memory, interrupt and growth.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
import warnings
from pathlib import Path
from timeit import repeat

import joblib
import numpy as np
import pandas as pd
from sklearn import linear_model

from separatrix import LinearSVC, LogisticRegression, SigmoidPerceptron, load, save

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from linear_reference import documents, many_classes, noisy

MODELS = {
    "logistic": LogisticRegression(),
    "lasso": LogisticRegression(l1_ratio=1),
    "squared hinge": LinearSVC(),
    "hinge": LinearSVC(loss="hinge"),
}


def best(function, *arguments, number=1):
    return min(repeat(lambda: function(*arguments), number=number, repeat=4)) / number


def epoch():
    """Whole fits of five epochs, so that checks and set-up count too."""
    for name, data in {
        "dense 200,000 x 100": noisy(0, 200_000, 100),
        "dense 200,000 x 10": noisy(0, 200_000, 10),
        "sparse 50,000 x 200,000": documents(0, 50_000, 200_000, length=100),
    }.items():
        X, y = data
        if name.startswith("sparse"):
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        theirs = best(linear_model.SGDClassifier("log_loss", max_iter=5, tol=None).fit, X, y)
        for rate in ("auto", 0.01):
            ours = best(SigmoidPerceptron(rate, batch_size=1, max_iter=5, tol=0).fit, X, y)
            print(f"{name}, rate {rate}: {ours / 5 * 1e3:.1f} ms an epoch, {theirs / ours:.1f}x")


def named(X):
    return pd.DataFrame(X).add_prefix("x")


def predict():
    for classes in (2, 10):
        X, y = many_classes(0, 200_000, 50, classes)
        for kind, convert in (("array", np.asarray), ("frame", named)):
            pair = LogisticRegression(), linear_model.LogisticRegression()
            pair = [model.fit(convert(X[:2000]), y[:2000]) for model in pair]
            for rows, number in ((convert(X[:1]), 200), (convert(X), 1)):
                for method in ("predict", "predict_proba"):
                    ours, theirs = (best(getattr(m, method), rows, number=number) for m in pair)
                    print(
                        f"{method}, {classes} classes, {kind} of {len(rows):,} rows: "
                        f"{ours * 1e6:,.0f} µs, {theirs / ours:.1f}x"
                    )


def frames():
    """Against scikit-learn's fastest solver here, at a tolerance that gives about our accuracy."""
    X, y = noisy(0, 300_000, 40)
    weights = np.random.default_rng(0).lognormal(size=len(y))
    for name, arguments in {
        "data frame": (pd.DataFrame(X), pd.Series(y)),
        "text labels": (X, np.array(["no", "yes"], object)[y]),
        "weights": (X, y, weights),
        "integers": ((10 * X).astype(np.int32), y),
    }.items():
        ours = best(LogisticRegression().fit, *arguments)
        theirs = min(
            best(linear_model.LogisticRegression(solver=solver).fit, *arguments)
            for solver in ("lbfgs", "newton-cholesky")
        )
        print(f"{name}: {ours * 1e3:.0f} ms, {theirs / ours:.1f}x")


def saving():
    """Against joblib, which neither checks its file nor makes sure that it reached the disk."""
    for columns in (30, 1_000_000):
        model = LogisticRegression().fit(*documents(0, 2000, columns))
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = Path(folder, "ours"), Path(folder, "theirs")
            times = best(save, model, ours), best(joblib.dump, model, theirs)
            times += best(load, ours), best(joblib.load, theirs)
        line = "save {:.1f} ms (joblib {:.1f}), load {:.1f} ms (joblib {:.1f})"
        print(f"{columns:,} columns:", line.format(*1e3 * np.array(times)))


def first_fit():
    script = """
import time, numpy as np
from separatrix import LogisticRegression
X = np.random.default_rng(0).normal(size=({}, 30))
started = time.perf_counter()
LogisticRegression().fit(X, X[:, 0] + X[::-1, 1] > 0)
print(f"{{time.perf_counter() - started:.1f}} s")
"""
    for rows in (500, 200_000):
        with tempfile.TemporaryDirectory() as cache:
            for state in ("empty", "filled"):
                print(f"{rows:,} rows, cache {state}: ", end="", flush=True)
                environment = os.environ | {"NUMBA_CACHE_DIR": cache}
                subprocess.run([sys.executable, "-c", script.format(rows)], env=environment)


def peak_memory(model, X, y):
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memory():
    for shape in ((2_000_000, 20), (500_000, 100), (30_000, 1000)):
        X, y = noisy(0, *shape)
        for X in (X, X.astype(np.float32)):  # noqa: B020
            shares = [f"{name} {peak_memory(m, X, y) / X.nbytes:.0%}" for name, m in MODELS.items()]
            print(shape, X.dtype, ", ".join(shares), flush=True)


def interrupt():
    for shape, data in {
        "8,000 x 3,000": noisy(0, 8000, 3000),
        "sparse 200,000 x 500,000": documents(0, 200_000, 500_000),
    }.items():
        for name, model in MODELS.items():
            waits = []
            for delay in (0.5, 1.3, 2.2):
                timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
                started = time.perf_counter()
                timer.start()
                try:
                    type(model)(**model.get_params() | {"C": 100, "tol": 0}).fit(*data)
                    timer.cancel()
                except KeyboardInterrupt:
                    waits.append(time.perf_counter() - started - delay)
            print(f"{shape}, {name}: Ctrl-C took at most {max(waits, default=0):.2f} s", flush=True)


def growth():
    small, large = noisy(0, 400_000, 50), noisy(0, 4_000_000, 50)
    for name, model in MODELS.items():
        times = [best(model.fit, *data) for data in (small, large)]
        peaks = [peak_memory(model, *data) for data in (small, large)]
        print(f"{name}, 10x the rows: {times[1] / times[0]:.1f}x the time, "
              f"{peaks[1] / peaks[0]:.1f}x the memory")  # fmt: skip


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        f.__name__: f
        for f in (epoch, predict, frames, saving, first_fit, memory, interrupt, growth)
    }
    for part in sys.argv[1:] or parts:
        parts[part.replace("-", "_")]()
