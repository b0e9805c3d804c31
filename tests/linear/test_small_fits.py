"""The one compiled call that solves and certifies a few dense rows."""

import numpy as np
import pytest
from linear_reference import assert_certified, estimator, noisy, objective, optimum
from numpy.testing import assert_allclose, assert_array_equal

from separatrix.compute.jit import compiled
from separatrix.compute.row_access import DenseStorage
from separatrix.estimators.linear.base import LinearEstimator
from separatrix.estimators.linear.fit import Objective
from separatrix.estimators.validation.inputs import encode_labels
from separatrix.linear.certificate.small import small_bounds

KINDS = [("logistic", 0.0), ("logistic", 1.0), ("logistic", 0.3), ("squared_hinge", 0.0),
         ("squared_hinge", 1.0), ("hinge", 0.0)]  # fmt: skip


@pytest.mark.parametrize(("loss", "l1_ratio"), KINDS)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_it_is_taken_and_agrees_with_the_general_route(loss, l1_ratio, fit_intercept, monkeypatch):
    X, y = noisy(0, 90, 4)
    X = np.asfortranarray(X * [1, 30, 0.1, 1] + [0, 100, 0, 2], np.float32)
    weights = np.random.default_rng(0).uniform(0.5, 3.0, 90)
    model = estimator(loss, l1_ratio, C=0.7, fit_intercept=fit_intercept)
    with monkeypatch.context() as patch:
        patch.delattr(LinearEstimator, "_training_rows")
        short = vars(model.fit(X, y, weights)).copy()
    assert_certified(model, X, y, loss, None, l1_ratio, weights)
    monkeypatch.setattr("separatrix.estimators.linear.fit.solve_in_one_call", lambda *_: None)
    general = vars(model.fit(X, y, weights))
    assert short.keys() == general.keys()
    for name in general.keys() & {"coef_", "intercept_", "support_", "dual_coef_", "margin_"}:
        assert np.shape(short[name]) == np.shape(general[name])
        assert_allclose(short[name], general[name], rtol=1e-6, atol=1e-8)


@compiled
def judge(*arguments):
    return small_bounds(*arguments)


@pytest.mark.parametrize(("loss", "l1_ratio"), KINDS)
def test_no_proposal_lifts_its_bound_above_the_optimum(loss, l1_ratio):
    (X, y), rng = noisy(1, 40, 3), np.random.default_rng(1)
    best, bounds = optimum(X, y, loss, 2.0, l1_ratio), []
    kind, penalty, *_ = Objective(loss, 2.0, l1_ratio).parts(2)
    model = estimator(loss, l1_ratio, C=2.0).fit(X, y)
    rows = DenseStorage(X, X[0].copy()), y.astype(np.int32), np.ones(40)
    slopes = kind.evaluate(model.decision_function(X), *rows[1:])[1]
    for noise in np.geomspace(1e-9, 10, 60):
        parameters, proposal = rng.normal(size=4), slopes + noise * rng.normal(size=40)
        answer = parameters, proposal, np.empty((2, 40)), np.empty(4)
        value, bound = judge(kind.traits, tuple(penalty), True, *rows, *answer)
        expected = objective(X, y, parameters[None, :-1], parameters[-1], loss, 2.0, l1_ratio)
        assert 2.0 * value == pytest.approx(expected, rel=1e-12)
        assert abs(proposal.sum()) < 1e-12 * np.abs(proposal).sum()
        bounds.append(2.0 * bound)
    assert 0.5 * best < max(bounds) <= best * (1 + 1e-10)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_it_reports_each_iteration_once(loss, capsys):
    model = estimator(loss, verbose=1).fit(*noisy(0, 60, 3))
    assert len(capsys.readouterr().out.splitlines()) == np.max(model.n_iter_) > 2


@pytest.mark.parametrize(
    "labels",
    [[5, 5, -2], [True, False], [1.0, -1.0, 1.0], [3, 3, 3], [0, 1, 2], [2**63 - 1, 2**63 - 2, 0],
     np.array([255, 0, 255, 7], np.uint8)[::2], np.array([1, 0], ">i4"), np.float16([1, 0])],
)  # fmt: skip
def test_labels_are_coded_like_unique(labels):
    labels = np.asarray(labels)
    for ours, theirs in zip(
        encode_labels(labels, len(labels)), np.unique(labels, return_inverse=True), strict=True
    ):
        assert_array_equal(ours, theirs)
