"""Made-up data of a given shape and form, to lead a fit down one of its paths."""

from typing import Any, Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

# "grid" is whole numbers, as pixels are, and "precomputed" is a kernel matrix.
Form = Literal["float64", "float32", "sparse", "sparse, int64", "grid", "precomputed"]

Quirk = Literal["float labels", "repeated column", "dominant column"]


class Sample(NamedTuple):
    n_rows: int
    n_columns: int
    n_classes: int = 2  # a regressor gets real targets, whatever this says
    form: Form = "float64"
    density: float = 1.0
    quirk: Quirk | None = None

    def drawn(self, has_real_targets: bool) -> tuple[Any, np.ndarray]:
        rng, shape = np.random.default_rng(0), (self.n_rows, self.n_columns)
        X: Any
        if self.density < 1:
            X = sp.random_array(shape, density=self.density, format="csr", rng=rng)
        else:
            X = rng.normal(size=shape)
        scores = X @ rng.normal(size=self.n_columns)
        y = scores / scores.std() + 0.5 * rng.normal(size=self.n_rows)
        if not has_real_targets:
            y = y.argsort().argsort() * self.n_classes // self.n_rows
        if self.quirk == "float labels":
            y = y.astype(np.float64)
        elif self.quirk == "repeated column":
            X[:, -1] = X[:, 0]
        elif self.quirk == "dominant column":
            X[:, -1] *= 1000
        return self._in_form(X), y

    def _in_form(self, X: Any) -> Any:
        if self.form == "sparse":
            return sp.csr_array(X)
        if self.form == "sparse, int64":
            X = sp.csr_array(X)
            X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
            return X
        X = X.toarray() if sp.issparse(X) else X
        if self.form == "grid":
            X = np.round(8 * X)
        if self.form == "precomputed":
            X = X @ X.T / self.n_columns
        return X.astype(np.float32 if self.form == "float32" else np.float64)


def each(
    n_rows: int,
    n_columns: int,
    classes: tuple[int, ...] = (2,),
    forms: tuple[Form, ...] = ("float64", "float32", "sparse"),
    density: float = 1.0,
    quirk: Quirk | None = None,
) -> list[Sample]:
    """One shape, with each number of classes and in each form."""
    return [
        Sample(n_rows, n_columns, count, form, density, quirk)
        for form in forms
        for count in classes
    ]
