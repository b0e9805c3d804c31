"""A classifier that trains from a data frame, exactly as the command line does from a file."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

import separatrix
from separatrix.estimators.linear.statistics.profiles import profiling
from separatrix.estimators.validation import parameters as rules
from separatrix.estimators.validation.feature_names import naming_separated_features
from separatrix.models.scores import log_probabilities, probabilities
from separatrix.tables.cells.levels import positions
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.labels import NO_LABEL, match_labels
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.constraints import Constraints, refuse_settings_on_features
from separatrix.tables.training.examples import Encoded, Examples
from separatrix.tables.training.fit import fit_classifier, takes_constraints
from separatrix.tables.training.gathering import Aim, Origin
from separatrix.tables.training.model import COMMON_RULES, NAMES, TableModel
from separatrix.tables.training.stakes import class_stakes

_RULES = COMMON_RULES | {
    "estimator": rules.NONE
    | rules.Rule("a classifier with decision_function", lambda v: hasattr(v, "decision_function")),
    "positive": rules.Rule("a label", lambda value: value is None or np.isscalar(value)),
    "balance": rules.BOOLEAN,
    "costs": rules.NONE | rules.Rule("a dict", lambda value: isinstance(value, dict)),
    **dict.fromkeys(Constraints._fields, NAMES),
}


class TableClassifier(ClassifierMixin, TableModel):
    """Turns a data frame's columns into features, and fits a classifier to them.

    Numbers and dates are standardised, missing values are filled and flagged, categories become
    indicators, and identifiers are left out. Scoring matches the columns by name.

    Parameters
    ----------
    estimator : classifier, default=LogisticRegression()
    formula : str, optional
        The label and the terms, as in "low ~ smoke * age + C(race, 'white') + spline(lwt, 4)".
    text, categorical, numeric, drop : str or list of str
        Columns to use as TF-IDF, as categories, as numbers, or not at all.
    weight : str, optional
        The column of sample weights. Whole numbers are counts: a row stands for that many.
    group : str, optional
        A column whose rows stay together when some are held out, in the trial and in tuning.
    time : str, optional
        A column of dates or numbers. The trial holds out the latest rows, and each fold of a tuner
        is fitted on earlier rows than it is scored on.
    complete_rows : bool, default=False
        Fit only on the rows that have a value in every column used.
    scale : bool, default=True
        Whether to standardise numbers and dates. For "chi2" and "intersection" they never are.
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
    increasing, decreasing : str or list of str
        In a logistic regression of two classes, columns whose effect on the event can't be below
        0, or above it. Each is a number, a date, or a category of two levels.
    unpenalised : str or list of str
        In a logistic regression, columns whose coefficients the penalty leaves alone.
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
        The columns seen in `fit`, but for those of the labels, weights, groups and times.
    target_ : str or None
        The label column's name.
    certificate_ : that of `estimator_`, on the features
    at_bound_ : list of str
        The increasing and decreasing columns whose effect came to 0.
    threshold_ : float or None
        The probability from which the event is predicted.
    held_out_ : dict or None
        The trial's "accuracy" and "balanced_accuracy", on "rows" rows, after "trained_on" others.
        Of those rows, "copies" had one among the others; "accuracy_without_copies" is of the rest.
        With `time`, "from" is the earliest held-out one.
    notes_ : list of str
        What the user should know about the training rows, such as those without a label.
    """

    order_: np.ndarray | None = None  # for models in format 1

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
        positive: Any = None,
        balance: bool = False,
        costs: dict[Any, float] | None = None,
        increasing: Any = (),
        decreasing: Any = (),
        unpenalised: Any = (),
        holdout: float = 0.0,
        random_state: Any = 0,
    ) -> None:
        super().__init__(
            estimator,
            formula=formula,
            text=text,
            categorical=categorical,
            numeric=numeric,
            drop=drop,
            weight=weight,
            group=group,
            time=time,
            complete_rows=complete_rows,
            scale=scale,
            missing=missing,
            decimal=decimal,
            date_order=date_order,
            years_from=years_from,
            holdout=holdout,
            random_state=random_state,
        )
        self.positive = positive
        self.balance = balance
        self.costs = costs
        self.increasing = increasing
        self.decreasing = decreasing
        self.unpenalised = unpenalised

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`X` is a pandas or Polars frame. `y` is the labels, or the name of their column."""
        rules.check_parameters(self, _RULES)
        refuse_settings_on_features(estimator := self._template())
        for role in () if takes_constraints(estimator) else Constraints._fields:
            if len(getattr(self, role)):
                raise ValueError(
                    f"{role} needs separatrix's logistic regression, without Firth's correction."
                )
        return self._fit_table(
            X, y, sample_weight, Aim("classification", self.weight, self.positive)
        )

    def _template(self) -> Any:
        return separatrix.LogisticRegression() if self.estimator is None else self.estimator

    def _fit_encoded(
        self, estimator: Any, encoded: Encoded, examples: Examples, is_trial: bool
    ) -> Predictor:
        encoder, probabilistic = encoded.encoder, hasattr(estimator, "predict_proba")
        stakes = class_stakes(examples, self.balance, self._costs(examples, is_trial))
        in_fit, stakes = (None, stakes) if probabilistic else (stakes, None)
        constraints = self._constraints(examples.rows)
        if not is_trial:
            constraints.check(encoder, examples.classes)
        estimator.set_params(**constraints.on_features(encoder))
        terms = None  # Firth's intervals must be traced now, for the terms that `summary` shows
        if getattr(estimator, "firth", False):
            terms = encoder.file_units().matrix[: 0 if is_trial else None]
        with naming_separated_features(estimator, encoder.features), profiling(terms):
            fit_classifier(estimator, encoded, examples, in_fit, self.random_state)
        scorer = estimator.decision_function
        return Predictor(encoder, scorer, examples.classes, probabilistic, stakes)

    def _costs(self, examples: Examples, is_trial: bool) -> dict[Any, float] | None:
        """A trial on the earlier rows may lack a class."""
        if not (is_trial and self.costs):
            return self.costs
        places = positions(list(map(str, self.costs)), list(map(str, examples.classes.tolist())))
        return dict(cost for cost, k in zip(self.costs.items(), places, strict=True) if k >= 0)

    def _record(self, predictor: Predictor, examples: Examples, origin: Origin) -> None:
        places, stakes = predictor.by_label, predictor.stakes
        self.classes_, self.class_counts_ = predictor.classes[places], examples.counts()[places]
        is_chosen = origin.order.of_type or self.positive is not None
        self.order_ = places.argsort() if is_chosen else None
        self.probabilistic_ = predictor.probabilistic
        self.at_bound_ = self._constraints(examples.rows).at_bound(self.encoder_, self.estimator_)
        self.stakes_ = None if stakes is None else stakes[places]

    def _predictor(self) -> Predictor:
        check_is_fitted(self)
        scorer = self.estimator_.decision_function
        return Predictor.of_table(vars(self), scorer, self.probabilistic_)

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

    def contributions(self, X: Any) -> dict[str, np.ndarray]:
        parts = super().contributions(X)
        if len(self.classes_) > 2:
            return parts
        return {name: self._by_label(part) for name, part in parts.items()}

    def _gives_probabilities(self) -> bool:
        return hasattr(self._template(), "predict_proba")

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> np.ndarray:
        return probabilities(self._by_label(self._scores(X)))

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_probabilities(self._by_label(self._scores(X)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label. `y` may be the name of a column.

        If `X` has the `weight` column and it holds counts, each row counts that many times.
        """
        predictor, (rows, cells) = self._predictor(), self._labelled(X, y)
        truth = match_labels(cells, predictor.classes, self._reading(predictor))
        right = predictor.decide(self._scores(rows)) == truth
        weights = self._score_weights(rows, truth != NO_LABEL, sample_weight)
        return float(np.average(right, weights=weights))

    def coefficients(self) -> dict[str, Any]:
        """A linear model's coefficients in the data's own units, by term.

        A category's are against its first level. With two classes they favour the event, and with
        many each is an array in the order of `classes_`.
        """
        predictor = self._predictor()
        units, values = predictor.encoder.file_units(), predictor.coefficients(self.estimator_)
        if values.shape[1] > 1 and not hasattr(self.estimator_, "n_support_"):  # not by pairs
            values = self._by_label(values)
        by_term = values[:, 0].tolist() if values.shape[1] == 1 else values
        return dict(zip(units.names, by_term, strict=True))

    @available_if(lambda self: hasattr(self._template(), "summary"))
    def summary(self, *, alpha: float = 0.05, robust: bool = False) -> Any:
        """`LogisticRegression.summary`, with the terms and units of `coefficients`."""
        from separatrix.estimators.linear.statistics.summarising import Terms, summarise

        encoder = self._predictor().encoder
        by_term = encoder.effects_by_term() if isinstance(encoder, Encoder) else {}
        terms = Terms(*encoder.file_units(), encoder.features(), by_term)
        return summarise(self.estimator_, terms, alpha, robust)

    @property
    def positive_(self) -> Any:
        return self._predictor().positive

    @property
    def threshold_(self) -> float | None:
        return self._predictor().threshold
