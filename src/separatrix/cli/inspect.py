"""separatrix inspect, and the description of a model that train prints too."""

from argparse import Namespace
from copy import copy
from importlib import import_module
from typing import Any

import numpy as np

from separatrix.cli.terminal import certificate_in_words, note, say, say_beside, say_table
from separatrix.io.model_file.predictors import predictor_of
from separatrix.io.model_file.saving import load_own
from separatrix.io.model_file.scalers import is_pipeline
from separatrix.io.model_file.values import Saved
from separatrix.models.estimates import Estimates
from separatrix.models.summary import MOST_LINES
from separatrix.tables.cells.table import counted
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.training.constraints import ON_FEATURES, Constraints
from separatrix.tables.training.hold_out import HEADLINES
from separatrix.tables.training.residuals import amount, error_in_words

_MOST_LINES, _LONGEST_ALIGNED_NAME = 40, 30
_TRIAL_TITLES = {
    "classification": "Held-out accuracy",
    "regression": "Held-out R²",
    "one class": "Held-out outliers",
}


def run(arguments: Namespace) -> None:
    whole = load_own(arguments.model)
    model = getattr(whole, "table_", whole)  # a scene's
    if arguments.robust and not hasattr(_estimator(model), "summary"):
        raise ValueError("--robust needs a logistic model, as only those have standard errors.")
    if model is whole:
        describe(model, everything=arguments.all)
    else:
        import_module("separatrix.cli.scenes").describe(whole)
    for remark in getattr(whole, "notes_", ()):
        note(f"In training: {remark}")
    inference = getattr(_estimator(model), "inference_", None)
    if isinstance(inference, Estimates):
        if is_pipeline(model):
            note("The coefficients are those of the scaled columns.")
        summary = (model[-1] if is_pipeline(model) else model).summary(robust=arguments.robust)
        for line in ["", *summary.to_text(None if arguments.all else MOST_LINES).split("\n")]:
            say(line)
    elif hasattr(_estimator(model), "coef_"):
        _say_coefficients(model, arguments.all)
        if inference is not None:
            from separatrix.estimators.linear.statistics.summarising import REMARKS

            note(REMARKS[inference])


def _estimator(model: Any) -> Any:
    if is_pipeline(model):
        return model[-1]
    return model.estimator_ if hasattr(model, "encoder_") else model


def describe(model: Any, everything: bool = False) -> None:
    if hasattr(model, "encoder_"):
        roles = {model.weight: "the rows' weights", model.group: "the rows' groups"}
        roles[model.time] = "the rows' times"
        reserved = [(name, role) for name, role in roles.items() if name is not None]
        if _predictor(model).task == "one class" and model.target_:
            reserved.append((model.target_, "left out: the labels, which only evaluate uses"))
        _say_columns(model.encoder_, reserved, everything)
    for name, value in facts_about(model):
        say_beside(f"{name + ':':<19}", value)


def facts_about(model: Any) -> list[tuple[str, str]]:
    estimator = _estimator(model)
    facts = [("Model", _as_stated(model)), *_what_is_predicted(model)]
    if formula := getattr(model, "formula", None):
        facts.append(("Formula", formula.replace(", ", ",")))  # or a line could end in a call
    facts.append(("Features", f"{estimator.n_features_in_:,}"))
    n_support = getattr(estimator, "n_support_vectors_", len(getattr(estimator, "support_", ())))
    if n_support:
        facts.append(("Support vectors", f"{n_support:,}"))
        if np.size(getattr(estimator, "margin_", ())) == 1:
            facts.append(("Margin", f"{np.ravel(estimator.margin_)[0]:.6g}"))
    if hasattr(estimator, "cv_results_"):
        facts.append(("Tuning", _tuning(estimator)))
    if is_pipeline(model):
        facts.append(("Scaling", ", then ".join(repr(step) for _, step in model.steps[:-1])))
    if hasattr(model, "encoder_"):
        facts += _constraints(model) + _decisions(model) + _held_out(model)
    if hasattr(estimator, "n_rounds_"):
        sent = f", which exchanged {estimator.n_bytes_:,} bytes" if estimator.n_bytes_ else ""
        facts.append(("Rounds", f"{estimator.n_rounds_:,} over the rows{sent}"))
    if hasattr(estimator, "certificate_"):
        facts.append(("Certificate", certificate_in_words(estimator.certificate_)))
    else:
        curve = estimator.loss_curve_
        facts.append(("Loss", f"{curve[-1]:.6g} after {counted(len(curve), 'epoch')}"))
    return facts


