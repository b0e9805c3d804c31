"""The scalers of scikit-learn that a saved pipeline may have before one of our estimators."""

from typing import Any

import numpy as np

# Each one's fitted arrays that have a value for every column.
SCALERS = {
    "StandardScaler": ("mean_", "scale_"),
    "RobustScaler": ("center_", "scale_"),
    "MinMaxScaler": ("min_", "scale_"),
    "MaxAbsScaler": ("scale_",),
    "Normalizer": (),
}
PIPELINE = "Pipeline"
SKIPPED_STEPS = (None, "passthrough")


def is_scaler(value: Any) -> bool:
    return type(value).__name__ in SCALERS and type(value).__module__.startswith("sklearn.")


def is_pipeline(value: Any) -> bool:
    return (type(value).__module__, type(value).__name__) == ("sklearn.pipeline", PIPELINE)


def steps_of(saved: Any) -> list[Any]:
    """Any scalers, and then the model."""
    if saved.kind != PIPELINE:
        return [saved]
    return [step for _, step in saved.parameters["steps"] if step not in SKIPPED_STEPS]


def offsets_and_scales(scalers: list[Any], width: int) -> tuple[np.ndarray, np.ndarray]:
    """Together, the saved `scalers` give (x - offsets) / scales."""
    offsets, scales = np.zeros(width), np.ones(width)
    for scaler in scalers:
        offset, scale = _offset_and_scale(scaler.kind, scaler.parameters | scaler.attributes)
        offsets, scales = offsets + offset * scales, scales * scale
    return offsets, scales


def _offset_and_scale(kind: str, state: dict[str, Any]) -> tuple[Any, Any]:
    if kind == "Normalizer" or state.get("clip"):
        raise ValueError(
            f"The pipeline's {kind} does more than shift and scale each column, so the commands "
            "can't apply it. Use separatrix.load in Python."
        )
    scale = 1.0 if state["scale_"] is None else state["scale_"].astype(np.float64)
    if kind == "MinMaxScaler":  # which multiplies, and then adds
        return -state["min_"] / scale, 1 / scale
    centre = state["mean_"] if state.get("with_mean") else state.get("center_")
    return 0.0 if centre is None else centre, scale
