"""Fit every public estimator on inputs of all kinds, and list each loop that had to be compiled.

    python tests/sweep.py [FITS] [SEED]

On an installed wheel nothing should be, and `.ci/wheel` holds it to that. What it lists wants a
line in `precompile/workload.py` or, if only a type or layout differs, a conversion at the door.
Its inputs are drawn at random, and owe nothing to that workload.
"""

import inspect
import pickle
import sys
import warnings
from collections import Counter

import numpy as np
import scipy.sparse as sp
from numba.core import event
from sklearn.base import is_classifier

import separatrix

SHAPES = [(8, 1), (40, 3), (150, 12), (600, 30), (60, 900), (2500, 20), (1500, 700), (40_000, 12)]
MOST_KERNEL_ROWS = 2500

SETTINGS = {
    "C": [1, 100, np.float32(0.5), 1e-7, 1e7, np.inf],
    "Cs": [[0.1, 1], np.array([1, 10], np.float32)],
    "batch_size": [1, np.int32(16)],
    "cache_size": [1],
    "class_weight": ["balanced"],
    "coef0": [1, np.float32(0.5)],
    "degree": [2, np.int32(4)],
    "epsilon": [0, np.float32(0.25)],
    "firth": [True],
    "fit_intercept": [False, np.True_],
    "gamma": [1, np.float32(0.05), "auto"],
    "kernel": [
        "poly",
        "sigmoid",
        "linear",
        "precomputed",
        "laplacian",
        "chi2",
        lambda a, b: a @ b.T,
    ],
    "l1_ratio": [1, np.float32(0.5)],
    "l1_ratios": [[1], [0, 0.5]],
    "learning_rate": [1, np.float32(0.01)],
    "loss": ["hinge", "squared_epsilon_insensitive"],
    "lower_bounds": [0, np.float32(-0.5)],
    "nu": [np.float32(0.25)],
    "penalty": ["l1"],
    "penalty_factors": [2],
    "probability": [True],
    "shrinking": [False],
    "shuffle": [False],
    "tol": [np.float32(1e-3), 1e-12],
    "warm_start": [True],
}
BRIEFLY = {
    "Cs": 2,
    "cv": 2,
    "epsilons": 1,
    "gammas": [0.01, 0.1],
    "max_iter": np.int32(40),
    "n_components": 30,
}


def frozen(array):
    """As joblib's workers and pandas hand it over."""
    for part in (array.data, array.indices, array.indptr) if sp.issparse(array) else (array,):
        part.setflags(write=False)
    return array


def with_long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


FORMS = {
    "float64": np.array,
    "float32": lambda X: X.astype(np.float32),
    "read-only": frozen,
    "read-only float32": lambda X: frozen(X.astype(np.float32)),
    "Fortran": np.asfortranarray,
    "strided float32": lambda X: X.astype(np.float32).repeat(2, axis=1)[:, ::2],
    "integers": lambda X: np.round(9 * X).astype(np.int16),
    "far from zero": lambda X: X + 1e6 * (np.arange(X.shape[1]) == 0),
    "CSR": sp.csr_matrix,
    "CSC float32": lambda X: sp.csc_array(X.astype(np.float32)),
    "read-only CSR": lambda X: frozen(sp.csr_array(X)),
    "CSR with long indices": with_long_indices,
}
LABELS = [np.array, frozen, np.uint8, np.int32, np.float32, np.float64, lambda y: y.repeat(2)[::2]]
WEIGHTS = [lambda w: None, lambda w: None, frozen, np.float32, lambda w: (3 * w).astype(int)]


def draw(rng, kind):
    """A description, an estimator, and the arguments of its fit."""

    def pick(options):
        return options[rng.integers(len(options))]

    names = inspect.signature(kind).parameters
    settings = {name: value for name, value in BRIEFLY.items() if name in names}
    for name in sorted(SETTINGS.keys() & names.keys()):
        if rng.random() < (0.6 if name in ("kernel", "loss") else 0.25):
            settings[name] = pick(SETTINGS[name])
    (n_rows, n_columns), form, density = pick(SHAPES), pick(list(FORMS)), pick([1, 1, 0.3, 0.03])
    n_rows = min(n_rows, MOST_KERNEL_ROWS) if "kernel" in names else n_rows
    X = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < density)
    X = np.abs(X) if settings.get("kernel") == "chi2" else X
    scores = X @ rng.normal(size=n_columns)
    y, n_classes = (
        scores + pick([0.01, 1]) * scores.std() * rng.normal(size=n_rows),
        pick([2, 2, 3, 9]),
    )
    model = kind(**settings, max_time=0.5, n_jobs=pick([1, 2]))
    y = y.argsort().argsort() * n_classes // n_rows if is_classifier(model) else np.abs(y) % 200
    X = X @ X.T if settings.get("kernel") == "precomputed" else X
    title = (
        f"{kind.__name__}({settings}) on {X.shape} {form}, density {density}, {n_classes} classes"
    )
    return title, model, FORMS[form](X), pick(LABELS)(y), pick(WEIGHTS)(rng.random(n_rows) + 0.2)


def use(model, X, y, weights):
    model.fit(X, y, sample_weight=weights)
    if getattr(model, "warm_start", False):
        model.fit(X, y)
    if isinstance(getattr(model, "kernel", ""), str):
        buffers = []  # read-only, as joblib's mmap_mode leaves a model
        content = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
        model = pickle.loads(content, buffers=[bytes(each.raw()) for each in buffers])
    model.predict(X), model.predict(X[:1])
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, y)
    if hasattr(model, "summary") and X.shape[1] < 100:
        model.summary()


def main(n_fits=1000, seed=0):
    public = [getattr(separatrix, name) for name in separatrix.__all__]
    kinds = [each for each in public if "max_time" in getattr(each, "_get_param_names", list)()]
    fitted, missing = Counter(), 0
    warnings.simplefilter("ignore")
    for number in range(n_fits):
        kind = kinds[number % len(kinds)]
        title, *case = draw(np.random.default_rng([seed, number]), kind)
        with event.install_recorder("numba:compile") as recorder:
            try:
                use(*case)
                fitted[kind] += 1
            except (ValueError, TypeError):  # settings that don't go together
                pass
        depth = 0
        for _, happening in recorder.buffer:
            depth += 1 if happening.is_start else -1
            if happening.is_start and depth == 1:
                missing, loop = missing + 1, happening.data["dispatcher"].py_func
                print(f"{loop.__module__}.{loop.__name__}{happening.data['args']}\n    in {title}")
    print(f"{fitted.total()} fits of {len(fitted)} estimators compiled {missing} loops")
    if never := [kind.__name__ for kind in kinds if not fitted[kind]]:
        print("never fitted:", *never)
    return int(bool(missing or never))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
