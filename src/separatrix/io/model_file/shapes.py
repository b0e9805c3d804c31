"""Whether a model's arrays fit together. NumPy would broadcast many that don't, and score on."""

from typing import Any

import numpy as np

from separatrix.io.model_file.scalers import PIPELINE, SCALERS, steps_of
from separatrix.io.model_file.values import Saved
from separatrix.models.estimates import Estimates

TABLE_MODELS = frozenset({"TableClassifier", "TableOutlierDetector", "TableRegressor"})
WITHOUT_CLASSES = frozenset({"LinearSVR", "NuSVR", "OneClassSVM", "SVR", "SVRCV"})


def check_shapes(saved: Saved) -> int:
    """The number of features. Raises a ValueError that names any part that disagrees."""
    fitted = saved.attributes
    if saved.kind == PIPELINE:
        return _check_pipeline(*steps_of(saved))
    if saved.kind == "SceneClassifier":
        return _check_scene(fitted)
    if saved.kind in WITHOUT_CLASSES:
        return _check_one_score(fitted)
    if saved.kind in TABLE_MODELS - {"TableClassifier"}:
        return _check_table(fitted)
    n_classes = len(fitted["classes_"])
    if np.ndim(fitted["classes_"]) != 1 or n_classes < 2:
        raise ValueError("classes_ is not a list of 2 or more classes")
    if saved.kind == "TableClassifier":
        width = _check_table(fitted)
        _expect(fitted["estimator_"].attributes, classes_=(n_classes,))
        _expect_any(fitted, stakes_=(n_classes,), class_counts_=(n_classes,))
        return width
    width, n_scores = fitted["n_features_in_"], 1 if n_classes == 2 else n_classes
    _expect_any(fitted, feature_names_in_=(width,))
    if "model_" in fitted:
        _check_kernel_model(fitted["model_"], n_classes, width)
        _expect_margins(fitted, n_classes * (n_classes - 1) // 2)
    elif "landmarks_" in fitted:
        size = fitted["landmarks_"].shape[0]
        _expect(fitted, landmarks_=(size, width), basis_=(size, size))
        _expect(fitted, landmark_coef_=(size, n_scores), intercept_=(n_scores,))
        _expect(fitted["linear_"].attributes, coef_=(n_scores, size))
        check_shapes(fitted["linear_"])
    else:
        _expect(fitted, coef_=(n_scores, width), intercept_=(n_scores,))
        _expect_any(fitted, dual_coef_=(n_scores, len(fitted.get("support_", ()))))
        _expect_any(fitted, _held=(n_scores, width))
        _expect_margins(fitted, n_scores)
        _check_estimates(fitted, n_classes, width)
    return width


def _check_pipeline(*steps: Saved) -> int:
    if steps[-1].kind in {PIPELINE, *TABLE_MODELS}:
        raise ValueError(f"a pipeline can't end in a {steps[-1].kind}")
    width = check_shapes(steps[-1])
    for scaler in steps[:-1]:
        fitted, names = scaler.attributes, SCALERS[scaler.kind]
        if fitted.get("n_features_in_", width) != width or not fitted.keys() >= set(names):
            raise ValueError(f"its {scaler.kind} is not fitted to the estimator's features")
        _expect_any(fitted, **dict.fromkeys([*names, "feature_names_in_"], (width,)))
    return width


def _check_table(fitted: dict[str, Any]) -> int:
    if check_shapes(fitted["estimator_"]) != (width := fitted["encoder_"].width):
        raise ValueError("its parts differ on the number of features")
    return width


def _check_scene(fitted: dict[str, Any]) -> int:
    table, bands = fitted["table_"].attributes, fitted["bands_"]
    n_classes, n_bands = len(table["classes_"]), len(table["encoder_"].columns)
    _expect(fitted, classes_=(n_classes,), class_names_=(n_classes,), bands_=(n_bands,))
    _expect(fitted, class_colours_=(n_classes, 3))
    if not 1 <= bands.min() <= bands.max() <= len(fitted["band_names_"]):
        raise ValueError("bands_ names bands that the scene did not have")
    return check_shapes(fitted["table_"])


def _check_one_score(fitted: dict[str, Any]) -> int:
    width = fitted["n_features_in_"]
    _expect_any(fitted, feature_names_in_=(width,))
    if "model_" in fitted:
        _check_kernel_model(fitted["model_"], 2, width)
    else:
        _expect(fitted, coef_=(width,), intercept_=(1,))
    return width


def _check_kernel_model(model: Any, n_classes: int, width: int) -> None:
    parts, size, n_pairs = vars(model), len(model.support), n_classes * (n_classes - 1) // 2
    _expect(parts, support=(size,), n_support=(n_classes,))
    _expect(parts, dual_coef=(n_classes - 1, size), intercept=(n_pairs,))
    _expect_any(parts, calibration=(2, n_pairs))
    if (model.n_support < 0).any() or model.n_support.sum() != size:
        raise ValueError("n_support does not count the support vectors")
    if model.kernel.name == "linear":
        _expect(parts, coef=(n_pairs, width))
    if model.kernel.name != "precomputed":
        _expect(parts, support_vectors=(size, width))
    elif size and not 0 <= model.support.min() <= model.support.max() < width:
        raise ValueError("support names rows that the kernel matrix did not have")


def _check_estimates(fitted: dict[str, Any], n_classes: int, width: int) -> None:
    present = fitted.get("_present")
    if present is not None and not 0 <= present.min() <= present.max() < n_classes:
        raise ValueError("it gives weight to a class that it does not have")
    if isinstance(estimates := fitted.get("inference_"), Estimates):
        shape = (n_classes if present is None else len(present)) - 1, width + 1
        square = *shape, width + 1
        _expect(vars(estimates), coef=shape, covariance=square, robust_covariance=square)
        _expect(vars(estimates), unbounded=(*shape, estimates.unbounded.shape[-1]))
        if estimates.profiles is not None:
            _expect(
                vars(estimates), profiled_terms=(len(estimates.profiles) // shape[0], width + 1)
            )


def _expect_margins(fitted: dict[str, Any], count: int) -> None:
    _expect_any(fitted, margin_=() if count == 1 else (count,))


def _expect(parts: dict[str, Any], **shapes: tuple[int, ...]) -> None:
    for name, shape in shapes.items():
        if (found := np.shape(parts[name])) != shape:
            raise ValueError(
                f"{name} has the shape {found}, where the number of features, classes and support "
                f"vectors calls for {shape}"
            )


def _expect_any(parts: dict[str, Any], **shapes: tuple[int, ...]) -> None:
    """For parts that a model may lack."""
    _expect(parts, **{name: s for name, s in shapes.items() if parts.get(name) is not None})
