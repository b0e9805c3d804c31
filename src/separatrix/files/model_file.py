"""Saving a fitted estimator, and getting it back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import separatrix
from separatrix.files.container import damaged, read_container, too_new, write_container
from separatrix.files.values import Saved, UnknownTypeError, decode, encode, is_ours


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted separatrix estimator to one checksummed file, with no pickle in it.

    The file is replaced in one step: after a failure, any earlier file is still there, unchanged.
    """
    from sklearn.utils.validation import check_is_fitted

    if not is_ours(model):
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"save(model, path) takes one of separatrix's estimators, not a {kind}.")
    check_is_fitted(model)
    arrays: list[np.ndarray] = []
    header = {"written_by": separatrix.__version__, "model": encode(model, arrays, "model")}
    write_container(path, header, arrays)


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` or `separatrix train` wrote. Loading never runs the file's code.

    Raises a ValueError that names the file if it is damaged or comes from a newer release.
    """
    saved = read_saved(path)
    with _blaming(path):
        return saved.revived()


def read_saved(path: str | os.PathLike[str]) -> Saved:
    """The file's contents, without importing scikit-learn or Numba."""
    header, arrays = read_container(path)
    with _blaming(path):
        saved = decode(header["model"], arrays)
        _check_sizes(saved)
    return saved


@contextmanager
def _blaming(path: Any) -> Iterator[None]:
    try:
        yield
    except UnknownTypeError as error:
        raise too_new(path, f"it holds a {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError) as e:
        raise damaged(path, f"its contents don't make a model ({e})") from None


def _check_sizes(saved: Saved) -> int:
    """The number of features, once every part that states one agrees with the stored arrays."""
    attributes = saved.attributes
    if saved.kind == "TableClassifier":
        inner = attributes["estimator_"]
        widths = {attributes["encoder_"].width, _check_sizes(inner)}
        if len(attributes["classes_"]) != len(inner.attributes["classes_"]):
            raise ValueError("its parts differ on the number of classes")
    else:
        widths = {attributes["n_features_in_"]}
        model = attributes.get("model_")
        name = "landmarks_" if saved.kind.startswith("NystroemSVC") else "coef_"
        matrix = attributes[name] if model is None else model.support_vectors
        if matrix.shape[0]:
            widths.add(matrix.shape[1])
    if len(widths) > 1:
        raise ValueError("its parts differ on the number of features")
    return widths.pop()
