"""An estimator's parameters and fitted attributes as JSON and arrays, and back.

Only the types named here can be stored, so opening a file never runs code that it chooses.
"""

import sys
from dataclasses import dataclass, fields, is_dataclass
from importlib import import_module
from math import isfinite
from typing import Any

import numpy as np

import separatrix
from separatrix.io.model_file.scalers import PIPELINE, SCALERS, is_pipeline

# The dataclasses and named tuples that a model may hold. Files have the names, not the modules.
_RECORDS = {
    "ApproximateCertificate": "certificate",
    "Category": "tables.columns.categories",
    "Certificate": "certificate",
    "Date": "tables.columns.quantities",
    "Encoder": "tables.columns.encoder",
    "Estimates": "models.estimates",
    "FormulaEncoder": "tables.columns.formula.encoder",
    "Kernel": "problems.kernels",
    "KernelModel": "models.kernel",
    "LeftOut": "tables.columns.kinds",
    "Number": "tables.columns.quantities",
    "NumberedEncoder": "tables.columns.numbered",
    "Product": "tables.columns.formula.encoder",
    "Text": "tables.columns.text",
} | dict.fromkeys(
    ["Bins", "Levels", "Offset", "Powers", "Spline", "Unchanged"], "tables.columns.formula.factors"
)

_SPLITTERS = frozenset(
    {"GroupKFold", "KFold", "LeaveOneGroupOut", "LeaveOneOut", "PredefinedSplit"}
    | {"GroupShuffleSplit", "ShuffleSplit", "StratifiedShuffleSplit", "TimeSeriesSplit"}
    | {"LeavePGroupsOut", "LeavePOut", "StratifiedGroupKFold", "StratifiedKFold"}
)
_REPEATED_SPLITTERS = ("RepeatedKFold", "RepeatedStratifiedKFold")  # which hold a class


class UnknownTypeError(Exception):
    """The file names a type that this release doesn't have."""


@dataclass(frozen=True)
class Saved:
    """An estimator as the file has it. It can be read without importing the estimator's class."""

    kind: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]

    @classmethod
    def of(cls, estimator: Any) -> "Saved":
        if is_pipeline(estimator):  # without `memory`, a folder from which it would read pickles
            return cls(
                PIPELINE, {"steps": [(name, cls._of_step(s)) for name, s in estimator.steps]}, {}
            )
        parameters = estimator.get_params(deep=False)
        attributes = {
            name: value
            for name, value in vars(estimator).items()
            if name not in parameters and name != "_metadata_request"
        }
        return cls(type(estimator).__name__, parameters, attributes)

    @classmethod
    def _of_step(cls, step: Any) -> Any:
        return cls.of(step) if hasattr(step, "get_params") else step

    def revived(self) -> Any:
        from sklearn.base import BaseEstimator

        if self.kind == PIPELINE:
            return import_module("sklearn.pipeline").Pipeline(_revived(self.parameters["steps"]))
        kind: Any = getattr(separatrix, self.kind) if self.kind in separatrix.__all__ else None
        if self.kind in SCALERS:
            kind = getattr(import_module("sklearn.preprocessing"), self.kind)
        if not (isinstance(kind, type) and issubclass(kind, BaseEstimator)):
            raise UnknownTypeError(self.kind)
        estimator = kind()
        if unknown := self.parameters.keys() - estimator.get_params(deep=False).keys():
            raise UnknownTypeError(f"{self.kind}({min(unknown)}=...)")
        vars(estimator).update(_revived(self.parameters | self.attributes))
        return estimator


def _revived(value: Any) -> Any:
    if type(value) is dict:
        return {key: _revived(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_revived, value))
    return value.revived() if isinstance(value, Saved) else value


def is_ours(value: Any) -> bool:
    name = type(value).__name__
    return name in separatrix.__all__ and type(value) is getattr(separatrix, name)


