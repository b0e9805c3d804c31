"""Proximal Newton by coordinate descent, which larger problems take, against Clarabel."""

import numpy as np
import pytest
import scipy.sparse as sp
from linear_reference import assert_certified, documents, estimator, many_classes, optimum

from separatrix.control import forcing
from separatrix.linear.prox_newton import working_set
from separatrix.problems.penalty import Penalty, best_common_shifts


def near_copies(k):
    X, y = documents(1, 150, 40, k, length=5)
    copies = X.copy()
    copies.data *= 1 + 1e-2 * np.random.default_rng(0).normal(size=X.nnz)
    return sp.hstack([X, copies], format="csr"), y


SHAPES = {
    "dense": lambda k: many_classes(0, 100, 6, k),
    "words": lambda k: documents(2, 150, 80, k, length=6),
    "near copies": near_copies,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("loss", "l1_ratio", "k", "fit_intercept"),
    [("logistic", 1, 2, True), ("squared_hinge", 1, 2, False), ("logistic", 1, 4, True),
     ("logistic", 0.5, 3, False)],
)  # fmt: skip
def test_sweeps_reach_the_optimum(monkeypatch, shape, loss, l1_ratio, k, fit_intercept):
    monkeypatch.setattr(working_set, "LARGEST_SYSTEM", 0)
    X, y = SHAPES[shape](k)
    with forcing("proximal Newton"):
        # At the default tol, so small a fit would go on to every digit.
        model = estimator(loss, l1_ratio, C=5.0, tol=1.001e-6, fit_intercept=fit_intercept).fit(
            X, y
        )
    best = optimum(X, y, loss, 5.0, l1_ratio, fit_intercept=fit_intercept)
    assert_certified(model, X, y, loss, best, l1_ratio)


@pytest.mark.parametrize("l2", [0.0, 0.3, 30.0])
@pytest.mark.parametrize("n_classes", [3, 6])
def test_no_common_shift_leaves_less_penalty(l2, n_classes):
    weights, penalty = np.random.default_rng(0).normal(size=(5, n_classes)), Penalty(1.0, l2)
    for own, best in zip(weights, best_common_shifts(weights, *penalty), strict=True):
        others = min(penalty.value(own - shift) for shift in np.linspace(-2, 2, 801))
        assert penalty.value(own - best) <= others + 1e-12
