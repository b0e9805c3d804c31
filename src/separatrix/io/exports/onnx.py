"""An ONNX graph, in float64, from the raw columns to the label."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from onnx import TensorProto, helper, numpy_helper

from separatrix import __version__
from separatrix.io.exports import Export, ExportError, notes_on_units
from separatrix.io.exports.onnx_formula import product_features
from separatrix.io.exports.spellings import doubtful_spellings, usual_spellings
from separatrix.io.model_file.predictors import linear_parts
from separatrix.io.model_file.values import Saved
from separatrix.problems.kernels import Kernel
from separatrix.tables.cells.reading import Reading
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.predictor import Predictor
from separatrix.tables.columns.quantities import Date, Quantity

_OPSETS = {"": 20, "ai.onnx.ml": 3}
_IR_VERSION = 9
_MOST_NUMBERS = 250_000_000  # protobuf's limit is 2 GiB
_FARTHEST = 1e9  # of γ‖z‖²; beyond it, ‖x‖² - 2 x·z + ‖z‖² loses the digits that matter


class _Graph:
    """`graph.Add(a, b)` adds a node and gives its output's name. Non-names become constants."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def add(*operands: Any, **attributes: Any) -> str:
            names = [each if isinstance(each, str) else self._constant(each) for each in operands]
            result = f"separatrix/{operator}_{len(self.nodes)}"
            self.nodes.append(helper.make_node(operator, names, [result], **attributes))
            return result

        return add

    def _constant(self, value: Any) -> str:
        name = f"separatrix/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def input(self, name: str, kind: int, width: int = 1) -> str:
        if not name:
            raise ExportError("its inputs need names, and one column has none")
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["rows", width]))
        return name

    def output(self, value: str, name: str, kind: int, *shape: int) -> None:
        while any(name == each.name for each in self.inputs):
            name = f"output_{name}"
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def as_float(self, truth: str) -> str:
        return self.Cast(truth, to=TensorProto.DOUBLE)

    def total(self, values: str, axis: int, keepdims: int = 0) -> str:
        return self.ReduceSum(values, [axis], keepdims=keepdims)


def as_onnx(classifier: Saved, predictor: Predictor) -> Export:
    graph = _Graph()
    features, notes = _features(graph, predictor)
    if linear := linear_parts(classifier):
        scores = _linear(graph, features, *linear)
    elif "landmarks_" in classifier.attributes:
        scores = _nystroem_scores(graph, features, classifier.attributes)
    else:
        scores = _kernel_scores(graph, features, classifier.attributes["model_"])
    _add_outputs(graph, scores, predictor)
    body = helper.make_graph(
        graph.nodes, classifier.kind, graph.inputs, graph.outputs, graph.constants
    )
    model = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="separatrix",
        producer_version=__version__,
    )
    return Export(model.SerializeToString(), notes)


def _features(graph: _Graph, predictor: Predictor) -> tuple[str, list[str]]:
    encoder, reading = predictor.encoder, predictor.reading()
    if isinstance(encoder, NumberedEncoder):
        rows = graph.input("X", TensorProto.DOUBLE, encoder.width)
        if encoder.scales is not None:
            rows = graph.Div(graph.Sub(rows, encoder.offsets()), encoder.scales)
        return rows, []
    by_column: dict[str, list[str]] = {}
    for column in encoder.inputs:
        if isinstance(column, Quantity):
            by_column[column.name] = _quantity(graph, column, reading)
        elif isinstance(column, Category):
            by_column[column.name] = [_category(graph, column, reading)]
        else:
            raise ExportError(f"it can't split the text of {column.name!r} into the same words")
    parts = [part for own in by_column.values() for part in own]
    if isinstance(encoder, FormulaEncoder):
        parts = [product_features(graph, term, by_column) for term in encoder.products]
    return graph.Concat(*parts, axis=1), notes_on_units(encoder.inputs)


def _quantity(graph: _Graph, column: Quantity, reading: Reading) -> list[str]:
    values = graph.input(column.name, TensorProto.DOUBLE)
    if getattr(column, "required", False):
        return [graph.Div(graph.Sub(values, column.offset), column.scale)]
    absent = graph.IsNaN(values)
    for code in reading.missing_numbers:
        absent = graph.Or(absent, graph.Equal(values, code))
    filled = graph.Where(absent, column.fill, values)
    if isinstance(column, Date) and column.span:
        filled = graph.Clip(filled, *column.span)
    scaled = graph.Div(graph.Sub(filled, column.offset), column.scale)
    return [scaled, graph.as_float(absent)] if column.missing else [scaled]


def _category(graph: _Graph, column: Category, reading: Reading) -> str:
    cells, given = usual_spellings(column, reading), graph.input(column.name, TensorProto.STRING)
    # No level is as long as all of them together, so this one gets the unknown levels' place.
    places = column.places([*cells, "?".join(cells) + "?!"], reading)[0].astype(np.int64)
    entry = graph.LabelEncoder(
        given,
        domain="ai.onnx.ml",
        keys_strings=cells,
        values_int64s=list(range(len(cells))),
        default_int64=len(cells),
    )
    patterns = doubtful_spellings(column, reading)
    is_doubtful = reduce(graph.Or, [graph.RegexFullMatch(given, pattern=p) for p in patterns])
    is_rejected = graph.And(is_doubtful, graph.Equal(entry, len(cells)))
    # ONNX has no way to raise an error but an index out of bounds. Runtimes name the node.
    feature = graph.Gather(
        places,
        graph.Add(entry, graph.Cast(is_rejected, to=TensorProto.INT64)),
        name=f"A cell of {column.name!r} may be a level in a new spelling. Spell it as in training",
    )
    return graph.as_float(graph.Equal(feature, np.arange(len(column.features()))))


