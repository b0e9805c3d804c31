"""The door: features, labels and weights are checked here and put in the solvers' few forms."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from separatrix.compute.jit import compiled
from separatrix.data.matrix import filled, read_only
from separatrix.estimators.validation.sparse import canonical, is_canonical, sound_csr

_CSR = (sp.csr_array, sp.csr_matrix)
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_PLAIN_LABELS = {  # each with a type that holds it exactly, and that a loop is compiled for
    np.dtype(code): np.dtype(np.float64 if code in "fd" else np.int64) for code in "?bBhHiIlqfd"
}
_LARGEST_SMALL_FRAME = 1 << 20  # cells

# Past this, classes that average under two rows are an identifier, and models are absurdly large.
_MOST_NEARLY_UNIQUE_CLASSES = 1000


def as_features(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A float32 or float64 array in any layout, or a CSR matrix without duplicate entries.

    Sets (`reset`) or checks `n_features_in_` and `feature_names_in_`. NaN and infinity are left
    to the caller, who can usually notice them in a pass that it makes anyway.
    """
    is_plain = _needs_no_conversion(estimator, X, reset)
    if (values := X if is_plain else _small_frame_values(estimator, X, reset)) is not None:
        if reset:
            estimator.n_features_in_ = values.shape[1]
        return values
    if is_dask(X):  # scikit-learn's checks would gather it, however large it is
        raise TypeError(
            f"{type(estimator).__name__} needs its rows in memory, and X is a Dask collection. If "
            "it fits, pass X.compute(). LogisticRegression, LinearSVC, LinearSVR, "
            "SigmoidPerceptron and NystroemSVC take Dask input as it is."
        )
    X = validate_data(
        estimator,
        sound(X),
        reset=reset,
        accept_sparse="csr",
        dtype=_FLOATS,
        ensure_all_finite=False,
    )
    return canonical(X) if reset and sp.issparse(X) else X


def block_features(X: Any) -> Any:
    """`as_features` for one block of many, whose columns have been checked already."""
    if type(X) is np.ndarray and X.dtype in _FLOATS:
        return X
    if hasattr(X, "to_scipy_sparse"):  # from the `sparse` package, which Dask favours
        X = X.to_scipy_sparse()
    X = check_array(
        sound(X), accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False, input_name="X"
    )
    return canonical(X) if sp.issparse(X) else X


def refuse_masked(values: Any, name: str) -> None:
    """NumPy's conversions drop a mask, and show whatever lay under it."""
    if type(values) in (list, tuple) and values and isinstance(values[0], np.ma.MaskedArray):
        values = np.ma.stack(values)
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        first = np.unravel_index(values.mask.argmax(), values.shape)
        place = ", ".join(
            f"{axis} {at}" for axis, at in zip(("row", "column"), first, strict=False)
        )
        raise ValueError(
            f"Input {name} is masked at {place}, counting from 0. A masked entry is missing, as "
            "NaN is. Fill in or remove such values first."
        )


def sound(X: Any) -> Any:
    """What scikit-learn's general checks overlook. A sparse matrix comes back as CSR."""
    refuse_masked(X, "X")
    return sound_csr(X) if sp.issparse(X) else X


