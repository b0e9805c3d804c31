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
from separatrix.data.partitioned import totals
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
                for _ in range(1 + self.settings.get("warm_start", False)):
                    model.fit(X, y)
            except separatrix.NotSeparableError:
                return
            model.predict(X), model.predict(X[:1])


class AddingParts:
    """What a fit on Dask or on files does besides, without needing either."""

    def run(self) -> None:
        totals.as_term(np.ones(2), 0) + totals.as_term(np.ones(2), 1)


def fits(name: str, samples: list[Sample], method: str | None = None, **settings: Any) -> list[Fit]:
    return [Fit(name, sample, method, settings) for sample in samples]


FEW = each(60, 4, (2, 3))
MEDIUM = each(3000, 30)
TALL = each(30_000, 24, (2, 3))
WIDE = each(150, 2000, (2, 3))
SQUARE = each(2000, 700, forms=("float64", "float32"))
MANY_WORDS = each(70_000, 5000, (2, 3), ("sparse",), density=0.002)
MOSTLY_ZEROS = each(2500, 100, density=0.05)
GIVEN = each(100, 4, forms=("precomputed",)) + each(1500, 10, forms=("precomputed",))
HARD = [Sample(400, 2)]
KEPT = [Sample(3000, 130, form="grid")]  # wide enough for the cache of kernel values
COMPUTED = [
    *each(100, 4, (2, 3), ("float64",)),
    *each(1500, 40, (2, 12), ("float64", "grid")),
    *each(1500, 2000, forms=("sparse", "float64"), density=0.01),
]

_DUAL, _QUASI_NEWTON = "dual coordinate descent", "quasi-Newton"

WORKLOAD: list[Fit | AddingParts] = [
    *fits("LogisticRegression", FEW + TALL + WIDE + MOSTLY_ZEROS),
    *fits("LogisticRegression", [Sample(60, 4, form="sparse, int64", quirk="float labels")]),
    *fits("LogisticRegression", each(1500, 700, (3,)) + SQUARE, "Newton", max_iter=3),
    *fits("LogisticRegression", [Sample(12_000, 150, 3)], "Newton", tol=1e-12),
    *fits("LogisticRegression", MEDIUM, _QUASI_NEWTON, C=100.0),
    *fits("LogisticRegression", FEW + SQUARE, _DUAL, max_iter=12),
    *fits("LogisticRegression", FEW + TALL + WIDE, l1_ratio=1.0),
    *fits("logistic_path", FEW + WIDE, Cs=20),
    *fits("LogisticRegression", MANY_WORDS, l1_ratio=1.0, max_iter=2),
    *fits("LogisticRegression", each(300, 120, (100,)), l1_ratio=0.01, max_iter=1),
    *fits("LogisticRegression", FEW + each(60, 4, quirk="repeated column"), C=np.inf),
    *fits("LogisticRegression", FEW, C=np.inf, lower_bounds=0.0),
    *fits("LogisticRegression", FEW, C=1e12, tol=1e-15, max_iter=30),
    *fits("SigmoidPerceptron", FEW, max_iter=3),
    *fits("SigmoidPerceptron", FEW, max_iter=3, batch_size=1),
    *fits("SigmoidPerceptron", FEW, max_iter=3, batch_size=1, learning_rate=0.01),
    *fits("LinearSVC", FEW + TALL + WIDE),
    *fits("LinearSVC", MEDIUM, _QUASI_NEWTON),
    *fits("LinearSVC", WIDE + SQUARE, _DUAL, max_iter=12),
    *fits("LinearSVC", WIDE + SQUARE, _DUAL, loss="hinge", max_iter=12),
    *fits("LinearSVC", each(150, 200, forms=("sparse",), quirk="dominant column"), _DUAL),
    *fits("LinearSVC", FEW + WIDE, penalty="l1"),
    *fits("LinearSVC", MANY_WORDS[:1], penalty="l1", max_iter=2),
    *fits("LinearSVC", FEW + MEDIUM + WIDE, loss="hinge"),
    *fits("LinearSVC", MEDIUM, "interior point", loss="hinge"),
    *fits("LinearSVC", FEW + WIDE, C=np.inf),
    *fits("LinearSVR", FEW + MEDIUM + WIDE),
    *fits("LinearSVR", FEW + MEDIUM + WIDE, loss="squared_epsilon_insensitive"),
    *fits("LinearSVR", MEDIUM, _QUASI_NEWTON, loss="squared_epsilon_insensitive"),
    *fits("LinearSVR", MEDIUM + SQUARE, _DUAL, max_iter=12),
    *fits("SVC", COMPUTED),
    *fits("SVC", COMPUTED, "decomposition"),
    *fits("SVC", KEPT, "decomposition", warm_start=True),
    *fits("SVC", KEPT, "decomposition", kernel="sigmoid", gamma=1e-8, C=1e4),
    *fits("SVC", HARD, "decomposition", C=1e4, max_iter=30_000),
    *fits("SVC", HARD, C=1e4),
    *fits("SVC", FEW, C=1e9, tol=1e-15, max_iter=3000),
    *fits("SVC", GIVEN[:1], kernel="precomputed", C=1e9, tol=1e-15, max_iter=3000),
    *fits("SVC", GIVEN, kernel="precomputed"),
    *fits("SVC", FEW, probability=True),
    *fits("SVC", FEW, C=np.inf),
    *fits("SVC", FEW, kernel="poly", degree=1, C=np.inf),
    *fits("SVC", FEW, kernel="linear"),
    *fits("SVCCV", FEW, Cs=[1.0], gammas=[0.1, 1.0], cv=2),
    *fits("SVCCV", [Sample(1500, 300)], "decomposition", Cs=[1.0], gammas=[1e-3, 2e-3], cv=2),
    *fits("SVR", FEW),
    *fits("NuSVC", FEW),
    *fits("NuSVR", FEW + MEDIUM, kernel="linear"),
    *fits("OneClassSVM", FEW),
    *fits("NystroemSVC", MEDIUM, n_components=50),
    AddingParts(),
]
