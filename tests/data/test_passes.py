"""The compiled arithmetic of the linear models, against NumPy and SciPy."""

import numpy as np
import pytest
from linear_reference import many_classes
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp, softmax

from separatrix.data.sampling import draw_rows, shuffle
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.problems.losses.logistic import Logistic
from separatrix.problems.losses.softmax import Softmax


def test_the_compiled_log_loss_is_accurate_to_rounding():
    margins = np.r_[np.linspace(-290, 290, 20_001), np.geomspace(1e-300, 1, 300)]
    labels, loss = np.ones(1, np.int32), Logistic()
    values, slopes = zip(
        *(loss.evaluate(m, labels, np.ones(1)) for m in margins[:, None]), strict=True
    )
    assert_allclose(values, np.logaddexp(0, -margins), rtol=2e-15)
    assert_allclose(np.concatenate(slopes), -1 / (1 + np.exp(margins)), rtol=2e-15)


def test_the_dual_value_of_the_log_loss_is_the_entropy():
    errors = np.r_[0, np.geomspace(1e-250, 0.5, 500), 1 - np.geomspace(1e-15, 0.5, 100), 1]
    labels, cost = np.ones(1, np.int32), np.full(1, 4.0)
    values = [Logistic().dual_value(-4 * error, labels, cost) for error in errors[:, None]]
    right = (errors - 1) * np.log1p(-np.minimum(errors, 1 - 1e-16))
    assert_allclose(values, 4 * (entr(errors) + right), rtol=4e-15)


def test_the_dual_value_of_softmax_is_the_entropy():
    rng = np.random.default_rng(0)
    p, costs = softmax(9 * rng.normal(size=(50, 5)), axis=1), rng.lognormal(size=50)
    labels = rng.integers(5, size=50, dtype=np.int32)
    slopes = costs[:, None] * (p - np.eye(5)[labels])
    assert Softmax().dual_value(slopes, labels, costs) == pytest.approx(
        costs @ entr(p).sum(1), 1e-13
    )


@pytest.mark.parametrize(
    ("loss", "classes", "n"),
    [("logistic", 2, 3001), ("squared_hinge", 2, 3001), ("logistic", 7, 20_003)],
)
def test_a_rough_pass_is_right_to_single_precision(loss, classes, n):
    X, y = many_classes(0, n, 11, classes)
    rng, scales = np.random.default_rng(0), np.geomspace(1e-6, 1e6, 11)
    X, weights = (X + 1e4) * scales, rng.lognormal(size=n)
    rows = rows_in_memory(X, y.astype(np.int32), weights, classes, centred=True)
    problem = Objective(loss, 1e30).on(rows)
    parameters = (rng.normal(size=problem.shape).T / np.r_[scales, 1]).T.copy()
    rough = problem.evaluate(parameters, rough=True)

    design = np.c_[X - rows.centre, np.ones(n)]
    scores = design @ parameters
    if loss == "squared_hinge":
        shortfalls = np.maximum(1 - (2 * y - 1) * scores, 0)
        values, slopes = shortfalls**2, -2 * (2 * y - 1) * shortfalls
    else:
        scores = np.c_[0 * scores, scores] if classes == 2 else scores
        values = logsumexp(scores, axis=1) - scores[np.arange(n), y]
        slopes = softmax(scores, axis=1) - np.eye(classes)[y]
        slopes = slopes[:, 1] if classes == 2 else slopes
    assert rough.is_rough
    assert rough.objective == pytest.approx(weights @ values, rel=rough.noise)
    error = rough.gradient - (design.T * weights) @ slopes
    assert (abs(error) <= 1e-6 * (abs(design.T) * weights) @ abs(slopes)).all()


@pytest.mark.parametrize("period", [2, 5, 12])
def test_draws_follow_their_chances_and_no_period_of_the_rows(period):
    importances = np.tile([0.0, 1.0, 1.0, 50.0], 30_000)
    rows, chances = draw_rows(importances, 0.1)
    assert_allclose(chances, np.minimum(0.1 * importances[rows], 1))
    expected = np.bincount(importances.nonzero()[0] % period)
    assert_allclose(np.bincount(rows % period, 1 / chances), expected, rtol=0.03)


def test_every_order_is_as_likely():
    orders = np.tile(np.arange(4), (12_000, 1))
    for seed, order in enumerate(orders):
        shuffle(order, seed)
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert_allclose(counts, np.full(24, 500), rtol=0.2)
