"""Log odds from a pair's scores: Platt's sigmoid, fitted on scores of rows held out in turn."""

import numpy as np
from scipy.special import expit

from separatrix.estimators.svc_pairs import Costs, Machine, Pair, PairFit, map_problems
from separatrix.solvers.control import Control

_FOLDS = 5
_FOLD_TOL = 1e-3  # the sigmoid has two parameters, and cannot tell closer scores apart
_FLATTEST = 1e-3  # per standard deviation of the scores


def calibrate(
    machine: Machine,
    pair: Pair,
    fit: PairFit,
    costs: Costs,
    sample_weights: np.ndarray | None,
    priorities: np.ndarray,
    control: Control,
) -> tuple[float, float]:
    """The slope and offset. `priorities` shuffles the training set into folds."""
    folds = _deal(pair.signs, priorities[pair.rows])
    used = np.unique(folds[folds >= 0]).tolist()
    scores = np.empty(len(folds))
    scores[folds < 0] = machine.scores(fit, pair.rows[folds < 0])

    def score_fold(index: int) -> None:
        is_held_out = folds == used[index]
        inner = control.subtask(max(control.tol, _FOLD_TOL), control.max_iter)
        part = machine.fit(pair.among(~is_held_out), costs, inner, None)
        scores[is_held_out] = machine.scores(part, pair.rows[is_held_out])

    map_problems(score_fold, [len(folds)] * len(used))
    weights = np.ones(len(folds)) if sample_weights is None else sample_weights[pair.rows]
    return fit_sigmoid(scores, pair.signs > 0, weights / weights.mean())


def _deal(signs: np.ndarray, priorities: np.ndarray) -> np.ndarray:
    """Each row's fold, class by class. A class's only row gets -1: it is never held out."""
    order = np.lexsort((priorities, signs))
    folds = np.empty(len(signs), np.intp)
    folds[order] = np.arange(len(signs)) % _FOLDS
    for side in (signs > 0, signs < 0):
        if side.sum() == 1:
            folds[side] = -1
    return folds


def fit_sigmoid(
    scores: np.ndarray, is_positive: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Newton's method on the log loss against Platt's targets, which stop short of 0 and 1.

    The slope stays positive. A few held-out rows can rank backwards by chance, and the calibrated
    model must not reverse the SVM's ranking.
    """
    positives, negatives = weights[is_positive].sum(), weights[~is_positive].sum()
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    mean = weights @ scores / weights.sum()
    spread = float(np.sqrt(weights @ (scores - mean) ** 2 / weights.sum())) or 1.0
    design = np.stack([(scores - mean) / spread, np.ones(len(scores))])

    def loss(parameters: np.ndarray) -> float:
        odds = parameters @ design
        return weights @ (np.logaddexp(0, odds) - targets * odds)

    base_rate = weights @ targets / weights.sum()
    parameters = np.array([0.0, np.log(base_rate / (1 - base_rate))])
    value = loss(parameters)
    for _ in range(50):
        fitted = expit(parameters @ design)
        gradient = design @ (weights * (fitted - targets))
        hessian = (design * (weights * fitted * (1 - fitted))) @ design.T + 1e-10 * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-9 * value:
            break
        while (trial := loss(parameters - step)) > value:
            step /= 2
        parameters, value = parameters - step, trial
    if parameters[0] < _FLATTEST:
        parameters = np.array([_FLATTEST, np.log(base_rate / (1 - base_rate))])
    return parameters[0] / spread, parameters[1] - parameters[0] * mean / spread
