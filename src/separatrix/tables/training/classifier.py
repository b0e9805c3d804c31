"""A classifier that trains from a data frame, exactly as the command line does from a file."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_array, check_is_fitted

import separatrix
from separatrix.data.partitioned.base import Parts
from separatrix.errors import NoFoldsError
from separatrix.estimators.linear.statistics.profiles import profiling
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.feature_names import naming_separated_features
from separatrix.estimators.validation.inputs import sound
from separatrix.estimators.validation.rollback import all_or_nothing
from separatrix.models.scores import log_probabilities, probabilities
from separatrix.tables.cells.frames import as_rows
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, NumberedRows, Rows, Table, listing
from separatrix.tables.columns.encoder import Encoder, NoFeaturesError
from separatrix.tables.columns.kinds import Style
from separatrix.tables.columns.labels import NO_LABEL, label_cells, match_labels
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.planning import REPEATED, Roles, plan_columns
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.batches import gather_batches
from separatrix.tables.training.examples import (
    Examples,
    Origin,
    as_copies,
    class_stakes,
    gather_examples,
    given_labels,
    with_groups,
)
from separatrix.tables.training.fit import fit_classifier, is_tuner, is_unpenalised
from separatrix.tables.training.hold_out import note_on_copies, score_trial, split_trial

_MOST_WEIGHTS = 1 << 29

_NAMES = rules.Rule(
    "a column's name or a list of names",
    lambda value: isinstance(value, Iterable) and all(isinstance(name, str) for name in value),
)
_NAME = rules.NONE | rules.Rule("a column's name", lambda value: isinstance(value, str))
_RULES = {
    "estimator": rules.NONE
    | rules.Rule("a classifier with decision_function", lambda v: hasattr(v, "decision_function")),
    "text": _NAMES,
    "categorical": _NAMES,
    "numeric": _NAMES,
    "drop": _NAMES,
    "weight": _NAME,
    "group": _NAME,
    "scale": rules.BOOLEAN,
    "missing": rules.NONE | rules.Rule("a list of words", _NAMES.accepts),
    "decimal": rules.one_of(None, ".", ","),
    "date_order": rules.one_of(None, "day-first", "month-first"),
    "years_from": rules.NONE
    | rules.number("a year, such as 1930", lambda year: 1000 <= year < 9900, Integral),
    "positive": rules.Rule("a label", lambda value: value is None or np.isscalar(value)),
    "balance": rules.BOOLEAN,
    "costs": rules.NONE | rules.Rule("a dict", lambda value: isinstance(value, dict)),
    "holdout": rules.number("a share from 0 to below 1", lambda value: 0 <= value < 1),
    "random_state": rules.SEED,
}


def _as_list(names: Any) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class _Fit(NamedTuple):
    estimator: Any
    predictor: Predictor


class TableClassifier(ClassifierMixin, BaseEstimator):
    """Turns a data frame's columns into features, and fits a classifier to them.

    Numbers and dates are standardised, missing values are filled and flagged, categories become
    indicators, and identifiers are left out. Scoring matches the columns by name.

    Parameters
    ----------
    estimator : classifier, default=LogisticRegression()
    text, categorical, numeric, drop : str or list of str
        Columns to use as TF-IDF, as categories, as numbers, or not at all.
    weight : str, optional
        The column of sample weights. Whole numbers are counts: a row stands for that many.
    group : str, optional
        A column whose rows stay together when some are held out, in the trial and in tuning.
    scale : bool, default=True
        Whether to standardise numbers and dates.
    missing : list of str, optional
        The cells that stand for no value, in place of NA, N/A, NaN, null and "?".
    decimal : {".", ","}, optional
    date_order : {"day-first", "month-first"}, optional
        For text cells such as 1,234 and 01/02/2024, where the data doesn't show their meaning.
    years_from : int, optional
        A year of two digits is one of the hundred from this one on.
    positive : label, optional
        Which of two classes is the event, to which coefficients, odds ratios and the threshold
        refer. By default, the last in the order of a Categorical or Enum, or else in sorted order.
    balance : bool, default=False
        Let each class count as much as any other in the decision.
    costs : dict, optional
        What it costs to misclassify a row of each class; 1 for a class that is not named.
        With a model that gives probabilities, `balance` and `costs` move the threshold and leave
        the probabilities alone. With any other, they weight the classes in the fit.
    holdout : float, default=0
        The share of rows on which to measure a trial fit. The model itself uses all rows.
    random_state : int, default=0
        Chooses the held-out rows, and the folds of a tuner whose `cv` is a number or None.

    Attributes
    ----------
    estimator_ : the fitted classifier
    encoder_ : the preprocessing; `describe()` says what became of each column
    classes_, class_counts_ : ndarray of shape (n_classes,)
        Sorted, as are the columns of `predict_proba` and `decision_function`, whatever the event.
    positive_ : label or None
        The event, if there are two classes.
    order_ : ndarray or None
        The places in `classes_` from the reference to the event, if `positive` or y gave an order.
    feature_names_in_, n_features_in_
        The columns seen in `fit`, but for those of the labels, weights and groups.
    target_ : str or None
        The label column's name.
    certificate_ : that of `estimator_`, on the features
    threshold_ : float or None
        The probability from which the event is predicted.
    held_out_ : dict or None
        The trial's "accuracy" and "balanced_accuracy", on "rows" rows, after "trained_on" others.
        Of those rows, "copies" had one among the others; "accuracy_without_copies" is of the rest.
    notes_ : list of str
        What the user should know about the training rows, such as those without a label.
    """

    order_: np.ndarray | None = None  # for models in format 1

    def __init__(
        self,
        estimator: Any = None,
        *,
        text: Any = (),
        categorical: Any = (),
        numeric: Any = (),
        drop: Any = (),
        weight: str | None = None,
        group: str | None = None,
        scale: bool = True,
        missing: Any = None,
        decimal: str | None = None,
        date_order: str | None = None,
        years_from: int | None = None,
        positive: Any = None,
        balance: bool = False,
        costs: dict[Any, float] | None = None,
        holdout: float = 0.0,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.text = text
        self.categorical = categorical
        self.numeric = numeric
        self.drop = drop
        self.weight = weight
        self.group = group
        self.scale = scale
        self.missing = missing
        self.decimal = decimal
        self.date_order = date_order
        self.years_from = years_from
        self.positive = positive
        self.balance = balance
        self.costs = costs
        self.holdout = holdout
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`X` is a pandas or Polars frame. `y` is the labels, or the name of their column."""
        rules.check_parameters(self, _RULES)
        missing = None if self.missing is None else _as_list(self.missing)
        reading = Reading(missing, self.decimal, self.date_order, self.years_from)
        roles = self.weight, self.positive
        if isinstance(X, Parts):  # a table's batches, from the command line
            examples, origin = gather_batches(X, y, *roles, reading, self.random_state)
        else:
            examples, origin = gather_examples(as_rows(X), y, sample_weight, *roles, reading)
        if self.positive is not None and len(examples.classes) > 2:
            labels = listing(sorted(examples.classes.tolist()))
            raise DataError(f"A positive label is one of two, and the labels are {labels}.")
        if self.group is not None:
            examples = with_groups(examples, self.group, origin.reserved, reading)
        with all_or_nothing(self):
            self._fit_examples(examples, origin, reading)
            for note in self.notes_:
                warnings.warn(note, UserWarning, stacklevel=2)
        return self

    def _fit_examples(self, examples: Examples, origin: Origin, reading: Reading) -> None:
        plan = self._plan(examples, origin.reserved, reading)
        self.estimator_, predictor = self._fit_rows(plan, examples, reading)
        places, stakes = predictor.by_label, predictor.stakes
        self.classes_, self.class_counts_ = predictor.classes[places], examples.counts()[places]
        is_chosen = origin.order.of_type or self.positive is not None
        self.order_ = places.argsort() if is_chosen else None
        self.encoder_, self.probabilistic_ = predictor.encoder, predictor.probabilistic
        self.stakes_, self.target_ = None if stakes is None else stakes[places], origin.target
        if isinstance(self.encoder_, NumberedEncoder):
            plan = self.encoder_  # for its base, which only the held-out rows may show
        self.held_out_ = self._trial(plan, examples, reading) if self.holdout else None
        self.notes_ = origin.notes + self._notes(reading) + note_on_copies(self.held_out_)

    def _notes(self, reading: Reading) -> list[str]:
        notes = [
            f"Column {name!r} has years of two digits, which were read as from 1970 on. For "
            "earlier ones, give the first year that they could mean, as in --years-from 1900."
            for name in sorted(reading.short_years)
        ]
        repeated = [name for name, treatment in self.encoder_.describe() if REPEATED in treatment]
        if repeated and self.group is None and (self.holdout or is_tuner(self.estimator_)):
            notes.append(
                f"Rows share an identifier in {listing(repeated)}. If such rows are alike, "
                "held-out figures flatter the model unless --group keeps them together."
            )
        return notes

    def _plan(
        self, examples: Examples, reserved: dict[str, str], reading: Reading
    ) -> Encoder | NumberedEncoder:
        roles = Roles(*(_as_list(getattr(self, role)) for role in Roles._fields))
        if isinstance(examples.rows, Table):
            return Encoder(plan_columns(examples.rows, roles, reserved, reading, examples.n_rows))
        if any(roles):
            raise DataError("A LIBSVM file has no named columns to drop or to give a kind.")
        return NumberedEncoder.planned(examples.rows)

    def _fit_rows(
        self, plan: Any, examples: Examples, reading: Reading, is_trial: bool = False
    ) -> _Fit:
        """Learn the preprocessing, the stakes and the classifier from these rows alone."""
        estimator = clone(self._template())
        style = Style(self.scale, drop_reference=is_unpenalised(estimator))
        encoder, features = examples.encoded(plan, reading, style)
        if encoder.width * len(examples.classes) > _MOST_WEIGHTS:
            raise DataError(
                f"{encoder.width:,} features for each of {len(examples.classes):,} classes are "
                f"more than the {_MOST_WEIGHTS:,} weights that a model may have."
            )
        probabilistic = hasattr(estimator, "predict_proba")
        stakes = class_stakes(examples, self.balance, self.costs)
        in_fit, stakes = (None, stakes) if probabilistic else (stakes, None)
        terms = None  # Firth's intervals must be traced now, for the terms that `summary` shows
        if getattr(estimator, "firth", False):
            terms = encoder.file_units().matrix[: 0 if is_trial else None]
        with naming_separated_features(estimator, encoder.features), profiling(terms):
            fit_classifier(estimator, features, examples, in_fit, self.random_state)
        scorer = estimator.decision_function
        return _Fit(estimator, Predictor(encoder, scorer, examples.classes, probabilistic, stakes))

    def _template(self) -> Any:
        return separatrix.LogisticRegression() if self.estimator is None else self.estimator

    def _trial(self, plan: Any, examples: Examples, reading: Reading) -> dict[str, Any] | None:
        """Fit again without some rows, and score those. None if there are too few for that."""
        training, held = split_trial(examples.for_trial(), self.holdout, self.random_state)
        if not len(held.rows):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # the model's own fit has given them
                predictor = self._fit_rows(plan, training, reading, is_trial=True).predictor
        except (NoFeaturesError, NoFoldsError):
            return None
        return score_trial(predictor, plan, training, held, reading)

    def _predictor(self) -> Predictor:
        check_is_fitted(self)
        scorer = self.estimator_.decision_function
        return Predictor.of_table(vars(self), scorer, self.probabilistic_)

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

    def _scores(self, X: Any) -> np.ndarray:
        predictor = self._predictor()
        reading = self._reading(predictor)
        scores = predictor.scores(self._rows(X), reading)
        for note in reading.notes():
            warnings.warn(note, UserWarning, stacklevel=3)
        return scores

    def predict(self, X: Any) -> np.ndarray:
        predictor = self._predictor()
        return predictor.classes[predictor.decide(self._scores(X))]

    def decision_function(self, X: Any) -> np.ndarray:
        """The scores, moved by any `balance` and `costs`, so that the top one is the label.

        A single score favours `classes_[1]`, whatever the event, as scikit-learn's scorers assume.
        """
        return self._by_label(self._predictor().decision_scores(self._scores(X)))

    def _by_label(self, scores: np.ndarray) -> np.ndarray:
        if self.order_ is None:
            return scores
        if scores.ndim == 1:
            return scores if self.order_[0] == 0 else -scores
        return scores[:, self.order_.argsort()]

    def _gives_probabilities(self) -> bool:
        return hasattr(self._template(), "predict_proba")

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self._by_label(self._scores(X)))

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_probabilities(self._by_label(self._scores(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. `y` may be the name of a column.

        If `X` has the `weight` column and it holds counts, each row counts that many times.
        """
        predictor, rows = self._predictor(), self._rows(X)
        cells = label_cells(rows, y) if isinstance(y, str) else given_labels(y, len(rows))[0]
        truth = match_labels(cells, predictor.classes, reading := self._reading(predictor))
        right = predictor.decide(self._scores(rows)) == truth
        weights = (truth != NO_LABEL) * np.asarray(
            1 if sample_weight is None else sample_weight, float
        )
        if (copies := as_copies(predictor.weights(rows, reading)[truth != NO_LABEL])) is not None:
            weights[truth != NO_LABEL] *= copies
        if not weights.any():
            raise DataError("No row has a label and a weight above zero, so none can be scored.")
        return float(np.average(right, weights=weights))

    def features(self, X: Any) -> Any:
        """The matrix that `estimator_` sees. `get_feature_names_out` names its columns."""
        predictor = self._predictor()
        return predictor.encoder.transform(self._rows(X), self._reading(predictor))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(self._predictor().encoder.features(), dtype=object)

    def coefficients(self) -> dict[str, Any]:
        """A linear model's coefficients in the data's own units, by term.

        A category's are against its first level. With two classes they favour the event, and with
        many each is an array in the order of `classes_`.
        """
        units = self._predictor().encoder.file_units()
        values = units.in_file_units(self.estimator_.intercept_, self.estimator_.coef_)
        if values.shape[1] > 1 and not hasattr(self.estimator_, "n_support_"):  # not by pairs
            values = self._by_label(values)
        by_term = values[:, 0].tolist() if values.shape[1] == 1 else values
        return dict(zip(units.names, by_term, strict=True))

    @available_if(lambda self: hasattr(self._template(), "summary"))
    def summary(self, *, alpha: float = 0.05, robust: bool = False) -> Any:
        """`LogisticRegression.summary`, with the terms and units of `coefficients`."""
        from separatrix.estimators.linear.statistics.summarising import Terms, summarise

        encoder = self._predictor().encoder
        return summarise(
            self.estimator_, Terms(*encoder.file_units(), encoder.features()), alpha, robust
        )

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

    @property
    def positive_(self) -> Any:
        return self._predictor().positive

    @property
    def threshold_(self) -> float | None:
        return self._predictor().threshold

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags
