"""Fits that between them reach every loop, with every signature that the public API can give it.

A new estimator, loss or method gets a line in `WORKLOAD`. `.ci/wheel` lists what is still missing.
Lines that share loops belong together, because each worker keeps to a stretch of the table.
"""

import warnings
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

import separatrix
from separatrix.control import forcing
from separatrix.precompile.samples import Sample, each


class Fit(NamedTuple):
    name: str  # of a public estimator, or of a function of X and y
    sample: Sample
    method: str | None  # for the plan to put first
    settings: dict[str, Any]

    def run(self) -> None:
        X, y = self.sample.drawn(has_real_targets="SVR" in self.name)
        public = getattr(separatrix, self.name)
        with warnings.catch_warnings(), forcing(self.method) if self.method else nullcontext():
            warnings.simplefilter("ignore")
            if not isinstance(public, type):
                public(X, y, **self.settings)
                return
            model = public(n_jobs=2, **self.settings)
            try:
                model.fit(X, y)
            except separatrix.NotSeparableError:
                return
            model.predict(X), model.predict(X[:1])


def fits(name: str, samples: list[Sample], method: str | None = None, **settings: Any) -> list[Fit]:
    return [Fit(name, sample, method, settings) for sample in samples]


FEW = each(60, 4, (2, 3))
MEDIUM = each(3000, 30)
TALL = each(30_000, 24, (2, 3))
WIDE = each(150, 2000, (2, 3))
SQUARE = each(2000, 700, forms=("float64", "float32"))
TEXT = each(3000, 20_000, (2, 3), ("sparse",), density=0.005)
MOSTLY_ZEROS = each(2500, 100, density=0.05)
GIVEN = each(100, 4, forms=("precomputed",)) + each(1500, 10, forms=("precomputed",))
COMPUTED = [
    *each(100, 4, (2, 3), ("float64",)),
    *each(1500, 40, (2, 12), ("float64", "grid")),
    *each(1500, 2000, forms=("sparse", "float64"), density=0.01),
]

_DUAL = "dual coordinate descent"

WORKLOAD = [
    *fits("LogisticRegression", FEW + TALL + WIDE + MOSTLY_ZEROS),
    *fits("LogisticRegression", FEW + SQUARE, _DUAL, max_iter=12),
    *fits("LogisticRegression", FEW + TALL + WIDE, l1_ratio=1.0),
    *fits("logistic_path", FEW + WIDE, Cs=20),
    *fits("LogisticRegression", FEW, C=np.inf),
    *fits("LogisticRegression", FEW, C=1e12, tol=1e-15, max_iter=30),
    *fits("SigmoidPerceptron", FEW, max_iter=3),
    *fits("SigmoidPerceptron", FEW, max_iter=3, batch_size=1),
    *fits("LinearSVC", FEW + TALL + WIDE),
    *fits("LinearSVC", SQUARE, _DUAL, max_iter=12),
    *fits("LinearSVC", FEW + WIDE, penalty="l1"),
    *fits("LinearSVC", FEW + MEDIUM + WIDE, loss="hinge"),
    *fits("LinearSVC", FEW + WIDE, C=np.inf),
    *fits("LinearSVR", FEW + MEDIUM + WIDE),
    *fits("LinearSVR", FEW + MEDIUM + WIDE, loss="squared_epsilon_insensitive"),
    *fits("LinearSVR", MEDIUM + SQUARE, _DUAL, max_iter=12),
    *fits("SVC", COMPUTED),
    *fits("SVC", COMPUTED, "decomposition"),
    *fits("SVC", GIVEN, kernel="precomputed"),
    *fits("SVC", FEW, probability=True),
    *fits("SVC", FEW, C=np.inf),
    *fits("SVC", FEW, kernel="linear"),
    *fits("SVCCV", FEW, Cs=[1.0], gammas=[0.1, 1.0], cv=2),
    *fits("SVR", FEW),
    *fits("NystroemSVC", MEDIUM, n_components=50),
]
