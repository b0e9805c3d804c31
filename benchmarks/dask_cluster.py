"""Logistic regression on a local cluster of two workers, beside the same fit in memory.

    python benchmarks/dask_cluster.py [--rows 500000 5000000] [--peer newton:3] [--models]
        [--nystroem]

--peer times dask-ml instead. --models counts every linear model's rounds and bytes.
"""

import argparse
import time
import warnings

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from separatrix import LinearSVC, LogisticRegression, NystroemSVC, SigmoidPerceptron

COLUMNS = 50


def make_rows(n_rows, block_rows):
    """Correlated columns of unlike scales, and labels from a logistic model of them."""
    random = np.random.default_rng(0)
    mixing = (np.eye(COLUMNS) + 0.1 * random.normal(size=(COLUMNS, COLUMNS))) / 1.2
    scales, weights = random.uniform(0.5, 2, COLUMNS), 0.3 * random.normal(size=COLUMNS)
    draws = da.random.default_rng(1)
    X = draws.random((n_rows, COLUMNS), chunks=(block_rows, -1))
    X = X.map_blocks(lambda block: (block - 0.5) @ (12**0.5 * mixing * scales), dtype=float)
    scores = X.map_blocks(np.dot, weights / scales, drop_axis=1, dtype=float)
    return X, scores + draws.logistic(size=n_rows, chunks=block_rows)


def timed(fit, repeats):
    """The median time, and the model."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        model = fit()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), model


def objective(model, X, y):
    weights = np.ravel(model.coef_)
    margins = (2 * y - 1) * (X @ weights + np.ravel(model.intercept_)[0])
    return float(da.logaddexp(0, -margins).sum().compute() + weights @ weights / 2)


def race(X, y, lazy, repeats):
    seconds, model = timed(lambda: LogisticRegression().fit(X, y), repeats)
    whole = da.compute(*lazy, scheduler="threads")
    in_memory, reference = timed(lambda: LogisticRegression().fit(*whole), repeats)
    apart = model.certificate_.objective / reference.certificate_.objective - 1
    print(
        f"{len(y):>9,} rows: cluster {seconds:.3f} s, in memory {in_memory:.3f} s, ratio "
        f"{seconds / in_memory:.2f}; {model.n_rounds_} rounds, {model.n_bytes_:,} bytes; "
        f"objectives differ by {apart:.0e}",
        flush=True,
    )


def race_peer(X, y, solver, max_iter):
    from dask_ml.linear_model import LogisticRegression as Peer

    Peer(solver=solver, max_iter=1).fit(X[:1000], y[:1000])  # the workers import it
    best = LogisticRegression().fit(X, y).certificate_.objective
    peer = Peer(solver=solver, max_iter=max_iter, tol=1e-12)
    seconds, model = timed(lambda: peer.fit(X, y), 1)
    excess = objective(model, X, y) / best - 1
    print(
        f"dask-ml {solver}, {max_iter} iterations: {seconds:.2f} s, {excess:.1e} above", flush=True
    )


def count_traffic(X, y, y4):
    for name, model, labels in [
        ("logistic", LogisticRegression(), y),
        ("logistic, L1", LogisticRegression(l1_ratio=1), y),
        ("logistic, no penalty", LogisticRegression(C=np.inf), y),
        ("softmax, 4 classes", LogisticRegression(), y4),
        ("squared hinge", LinearSVC(), y),
        ("hinge", LinearSVC(loss="hinge"), y),
        ("perceptron", SigmoidPerceptron(), y),
    ]:
        model.fit(X[:100_000], labels[:100_000])  # loads its compiled loops
        start = time.perf_counter()
        model.fit(X, labels)
        seconds = time.perf_counter() - start
        print(f"{name:<21}{seconds:6.2f} s {model.n_rounds_:4} rounds {model.n_bytes_:12,} bytes")


def time_nystroem(X, y):
    NystroemSVC().fit(X[:20_000], y[:20_000])
    seconds, model = timed(lambda: NystroemSVC().fit(X, y), 1)
    print(
        f"Nyström, {len(y):,} rows: {seconds:.1f} s, {model.n_rounds_} rounds, "
        f"{model.n_bytes_:,} bytes, {model.certificate_.status}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 1_500_000, 5_000_000])
    parser.add_argument("--block-rows", type=int, default=250_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peer", nargs="+", default=[], metavar="SOLVER:ITERATIONS")
    parser.add_argument("--models", action="store_true")
    parser.add_argument("--nystroem", action="store_true")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="dask_|distributed")
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client:
        X, noisy = make_rows(200_000, 50_000)
        LogisticRegression().fit(X, noisy > 0)  # the workers import and load their compiled loops
        for n_rows in options.rows:
            X, noisy = make_rows(n_rows, options.block_rows)
            lazy = X, (noisy > 0).astype(int)
            X, y, y4 = client.persist([*lazy, da.digitize(noisy, np.array([-2, 0, 2]))])
            wait([X, y, y4])
            if options.models:
                count_traffic(X, y, y4)
            for solver, _, iterations in (peer.partition(":") for peer in options.peer):
                race_peer(X, y, solver, int(iterations))
            if options.nystroem:
                time_nystroem(X, y)
            if not (options.models or options.peer or options.nystroem):
                race(X, y, lazy, options.repeats)


if __name__ == "__main__":
    main()
