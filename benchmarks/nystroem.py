"""NystroemSVC's accuracy beside the exact model's, and its time on a million rows.

python benchmarks/nystroem.py --data FOLDER [accuracy] [million]
"""

import argparse
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file, make_classification
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from separatrix import SVC, NystroemSVC


def synthetic(rows):
    options = {"n_informative": 8, "n_clusters_per_class": 4, "flip_y": 0.05, "random_state": 0}
    X, y = make_classification(1_020_000, 20, **options)
    X = scale(X)
    return X[:rows], X[-20_000:], y[:rows], y[-20_000:]


def real(folder, name):
    if name == "a9a":
        X, y = load_svmlight_file(folder / "a9a.gz")
    else:
        with np.load(folder / f"{name}.npz") as arrays:
            X, y = scale(arrays["X"].astype(float)), arrays["y"]
    return train_test_split(X, y, test_size=0.25, random_state=0)


def report(name, split, model):
    X, new, y, truth = split
    model.fit(X[:2000], y[:2000]).predict(new[:10])  # compiles
    started = time.perf_counter()
    status = model.fit(X, y).certificate_.status
    figures = f"{time.perf_counter() - started:7.2f} s  {model.score(new, truth):.2%}  {status}"
    print(f"{name:10}{len(y):10,} rows  {figures}  {model}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=["accuracy", "million"])
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    if "accuracy" in args.parts:
        for name, C in [("a9a", 1), ("spambase", 10), ("satellite", 10), ("synthetic", 1)]:
            split = synthetic(50_000) if name == "synthetic" else real(args.data, name)
            for model in (SVC(C=C), NystroemSVC(C=C)):
                report(name, split, model)
    if "million" in args.parts:
        report("synthetic", synthetic(1_000_000), NystroemSVC())


if __name__ == "__main__":
    main()
