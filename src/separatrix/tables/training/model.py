"""What every model of a table does, whatever it predicts: read, encode, fit, and try itself out."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_array

from separatrix.data.partitioned.base import Parts
from separatrix.errors import NoFoldsError
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.inputs import sound
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.problems.kernels import FOR_COUNTS
from separatrix.tables.cells.frames import as_rows
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, NumberedRows, Rows, Table, listing
from separatrix.tables.columns.encoder import Encoder, NoFeaturesError
from separatrix.tables.columns.formula.parsing import Formula, parse_formula
from separatrix.tables.columns.formula.planning import plan_formula
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.labels import label_cells
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.planning import REPEATED, Roles, plan_columns
from separatrix.tables.columns.predictor import Predictor, line_of, refuse_negative_features
from separatrix.tables.columns.reasons import Explainer
from separatrix.tables.training.batches import gather_batches
from separatrix.tables.training.constraints import Constraints
from separatrix.tables.training.examples import Encoded, Examples, as_copies
from separatrix.tables.training.fit import is_logistic, is_tuner, is_unpenalised, takes_constraints
from separatrix.tables.training.gathering import (
    Aim,
    Origin,
    gather_examples,
    given_labels,
    with_groups,
)
from separatrix.tables.training.hold_out import (
    note_on_copies,
    score_trial,
    split_in_time,
    split_trial,
)
from separatrix.tables.training.left_side import reserving, with_left_side
from separatrix.tables.training.timeline import with_times

_MOST_WEIGHTS = 1 << 29

NAMES = rules.Rule(
    "a column's name or a list of names",
    lambda value: isinstance(value, Iterable) and all(isinstance(name, str) for name in value),
)
_NAME = rules.NONE | rules.Rule("a column's name", lambda value: isinstance(value, str))
COMMON_RULES = {
    "formula": rules.NONE | rules.Rule("text", lambda value: isinstance(value, str)),
    "text": NAMES,
    "categorical": NAMES,
    "numeric": NAMES,
    "drop": NAMES,
    "weight": _NAME,
    "group": _NAME,
    "time": _NAME,
    "complete_rows": rules.BOOLEAN,
    "scale": rules.BOOLEAN,
    "missing": rules.NONE | rules.Rule("a list of words", NAMES.accepts),
    "decimal": rules.one_of(None, ".", ","),
    "date_order": rules.one_of(None, "day-first", "month-first"),
    "years_from": rules.NONE
    | rules.number("a year, such as 1930", lambda year: 1000 <= year < 9900, Integral),
    "holdout": rules.number("a share from 0 to below 1", lambda value: 0 <= value < 1),
    "random_state": rules.SEED,
}


def _as_list(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class _Fit(NamedTuple):
    estimator: Any
    predictor: Predictor


class TableModel(BaseEstimator, ABC):
    """`TableClassifier` describes the parameters."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        formula: str | None = None,
        text: Any = (),
        categorical: Any = (),
        numeric: Any = (),
        drop: Any = (),
        weight: str | None = None,
        group: str | None = None,
        time: str | None = None,
        complete_rows: bool = False,
        scale: bool = True,
        missing: Any = None,
        decimal: str | None = None,
        date_order: str | None = None,
        years_from: int | None = None,
        holdout: float = 0.0,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.formula = formula
        self.text = text
        self.categorical = categorical
        self.numeric = numeric
        self.drop = drop
        self.weight = weight
        self.group = group
        self.time = time
        self.complete_rows = complete_rows
        self.scale = scale
        self.missing = missing
        self.decimal = decimal
        self.date_order = date_order
        self.years_from = years_from
        self.holdout = holdout
        self.random_state = random_state

    @abstractmethod
    def _template(self) -> Any:
        """The estimator, or the default one."""

    @abstractmethod
    def _fit_encoded(
        self, estimator: Any, encoded: Encoded, examples: Examples, is_trial: bool
    ) -> Predictor: ...

    @abstractmethod
    def _record(self, predictor: Predictor, examples: Examples, origin: Origin) -> None:
        """Set the fitted attributes that only this kind of model has."""

    @abstractmethod
    def _predictor(self) -> Predictor: ...

    def _constraints(self, rows: Rows) -> Constraints:
        """Only a classifier has any."""
        given = {role: _as_list(getattr(self, role, ())) for role in Constraints._fields}
        return Constraints.among(rows, given)

    def _takes_offsets(self) -> bool:
        return takes_constraints(self._template())

    def _fit_table(self, X: Any, y: Any, sample_weight: Any, aim: Aim) -> Self:
        if self.group is not None and self.time is not None:
            raise ValueError("Rows are held out by group or by time. Give only one of the two.")
        missing = None if self.missing is None else _as_list(self.missing)
        reading = Reading(missing, self.decimal, self.date_order, self.years_from)
        rows = X if isinstance(X, Parts) else as_rows(X)  # parts are the command line's batches
        formula = None if self.formula is None else parse_formula(self.formula)
        if formula and formula.offsets and not self._takes_offsets():
            raise ValueError(
                f"{formula.offsets[0].name} needs a logistic regression without Firth's "
                "correction, or a linear SVR at a given C. No other can hold a coefficient at 1."
            )
        if left := formula.left if formula else []:
            if len(left) == 2 and sample_weight is not None:
                raise ValueError("cbind(events, others) gives the weights, so it takes no others.")
            rows, y, aim = with_left_side(left, rows, y, aim, reading)
        gather = partial(self._gather, rows, y, sample_weight, left, reading)
        examples, origin = gather(aim)
        plan = self._plan(formula, examples, origin.reserved, reading)
        if self.complete_rows and isinstance(plan, Encoder):
            plan.parse(examples.rows, reading)  # settles the spelling for all batches
            examples, origin = gather(aim._replace(complete=plan))
        with all_or_nothing(self):
            self._fit_examples(plan, examples, origin, reading)
            for note in self.notes_:
                warnings.warn(note, UserWarning, stacklevel=3)
        return self

    def _gather(
        self, rows: Any, y: Any, sample_weight: Any, left: list[str], reading: Reading, aim: Aim
    ) -> tuple[Examples, Origin]:
        if isinstance(rows, Parts):
            examples, origin = gather_batches(rows, y, aim, reading, self.random_state)
        else:
            examples, origin = gather_examples(rows, y, sample_weight, aim, reading)
        origin = reserving(left, examples.rows, origin)
        if aim.positive is not None and len(examples.classes) > 2:
            labels = listing(sorted(examples.classes.tolist()))
            raise DataError(f"A positive label is one of two, and the labels are {labels}.")
        if self.group is not None:
            examples = with_groups(examples, self.group, origin.reserved, reading)
        if self.time is not None:
            examples = with_times(examples, self.time, origin.reserved, reading)
        return examples, origin

    def _fit_examples(
        self, plan: Any, examples: Examples, origin: Origin, reading: Reading
    ) -> None:
        self.estimator_, predictor = self._fit_rows(plan, examples, reading)
        self.encoder_, self.target_ = predictor.encoder, origin.target
        self._record(predictor, examples, origin)
        if isinstance(self.encoder_, NumberedEncoder):
            plan = self.encoder_  # for its base, which only the held-out rows may show
        self.held_out_ = self._trial(plan, examples, reading) if self.holdout else None
        on_copies = note_on_copies(self.held_out_, predictor.task)
        self.notes_ = origin.notes + self._notes(reading) + on_copies

    def _notes(self, reading: Reading) -> list[str]:
        notes = [
            f"Column {name!r} has years of two digits, which were read as from 1970 on. For "
            "earlier ones, give the first year that they could mean, as in --years-from 1900."
            for name in sorted(reading.short_years)
        ]
        repeated = [name for name, treatment in self.encoder_.describe() if REPEATED in treatment]
        is_at_random = self.group is None and self.time is None
        if repeated and is_at_random and (self.holdout or is_tuner(self.estimator_)):
            notes.append(
                f"Rows share an identifier in {listing(repeated)}. If such rows are alike, "
                "held-out figures flatter the model unless --group keeps them together."
            )
        return notes

    def _plan(
        self,
        formula: Formula | None,
        examples: Examples,
        reserved: dict[str, str],
        reading: Reading,
    ) -> Encoder | NumberedEncoder:
        roles = Roles(*(_as_list(getattr(self, role)) for role in Roles._fields))
        if isinstance(examples.rows, Table):
            table = examples.rows, roles, reserved, reading, examples.n_rows
            return plan_formula(formula, *table) if formula else Encoder(plan_columns(*table))
        if any(roles) or formula:
            raise DataError(
                "A LIBSVM file has no named columns to drop, to give a kind or to put in a formula."
            )
        return NumberedEncoder.planned(examples.rows)

    def _fit_rows(
        self, plan: Any, examples: Examples, reading: Reading, is_trial: bool = False
    ) -> _Fit:
        """Learn the preprocessing and the estimator from these rows alone."""
        estimator = clone(self._template())
        kernel = getattr(estimator, "kernel", None)
        scale = self.scale and kernel not in FOR_COUNTS
        lean, free = scale and is_logistic(estimator), self._constraints(examples.rows).unpenalised
        style = Style(scale, is_unpenalised(estimator), lean, frozenset(free))
        encoded = examples.encoded(plan, reading, style)
        refuse_negative_features(kernel, encoded.features, encoded.encoder, examples.rows)
        if (width := encoded.encoder.width) * len(examples.classes) > _MOST_WEIGHTS:
            raise DataError(
                f"{width:,} features for each of {len(examples.classes):,} classes are "
                f"more than the {_MOST_WEIGHTS:,} weights that a model may have."
            )
        return _Fit(estimator, self._fit_encoded(estimator, encoded, examples, is_trial))

    def _trial(self, plan: Any, examples: Examples, reading: Reading) -> dict[str, Any] | None:
        """Fit again without some rows, and score those. None if there are too few for that."""
        examples = examples.for_trial()
        if examples.times is None:
            training, held = split_trial(examples, self.holdout, self.random_state)
        else:
            training, held = split_in_time(examples, examples.times, self.holdout)
        if not len(held.rows) or len(training.classes) < min(2, len(examples.classes)):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # the model's own fit has given them
                predictor = self._fit_rows(plan, training, reading, is_trial=True).predictor
        except (NoFeaturesError, NoFoldsError):
            return None
        figures = score_trial(predictor, plan, training, held, reading)
        if held.times is not None:
            figures["from"] = str(label_cells(held.rows, self.time)[int(held.times.argmin())])
        return figures

    def _reading(self, predictor: Predictor) -> Reading:
        reading = predictor.reading(years_from=self.years_from)
        reading.usual_decimal = self.decimal
        return reading

    def _rows(self, X: Any) -> Rows:
        """A model of a LIBSVM file takes the matrix of one, as `load_svmlight_file` gives it."""
        if isinstance(self.encoder_, NumberedEncoder) and not isinstance(X, NumberedRows):
            return self.encoder_.rows_of(
                check_array(sound(X), accept_sparse="csr", dtype=np.float64)
            )
        return as_rows(X)

    def _labelled(self, X: Any, y: Any) -> tuple[Rows, pl.Series]:
        """`y` is the labels or targets, the name of their column, or None for training's."""
        rows, predictor = self._rows(X), self._predictor()
        if y is None:
            rows = predictor.with_labels(rows, self._reading(predictor))
        if y is None or isinstance(y, str):
            return rows, label_cells(rows, y or self.target_)
        return rows, given_labels(y, len(rows))[0]

    def _scores(self, X: Any, reading: Reading | None = None) -> np.ndarray:
        predictor = self._predictor()
        reading = reading or self._reading(predictor)
        scores = predictor.scores(self._rows(X), reading)
        for note in reading.notes():
            warnings.warn(note, UserWarning, stacklevel=3)
        return scores

    def _score_weights(self, rows: Rows, known: np.ndarray, sample_weight: Any) -> np.ndarray:
        """0 for a row whose label is not `known`. Counts in the `weight` column multiply them."""
        predictor = self._predictor()
        weights = known * np.asarray(1 if sample_weight is None else sample_weight, float)
        in_column = predictor.weights(rows, self._reading(predictor))
        if (copies := as_copies(in_column[known])) is not None:
            weights[known] *= copies
        if not weights.any():
            raise DataError("No row has a label and a weight above zero, so none can be scored.")
        return weights

    def reasons(self, X: Any, n: int = 3) -> np.ndarray:
        """The `n` terms of a linear model that push each row most toward its prediction.

        They are names such as "income" or "home=rents", in an array of shape (n_rows, n), with the
        strongest first. Where fewer terms push that way, the rest are None.
        """
        if not rules.POSITIVE_COUNT.accepts(n):
            raise ValueError(f"n must be a whole number of at least 1. Got {n!r}.")
        explainer, scored = self._explained(X)
        return np.array([*explainer.terms, None], object)[explainer.reasons(*scored, n)]

    def contributions(self, X: Any) -> dict[str, np.ndarray]:
        """What each column adds to each row's score in a linear model, after a "(baseline)".

        They add up to `decision_function`, to the predicted class's if there are many, or to a
        regression's prediction. Numbers and categories count from their mean effect in training.
        """
        explainer, scored = self._explained(X)
        parts, baseline = explainer.contributions(*scored)
        by_column, name = explainer.by_column(parts), "(baseline)"
        while name in by_column:
            name = f"({name})"
        return {name: baseline} | by_column

    def _explained(self, X: Any) -> tuple[Explainer, tuple[Rows, Reading, np.ndarray]]:
        predictor = replace(self._predictor(), line=line_of(self.estimator_))
        explainer, rows, reading = Explainer.of(predictor), self._rows(X), self._reading(predictor)
        return explainer, (rows, reading, self._scores(rows, reading))

    def features(self, X: Any) -> Any:
        """The matrix that `estimator_` sees. `get_feature_names_out` names its columns."""
        predictor = self._predictor()
        return predictor.encoder.transform(self._rows(X), self._reading(predictor))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self._predictor().encoder.features(), dtype=object)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not isinstance(encoder := self.encoder_, Encoder):
            raise AttributeError("A LIBSVM file's columns have no names.")
        return np.array([column.name for column in encoder.columns], dtype=object)

    @property
    def n_features_in_(self) -> int:
        encoder = self.encoder_
        return len(encoder.columns) if isinstance(encoder, Encoder) else encoder.width

    @property
    def certificate_(self) -> Any:
        return self.estimator_.certificate_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