def row_count(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


def is_dask(X: Any) -> bool:
    """Found out without importing Dask."""
    return type(X).__module__.startswith("dask.")


def _needs_no_conversion(estimator: Any, X: Any, reset: bool) -> bool:
    """The common case, which scikit-learn's general checks would slow several times over."""
    return (
        (type(X) is np.ndarray or type(X) in _CSR)
        and X.ndim == 2
        and X.size > 0
        and X.dtype in _FLOATS
        and (type(X) is np.ndarray or is_canonical(X))
        and not hasattr(estimator, "feature_names_in_")
        and (reset or X.shape[1] == getattr(estimator, "n_features_in_", None))
    )


def _small_frame_values(estimator: Any, X: Any, reset: bool) -> np.ndarray | None:
    """Those of a pandas frame of numbers with the right names, on which checks outlast the work."""
    is_pandas = type(X).__name__ == "DataFrame" and type(X).__module__.startswith("pandas")
    if not is_pandas or not 0 < X.shape[0] * X.shape[1] <= _LARGEST_SMALL_FRAME:
        return None
    names, known = X.columns.tolist(), getattr(estimator, "feature_names_in_", None)
    kinds = set(map(type, names))
    if known is None and kinds == {int}:  # as `DataFrame(array)` numbers them: they are no names
        values = X.to_numpy()
        return values if _needs_no_conversion(estimator, values, reset) else None
    if reset and (kinds != {str} or len(set(names)) < len(names)):
        return None
    if not reset and (known is None or names != known.tolist()):
        return None
    if (values := X.to_numpy()).dtype not in _FLOATS:
        return None
    if reset:
        estimator.feature_names_in_ = np.array(names, object)
    return values


class Given(NamedTuple):
    """The caller's rows and classes, with those that have no weight."""

    n_rows: int
    classes: np.ndarray
    class_weights: np.ndarray
    present: np.ndarray | None = None  # the places of the classes with weight; None if all have it


class Targets(NamedTuple):
    """The labels and weights of the rows that count. A row of weight zero is a deleted row.

    In a regression, or without labels, all the rows are of one class.
    """

    classes: np.ndarray  # those with weight, of which there may be only one
    codes: np.ndarray  # int32 positions in `classes`
    weights: np.ndarray  # sample weight × class weight, all positive
    sample_weights: np.ndarray | None  # before class weights; None when none were given
    class_weights: np.ndarray
    kept: np.ndarray | None  # the caller's indices of these rows; None when all count
    given: Given
    values: np.ndarray | None = None  # a regression's targets


def as_targets(y: Any, n_rows: int, sample_weight: Any = None, class_weight: Any = None) -> Targets:
    """Encode the labels and combine the weights."""
    classes, codes = encode_labels(y, n_rows)
    return weighed_targets(classes, codes, as_sample_weights(sample_weight, n_rows), class_weight)


def weighed_targets(
    classes: np.ndarray, codes: np.ndarray, sample_weights: np.ndarray | None, class_weight: Any
) -> Targets:
    n_rows = len(codes)
    class_weights = _class_weights(class_weight, classes, codes, sample_weights)
    if len(classes) < 2:
        found = f"only one class: {classes.tolist()[0]!r}" if len(classes) else "no class"
        raise ValueError(f"A classifier needs at least 2 classes, but the data contains {found}.")
    weights = filled(n_rows, 1.0) if class_weight is None else class_weights[codes]
    kept, given = None, Given(n_rows, classes, class_weights)
    if sample_weights is not None:
        weights *= sample_weights
    if (sample_weights is not None or class_weight is not None) and not weights.all():
        if not len(kept := np.flatnonzero(weights)):
            raise ValueError("Every row has a weight of zero, once class_weight is counted.")
        present, codes = np.unique(codes[kept], return_inverse=True)
        given = given if len(present) == len(classes) else given._replace(present=present)
        classes, class_weights, weights = classes[present], class_weights[present], weights[kept]
        codes = codes.astype(np.int32)
        sample_weights = None if sample_weights is None else sample_weights[kept]
    return Targets(classes, codes, weights, sample_weights, class_weights, kept, given)


def as_batch_targets(
    y: Any, n_rows: int, sample_weight: Any, class_weight: Any, classes: Any, known: Any
) -> Targets:
    """Like `as_targets` for one batch of many, which may lack some of the `classes`.

    `known` holds the classes of the earlier batches, if there were any. Every class is among the
    targets' own. One that is not in this batch counts as present, since a later one may bring it.
    """
    if class_weight == "balanced":
        raise ValueError(
            "class_weight='balanced' needs all the rows at once. Give partial_fit a dict, such as "
            "sklearn.utils.compute_class_weight suggests."
        )
    present, codes = encode_labels(y, n_rows)
    if classes is not None and known is not None and not np.array_equal(np.unique(classes), known):
        raise ValueError(f"`classes={classes!r}` is not the same as on the last call: {known!r}.")
    if known is None:
        known = present if classes is None else np.unique(classes)
    if len(known) < 2:
        raise ValueError("y has only one class. Pass all of them as `classes` on the first call.")
    positions = {label: code for code, label in enumerate(known.tolist())}
    if strangers := [label for label in present.tolist() if label not in positions]:
        raise ValueError(
            f"y has labels {strangers} that are not among the classes {known.tolist()}."
        )
    codes = np.array([positions[label] for label in present.tolist()], np.int32)[codes]
    sample_weights = as_sample_weights(sample_weight, n_rows)
    class_weights = _class_weights(class_weight, known, codes, None)
    weights = class_weights[codes] * (1.0 if sample_weights is None else sample_weights)
    if not weights.any():
        raise ValueError("Every row of this batch has a weight of zero.")
    kept = None if weights.all() else np.flatnonzero(weights)
    own = slice(None) if kept is None else kept
    is_weightless = np.bincount(codes, weights, len(known)) == 0
    is_weightless &= (np.bincount(codes, minlength=len(known)) > 0) | (class_weights == 0)
    others = np.flatnonzero(~is_weightless) if is_weightless.any() else None
    given = Given(n_rows, known, class_weights, others)
    return Targets(known, codes[own], weights[own], None, class_weights, kept, given)


def encode_labels(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's position among them."""
    classes, codes = classes_in(y, n_rows)
    check_class_count(len(classes), n_rows)
    return classes, codes


def classes_in(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = _unique(as_column(y, n_rows))
    if classes.dtype.kind not in "iubUSM":
        _check_classes(classes, codes)
    return classes, codes


def as_column(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if type(y).__name__ == "Series" and isinstance(y.dtype, np.dtype) and y.dtype.kind in "iubf":
        y = np.asarray(y)
    if not (type(y) is np.ndarray and y.ndim == 1):
        refuse_masked(y, "y")
        y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows "
            f"and y has {len(y)}."
        )
    return y


def check_class_count(n_classes: int, n_rows: int, warn: bool = True) -> None:
    if n_classes > 20 and n_classes > n_rows // 2:
        message = (
            f"The number of unique classes is greater than 50% of the number of samples: y has "
            f"{n_classes:,} different values in {n_rows:,} rows. Is it an identifier or a "
            "measurement?"
        )
        if n_classes > _MOST_NEARLY_UNIQUE_CLASSES:
            raise ValueError(message)
        if warn:
            warnings.warn(message, UserWarning, stacklevel=5)


@compiled(keep_gil=True)
def _code_two_classes(y: np.ndarray, classes: np.ndarray, codes: np.ndarray) -> bool:
    """Are there just two? Then it has filled in the arrays."""
    other = 0
    while other < len(y) - 1 and y[other] == y[0]:
        other += 1
    low, high = (y[0], y[other]) if y[0] < y[other] else (y[other], y[0])
    classes[0], classes[1], matches = low, high, 0
    for row in range(len(y)):
        codes[row] = y[row] == high
        matches += (y[row] == high) + (y[row] == low)
    return low < high and matches == len(y)


def _unique(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, without sorting the rows where that can be avoided."""
    if y.dtype in _PLAIN_LABELS and len(y):
        wide = read_only(np.ascontiguousarray(y, _PLAIN_LABELS[y.dtype]))
        classes, codes = np.empty(2, wide.dtype), np.empty(len(y), np.int32)
        if _code_two_classes(wide, classes, codes):
            return classes.astype(y.dtype, copy=False), codes
        if y.dtype.kind == "i" and y[y.argmin()] >= 0 and y[y.argmax()] < len(y):
            is_class = np.bincount(y) > 0
            codes = is_class.cumsum(dtype=np.int32) - np.int32(1)
            return is_class.nonzero()[0].astype(y.dtype), codes.take(y)
    if y.dtype.kind != "O":
        classes = np.unique(y)
        return classes, np.searchsorted(classes, y).astype(np.int32)
    labels = y.tolist()
    distinct = set(labels)
    for label in distinct:
        if label is None or (label != label) is not False:  # NaN, NaT and pandas' NA
            if isinstance(label, np.generic) and label == label:
                continue
            raise _missing_label(next(i for i, other in enumerate(labels) if other is label))
    try:
        ordered = sorted(distinct)
    except TypeError:
        kinds = ", ".join(sorted({type(label).__name__ for label in distinct}))
        raise ValueError(f"The labels in y mix types that have no order: {kinds}.") from None
    position = {label: code for code, label in enumerate(ordered)}
    codes = np.fromiter(map(position.__getitem__, labels), np.int32, len(labels))
    return np.fromiter(ordered, object, len(ordered)), codes


def _check_classes(classes: np.ndarray, codes: np.ndarray) -> None:
    if classes.dtype.kind == "f" and not (finite := np.isfinite(classes)).all():
        raise _missing_label(int(finite[codes].argmin()))
    if classes.dtype.kind == "f" and all(map(float.is_integer, map(float, classes))):
        return
    if classes.dtype.kind != "O":
        check_classification_targets(np.repeat(classes, 2))  # repeated, or they look like ids
    elif any(isinstance(label, float) and not label.is_integer() for label in classes):
        raise ValueError("Unknown label type: continuous. The labels in y must be classes.")


def _missing_label(row: int) -> ValueError:
    return ValueError(
        f"Input y contains NaN, infinity or a missing label at row {row}, counting from 0."
    )


def as_sample_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Finite weights ≥ 0 in float64, one a row, or None. A single number stands for every row."""
    if sample_weight is None:
        return None
    weights = usable_weights(sample_weight, n_rows)
    if not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return weights


def are_counts(weights: np.ndarray) -> bool:
    """Whole numbers, with a sum that float64 holds exactly."""
    return bool((weights == np.floor(weights)).all() and weights.sum() < 2**53)


def usable_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    refuse_masked(sample_weight, "sample_weight")
    if np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, order="C", ensure_all_finite=False
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    if not (usable := np.isfinite(weights) & (weights >= 0)).all():
        row = int(usable.argmin())
        raise ValueError(
            f"sample_weight is {weights[row]} at row {row}, counting from 0. Negative values, "
            "NaN and infinity are not allowed."
        )
    return weights


def _class_weights(
    class_weight: Any, classes: np.ndarray, codes: np.ndarray, sample_weights: np.ndarray | None
) -> np.ndarray:
    if class_weight is None:
        return filled(len(classes), 1.0)
    if class_weight == "balanced":
        totals = np.bincount(codes, sample_weights, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
    labels = classes.tolist()
    strangers = [label for label in class_weight if label not in labels]
    # A fold may lack a class that the dictionary names; a misspelt one leaves a class unnamed.
    if strangers and (unnamed := [label for label in labels if label not in class_weight]):
        raise ValueError(
            f"The classes, {unnamed}, are not in class_weight, and its {strangers} are not in y."
        )
    weights = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative; got {class_weight}.")
    return weights
