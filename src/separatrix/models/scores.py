"""From scores to labels and probabilities. Two classes have one score a row; more have one each."""

import numpy as np

_CELLS_AT_ONCE = 1 << 15


def top_class(scores: np.ndarray) -> np.ndarray:
    """The index of each row's predicted class. A score of exactly zero is the positive class."""
    return (scores >= 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def log_probabilities(scores: np.ndarray) -> np.ndarray:
    """The log of the sigmoid or softmax, a column for each class. Finite for finite scores."""
    if scores.ndim == 1:
        return -np.logaddexp(0.0, np.multiply.outer(scores, (1.0, -1.0)))
    shifted = scores - scores.max(axis=1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def probabilities(scores: np.ndarray) -> np.ndarray:
    """The sigmoid or softmax, a column for each class."""
    if scores.ndim == 1:
        # Each column from its own exponential: 1 - p would round small probabilities to zero.
        result = np.empty((len(scores), 2))
        result[:, 0] = scores
        np.negative(scores, out=result[:, 1])
        with np.errstate(over="ignore"):
            np.exp(result, out=result)
        result += 1.0
        return np.reciprocal(result, out=result)
    result, step = np.empty_like(scores, order="C"), 1 + _CELLS_AT_ONCE // scores.shape[1]
    for first in range(0, len(scores), step):  # NumPy is slow along short rows, so turn them
        by_class = scores[first : first + step].T.copy()
        by_class -= by_class.max(axis=0)
        np.exp(by_class, out=by_class)
        by_class /= by_class.sum(axis=0)
        result[first : first + step] = by_class.T
    return result
