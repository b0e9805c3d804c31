"""Saving a fitted estimator, and getting it back."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import separatrix
from separatrix.io.libsvm_models import is_libsvm_model
from separatrix.io.model_file.container import damaged, read_container, too_new, write_container
from separatrix.io.model_file.scalers import SCALERS, SKIPPED_STEPS, is_pipeline, is_scaler
from separatrix.io.model_file.shapes import TABLE_MODELS, check_shapes
from separatrix.io.model_file.values import Saved, UnknownTypeError, decode, encode, is_ours

_FAULTS = ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted separatrix estimator to one checksummed file, with no pickle in it.

    It may be the last step of a pipeline, if all the others are scikit-learn's scalers.
    The file is replaced in one step: after a failure, any earlier file is still there, unchanged.
    A model whose arrays don't fit together is refused with a ValueError.
    """
    from sklearn.utils.validation import check_is_fitted

    _refuse_foreign(model)
    check_is_fitted(model)
    arrays: list[np.ndarray] = []
    header = {"written_by": separatrix.__version__, "model": encode(model, arrays, "model")}
    try:
        check_shapes(decode(header["model"], arrays))
    except _FAULTS as error:
        raise ValueError(f"The model was not saved, since it would not load: {error}.") from None
    write_container(path, header, arrays)


def _refuse_foreign(model: Any) -> None:
    *before, last = [step for _, step in model.steps] if is_pipeline(model) else [model]
    foreign = [step for step in before if not (is_scaler(step) or step in SKIPPED_STEPS)]
    if not is_ours(last) or (is_pipeline(model) and type(last).__name__ in TABLE_MODELS):
        foreign.append(last)
    if foreign:
        kind = type(foreign[0])
        found = "a pipeline with a" if is_pipeline(model) else "a"
        raise TypeError(
            f"save(model, path) takes one of separatrix's estimators, not {found} "
            f"{kind.__module__}.{kind.__name__}. In a pipeline, only these may come before it: "
            f"{', '.join(SCALERS)}. For anything else, use skops."
        )


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` or `separatrix train` wrote. Loading never runs the file's code.

    A model file of LIBSVM or LIBLINEAR gives an estimator that predicts as that program does.
    Raises a ValueError that names the file if it is damaged or comes from a newer release.
    """
    if is_libsvm_model(path):
        from separatrix.estimators.libsvm.loaded import as_estimator
        from separatrix.io.libsvm_models.reading import read_predicting_model

        return as_estimator(read_predicting_model(path))
    return load_own(path)


def load_own(path: str | os.PathLike[str]) -> Any:
    """As `load`, but another program's file is refused."""
    saved = read_saved(path)
    with _blaming(path):
        return saved.revived()


def read_saved(path: str | os.PathLike[str]) -> Saved:
    """The file's contents, without importing scikit-learn or Numba."""
    if is_libsvm_model(path):
        raise ValueError(
            f"{os.fspath(path)} is a model of LIBSVM or LIBLINEAR. Of the commands, only predict, "
            "evaluate and svm-predict open those."
        )
    header, arrays = read_container(path)
    with _blaming(path):
        saved = decode(header["model"], arrays)
        check_shapes(saved)
    return saved


@contextmanager
def _blaming(path: Any) -> Iterator[None]:
    try:
        yield
    except UnknownTypeError as error:
        raise too_new(path, f"it holds a {error}") from None
    except _FAULTS as error:
        raise damaged(path, f"its contents don't make a model ({error})") from None
