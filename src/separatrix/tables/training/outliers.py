"""Which rows a one-class model finds unusual, and how that agrees with any labels."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.tables.columns.labels import Labels
from separatrix.tables.columns.predictor import INLIER, OUTLIER
from separatrix.tables.training.evaluation import share_in_order

BY_LABEL = ["", "rows", "outliers", "share"]


class Flags(NamedTuple):
    """Scored rows, of which those below 0 are outliers."""

    scores: np.ndarray
    labels: Labels | None = None
    copies: np.ndarray | None = None  # how many rows each stands for, if not 1

    def measure(self) -> dict[str, Any]:
        result = self._among(np.ones(len(self.scores), bool))
        result |= {"outlier_label": None, "roc_auc": None, "classes": []}
        if self.labels is None:
            return result
        labels, codes = self.labels.classes.tolist(), self.labels.codes
        classes = [{"label": label} | self._among(codes == k) for k, label in enumerate(labels)]
        result["classes"] = classes = [each for each in classes if each["rows"]]
        if len(classes) == len(labels) == 2:
            rarer = int(classes[1]["rows"] < classes[0]["rows"])
            place, known = 0 if labels == [OUTLIER, INLIER] else rarer, codes >= 0
            copies = None if self.copies is None else self.copies[known]
            result["outlier_label"] = labels[place]
            result["roc_auc"] = share_in_order(codes[known] == place, -self.scores[known], copies)
        return result

    def _among(self, chosen: np.ndarray) -> dict[str, Any]:
        counts = chosen if self.copies is None else chosen * self.copies
        rows, outliers = int(counts.sum()), int(counts[self.scores < 0].sum())
        return {"rows": rows, "outliers": outliers, "outlier_share": outliers / max(rows, 1)}


def label_line(counts: dict[str, Any]) -> list[Any]:
    """One of the "classes" of `Flags.measure`, under the heading `BY_LABEL`."""
    figures = f"{counts['rows']:,}", f"{counts['outliers']:,}", f"{counts['outlier_share']:.2%}"
    return [counts["label"], *figures]