def _as_stated(model: Any) -> str:
    """Without the bounds and factors that a table's constraints became."""
    estimator = copy(_estimator(model))
    if hasattr(model, "encoder_"):
        estimator.set_params(**dict.fromkeys(estimator.get_params().keys() & ON_FEATURES))
    return " ".join(repr(estimator).split())


def _constraints(model: Any) -> list[tuple[str, str]]:
    facts = []
    for role in Constraints._fields:
        if len(names := getattr(model, role, ())):
            facts.append((role.title(), names if isinstance(names, str) else ", ".join(names)))
    if held := getattr(model, "at_bound_", None):
        facts.append(("At the bound", f"{', '.join(held)} (held at 0, so without effect)"))
    return facts


def _what_is_predicted(model: Any) -> list[tuple[str, str]]:
    if hasattr(model, "target_column_"):
        return _target(model)
    if not hasattr(model, "classes_"):
        return _outliers(model) if hasattr(model, "fit_predict") else []
    facts = [("Classes", _classes(model))]
    if len(model.classes_) == 2:
        other, event = _ordered_classes(model)
        facts.append(("Positive label", f"{event} (scores and odds are for it, against {other})"))
    return facts


def _target(model: Any) -> list[tuple[str, str]]:
    column, estimator = model.target_column_, model.estimator_
    words = "{}, {} to {} in {}".format(
        column.name, *map(amount, column.span), counted(model.n_rows_, "row")
    )
    words += " (85% is 0.85)" * (column.unit == "%")
    if model.scale:
        words += f"; standardised by its mean, {amount(column.offset)}, and its standard deviation"
        words += f", {amount(column.scale)}"
    facts = [("Target", words)]
    if epsilon := getattr(estimator, "epsilon_", getattr(estimator, "epsilon", 0)):
        facts.append(("Tube", f"errors up to {amount(epsilon * column.scale)} cost nothing"))
    return facts


def _outliers(model: Any) -> list[tuple[str, str]]:
    rows = counted(model.n_rows_, "training row") if hasattr(model, "n_rows_") else "training rows"
    share = f"at most {100 * _estimator(model).nu:.4g}% of the {rows}"
    return [("Outliers", f"{share}; an outlier's prediction is -1, and its score is below 0")]


def _predictor(model: Any) -> Predictor:
    return model._predictor() if hasattr(model, "encoder_") else predictor_of(Saved.of(model))


def _ordered_classes(model: Any) -> list[Any]:
    """From the reference to the event."""
    order = getattr(model, "order_", None)
    return (model.classes_ if order is None else model.classes_[order]).tolist()


def _say_columns(encoder: Any, reserved: list[tuple[str, str]], everything: bool) -> None:
    """In a wide table, columns that were treated alike share a line, without their figures."""
    columns = [*encoder.describe(figures=True), *reserved]
    if len(columns) > _MOST_LINES and not everything:
        alike: dict[str, list[str]] = {}
        for name, treatment in [*encoder.describe(), *reserved]:
            alike.setdefault(treatment, []).append(name)
        in_full, columns = dict(columns), []
        for treatment, names in alike.items():
            if len(names) > 3 and not treatment.startswith("left out"):
                names = [f"{names[0]} and {len(names) - 1:,} more"]
            columns += [(name, in_full.get(name, treatment)) for name in names]
    say("Columns:")
    width = min(max(len(name) for name, _ in columns), _LONGEST_ALIGNED_NAME)
    for name, treatment in columns:
        say_beside(f"  {name:<{width}}  ", treatment)


