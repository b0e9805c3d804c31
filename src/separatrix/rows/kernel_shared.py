"""The products of all pairs of rows, stored once for the kernels of every gamma and fold."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.caching import cached_property
from separatrix.problems.kernels import FAR_FROM_CENTRE, Kernel, central_row
from separatrix.rows.kernel_matrix import ComputedKernel
from separatrix.rows.kernel_stored import sweep_stored
from separatrix.rows.kernel_tiles import Tiles

_READ_COST = 60  # in dense columns, as the cost of a `Tiles`
_WORTH_STORING = 200


class KernelFamily:
    """Kernels on the same rows that differ only in gamma."""

    def __init__(self, X: Any, kernel: Kernel, budget: float) -> None:
        self.X, self.kernel = X, kernel
        self.products, self.n_bytes = None, 0
        if 12 * X.shape[0] ** 2 <= budget:
            moved = X - central_row(X) if kernel.name == "rbf" and not sp.issparse(X) else X
            tiles = ComputedKernel(moved, Kernel("poly", kernel.gamma, 1)).exact
            if tiles.cost > _WORTH_STORING:
                self.products = tiles.block(np.arange(X.shape[0]))  # γ x·z
                self.single = self.products.astype(np.float32)
                self.n_bytes = self.products.nbytes + self.single.nbytes

    def at(self, gamma: float) -> ComputedKernel:
        kernel = self.kernel._replace(gamma=gamma)
        if self.products is not None:
            ratio = gamma / self.kernel.gamma
            if ratio * self.products.diagonal().max() <= FAR_FROM_CENTRE:
                return _FromProducts(self.X, kernel, ratio, self.products, self.single)
        return ComputedKernel(self.X, kernel)


class _FromProducts(ComputedKernel):
    def __init__(self, X: Any, kernel: Kernel, factor: float, products: Any, single: Any) -> None:
        self._describe(X, kernel)
        self.factor, self.single = factor, single
        self.reach = factor * products.diagonal()
        self.exact = self._reading(products)
        self._assess(terms=1)

    @cached_property
    def rough(self) -> Tiles:
        return self._reading(self.single) if self.suits_float32 else self.exact

    def _reading(self, products: np.ndarray) -> Tiles:
        tiles = self._tiles(products, self.factor, self.reach)
        return tiles._replace(loop=sweep_stored, cost=_READ_COST * products.itemsize / 4)
