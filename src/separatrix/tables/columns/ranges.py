"""Values that are far outside what training had, as after a change of units."""

from typing import Any

import numpy as np


def far_outside(values: np.ndarray, lowest: Any, highest: Any) -> np.ndarray:
    """Beyond the range by more than its width, or under a tenth of a range well clear of zero.

    Without the second, grams that turn into kilograms would pass: 3.2 is near 2,700 to 6,300.
    """
    width = highest - lowest
    beyond = (values < lowest - width) | (values > highest + width)
    least = np.where(lowest > 0, lowest, np.minimum(highest, 0.0))  # the end nearer to zero
    shrunk = (np.sign(values) == np.sign(least)) & (10 * np.abs(values) < np.abs(least))
    return beyond | (shrunk & (100 * np.abs(least) > width))


def figure(value: float) -> str:
    """With no separator for thousands, so that it shows how a cell such as 1,250 was read."""
    return f"{value:.15g}" if value == round(value) else f"{value:.6g}"
