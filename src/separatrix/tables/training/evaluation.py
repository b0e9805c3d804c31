"""How well predictions match the labels, by scikit-learn's metrics."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn import metrics

from separatrix.models.scores import probabilities

_SCORES_AT_ONCE = 1 << 20  # scikit-learn's metrics take many times the memory of their input

TITLES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "kappa": "Kappa",
    "roc_auc": "ROC AUC",
    "log_loss": "Log loss",
    "brier_score": "Brier score",
}


class Outcomes(NamedTuple):
    """Scored rows. `truth` and `predicted` are places among `classes`."""

    classes: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray
    probabilistic: bool
    copies: np.ndarray | None = None  # how many rows each stands for, if not 1

    def take(self, rows: Any) -> "Outcomes":
        copies = None if self.copies is None else self.copies[rows]
        by_row = self.truth[rows], self.predicted[rows], self.scores[rows]
        return Outcomes(self.classes, *by_row, self.probabilistic, copies)

    def counts(self) -> np.ndarray:
        return np.bincount(self.truth, self.copies, len(self.classes))


def measure(outcomes: Outcomes) -> dict[str, Any]:
    """The metrics, ready for JSON. One that these rows or this model leave undefined is None."""
    classes = outcomes.classes
    places = np.arange(len(classes))
    step = _SCORES_AT_ONCE // len(classes)
    runs = [
        outcomes.take(slice(start, start + step)) for start in range(0, len(outcomes.truth), step)
    ]
    with warnings.catch_warnings(action="ignore"):  # about the undefined ones
        confusion: Any = sum(
            metrics.confusion_matrix(
                run.truth, run.predicted, labels=places, sample_weight=run.copies
            ).astype(np.int64)
            for run in runs
        )
        result = measure_confusion(confusion, classes)
        by_class = {key: result.pop(key) for key in ("classes", "confusion_matrix")}
        result |= {"roc_auc": _roc_auc(outcomes), "log_loss": None, "brier_score": None}
    if outcomes.probabilistic:
        lengths = [run.counts().sum() for run in runs]
        for name, loss in ("log_loss", metrics.log_loss), ("brier_score", metrics.brier_score_loss):
            means = [
                loss(run.truth, probabilities(run.scores), labels=places, sample_weight=run.copies)
                for run in runs
            ]
            result[name] = _plain(np.average(means, weights=lengths))
    return result | by_class


def measure_confusion(confusion: np.ndarray, classes: np.ndarray) -> dict[str, Any]:
    """The metrics of the labels alone, for which the confusion matrix holds all that is needed."""
    places, pairs, rows = np.arange(len(classes)), np.nonzero(confusion), confusion[confusion > 0]
    with warnings.catch_warnings(action="ignore"):  # about the undefined ones
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            *pairs, labels=places, sample_weight=rows, zero_division=np.nan
        )
        result = {
            "rows": int(confusion.sum()),
            "accuracy": _plain(metrics.accuracy_score(*pairs, sample_weight=rows)),
            "balanced_accuracy": _plain(np.nanmean(recall)),
            "kappa": _plain(metrics.cohen_kappa_score(*pairs, labels=places, sample_weight=rows)),
        }
    by_class = [
        {
            "label": label,
            "rows": int(confusion[place].sum()),
            "precision": _plain(precision[place]),
            "recall": _plain(recall[place]),
            "f1": _plain(f1[place]),
        }
        for place, label in enumerate(classes.tolist())
    ]
    return result | {"classes": by_class, "confusion_matrix": confusion.tolist()}


def _roc_auc(outcomes: Outcomes) -> float | None:
    """With many classes: the mean, over those present, of each against the rest."""
    truth, scores, copies = outcomes.truth, outcomes.scores, outcomes.copies
    present = np.flatnonzero(np.bincount(truth))
    if len(present) < 2:
        return None
    if scores.ndim == 1:
        return share_in_order(truth == 1, scores, copies)
    ranks = probabilities(scores) if outcomes.probabilistic else scores
    return _plain(np.mean([share_in_order(truth == k, ranks[:, k], copies) for k in present]))


def share_in_order(positive: np.ndarray, scores: np.ndarray, copies: np.ndarray | None) -> float:
    """Of the pairs of a positive and a negative row, with a tie as half. That is the ROC AUC."""
    if copies is not None:
        return float(metrics.roc_auc_score(positive, scores, sample_weight=copies))
    positives, negatives = scores[positive], scores[~positive]
    positives.sort()
    negatives.sort()
    below = negatives.searchsorted(positives, "left").sum(dtype=float)
    up_to = negatives.searchsorted(positives, "right").sum(dtype=float)
    return float((below + up_to) / (2 * len(positives) * len(negatives)))


def _plain(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