def _dense(matrix: Any) -> np.ndarray:
    if np.prod(matrix.shape) > _MOST_NUMBERS:
        raise ExportError(f"it holds 2 GiB at most, too little for a {matrix.shape} matrix")
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)


def _linear(graph: _Graph, rows: str, coef: Any, intercept: Any) -> str:
    return graph.Add(graph.MatMul(rows, _dense(coef).T), np.asarray(intercept, np.float64))


def _kernel_values(graph: _Graph, rows: str, kernel: Any, vectors: np.ndarray) -> str:
    gamma = float(kernel.gamma)
    if kernel.name == "rbf":
        centre = np.median(vectors, axis=0)
        rows, vectors = graph.Sub(rows, centre), vectors - centre
        reach = gamma * np.vecdot(vectors, vectors)
        if reach.max() > _FARTHEST:
            raise ExportError("its arithmetic would lose the kernel's digits. Scale the columns")
        lengths = graph.Mul(graph.total(graph.Mul(rows, rows), 1, keepdims=1), gamma)
        return graph.Exp(graph.Sub(_linear(graph, rows, 2 * gamma * vectors, -reach), lengths))
    inner = _linear(graph, rows, gamma * vectors, kernel.coef0)
    return graph.Tanh(inner) if kernel.name == "sigmoid" else graph.Pow(inner, float(kernel.degree))


def _nystroem_scores(graph: _Graph, rows: str, fitted: dict[str, Any]) -> str:
    kernel = Kernel("rbf", fitted["gamma_"])
    values = _kernel_values(graph, rows, kernel, _dense(fitted["landmarks_"]))
    return _linear(graph, values, fitted["landmark_coef_"].T, fitted["intercept_"])


def _pair_scores(graph: _Graph, rows: str, model: Any) -> str:
    if model.coef is not None:
        return _linear(graph, rows, model.coef, model.intercept)
    if model.kernel.name not in ("rbf", "poly", "sigmoid"):
        raise ExportError(f"the kernel is {model.kernel.name}")
    if not len(model.support):  # every row has the intercepts for its scores
        return graph.Add(graph.Mul(graph.total(rows, 1, keepdims=1), 0.0), model.intercept)
    if model.needs_more_digits:
        raise ExportError("its arithmetic would lose the scores' digits. Scale the columns")
    values = _kernel_values(graph, rows, model.kernel, _dense(model.support_vectors))
    sums = [
        graph.MatMul(graph.Slice(values, [span.start], [span.stop], [1]), model.dual_coef.T[span])
        for span in model.spans
    ]
    joined = graph.Concat(*sums, axis=1)
    first, second = (graph.Gather(joined, half, axis=1) for half in model.halves)
    return graph.Add(graph.Add(first, second), model.intercept)


def _kernel_scores(graph: _Graph, rows: str, model: Any) -> str:
    """`KernelModel.scores`, as a graph."""
    pairs = _pair_scores(graph, rows, model)
    if model.calibration is not None:
        pairs = graph.Add(graph.Mul(pairs, model.calibration[0]), model.calibration[1])
    if len(model.n_support) == 2:
        return pairs
    contests, sides = model.contests
    leads = graph.Gather(pairs, contests, axis=1)
    if model.calibration is not None:
        deficits = graph.Pad(graph.Mul(leads, -sides), [0, 0, 1, 0, 0, 0])
        top = graph.ReduceMax(deficits, [2])
        spread = graph.Log(graph.total(graph.Exp(graph.Sub(deficits, top)), 2))
        return graph.Neg(graph.Add(graph.Squeeze(top, [2]), spread))
    wins = graph.as_float(graph.Xor(graph.Less(leads, 0.0), sides > 0))
    lead = graph.total(graph.Mul(leads, sides), 2)
    tie_break = graph.Div(lead, graph.Add(graph.Mul(graph.Abs(lead), 3.0), 3.0))
    return graph.Add(graph.total(wins, 2), tie_break)


def _add_outputs(graph: _Graph, scores: str, predictor: Predictor) -> None:
    if predictor.task == "regression":
        target = predictor.target_column
        values = graph.Add(graph.Mul(scores, target.scale), target.offset)
        graph.output(graph.Squeeze(values, [1]), "prediction", TensorProto.DOUBLE)
        return
    classes = predictor.classes
    binary = len(classes) == 2
    shift = predictor.decision_scores(np.zeros(1 if binary else (1, len(classes))))
    decision = graph.Add(scores, shift)
    if binary:
        positive = graph.Squeeze(graph.GreaterOrEqual(decision, 0.0), [1])
        place = graph.Cast(positive, to=TensorProto.INT64)
    else:
        place = graph.ArgMax(decision, axis=1, keepdims=0)
    if classes.dtype.kind not in "iubf":
        classes = np.array(list(map(str, classes.tolist())), dtype=object)
    kind = helper.np_dtype_to_tensor_dtype(classes.dtype)
    graph.output(graph.Gather(classes, place), "prediction", kind)
    if not binary:
        decision = graph.Gather(decision, predictor.by_label, axis=1)
    graph.output(decision, "scores", TensorProto.DOUBLE, 1 if binary else len(classes))
    if predictor.probabilistic:
        chances = graph.Softmax(graph.Pad(scores, [0, 1, 0, 0]) if binary else scores, axis=1)
        graph.output(
            graph.Gather(chances, predictor.by_label, axis=1),
            "probabilities",
            TensorProto.DOUBLE,
            len(classes),
        )
