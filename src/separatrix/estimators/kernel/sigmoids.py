"""Platt's sigmoid for each pair of classes, by Newton's method. There may be half a million."""

from math import exp, log, log1p, sqrt
from typing import NamedTuple

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.linear.line_search import advance, begin

_FLATTEST = 1e-3  # per standard deviation of the scores
_MOST_LEVERAGE = 0.5
_MOST_STEPS = 50
_SCORE, _TARGET, _WEIGHT, _COPY_WEIGHT = range(4)  # the rows of a pair's data


class HeldOut(NamedTuple):
    """Rows that were scored by models that had not seen them, class by class."""

    scores: np.ndarray  # (rows, classes - 1): of the pairs that the row's own class is in
    per_copy: np.ndarray  # the weight of one copy of the row
    copies: np.ndarray
    starts: np.ndarray  # where each class's rows start, and then the end


@compiled
def fit_sigmoids(held_out: HeldOut, first: int, calibration: np.ndarray) -> None:
    """Set the slope and offset of each pair of `first` and a later class.

    Each score becomes the row's log odds against that rival, by a sigmoid fitted without the row.
    """
    scores, per_copy, copies, starts = held_out
    n_classes, n_first = len(starts) - 1, starts[first + 1] - starts[first]
    for second in range(first + 1, n_classes):
        size = n_first + starts[second + 1] - starts[second]
        if size == n_first:
            continue
        data, count, firsts, seconds = np.empty((4, size)), 0.0, 0.0, 0.0
        for k in range(size):
            row = starts[first] + k if k < n_first else starts[second] + k - n_first
            data[_SCORE, k] = scores[row, second - 1 if k < n_first else first]
            data[_COPY_WEIGHT, k], data[_WEIGHT, k] = per_copy[row], per_copy[row] * copies[row]
            count += copies[row]
            firsts += data[_WEIGHT, k] * (k < n_first)
            seconds += data[_WEIGHT, k] * (k >= n_first)
        unit = (firsts + seconds) / count  # only the weights' ratios count
        for k in range(size):
            data[_WEIGHT, k], data[_COPY_WEIGHT, k] = (
                data[_WEIGHT, k] / unit,
                data[_COPY_WEIGHT, k] / unit,
            )
            smoothing = 1 / ((firsts if k < n_first else seconds) / unit + 2)
            is_positive = (k < n_first) == (n_classes > 2)
            data[_TARGET, k] = 1 - smoothing if is_positive else smoothing
        pair = first * (2 * n_classes - first - 3) // 2 + second - 1
        calibration[0, pair], calibration[1, pair] = _fit_sigmoid(data)
        for k in range(n_first):
            scores[starts[first] + k, second - 1] = data[_SCORE, k]
        for k in range(n_first, size):
            scores[starts[second] + k - n_first, first] = -data[_SCORE, k]


@compiled
def _fit_sigmoid(data: np.ndarray) -> tuple[float, float]:
    """The slope and offset. The scores become log odds, each without its own row's pull.

    The slope stays positive. A few held-out rows can rank backwards by chance, and the calibrated
    model must not reverse the SVM's ranking.
    """
    scores, targets, weights = data[_SCORE], data[_TARGET], data[_WEIGHT]
    total = mean = rate = variance = 0.0
    for k in range(len(scores)):
        total, mean = total + weights[k], mean + weights[k] * scores[k]
        rate += weights[k] * targets[k]
    mean, base = mean / total, log(rate / (total - rate))
    for k in range(len(scores)):
        variance += weights[k] * (scores[k] - mean) ** 2
    spread = sqrt(variance / total) if variance > 0 else 1.0
    for k in range(len(scores)):
        scores[k] = (scores[k] - mean) / spread
    slope, offset = 0.0, base
    here = _newton_point(data, slope, offset)
    for _ in range(_MOST_STEPS):
        value, decrement, by_slope, by_offset = here[:4]
        if decrement < 1e-12 * value:
            break
        search = begin(value, -decrement)
        while not search.is_over:
            length = search.length
            here = _newton_point(data, slope - length * by_slope, offset - length * by_offset)
            along = -(here[7] * by_slope + here[8] * by_offset)
            search = advance(search, here[0], along, 1.0, 1e-14, False)
        if not search.length:
            break
        slope, offset = slope - search.length * by_slope, offset - search.length * by_offset
    if slope < _FLATTEST:
        slope, offset = _FLATTEST, base
    for k in range(len(scores)):  # one Newton step from the fit on all rows (Pregibon, 1981)
        odds = slope * scores[k] + offset
        chance = 1 / (1 + exp(-odds))
        reach = data[_COPY_WEIGHT, k] * ((here[4] * scores[k] + 2 * here[5]) * scores[k] + here[6])
        leverage = min(reach * chance * (1 - chance), _MOST_LEVERAGE)
        scores[k] = odds - reach * (targets[k] - chance) / (1 - leverage)
    return slope / spread, offset - slope * mean / spread


@compiled
def _newton_point(data: np.ndarray, slope: float, offset: float) -> tuple[float, ...]:
    """The log loss, Newton's decrement and step, the inverse Hessian's entries, the gradient."""
    value = by_slope = by_offset = cross = 0.0
    of_slope = of_offset = 1e-10
    for k in range(data.shape[1]):
        score, target, weight = data[_SCORE, k], data[_TARGET, k], data[_WEIGHT, k]
        odds = slope * score + offset
        small = exp(-abs(odds))
        value += weight * (max(odds, 0.0) + log1p(small) - target * odds)
        error = weight * ((1.0 if odds > 0 else small) / (1 + small) - target)
        curvature = weight * small / (1 + small) ** 2
        by_slope, by_offset = by_slope + error * score, by_offset + error
        of_slope, cross = of_slope + curvature * score * score, cross + curvature * score
        of_offset += curvature
    determinant = of_slope * of_offset - cross * cross
    inverse = of_offset / determinant, -cross / determinant, of_slope / determinant
    slope_step = inverse[0] * by_slope + inverse[1] * by_offset
    offset_step = inverse[1] * by_slope + inverse[2] * by_offset
    decrement = slope_step * by_slope + offset_step * by_offset
    return (value, decrement, slope_step, offset_step, *inverse, by_slope, by_offset)
