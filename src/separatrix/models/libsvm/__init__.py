"""The models of LIBSVM and LIBLINEAR, which predict by those programs' own rules.

They score CSR rows of any width, whose column j is a file's index j.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from separatrix.models.scores import probabilities, top_class

Task = Literal["classification", "regression", "one class"]
Finish = Callable[[np.ndarray], np.ndarray]

NO_LABELS = np.empty(0, np.int64)  # of a regression or of one class

_TINY = np.finfo(np.float64).tiny


class IndexedModel(ABC):
    """`labels` are in the file's order. Of two, a decision value above 0 predicts the first."""

    kind: str  # the file's svm_type or solver_type
    labels: np.ndarray

    @property
    @abstractmethod
    def task(self) -> Task: ...

    @property
    @abstractmethod
    def has_probabilities(self) -> bool:
        """Those of classes."""

    @property
    def base(self) -> int:
        """The index of the first feature."""
        return 1

    @property
    def kernel_width(self) -> int:
        """How many values of a precomputed kernel a row needs."""
        return 0

    @abstractmethod
    def map_values(self, X: Any, finish: Finish) -> np.ndarray:
        """`finish` of the decision values, which it may get a block of rows at a time."""

    @abstractmethod
    def _merits(self, values: np.ndarray) -> np.ndarray:
        """Of one class or over two: a column for each label, and the first largest wins."""

    @abstractmethod
    def _log_chances(self, values: np.ndarray) -> np.ndarray:
        """A column for each label: the logarithms of the probabilities, up to a constant."""

    def predict(self, X: Any) -> np.ndarray:
        """As the program does without -b 1."""
        return self.map_values(X, self._predictions)

    def _predictions(self, values: np.ndarray) -> np.ndarray:
        if self.task == "regression":
            return values[:, 0]
        if self.task == "one class":
            return np.where(values[:, 0] > 0, 1, -1)
        if len(self.labels) == 2:
            return np.where(values[:, 0] > 0, *self.labels)
        return self.labels[self._merits(values).argmax(axis=1)]

    def predict_with_chances(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """As it does with -b 1: the predictions, and a probability for each of `labels`."""
        scores, classes = self.scores(X), self.classes
        columns = slice(None, None, 1 if classes[0] == self.labels[0] else -1)
        return classes[top_class(scores)], probabilities(scores)[:, columns]

    @property
    def classes(self) -> np.ndarray:
        """The order of `scores`. Of two labels the larger is the event, as everywhere else."""
        return np.sort(self.labels) if len(self.labels) == 2 else self.labels

    def scores(self, X: Any) -> np.ndarray:
        """For `top_class`, which then breaks ties as the program does, and for `probabilities`."""
        return self.map_values(X, self._scores)

    def _scores(self, values: np.ndarray) -> np.ndarray:
        if self.task == "regression":
            return values[:, 0]
        if self.task == "classification" and len(self.labels) != 2:
            return self._log_chances(values) if self.has_probabilities else self._merits(values)
        lead = self._lead_of_first(values)
        return -lead if self.task == "classification" and np.less(*self.labels) else lead

    def _lead_of_first(self, values: np.ndarray) -> np.ndarray:
        return untied(values[:, 0], -1)


def untied(scores: np.ndarray, side: int) -> np.ndarray:
    """With each 0 moved to one side of it, by the least step that there is."""
    return np.where(scores == 0, side * _TINY, scores)