def encode(value: Any, arrays: list[np.ndarray], where: str) -> Any:
    """JSON for the value, whose arrays are appended to `arrays`. `where` names it in an error."""

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, where) for item in items]

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return {name: encode(item, arrays, f"{where}.{name}") for name, item in items.items()}

    kind = type(value).__name__
    if value is None or type(value) in (bool, int, str):
        return value
    if type(value) is float:
        return value if isfinite(value) else {"type": "float", "value": str(value)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"type": "objects", "shape": value.shape, "items": each(value.flat)}
    if isinstance(value, np.ndarray | np.generic):
        arrays.append(np.asarray(value))
        scalar = isinstance(value, np.generic)
        return {"type": "scalar" if scalar else "array", "index": len(arrays) - 1}
    if type(value) in (list, range):
        return each(value)
    if type(value) in (tuple, set):
        return {"type": kind, "items": each(value)}
    if type(value) is dict:
        return {"type": "dict", "keys": each(value), "values": each(value.values())}
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value):
        csr = value.tocsr()
        parts = each([csr.data, csr.indices, csr.indptr])
        return {"type": type(csr).__name__, "shape": list(map(int, csr.shape)), "parts": parts}
    if isinstance(value, np.random.RandomState):
        return {"type": "RandomState", "state": each(value.get_state())}
    if type(value).__module__ == f"separatrix.{_RECORDS.get(kind)}":
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {"type": kind, "fields": named({name: getattr(value, name) for name in names})}
    if kind in _SPLITTERS and type(value).__module__.startswith("sklearn."):
        return {"type": kind, "fields": named(vars(value))}
    if kind in _REPEATED_SPLITTERS and type(value).__module__.startswith("sklearn."):
        arguments = {"n_repeats": value.n_repeats, "random_state": value.random_state}
        return {"type": kind, "fields": named(arguments | value.cvargs)}
    if isinstance(value, Saved) or is_ours(value) or is_pipeline(value):
        saved = value if isinstance(value, Saved) else Saved.of(value)
        state = {"parameters": named(saved.parameters), "attributes": named(saved.attributes)}
        return {"type": "estimator", "class": saved.kind, **state}
    raise TypeError(f"A model file holds data and never code, so it can't hold {where}: {value!r}.")


def decode(value: Any, arrays: list[np.ndarray]) -> Any:
    """The inverse of `encode`, except that each estimator stays a `Saved`."""

    def each(items: list[Any]) -> list[Any]:
        return [decode(item, arrays) if type(item) in (list, dict) else item for item in items]

    def named(items: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(items, each(list(items.values())), strict=True))

    if type(value) is not dict:
        return each(value) if type(value) is list else value
    match kind := value["type"]:
        case "float":
            return float(value["value"])
        case "array":
            return arrays[value["index"]]
        case "scalar":
            return arrays[value["index"]][()]
        case "objects":
            return np.fromiter(each(value["items"]), object).reshape(value["shape"])
        case "tuple" | "set":
            return (tuple if kind == "tuple" else set)(each(value["items"]))
        case "dict":
            return dict(zip(each(value["keys"]), each(value["values"]), strict=True))
        case "csr_matrix" | "csr_array":
            build = getattr(import_module("scipy.sparse"), kind)
            matrix = build(tuple(each(value["parts"])), tuple(value["shape"]))
            matrix.check_format(full_check=True)  # compiled loops trust the indices
            return matrix
        case "RandomState":
            generator = np.random.RandomState()
            generator.set_state(tuple(each(value["state"])))
            return generator
        case "estimator":
            return Saved(value["class"], named(value["parameters"]), named(value["attributes"]))
    if kind in _RECORDS:
        return getattr(import_module(f"separatrix.{_RECORDS[kind]}"), kind)(
            **named(value["fields"])
        )
    if kind in _SPLITTERS:
        splitter = object.__new__(getattr(import_module("sklearn.model_selection"), kind))
        vars(splitter).update(named(value["fields"]))
        return splitter
    if kind in _REPEATED_SPLITTERS:
        return getattr(import_module("sklearn.model_selection"), kind)(**named(value["fields"]))
    raise UnknownTypeError(kind)
