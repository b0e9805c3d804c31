"""The certificate of several models at once takes nothing on trust."""

import numpy as np
import pytest
from linear_reference import documents, noisy, objective, optimum
from scipy.special import expit

from separatrix import LogisticRegression
from separatrix.estimators.linear.fit import Objective, rows_in_memory
from separatrix.linear.certificate.together import certify_together


@pytest.mark.parametrize("shape", ["centred", "off centre", "far", "sparse"])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_no_proposal_gives_a_false_bound(shape, l1_ratio):
    X, y = documents(0, 100, 12, length=4) if shape == "sparse" else noisy(0, 100, 6)
    X = X + {"off centre": 5.0, "far": 1e4}.get(shape, 0)
    rows = rows_in_memory(X, y.astype(np.int32), np.ones(100), 2, True)
    problem = Objective("logistic", 1.0, l1_ratio).on(rows)
    columns, models, slopes = np.array([0, 1, 4]), [], []
    # The optimum on three columns alone, with its own slopes, unbalanced ones and wild ones.
    fit = LogisticRegression(l1_ratio=l1_ratio).fit(X[:, columns], y)
    own = expit(fit.decision_function(X[:, columns])) - y
    for proposal in (own, own * (1 + y), own + 0.3, np.random.default_rng(0).normal(size=100)):
        models.append([*fit.coef_[0], fit.intercept_[0] + fit.coef_[0] @ rows.centre[columns]])
        slopes.append(proposal)
    strengths = np.tile(problem.penalty, (4, 1))
    found = certify_together(problem, strengths, columns, np.array(models), np.array(slopes))
    value = objective(X[:, columns], y, fit.coef_, found.intercepts[0], "logistic", 1.0, l1_ratio)
    assert found.objectives == pytest.approx(value, rel=1e-10)
    assert found.lower_bounds[0] > 0
    assert found.lower_bounds.max() <= optimum(X, y, "logistic", 1.0, l1_ratio) < 0.999 * value