def _classes(model: Any) -> str:
    labels = list(map(str, model.classes_.tolist()))
    if hasattr(model, "class_counts_"):
        counts = model.class_counts_.tolist()
        labels = [f"{label} ({count:,})" for label, count in zip(labels, counts, strict=True)]
    more = f" and {len(labels) - 30} more" if len(labels) > 30 else ""
    return ", ".join(labels[:30]) + more


def _tuning(tuner: Any) -> str:
    chosen = ", ".join(f"{name}={value:.4g}" for name, value in tuner.best_params_.items())
    scoring = getattr(tuner, "scoring_", tuner.scoring)
    scoring = scoring or ("accuracy" if hasattr(tuner, "classes_") else "r2")
    return (
        f"{chosen}, the best of {len(tuner.cv_results_['params'])} in {tuner.n_splits_} folds "
        f"({scoring} {tuner.best_score_:.4f}, flattered by being picked)"
    )


def _decisions(model: Any) -> list[tuple[str, str]]:
    if getattr(model, "stakes_", None) is None:
        return []
    if model.threshold_ is not None:
        return [("Threshold", f"{model.positive_} from a probability of {model.threshold_:.4g}")]
    pairs = zip(model.classes_, model.stakes_, strict=True)
    stakes = ", ".join(f"{label} x {stake:.3g}" for label, stake in pairs)
    return [("Decision", f"the highest probability, after {stakes}")]


def _held_out(model: Any) -> list[tuple[str, str]]:
    task, trial = _predictor(model).task, model.held_out_
    title = _TRIAL_TITLES[task]
    if trial is None:
        cause = "too few rows" if model.time is None else "too little in the earlier rows"
        return [(title, cause if model.holdout else "not measured")]
    key, name, form = HEADLINES[task]
    figure = form(trial[key])
    if task == "classification":
        figure += f" (balanced {trial['balanced_accuracy']:.4f})"
    elif task == "regression":
        figure = f"{error_in_words('r2', trial['r2'])} (RMSE {figure}, MAE {amount(trial['mae'])})"
    rows = f"on {counted(trial['rows'], 'row')}, from a trial fit on {trial['trained_on']:,} others"
    if model.group is not None:
        rows += f", split by {model.group!r}"
    elif model.time is not None:
        rows += f", split where {model.time!r} reaches {trial['from']}"
    facts = [(title, f"{figure} {rows}")]
    if copies := trial.get("copies"):
        rest = "no figure, as every held-out row has one among the others"
        if (value := trial[f"{key}_without_copies"]) is not None:
            rest = f"{form(value)} on the {trial['rows'] - copies:,} with no copy among the others"
            rest = f"{name} {rest}" if task == "regression" else rest
        facts.append(("Without copies", rest))
    return facts


def _say_coefficients(model: Any, everything: bool) -> None:
    estimator, predictor = _estimator(model), _predictor(model)
    if len(predictor.classes) > 2 and hasattr(estimator, "n_support_"):
        return  # one against one: a row for each pair of classes
    units, values = predictor.encoder.file_units(), predictor.coefficients(estimator)
    shown = np.arange(len(values))
    title = "Coefficients, in the file's own units"
    if len(values) > _MOST_LINES and not everything:
        # Units differ from term to term, so rank by the effect on the features' common scale.
        effects = np.abs(values).max(axis=1) / abs(units.matrix).max(axis=1).toarray().ravel()
        shown = np.append(0, 1 + np.argsort(-effects[1:], kind="stable")[: _MOST_LINES - 1])
        title += f" (the largest effects of {len(values):,}; --all shows every one)"
    say()
    say_beside("", f"{title}:")
    heading = ["term", *(predictor.classes.tolist()[-values.shape[1] :] or ["coefficient"])]
    lines = [[units.names[term], *(f"{value:.6g}" for value in values[term])] for term in shown]
    say_table([heading, *lines])
