"""A linear model with its preprocessing, as one SELECT. Each step is a subquery of the next."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from separatrix.io.exports import Export, ExportError, hyperplanes
from separatrix.io.exports.sql import cells
from separatrix.io.exports.sql.formula import FormulaTerms
from separatrix.io.exports.sql.syntax import (
    case,
    clipped,
    double,
    literal,
    name,
    select,
    subquery,
    total,
)
from separatrix.io.model_file.values import Saved
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.columns.quantities import Number, Quantity

Step = dict[str, str]  # each alias, and its expression

_LARGEST_EXPONENT = 700.0  # PostgreSQL raises an error where EXP overflows or underflows
_MOST_CLASSES = 200  # every pair of them is compared


def as_sql(
    classifier: Saved, predictor: Predictor, table: Sequence[str], keep: Sequence[str]
) -> Export:
    """`table` is its name, after its schema's if it has one."""
    if (planes := hyperplanes(predictor)) is None:
        raise ExportError("it has no kernels and no votes between pairs. Use --format onnx")
    if len(predictor.classes) > _MOST_CLASSES:
        raise ExportError(f"it takes {_MOST_CLASSES} classes at most. Use --format onnx")
    columns = _columns(predictor)
    steps = _preprocessing(columns, predictor)
    score: Any = partial(_score, columns)
    if isinstance(predictor.encoder, FormulaEncoder):
        terms = FormulaTerms(predictor.encoder)
        steps["factors"], score = terms.step, terms.score
    steps["scores"] = {f"s{k}": score(*plane) for k, plane in enumerate(zip(*planes, strict=True))}
    outputs = _outputs(predictor, steps)
    if clashes := [column for column in keep if column in outputs]:
        raise ValueError(f"--keep would give the output two columns named {clashes[0]!r}.")
    kept = {f"k{place}": f"source.{name(column)}" for place, column in enumerate(keep)}
    source = f"{'.'.join(map(name, table))} AS source"
    for alias, step in steps.items():
        source = subquery(select(kept | step, source), alias)
        kept = dict(zip(kept, kept, strict=True))
    outputs = dict(zip(keep, kept, strict=True)) | outputs
    query = select({name(title): value for title, value in outputs.items()}, source)
    return Export(f"{query}\n".encode(), _notes(columns))


def _columns(predictor: Predictor) -> list[Any]:
    if not isinstance(predictor.encoder, Encoder):
        raise ExportError("its columns have names, and this model's have only numbers")
    for column in predictor.encoder.inputs:
        if not isinstance(column, Quantity | Category):
            raise ExportError(f"it can't split the text of {column.name!r} into the same words")
    return predictor.encoder.inputs


def _preprocessing(columns: list[Any], predictor: Predictor) -> dict[str, Step]:
    """Column j has the text cj. Its features are xj_0, ..., or the place pj of its indicator."""
    reading, texts, features = predictor.reading(), Step(), Step()
    for j, column in enumerate(columns):
        # SQLite would take a quoted name that the table lacks for a string, but for its "source.".
        texts[f"c{j}"] = cells.as_text(f"source.{name(column.name)}", column)
        if isinstance(column, Category):
            features[f"p{j}"] = cells.category_place(f"c{j}", column, reading)
            continue
        for place, feature in enumerate(cells.quantity_features(f"c{j}", column, reading)):
            features[f"x{j}_{place}"] = feature
    return {"cells": texts, "features": features}


def _score(columns: list[Any], coef: np.ndarray, intercept: float) -> str:
    terms, weights = [double(literal(intercept))], iter(coef.tolist())
    for j, column in enumerate(columns):
        own = [(place, next(weights)) for place in range(len(column.features()))]
        if isinstance(column, Category):
            terms.append(case([(str(p), literal(w)) for p, w in own if w], "0", of=f"p{j}"))
        else:
            terms += [f"{literal(weight)} * x{j}_{place}" for place, weight in own]
    return total(terms)


def _outputs(predictor: Predictor, steps: dict[str, Step]) -> Step:
    """The columns of `predict`. Adds any step that they need."""
    if predictor.task == "regression":
        return {"prediction": "s0"}
    labels = predictor.classes.tolist()
    if len(labels) > 2:
        return _of_many_classes(predictor, steps)
    shift = predictor.decision_scores(np.zeros(1)).item()
    score = f"s0 + {literal(shift)}" if shift else "s0"
    sides = zip((f"{score} < 0", f"{score} >= 0"), map(literal, labels), strict=True)
    if not predictor.probabilistic:
        return {"prediction": case(sides), "score": score}
    odds = clipped("s0", -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    chances = [f"1 / (1 + EXP({sign}{odds}))" for sign in ("", "-")]
    return {"prediction": case(sides)} | _by_label("probability", chances, predictor)


def _of_many_classes(predictor: Predictor, steps: dict[str, Step]) -> Step:
    scores, labels = list(steps["scores"]), list(map(literal, predictor.classes.tolist()))
    shifts = predictor.decision_scores(np.zeros((1, len(scores))))[0].tolist()
    moved = [f"{s} + {literal(by)}" if by else s for s, by in zip(scores, shifts, strict=True)]
    prediction = _at_first_largest(moved, labels)
    if not predictor.probabilistic:
        return {"prediction": prediction} | _by_label("score", moved, predictor)
    largest = _at_first_largest(scores, scores)
    steps["leader"] = {"label": prediction, "largest": largest} | {s: s for s in scores}
    odds = {f"e{s}": f"EXP({clipped(f'{s} - largest', -_LARGEST_EXPONENT, 0.0)})" for s in scores}
    steps["odds"] = {"label": "label"} | odds
    chances = [f"{each} / ({total(list(odds), ' + ')})" for each in odds]
    return {"prediction": "label"} | _by_label("probability", chances, predictor)


def _at_first_largest(values: list[str], results: list[str]) -> str:
    tests = (
        " AND ".join(f"{value} >= {later}" for later in values[k + 1 :]) or f"{value} IS NOT NULL"
        for k, value in enumerate(values)
    )
    return case(zip(tests, results, strict=True))


def _by_label(prefix: str, values: list[str], predictor: Predictor) -> Step:
    labels = predictor.classes.tolist()
    return {f"{prefix}_{labels[k]}": values[k] for k in predictor.by_label}


def _notes(columns: list[Any]) -> list[str]:
    return [
        f"The column {column.name!r} must hold numbers, or text with a decimal point: 1.250 is 1¼."
        for column in columns
        if isinstance(column, Number) and column.decimal == ","
    ]
