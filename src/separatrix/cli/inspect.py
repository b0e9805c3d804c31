"""separatrix inspect, and the description of a model that train prints too."""

from argparse import Namespace
from typing import Any

import numpy as np

from separatrix.cli.terminal import certificate_in_words, note, say, say_table
from separatrix.columns.table import counted
from separatrix.files.model_file import load
from separatrix.files.predictors import predictor_of
from separatrix.files.values import Saved

_MOST_LINES = 40


def run(arguments: Namespace) -> None:
    model = load(arguments.model)
    describe(model, everything=arguments.all)
    for remark in getattr(model, "notes_", ()):
        note(f"In training: {remark}")
    if hasattr(_classifier(model), "coef_"):
        _say_coefficients(model, arguments.all)


def _classifier(model: Any) -> Any:
    return model.estimator_ if hasattr(model, "encoder_") else model


def describe(model: Any, everything: bool = False) -> None:
    classifier = _classifier(model)
    if classifier is not model:
        _say_columns(model.encoder_.describe(), everything)
    facts = [("Model", " ".join(repr(classifier).split())), ("Classes", _classes(model))]
    facts.append(("Features", f"{classifier.n_features_in_:,}"))
    if hasattr(classifier, "margin_") and hasattr(classifier, "support_"):
        facts.append(("Support vectors", f"{len(classifier.support_):,}"))
        if np.size(classifier.margin_) == 1:
            facts.append(("Margin", f"{np.ravel(classifier.margin_)[0]:.6g}"))
    if classifier is not model:
        facts += _decisions(model) + _held_out(model)
    if hasattr(classifier, "n_rounds_"):
        sent = f", which exchanged {classifier.n_bytes_:,} bytes" if classifier.n_bytes_ else ""
        facts.append(("Rounds", f"{classifier.n_rounds_:,} over the rows{sent}"))
    if hasattr(classifier, "certificate_"):
        facts.append(("Certificate", certificate_in_words(classifier.certificate_)))
    else:
        curve = classifier.loss_curve_
        facts.append(("Loss", f"{curve[-1]:.6g} after {counted(len(curve), 'epoch')}"))
    for name, value in facts:
        say(f"{name + ':':<19}{value}")


def _say_columns(columns: list[tuple[str, str]], everything: bool) -> None:
    """In a wide table, columns that were treated alike share a line."""
    if len(columns) > _MOST_LINES and not everything:
        alike: dict[str, list[str]] = {}
        for name, treatment in columns:
            alike.setdefault(treatment, []).append(name)
        columns = []
        for treatment, names in alike.items():
            if len(names) > 3 and not treatment.startswith("left out"):
                names = [f"{names[0]} and {len(names) - 1:,} more"]
            columns += [(name, treatment) for name in names]
    say("Columns:")
    say_table(columns)


def _classes(model: Any) -> str:
    labels = list(map(str, model.classes_.tolist()))
    if hasattr(model, "class_counts_"):
        counts = model.class_counts_.tolist()
        labels = [f"{label} ({count:,})" for label, count in zip(labels, counts, strict=True)]
    more = f" and {len(labels) - 30} more" if len(labels) > 30 else ""
    return ", ".join(labels[:30]) + more


def _decisions(model: Any) -> list[tuple[str, str]]:
    if model.stakes_ is None:
        return []
    if model.threshold_ is not None:
        return [("Threshold", f"{model.classes_[1]} from a probability of {model.threshold_:.4g}")]
    pairs = zip(model.classes_, model.stakes_, strict=True)
    stakes = ", ".join(f"{label} x {stake:.3g}" for label, stake in pairs)
    return [("Decision", f"the highest probability, after {stakes}")]


def _held_out(model: Any) -> list[tuple[str, str]]:
    if (trial := model.held_out_) is None:
        cause = "too few rows" if model.holdout else "not measured"
        return [("Held-out accuracy", cause)]
    figure = f"{trial['accuracy']:.4f} (balanced {trial['balanced_accuracy']:.4f})"
    rows = f"on {counted(trial['rows'], 'row')}, from a trial fit on {trial['trained_on']:,} others"
    return [("Held-out accuracy", f"{figure} {rows}")]


def _say_coefficients(model: Any, everything: bool) -> None:
    classifier = _classifier(model)
    encoder = getattr(model, "encoder_", None) or predictor_of(Saved.of(model)).encoder
    coef = classifier.coef_.toarray() if hasattr(classifier.coef_, "toarray") else classifier.coef_
    if len(coef) > 1 and hasattr(classifier, "n_support_"):
        return  # one against one: a row for each pair of classes
    units = encoder.file_units()
    values = units.in_file_units(classifier.intercept_, coef)
    shown = np.arange(len(values))
    title = "Coefficients, in the file's own units"
    if len(values) > _MOST_LINES and not everything:
        # Units differ from term to term, so rank by the effect on the features' common scale.
        effects = np.abs(values).max(axis=1) / abs(units.matrix).max(axis=1).toarray().ravel()
        shown = np.append(0, 1 + np.argsort(-effects[1:], kind="stable")[: _MOST_LINES - 1])
        title += f" (the largest effects of {len(values):,}; --all shows every one)"
    say()
    say(f"{title}:")
    heading = ["term", *model.classes_[-values.shape[1] :].tolist()]
    lines = [[units.names[term], *(f"{value:.6g}" for value in values[term])] for term in shown]
    say_table([heading, *lines], numbers=True)
