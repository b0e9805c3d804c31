"""From rows to scores, probabilities and labels. Python and the command line share this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.columns.encoder import Encoder
from separatrix.columns.numbered import NumberedEncoder
from separatrix.columns.reading import Reading
from separatrix.columns.table import Rows
from separatrix.models.scores import top_class


@dataclass(frozen=True)
class Predictor:
    """All that scoring needs.

    `probabilistic` says that the sigmoid or softmax of the scores is a probability. `stakes`, if
    any, are what it costs to miss each class: the label is then the one of least expected cost.
    """

    encoder: Encoder | NumberedEncoder
    score_features: Callable[[Any], np.ndarray]
    classes: np.ndarray
    probabilistic: bool
    stakes: np.ndarray | None = None
    target: str | None = None

    def reading(
        self,
        missing: list[str] | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
    ) -> Reading:
        """A fresh reading, in which training's words for a missing value still hold."""
        known = self.encoder.missing_words if isinstance(self.encoder, Encoder) else []
        return Reading([*known, *(missing or ())], decimal, date_order)

    def scores(self, rows: Rows, reading: Reading) -> np.ndarray:
        """One score a row for two classes, else one for each class."""
        return self.scores_of(self.encoder.transform(rows, reading))

    def scores_of(self, features: Any) -> np.ndarray:
        if not features.shape[0]:
            return np.empty((0,) if len(self.classes) == 2 else (0, len(self.classes)))
        return self.score_features(features)

    def decision_scores(self, scores: np.ndarray) -> np.ndarray:
        """The scores moved by the stakes, so that the top one is the label."""
        if self.stakes is None:
            return scores
        shift = np.log(self.stakes)
        return scores + (shift[1] - shift[0] if scores.ndim == 1 else shift)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        """Each row's place among the classes."""
        return top_class(self.decision_scores(scores))

    @property
    def threshold(self) -> float | None:
        """The probability from which the second of two classes is predicted."""
        if not self.probabilistic or len(self.classes) != 2:
            return None
        return 0.5 if self.stakes is None else float(self.stakes[0] / self.stakes.sum())
