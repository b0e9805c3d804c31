"""Time the regressions, the ν forms and one class beside their peers, where the race does not.

    python benchmarks/other_svms_speed.py --data FOLDER [NAME ...]

A NAME is the start of a line's name. Peers run at their default tolerance, which is usually short
of the gap that separatrix proves. Targets are standardised.
"""

import argparse
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import sklearn.svm
from kernel_speed import best_time, fit, load, predict
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import separatrix

PEERS = {"sklearn": sklearn.svm}
with suppress(ImportError):
    import sklearnex.svm

    PEERS["sklearnex"] = sklearnex.svm


def tune(X, y, make):
    grid = {"C": [0.3, 1, 3], "epsilon": [0.05, 0.2], "gamma": [0.5 / X.shape[1], 2 / X.shape[1]]}
    if make is separatrix.SVR:
        return lambda: separatrix.SVRCV(**{f"{name}s": grid[name] for name in grid}).fit(X, y)
    GridSearchCV(make(), {}, n_jobs=2).fit(X[:200], y[:200])  # starts the workers
    return lambda: GridSearchCV(make(), grid, n_jobs=2).fit(X, y)


LINES = {
    "fit/SVR/200": (fit, "SVR", "compactiv", 200, {}),
    "fit/SVR/2000": (fit, "SVR", "compactiv", 2000, {}),
    "fit/SVR/linear": (fit, "SVR", "compactiv", 3000, {"kernel": "linear"}),
    "fit/NuSVR/compactiv": (fit, "NuSVR", "compactiv", 5000, {}),
    "fit/NuSVR/casp": (fit, "NuSVR", "casp", 8000, {}),
    "fit/NuSVR/linear": (fit, "NuSVR", "compactiv", 3000, {"kernel": "linear"}),
    "fit/NuSVC/spambase": (fit, "NuSVC", "spambase", None, {"nu": 0.2}),
    "fit/NuSVC/satellite": (fit, "NuSVC", "satellite", None, {"nu": 0.2}),
    "fit/NuSVC/noisy": (fit, "NuSVC", "noisy", 8000, {}),
    "fit/NuSVC/linear": (fit, "NuSVC", "noisy", 5000, {"kernel": "linear", "nu": 0.7}),
    "fit/OneClassSVM/noisy": (fit, "OneClassSVM", "noisy", 5000, {}),
    "predict/SVR": (predict, "SVR", "casp", 4000, {"rows": 5000}),
    "predict/NuSVC": (predict, "NuSVC", "noisy", 4000, {"rows": 5000}),
    "predict/OneClassSVM": (predict, "OneClassSVM", "noisy", 4000, {"rows": 5000, "nu": 0.1}),
    "predict/one/SVR": (predict, "SVR", "casp", 4000, {"rows": 1}),
    "predict/one/OneClassSVM": (predict, "OneClassSVM", "noisy", 4000, {"rows": 1, "nu": 0.1}),
    "tune/compactiv": (tune, "SVR", "compactiv", 1500, {}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--data", type=Path, required=True)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", category=FutureWarning)
    warnings.filterwarnings("ignore", "Numerical issues")  # of `scale`, on large raw columns
    for name, (task, kind, data, rows, options) in LINES.items():
        if not name.startswith(tuple(args.names)):
            continue
        X, y = load(args.data, data, rows)
        prepare = partial(task, X, scale(y) if "SVR" in kind else y, **options)
        (ours := prepare(getattr(separatrix, kind)))()  # compiles
        peers = PEERS if task is fit else {"sklearn": sklearn.svm}
        seconds, (theirs, peer) = (
            best_time(ours),
            min(
                (best_time(prepare(partial(getattr(module, kind), cache_size=2000))), peer)
                for peer, module in peers.items()
                if hasattr(module, kind)
            ),
        )
        figures = f"{1e3 * seconds:9.3f} ms {1e3 * theirs:10.3f} ms {theirs / seconds:6.1f}x"
        print(f"{name:28}{figures}  {peer}", flush=True)


if __name__ == "__main__":
    main()
