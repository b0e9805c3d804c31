"""A formula's terms in SQL, from the unscaled features of its columns."""

from typing import Any

import numpy as np

from separatrix.io.exports.sql.syntax import case, double, literal, total
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.formula.factors import Bins, Levels, Powers, Spline

_TRANSFORMS = {  # outside its domain each is null, where PostgreSQL would raise an error
    "": "{0}",
    "log": "CASE WHEN {0} > 0 THEN LN({0}) END",
    "log1p": "CASE WHEN {0} > -1 THEN LN(1 + {0}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN SQRT({0}) END",
}


class FormulaTerms:
    """`step` gives each factor its value, as f0, f1, ...: a number, or the place of a level."""

    def __init__(self, encoder: FormulaEncoder) -> None:
        places = {column.name: j for j, column in enumerate(encoder.inputs)}
        factors = {factor.name: factor for term in encoder.products for factor in term.factors}
        self._encoder, self._aliases = encoder, {name: f"f{k}" for k, name in enumerate(factors)}
        self.step = {self._aliases[n]: _value(f, places[f.column]) for n, f in factors.items()}

    def score(self, coef: np.ndarray, intercept: float) -> str:
        by_term = zip(
            self._encoder.products, np.split(coef, self._encoder.starts[1:-1]), strict=True
        )
        terms = [self._sum(term.factors, weights) for term, weights in by_term]
        unread = [f"0 * {alias}" for alias in self.step]  # a null must not hide in a CASE
        return total([double(literal(intercept)), *terms, *unread])

    def _sum(self, factors: list[Any], weights: np.ndarray) -> str:
        if not factors:
            return literal(weights.item())
        first, *others = factors
        value = self._aliases[first.name]
        parts = [self._sum(others, own) for own in np.split(weights, len(first.means))]
        if isinstance(first, Levels | Bins):
            branches = enumerate(parts, start=first.drop_reference)
            return case([(str(place), part) for place, part in branches], "0", of=value)
        features = _features(first, value)
        return f"({total([f'{a} * {b}' for a, b in zip(features, parts, strict=True)], ' + ')})"


def _value(factor: Any, j: int) -> str:
    if isinstance(factor, Levels):
        return f"p{j}"
    if not isinstance(factor, Powers | Spline | Bins):
        return f"x{j}_1"
    value = _TRANSFORMS[factor.transform].format(f"x{j}_0")
    if not isinstance(factor, Bins):
        return value
    tests = [f"{value} <= {literal(edge)}" for edge in factor.edges] + [f"{value} IS NOT NULL"]
    return case((test, str(place)) for place, test in enumerate(tests))


def _features(factor: Any, value: str) -> list[str]:
    if isinstance(factor, Powers):
        scaled = f"(({value} - {literal(factor.offset)}) / {literal(factor.scale)})"
        return [" * ".join([scaled] * power) for power in range(1, factor.degree + 1)]
    if isinstance(factor, Spline):
        return [_curve(factor.knots, own, value) for own in factor.pieces[factor.drop_reference :]]
    return [value]


def _curve(knots: np.ndarray, pieces: np.ndarray, value: str) -> str:
    stretches = []
    for start, (highest, *others) in zip([knots[0], *knots], pieces.T, strict=True):
        polynomial = literal(highest)
        for coefficient in others:
            polynomial = f"({polynomial} * ({value} - {literal(start)}) + {literal(coefficient)})"
        stretches.append(polynomial)
    tests = (f"{value} <= {literal(knot)}" for knot in knots)
    return case(zip(tests, stretches, strict=False), stretches[-1])
