"""Seeded linear problems, and their answers from Clarabel or straight from the definitions."""

import warnings

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logsumexp

from separatrix import LinearSVC, LogisticRegression

LOSSES = ("logistic", "squared_hinge", "hinge")
UNCONSTRAINED = {"penalty_factors": 1.0, "lower_bounds": -np.inf, "upper_bounds": np.inf}


def noisy(seed, n, d):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, (rng.random(n) < expit(X @ np.linspace(2, -1, d))).astype(int)


def many_classes(seed, n, d, k):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, (2 * X @ rng.normal(size=(d, k)) / d**0.5 + rng.gumbel(size=(n, k))).argmax(axis=1)


def documents(seed, n, d, k=2, length=30):
    """Unit rows with a few words each, some words far more common than others."""
    rng = np.random.default_rng(seed)
    words = (d * rng.random(n * length) ** 3).astype(int)
    X = sp.csr_array((np.ones(n * length), (np.repeat(np.arange(n), length), words)), shape=(n, d))
    X = sp.csr_array(X / np.sqrt((X * X).sum(axis=1))[:, None])
    return X, (3 * X @ rng.normal(size=(d, k)) + rng.gumbel(size=(n, k))).argmax(axis=1)


def drawn_constraints(rng, scales, n_scores=None):
    """A mix of every kind, for weights of about these `scales`. Some problems lack a kind."""
    shape = (len(scales),) if n_scores is None else (n_scores, len(scales))
    inf, sizes = np.inf, scales * rng.exponential(0.5, shape)
    boxes = [
        (-inf, inf),
        (0, inf),
        (-inf, 0),
        (-1, 1),
        (1, 1),
        (0, 0),
        (1, inf),
        (-2, -1),
        (-inf, 1),
    ]
    kinds = rng.choice(len(boxes), shape, p=rng.dirichlet([2, 1, 1] + [0.3] * 6))
    lower, upper = np.moveaxis(np.array(boxes)[kinds], -1, 0) * sizes
    factors = rng.choice([1.0, 0.0, 0.1, 7.0], len(scales), p=rng.dirichlet([2, 1, 0.5, 0.5]))
    return dict(zip(UNCONSTRAINED, (factors, lower, upper), strict=True))


def estimator(loss, l1_ratio=0.0, **parameters):
    if loss == "logistic":
        return LogisticRegression(l1_ratio=l1_ratio, **parameters)
    return LinearSVC(loss=loss, penalty="l1" if l1_ratio else "l2", **parameters)


def objective(X, y, coef, intercept, loss, C, l1_ratio=0.0, weights=None, factors=1.0):
    scores = X @ np.asarray(coef, float).T + intercept
    if scores.shape[1] > 1:
        losses = logsumexp(scores - scores[np.arange(len(y)), y, None], axis=1)
    else:
        margins = (2 * y - 1) * scores[:, 0]
        hinge = np.maximum(0, 1 - margins)
        losses = {"logistic": np.logaddexp(0, -margins), "hinge": hinge, "squared_hinge": hinge**2}
        losses = losses[loss]
    total = losses.sum() if weights is None else weights @ losses
    penalty = np.sum(factors * (l1_ratio * np.abs(coef) + (1 - l1_ratio) / 2 * coef**2))
    return total if np.inf == C else penalty + C * total


def clarabel(X, y, loss, C, l1_ratio=0.0, weights=None, fit_intercept=True, constraints=None):
    """(coef, intercept), solved in standardised coordinates, and then put within any bounds.

    `constraints` has some of `LogisticRegression`'s three arguments.
    """
    X = X.toarray() if sp.issparse(X) else np.asarray(X, float)
    centre = X.mean(axis=0) * fit_intercept
    spread = np.sqrt(((X - centre) ** 2).mean(axis=0) + 1 / (C * len(y)))
    outputs = 1 if y.max() == 1 else y.max() + 1
    v, b = cp.Variable((X.shape[1], outputs)), cp.Variable((1, outputs))
    scores = (X - centre) / spread @ v + fit_intercept * np.ones((len(y), 1)) @ b
    if outputs > 1:
        own = cp.sum(cp.multiply(np.eye(outputs)[y], scores), axis=1)
        losses = cp.log_sum_exp(scores, axis=1) - own
    else:
        margins = cp.multiply(2 * y - 1, scores[:, 0])
        hinge = cp.pos(1 - margins)
        losses = {"logistic": cp.logistic(-margins), "hinge": hinge, "squared_hinge": hinge**2}[
            loss
        ]
    w = cp.multiply(1 / spread[:, None], v)
    total = (np.ones(len(y)) if weights is None else weights) @ losses
    factors, lower, upper = (
        np.broadcast_to((constraints or {}).get(name, default), w.shape[::-1]).T
        for name, default in UNCONSTRAINED.items()
    )
    if l1_ratio > 0:
        total += l1_ratio / C * cp.sum(cp.abs(cp.multiply(factors, w)))
    if l1_ratio < 1:
        total += (1 - l1_ratio) / (2 * C) * cp.sum_squares(cp.multiply(np.sqrt(factors), w))
    limits = [
        side * v[np.isfinite(bound)] >= side * (bound * spread[:, None])[np.isfinite(bound)]
        for side, bound in ((1, lower), (-1, upper))
        if np.isfinite(bound).any()
    ]
    problem = cp.Problem(cp.Minimize(total), limits)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        problem.solve(solver="CLARABEL", tol_gap_abs=1e-9, tol_gap_rel=1e-9, tol_feas=1e-9)
    assert problem.status in ("optimal", "optimal_inaccurate")
    coef = w.value.clip(lower, upper)
    return coef.T, fit_intercept * b.value[0] - centre @ coef


def optimum(X, y, loss, C, l1_ratio=0.0, weights=None, fit_intercept=True):
    """The objective of Clarabel's model, which no true lower bound can exceed."""
    coef, intercept = clarabel(X, y, loss, C, l1_ratio, weights, fit_intercept)
    return objective(X, y, coef, intercept, loss, C, l1_ratio, weights)


def assert_certified(model, X, y, loss, best=None, l1_ratio=0.0, weights=None):
    """The certificate describes this model, proves the tolerance, and agrees with `best`."""
    tol, certificate = 1e-4 if loss == "hinge" else 1e-6, model.certificate_
    value = objective(X, y, model.coef_, model.intercept_, loss, model.C, l1_ratio, weights)
    assert certificate.status == "optimal"
    assert abs(certificate.objective - value) <= 1e-8 * value
    assert value - certificate.lower_bound <= 1.01 * tol * value
    if best is not None:
        assert certificate.lower_bound <= best * (1 + 1e-10)
        assert abs(value - best) <= 1.01 * tol * best
