"""From rows to scores, probabilities and labels. Python and the command line share this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from separatrix.caching import cached_property
from separatrix.models.scores import top_class
from separatrix.problems.kernels import FOR_COUNTS
from separatrix.tables.cells.numerals import numerals
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Rows, Table
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.formula.counts import count_columns, split_counts
from separatrix.tables.columns.higher_indices import faded_scores, split_off
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.quantities import Number

Task = Literal["classification", "regression", "one class"]
Score = Callable[[Any], np.ndarray]
Line = tuple[np.ndarray, np.ndarray]  # the coefficients, a row for each score, and the intercepts

OUTLIER, INLIER = -1, 1
USUAL_NU = 0.1  # for a table. The estimator's own 0.5 would call half of the rows outliers
_AS_IT_STANDS = Number("", fractions=True)


def line_of(estimator: Any) -> Line | None:
    """None unless its scores are w·x + b, which votes between pairs of classes are not."""
    by_pairs = hasattr(estimator, "n_support_") and len(getattr(estimator, "classes_", ())) > 2
    if by_pairs or (coef := getattr(estimator, "coef_", None)) is None:
        return None
    coef = coef.toarray() if hasattr(coef, "toarray") else np.atleast_2d(coef)
    return coef, np.broadcast_to(estimator.intercept_, len(coef))


def refuse_negative_features(kernel: Any, features: Any, encoder: Any, rows: Rows) -> None:
    """As a kernel for counts would itself, but by the file's own row and name."""
    if kernel not in FOR_COUNTS or not len((negative := (features < 0).nonzero())[0]):
        return
    row, place = negative[0][0], negative[1][0]
    words = "Row {}, column {!r}" if isinstance(rows, Table) else "Line {}, index {}"
    raise DataError(
        f"{words.format(rows.row_numbers[row], encoder.features()[place])}: "
        f"{features[row, place]:g} is negative, and the {kernel} kernel is for counts and "
        "histograms. The laplacian kernel takes any value."
    )


@dataclass(frozen=True)
class Predictor:
    """All that scoring needs.

    `probabilistic` says that the sigmoid or softmax of the scores is a probability. `stakes`, if
    any, are what it costs to miss each class: the label is then the one of least expected cost.
    `classes` and all that goes by class are in the model's order, from the reference to the event.

    A regression has no classes. Its score is its prediction, once the standardising of
    `target_column` is undone. A one-class model scores as if its classes were outlier and inlier.
    """

    encoder: Encoder | NumberedEncoder
    score_features: Score
    classes: np.ndarray
    probabilistic: bool
    stakes: np.ndarray | None = None
    target: str | None = None
    weight: str | None = None
    task: Task = "classification"
    target_column: Number = _AS_IT_STANDS
    kernel_model: Any = None  # the one behind `score_features`, if there is one
    line: Line | None = None  # likewise

    @classmethod
    def of_regression(cls, encoder: Encoder | NumberedEncoder, score: Score, **rest: Any) -> Self:
        return cls(encoder, score, np.empty(0), False, task="regression", **rest)

    @classmethod
    def of_one_class(cls, encoder: Encoder | NumberedEncoder, score: Score, **rest: Any) -> Self:
        return cls(encoder, score, np.array([OUTLIER, INLIER]), False, task="one class", **rest)

    @classmethod
    def of_table(cls, model: Mapping[str, Any], score: Score, probabilistic: bool = False) -> Self:
        """From the parameters and attributes of a table model."""
        encoder, roles = model["encoder_"], {"target": model["target_"], "weight": model["weight"]}
        if counts := getattr(encoder, "counts", None):
            roles["weight"] = count_columns(counts)[1]
        estimator = model["estimator_"]  # which may be as a file has it
        roles["kernel_model"] = getattr(estimator, "attributes", vars(estimator)).get("model_")
        if "target_column_" in model:
            return cls.of_regression(encoder, score, target_column=model["target_column_"], **roles)
        if "classes_" not in model:
            return cls.of_one_class(encoder, score, **roles)
        order = slice(None) if model.get("order_") is None else model["order_"]
        stakes = None if model["stakes_"] is None else model["stakes_"][order]
        return cls(encoder, score, model["classes_"][order], probabilistic, stakes, **roles)

    @cached_property
    def by_label(self) -> np.ndarray:
        """The places of the sorted labels. Every output with a column for each has this order."""
        return self.classes.argsort(kind="stable")

    @property
    def positive(self) -> Any:
        """The event, to which a single score refers. None if there are many classes."""
        return self.classes.tolist()[1] if len(self.classes) == 2 else None

    def reading(
        self,
        missing: list[str] | None = None,
        decimal: str | None = None,
        date_order: str | None = None,
        years_from: int | None = None,
    ) -> Reading:
        """A fresh reading, in which training's words for a missing value still hold."""
        known = self.encoder.missing_words if isinstance(self.encoder, Encoder) else []
        return Reading([*known, *(missing or ())], decimal, date_order, years_from)

    def with_labels(self, rows: Rows, reading: Reading) -> Rows:
        """With the column `target`, which after cbind(events, others) the counts must give."""
        counts = getattr(self.encoder, "counts", None)
        return split_counts(counts, reading, rows) if counts else rows

    def weights(self, rows: Rows, reading: Reading) -> np.ndarray:
        """From the column that weighted the training rows. NaN where it has no number."""
        if self.weight is None or not (isinstance(rows, Table) and rows.matches(self.weight)):
            return np.broadcast_to(np.nan, len(rows))
        return numerals(rows.cells(self.weight), reading).values

    def scores(self, rows: Rows, reading: Reading) -> np.ndarray:
        """One score a row, or with many classes one for each."""
        return self.features_and_scores(rows, reading)[1]

    def features_and_scores(self, rows: Rows, reading: Reading) -> tuple[Any, np.ndarray]:
        rows, squares = split_off(rows, self.encoder, self.kernel_model, reading)
        features = self.encoder.transform(rows, reading)
        if self.kernel_model is not None:
            refuse_negative_features(self.kernel_model.kernel.name, features, self.encoder, rows)
        scores = self.scores_of(features)
        if squares is not None and (far := squares > 0).any():
            scores[far] = self._in_units(
                faded_scores(self.kernel_model, features[far], squares[far])
            )
        return features, scores

    def scores_of(self, features: Any) -> np.ndarray:
        if not features.shape[0]:
            return np.empty((0,) if len(self.classes) <= 2 else (0, len(self.classes)))
        return self._in_units(self.score_features(features))

    def _in_units(self, scores: np.ndarray) -> np.ndarray:
        if self.task == "regression":
            return self.target_column.offset + self.target_column.scale * scores
        return scores

    def coefficients(self, estimator: Any) -> np.ndarray:
        """A linear one's: a row for each name in `file_units`, and a column for each score."""
        coef = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else estimator.coef_
        values = self.encoder.file_units().in_file_units(estimator.intercept_, np.atleast_2d(coef))
        values *= self.target_column.scale
        values[0] += self.target_column.offset
        return values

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
        """The probability from which the event is predicted."""
        if not self.probabilistic or len(self.classes) != 2:
            return None
        return 0.5 if self.stakes is None else float(self.stakes[0] / self.stakes.sum())
