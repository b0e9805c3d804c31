"""The products of all pairs of rows, stored once for the kernels of every gamma and fold."""

from typing import Any

import numpy as np

from separatrix.caching import cached_property
from separatrix.control import Control
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.kernel.matrix.stored import sweep_stored
from separatrix.kernel.matrix.tiles import Tiles
from separatrix.problems.kernels import FAR_FROM_CENTRE, Kernel

_READ_COST = 60  # in dense columns, as the cost of a `Tiles`
_WORTH_STORING = 200


class KernelFamily:
    """Kernels on the same rows that differ only in gamma."""

    def __init__(self, X: Any, kernel: Kernel, budget: float, control: Control) -> None:
        self.X, self.kernel = X, kernel
        self.products, self.n_bytes, self.rounding = None, 0, 0.0
        if 12 * X.shape[0] ** 2 <= budget:
            matrix, rows = ComputedKernel(X, kernel), np.arange(X.shape[0])
            tiles, self.rounding = matrix.products()
            is_worth_it = tiles.cost > _WORTH_STORING and not matrix.exact.form.subtract
            if is_worth_it and tiles.can_store(rows, control):
                self.products = tiles.block(rows)
                self.single = self.products.astype(np.float32)
                self.n_bytes = self.products.nbytes + self.single.nbytes

    def at(self, gamma: float) -> ComputedKernel:
        kernel = self.kernel._replace(gamma=gamma)
        if self.products is not None:
            ratio = gamma / self.kernel.gamma
            if ratio * self.products.diagonal().max() <= FAR_FROM_CENTRE:
                return _FromProducts(self, kernel, ratio, self.products)
        return ComputedKernel(self.X, kernel)


class _FromProducts(ComputedKernel):
    def __init__(self, family: KernelFamily, kernel: Kernel, ratio: float, products: Any) -> None:
        self._describe(family.X, kernel)
        self.ratio, self.single, self.norms = ratio, family.single, ratio * products.diagonal()
        self.exact = self._reading(products)
        self._assess(terms=1, length=1, earlier=family.rounding)

    @cached_property
    def rough(self) -> Tiles:
        return self._reading(self.single) if self.suits_float32 else self.exact

    def _reading(self, products: np.ndarray) -> Tiles:
        tiles = self._tiles(products, self.ratio)
        return tiles._replace(loop=sweep_stored, cost=_READ_COST * products.itemsize / 4)
