"""A formula's terms, as nodes of an ONNX graph."""

from typing import Any

import numpy as np
from onnx import TensorProto

from separatrix.tables.columns.formula.encoder import Product
from separatrix.tables.columns.formula.factors import Bins, Levels, Powers, Spline, Unchanged


def product_features(graph: Any, term: Product, by_column: dict[str, list[str]]) -> str:
    """`by_column` has each column's own features, which are unscaled."""
    features, *others = (_factor(graph, each, by_column[each.column]) for each in term.factors)
    for other in others:
        pairs = graph.Mul(graph.Unsqueeze(features, [2]), graph.Unsqueeze(other, [1]))
        features = graph.Flatten(pairs, axis=1)
    return features


def _factor(graph: Any, factor: Any, source: list[str]) -> str:
    if isinstance(factor, Unchanged):
        return source[1]
    if isinstance(factor, Levels):
        return graph.Slice(source[0], [int(factor.drop_reference)], [len(factor.labels)], [1])
    values = _transformed(graph, source[0], factor.transform)
    if isinstance(factor, Powers):
        scaled = graph.Div(graph.Sub(values, factor.offset), factor.scale)
        return graph.Pow(scaled, np.arange(1.0, 1 + factor.degree))
    if isinstance(factor, Bins):
        places = np.arange(int(factor.drop_reference), len(factor.labels))
        return graph.as_float(graph.Equal(_count_below(graph, values, factor.edges, 1), places))
    return _spline(graph, factor, values)


def _transformed(graph: Any, values: str, transform: str) -> str:
    if transform == "log1p":
        return graph.Log(graph.Add(values, 1.0))
    return getattr(graph, transform.title())(values) if transform else values


def _count_below(graph: Any, values: str, cuts: np.ndarray, keepdims: int) -> str:
    return graph.total(graph.Cast(graph.Greater(values, cuts), to=TensorProto.INT64), 1, keepdims)


def _spline(graph: Any, spline: Spline, values: str) -> str:
    stretch = _count_below(graph, values, spline.knots, 0)
    starts = np.append(spline.knots[0], spline.knots)[:, None]
    distance = graph.Sub(values, graph.Gather(starts, stretch))
    basis, *others = (
        graph.Gather(by_stretch, stretch)
        for by_stretch in spline.pieces[spline.drop_reference :].transpose(1, 2, 0)
    )
    for coefficients in others:
        basis = graph.Add(graph.Mul(basis, distance), coefficients)
    return basis
