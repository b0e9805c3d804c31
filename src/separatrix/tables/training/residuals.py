"""How far a regression's predictions lie from the targets."""

from typing import Any, NamedTuple

import numpy as np

ERROR_TITLES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE"}


class Residuals(NamedTuple):
    """Scored rows, in the file's units."""

    truth: np.ndarray
    predicted: np.ndarray
    copies: np.ndarray | None = None  # how many rows each stands for, if not 1

    def take(self, rows: Any) -> "Residuals":
        copies = None if self.copies is None else self.copies[rows]
        return Residuals(self.truth[rows], self.predicted[rows], copies)

    def measure(self) -> dict[str, Any]:
        rows = len(self.truth) if self.copies is None else int(self.copies.sum())
        return {"rows": rows} | error_figures(*self)


def error_figures(
    truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
) -> dict[str, float | None]:
    """R² is None if the targets are all the same."""
    errors = truth - predicted
    mean_square = float(np.average(np.square(errors), weights=weights))
    deviations = truth - np.average(truth, weights=weights)
    variance = float(np.average(np.square(deviations), weights=weights))
    return {
        "r2": 1 - mean_square / variance if variance and np.ptp(truth) else None,
        "rmse": mean_square**0.5,
        "mae": float(np.average(np.abs(errors), weights=weights)),
    }


def amount(value: float) -> str:
    """A quantity in the target's units, which may be of any size."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def error_in_words(key: str, value: float | None) -> str:
    return "undefined" if value is None else f"{value:.4f}" if key == "r2" else amount(value)
