"""The kernels with a formula. Each is a function of an inner product ⟨x, z⟩, summed over columns.

| kernel | a column's term | K(x, z) |
| --- | --- | --- |
| rbf | xz | exp(-γ d), where d = ⟨x, x⟩ - 2 ⟨x, z⟩ + ⟨z, z⟩ = Σ (x - z)² |
| laplacian | min(x, z) | the same, where d = Σ abs(x - z) |
| chi2 | 2xz / (x + z) | the same, where d = Σ (x - z)² / (x + z) |
| intersection | min(x, z) | ⟨x, z⟩ |
| poly | xz | (γ ⟨x, z⟩ + coef0)^degree |
| sigmoid | xz | tanh(γ ⟨x, z⟩ + coef0) |

The minimum and the harmonic mean are inner products in some feature space if no value is negative
(Hein and Bousquet, AISTATS 2005). The Laplacian's rows can always be moved or split to make it so.
"""

from typing import Any, NamedTuple

import numpy as np

# ‖x‖² - 2 x·z + ‖z‖² cancels. Where γ‖x‖² is above this, subtract the rows themselves instead.
FAR_FROM_CENTRE = 1e4

PRODUCT, MINIMUM, HARMONIC_MEAN = range(3)
TERMS = {"rbf": PRODUCT, "poly": PRODUCT, "sigmoid": PRODUCT}
TERMS |= {"laplacian": MINIMUM, "chi2": HARMONIC_MEAN, "intersection": MINIMUM}
RADIAL = ("rbf", "laplacian", "chi2")
WITH_GAMMA = (*RADIAL, "poly", "sigmoid")
FOR_COUNTS = ("chi2", "intersection")  # which take no negative value

_ROWS_FOR_CENTRE = 101
_MOST_PREDICTION_ERROR = 1e-4


class Kernel(NamedTuple):
    """One of `TERMS`. A model's may also be "linear" or "precomputed"."""

    name: str
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def term(self) -> int:
        return TERMS.get(self.name, PRODUCT)

    @property
    def is_radial(self) -> bool:
        return self.name in RADIAL

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether it is so for any rows at all."""
        return self.name in (*RADIAL, "intersection") or (self.name == "poly" and self.coef0 >= 0)

    def sizes(self, X: Any) -> np.ndarray:
        """For dense or sparse rows, bounds such that |K(x, z)| ≤ x's size × z's size."""
        if self.name == "intersection":
            return np.sqrt(np.ravel(X.sum(axis=1)))
        if self.name != "poly":
            return np.ones(X.shape[0])
        squares = np.vecdot(X, X) if isinstance(X, np.ndarray) else X.multiply(X).sum(axis=1)
        return (self.gamma * np.ravel(squares) + abs(self.coef0)) ** (self.degree / 2)

    def by_column(self, x: Any, z: Any) -> np.ndarray:
        """Each column's share of a radial kernel's distance, or else of the intersection."""
        if not self.is_radial:
            return np.minimum(x, z)
        differences = x - z
        if self.name == "laplacian":
            return np.abs(differences, out=differences)
        differences *= (
            differences / np.maximum(x + z, 5e-324) if self.name == "chi2" else differences
        )
        return differences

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


def split_by_sign(X: Any) -> Any:
    """CSR rows with the same L1 distances and no negative value: those get columns of their own."""
    parts = np.abs(X.data), 2 * X.indices.astype(np.int64) + (X.data < 0), X.indptr
    return type(X)(parts, shape=(X.shape[0], 2 * X.shape[1]))


def drowns_in_rounding(coef: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether float64 would spoil typical scores. Each row of `coef` is for one sum."""
    if not len(sizes):
        return False
    typical_size = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2]
    return bool(2.0**-53 * (np.abs(coef) @ sizes).max() * typical_size > _MOST_PREDICTION_ERROR)
