"""Log odds from a pair's scores: Platt's sigmoid, fitted on scores of rows held out in turn."""

import numpy as np
from scipy.special import expit

from separatrix.estimators.svc_machines import Costs, Machine
from separatrix.estimators.svc_pairs import Pair, PairFit
from separatrix.solvers.control import Control

_FOLDS = 5
_FOLD_TOL = 1e-3  # the sigmoid has two parameters, and cannot tell closer scores apart
_FLATTEST = 1e-3  # per standard deviation of the scores


def calibrate(
    machine: Machine,
    pairs: list[Pair],
    fits: list[PairFit],
    costs: Costs,
    sample_weights: np.ndarray | None,
    priorities: np.ndarray,
    control: Control,
) -> np.ndarray:
    """The pairs' slopes and offsets. `priorities` shuffles the training set into folds."""
    folds = [_deal(pair.signs, priorities[pair.rows]) for pair in pairs]
    held_out = [(i, dealt == k) for i, dealt in enumerate(folds) for k in range(_FOLDS)]
    held_out = [(i, is_out) for i, is_out in held_out if is_out.any()]
    inner = control.subtask(max(control.tol, _FOLD_TOL), control.max_iter)
    rests = [pairs[i].among(~is_out) for i, is_out in held_out]
    parts = [path[0] for path in machine.fit_paths(rests, costs.weights, [costs.C], inner)]
    for index, dealt in enumerate(folds):
        if dealt.min() < 0:
            held_out.append((index, dealt < 0))
            parts.append(fits[index])
    scores = [np.empty(len(pair.rows)) for pair in pairs]
    for (index, is_out), part in zip(held_out, parts, strict=True):
        scores[index][is_out] = machine.scores(part, pairs[index].rows[is_out])
    weights = np.ones(len(priorities)) if sample_weights is None else sample_weights
    sigmoids = [
        fit_sigmoid(pair_scores, pair.signs > 0, weights[pair.rows] / weights[pair.rows].mean())
        for pair, pair_scores in zip(pairs, scores, strict=True)
    ]
    return np.array(sigmoids).T.copy()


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
