"""The kernels: K(x, z) as a function of x·z, or of ‖x - z‖² for the RBF."""

from typing import Any, NamedTuple

import numpy as np

# ‖x‖² - 2 x·z + ‖z‖² cancels. Where γ‖x‖² is above this, subtract the rows themselves instead.
FAR_FROM_CENTRE = 1e4

_ROWS_FOR_CENTRE = 101


class Kernel(NamedTuple):
    """ "rbf" is exp(-γ‖x - z‖²), "poly" (γ x·z + coef0)^degree, "sigmoid" tanh(γ x·z + coef0)."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether it is so for any rows at all."""
        return self.name == "rbf" or (self.name == "poly" and self.coef0 >= 0)

    def sizes(self, X: Any) -> np.ndarray:
        """For dense or sparse rows, bounds such that |K(x, z)| ≤ x's size × z's size."""
        if self.name != "poly":
            return np.ones(X.shape[0])
        squares = np.vecdot(X, X) if isinstance(X, np.ndarray) else X.multiply(X).sum(axis=1)
        return (self.gamma * np.ravel(squares) + abs(self.coef0)) ** (self.degree / 2)

    def of_products(self, products: np.ndarray) -> np.ndarray:
        """The polynomial or sigmoid kernel's values from x·z, which it overwrites."""
        products *= self.gamma
        products += self.coef0
        if self.name == "sigmoid":
            return np.tanh(products, out=products)
        if self.degree < 2:
            return products**self.degree
        values = products * products  # `power` takes a far slower, general route
        for _ in range(self.degree - 2):
            values *= products
        return values


def central_row(X: np.ndarray) -> np.ndarray:
    """Column medians of a sample of rows, from which the RBF kernel measures.

    That keeps offsets from cancelling. And a column that mostly holds one value, as a standardised
    indicator does, turns mostly zero.
    """
    sample = np.sort(X[:: max(1, len(X) // _ROWS_FOR_CENTRE)], axis=0)
    return sample[len(sample) // 2].astype(np.float64)
