"""How near the predictions are to the labels, in the figures that LIBSVM prints."""

import numpy as np


def regression_figures(predictions: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    own, true = predictions - predictions.mean(), targets - targets.mean()
    with np.errstate(all="ignore"):  # a constant has no correlation
        return {
            "Mean squared error": np.square(predictions - targets).mean(),
            "Squared correlation coefficient": (own @ true) ** 2 / ((own @ own) * (true @ true)),
        }


def laplace_lines(scale: float, space: str = "") -> str:
    """svm-train puts a space before the scale, and svm-predict doesn't."""
    return (
        "Prob. model for test data: target value = predicted value + z,\n"
        f"z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma={space}{scale:g}"
    )
