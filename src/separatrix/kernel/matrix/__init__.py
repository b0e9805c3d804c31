"""The kernel matrix of a training set, which is seldom formed whole."""

import numpy as np

from separatrix.caching import cached_property
from separatrix.kernel.matrix.precise import Precise
from separatrix.kernel.matrix.stored import stored_tiles
from separatrix.kernel.matrix.tiles import Tiles

U = 2.0**-53  # float64's unit roundoff
FLOAT32_FLOOR = 2.0**-30  # covers underflow, and where `exp2` levels off


class KernelMatrix:
    """What solvers and the certificate know of a kernel on a training set.

    Attributes
    ----------
    rough, exact : Tiles
        In float32 where that can represent the problem, and in float64.
    precise : Precise or None
        In twice float64's precision.
    sizes, rounding
        |K[i, j]| is at most sizes[i] × sizes[j], and float64's error at most `rounding` times that.
    screening : ndarray or None
        For a radial kernel, float32's error in a weighted sum: K[i, j] is off by at most
        screening[i] × screening[j] × (K[i, j] + FLOAT32_FLOOR).
    lift : float
        The share by which a given matrix's diagonal had to be raised for it to be definite.
    """

    exact: Tiles
    sizes: np.ndarray
    rounding = lift = 0.0
    n_bytes = 0  # of the values that `store` keeps
    screening: np.ndarray | None = None
    positive_semidefinite: bool

    @cached_property
    def rough(self) -> Tiles:
        return self.exact

    @cached_property
    def precise(self) -> Precise | None:
        return None

    def store(self) -> None:
        """Keep all the float64 values, for the solver and the certificate alike."""
        self.exact = self.rough = stored_tiles(self.exact.block(np.arange(len(self.sizes))))
        self.screening, self.n_bytes = None, self.exact.data.nbytes
