"""What happens when the plan's first choice falls behind."""

import numpy as np
import pytest
from linear_reference import documents, many_classes
from sklearn.exceptions import ConvergenceWarning

from separatrix import LinearSVC, LogisticRegression
from separatrix.control import forcing
from separatrix.linear import plan
from separatrix.linear.iterate import Iterate


def test_a_stopped_fit_keeps_the_model_of_the_method_that_was_set_aside(monkeypatch):
    X, y = many_classes(0, 3000, 40, 2)
    good = LogisticRegression(C=0.99).fit(X, y)

    def slow(problem, control, start):
        yield Iterate(problem.start_from(good.coef_, good.intercept_), 1.0, 1.0, work=1e9)

    def afresh(problem, control, start):
        control.record(1.0, 0.0)
        yield Iterate(np.zeros(problem.shape), 1.0, 1.0)

    methods = [plan.Method(run.__name__, bool, lambda _: 1.0, run) for run in (slow, afresh)]
    monkeypatch.setattr(plan, "METHODS", methods)
    with pytest.warns(ConvergenceWarning):
        model = LogisticRegression(max_iter=1, tol=1e-12).fit(X, y)
    np.testing.assert_allclose(model.coef_, good.coef_)


@pytest.mark.parametrize(("stall", "finisher"), [(100, "stalling"), (10_000, "rival")])
def test_a_method_may_stall_until_it_has_cost_more_than_its_rival(stall, finisher, monkeypatch):
    X, y = many_classes(0, 3000, 40, 2)
    best = LogisticRegression(tol=1e-9).fit(X, y)

    def rival(problem, control, start):
        yield Iterate.candidate(problem.start_from(best.coef_, best.intercept_))

    def stalling(problem, control, start):
        for work in range(1, stall):
            yield Iterate(np.zeros(problem.shape), 1.0, 1.0, work)
        yield from rival(problem, control, start)

    first = plan.Method("stalling", bool, lambda _: 10.0, stalling, is_steady=True)
    monkeypatch.setattr(
        plan, "METHODS", [first, plan.Method("rival", bool, lambda _: 100.0, rival)]
    )
    assert LogisticRegression().fit(X, y).method_ == finisher


def test_the_interior_point_method_on_columns_that_are_mostly_all_but_zero():
    X, y = documents(0, 600, 8000, 4, length=6)
    y, rng = 1 * (y == 0), np.random.default_rng(0)
    X = X[:, np.unique(X.indices)[:500]].toarray()
    noisy = X + 1e-12 * rng.normal(size=X.shape)
    with forcing("interior point"):
        clean, model = (LinearSVC(loss="hinge", C=1e-2).fit(rows, y) for rows in (X, noisy))
    assert model.method_ == "interior point"
    assert model.n_iter_ <= clean.n_iter_ + 5
    assert model.certificate_.objective == pytest.approx(clean.certificate_.objective, rel=1e-4)


def test_turning_the_columns_stays_a_last_resort_with_many_classes():
    rng, y = np.random.default_rng(0), np.arange(20_000) % 1000
    X = rng.normal(size=(1000, 50))[y] + rng.normal(size=(20_000, 50))
    with pytest.warns(ConvergenceWarning):
        assert LogisticRegression(max_iter=1).fit(X, y).method_ == "Newton"
