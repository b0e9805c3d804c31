"""A model of LIBSVM."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix.caching import cached_property
from separatrix.models.kernel import KernelModel
from separatrix.models.libsvm import Finish, IndexedModel, Task, untied
from separatrix.models.libsvm.coupling import coupled
from separatrix.problems.kernels import Kernel

# Both in the order of their numbers on the command line.
TASKS: dict[str, Task] = {
    "c_svc": "classification",
    "nu_svc": "classification",
    "one_class": "one class",
    "epsilon_svr": "regression",
    "nu_svr": "regression",
}
KERNELS = ("linear", "poly", "rbf", "sigmoid", "precomputed")

_LEAST_CHANCE = 1e-7


@dataclass(frozen=True)
class LibsvmModel(IndexedModel):
    """The file's own arrays. Each pair's value favours its first class, with two classes too.

    With a precomputed kernel, a support vector is its serial number, at index 0. The chance of a
    pair's first class is 1 / (1 + exp(`prob_a` × value + `prob_b`)). In a regression, `prob_a` is
    the scale of the errors' Laplace distribution. `engine` scores the rows, as its default does.
    """

    kind: str
    labels: np.ndarray
    kernel: Kernel
    vectors: Any
    n_support: np.ndarray
    dual_coef: np.ndarray
    rho: np.ndarray
    prob_a: np.ndarray | None = None
    prob_b: np.ndarray | None = None
    engine: Callable[..., np.ndarray] = field(default=KernelModel.map_pair_scores, repr=False)

    @property
    def task(self) -> Task:
        return TASKS[self.kind]

    @property
    def has_probabilities(self) -> bool:
        return self.task == "classification" and self.prob_b is not None

    @cached_property
    def indices(self) -> np.ndarray:
        """Those that the model has a use for, in order."""
        return np.unique(self._serials if self.is_precomputed else self.vectors.indices)

    @property
    def is_precomputed(self) -> bool:
        return self.kernel.name == "precomputed"

    @property
    def base(self) -> int:
        return int(self.indices.min(initial=1))

    @property
    def kernel_width(self) -> int:
        return int(self.indices.max(initial=0)) if self.is_precomputed else 0

    def map_values(self, X: Any, finish: Finish) -> np.ndarray:
        if not (len(self.rho) and X.shape[0]):
            return finish(np.empty((X.shape[0], len(self.rho))))
        X = self._narrowed(X)
        return self.engine(self._machine, X.toarray() if self.is_precomputed else X, finish, None)

    @property
    def _serials(self) -> np.ndarray:
        return self.vectors[:, :1].toarray().ravel().astype(np.intp)

    def _narrowed(self, X: Any) -> Any:
        """The columns of `indices`, and one with the length of the rest, which the RBF counts."""
        if X.shape[1] <= X.nnz:  # a table is quicker than a search
            places = self._places(np.arange(X.shape[1]))[X.indices]
        else:
            places = self._places(X.indices)
        shape = X.shape[0], len(self.indices) + 1
        narrowed = sp.csr_array((X.data, places, X.indptr), shape)
        if not (is_other := places == len(self.indices)).any():
            return narrowed
        narrowed = narrowed.copy()
        narrowed.data[is_other] = narrowed.data[is_other] ** 2 if self.kernel.name == "rbf" else 0
        narrowed.sum_duplicates()
        is_other = narrowed.indices == len(self.indices)
        narrowed.data[is_other] = np.sqrt(narrowed.data[is_other])
        return narrowed

    def _places(self, indices: np.ndarray) -> np.ndarray:
        places = self.indices.searchsorted(indices).astype(np.int32)
        places[np.append(self.indices, -1)[places] != indices] = len(self.indices)
        return places

    @cached_property
    def _machine(self) -> KernelModel:
        size = self.vectors.shape[0]
        counts = self.n_support if self.task == "classification" else np.array([size, 0])
        arrays = counts, self.dual_coef, -self.rho
        if self.is_precomputed:
            return KernelModel(self.kernel, self._places(self._serials), None, *arrays)
        model = KernelModel(self.kernel, np.arange(size), self._narrowed(self.vectors), *arrays)
        if self.kernel.name != "linear":
            return model
        return replace(model, coef=(model.sparse_pair_weights() @ model.support_vectors).toarray())

    def _merits(self, values: np.ndarray) -> np.ndarray:
        """The votes."""
        if len(self.labels) == 1:
            return np.zeros((len(values), 1))
        contests, sides = self._machine.contests
        wins = (values > 0).take(contests, axis=1) == (sides > 0)
        return wins.sum(axis=2, dtype=np.float64)

    def _log_chances(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            chances = 1 / (1 + np.exp(values * self.prob_a + self.prob_b))
        chances = chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        if len(self.labels) == 2:
            return np.log(np.hstack([chances, 1 - chances]))
        return np.log(coupled(chances, len(self.labels)))

    def _lead_of_first(self, values: np.ndarray) -> np.ndarray:
        if not self.has_probabilities:
            return super()._lead_of_first(values)
        return untied(np.subtract(*self._log_chances(values).T), 1)
