"""Each loss's derivatives against finite differences, and its conjugate by Fenchel's equality."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from separatrix.problems.losses.hinge import HINGE, SQUARED_HINGE, Tube
from separatrix.problems.losses.logistic import Logistic
from separatrix.problems.losses.softmax import Softmax

LOSSES = {
    "logistic": Logistic(),
    "softmax": Softmax(),
    "hinge": HINGE,
    "squared hinge": SQUARED_HINGE,
    "rounded hinge": HINGE.rounded(0.7),
    "tube": Tube(0.0, 1.0, -0.3),
    "squared tube": Tube(0.5, np.inf, -0.3),
    "rounded tube": Tube(0.0, 1.0, -0.3).rounded(0.4),
}


@pytest.fixture(params=LOSSES)
def case(request):
    loss, rng = LOSSES[request.param], np.random.default_rng(0)
    shape = (60, 4) if isinstance(loss, Softmax) else (60,)
    targets = rng.integers(len(shape) * 2, size=60, dtype=np.int32)
    targets = rng.normal(size=60) if isinstance(loss, Tube) else targets
    return loss, 2 * rng.normal(size=shape), (targets, rng.lognormal(size=60)), rng


def test_slopes_and_curvatures_are_the_derivatives(case):
    loss, scores, rows, rng = case
    for move in 1e-6 * rng.normal(size=(5, *scores.shape)):
        above, below = (loss.evaluate(scores + sign * move, *rows) for sign in (1, -1))
        slopes = loss.evaluate(scores, *rows)[1]
        assert (above[0] - below[0]) / 2 == pytest.approx(np.vdot(slopes, move), rel=1e-6)
        if loss.is_smooth:
            assert_allclose(
                (above[1] - below[1]) / 2, loss.slope_changes(scores, move, *rows), atol=1e-13
            )


def test_no_curvature_exceeds_the_stiffest(case):
    loss, scores, rows, _ = case
    if loss.is_smooth:
        assert (
            loss.traits.stiffest * rows[1] * (1 + 1e-12) >= loss.curvatures(scores, *rows).T
        ).all()


def test_fenchels_equality_at_the_own_slopes_and_inequality_at_any_others(case):
    loss, scores, rows, rng = case
    value, slopes = loss.evaluate(scores, *rows)
    assert loss.dual_value(slopes, *rows) + np.vdot(slopes, scores) == pytest.approx(value, 1e-12)
    for size in 1e-3, 0.1, 10.0:
        others = loss.feasible(slopes + size * rng.normal(size=slopes.shape), *rows)
        assert loss.dual_value(others, *rows) + np.vdot(others, scores) < value


def test_no_nearby_scores_are_worse_than_the_worst(case):
    loss, scores, rows, rng = case
    worst = loss.evaluate(loss.worst_scores(scores, 0.1, rows[0]), *rows)[0]
    for move in rng.choice([-0.1, 0.1], (20, *scores.shape)):
        assert loss.evaluate(scores + move, *rows)[0] <= worst
