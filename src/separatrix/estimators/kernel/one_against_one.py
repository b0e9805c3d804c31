"""Fitting every pair of classes, a tile of pairs at a time, into scikit-learn's layout.

A pair that is not fitted keeps the best intercept alone. That is its optimum if one of its classes
has no weight, and what it is left with once the time is up.
"""

from itertools import accumulate, combinations_with_replacement, pairwise
from typing import Any, NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.compute.threads import parallel_map
from separatrix.control import Control
from separatrix.estimators.kernel.machines import Machine
from separatrix.estimators.kernel.nu_form import judged
from separatrix.estimators.kernel.pairs import Pair, Sample, make_pairs
from separatrix.kernel.dual import Solution
from separatrix.models.kernel import KernelModel
from separatrix.problems.kernels import Kernel

_WIDEST_BAND = 32  # classes; a tile holds the pairs between two bands
_ROWS_A_BAND = 1000  # so that a tile of small pairs can share one stored matrix
_NARROWEST_BAND = 3


class Solved(NamedTuple):
    """A model whose support is rows of the training set, and what is known of its pairs."""

    model: KernelModel
    certificate: Certificate
    norms: np.ndarray  # ‖w‖ in feature space
    iterations: np.ndarray
    method: str  # each that gave a pair's answer


def fit_pairs(
    machine: Machine,
    kernel: Kernel,
    sample: Sample,
    Cs: list[float],
    control: Control,
    start_for: Any = None,
) -> list[Solved]:
    """A model for each of the rising `Cs`, all on one support. `start_for` a pair is a start."""
    codes = np.zeros(machine.n_rows, np.int32)
    weights = np.bincount(sample.rows, sample.weights, machine.n_rows)
    codes[sample.rows] = sample.codes
    rows = weights.nonzero()[0]
    sizes = np.bincount(codes[rows], minlength=sample.n_classes).tolist()
    table = _Table(codes, rows[codes[rows].argsort(kind="stable")], sizes, Cs, machine.n_weights)

    def fit_tile(bands: tuple[list[int], list[int]]) -> list[Certificate]:
        if control.out_of_time() or not (pairs := make_pairs(table.members, *bands)):
            return []
        starts = None if start_for is None else list(map(start_for, pairs))
        return table.enter(pairs, machine.fit_paths(pairs, weights, Cs, control, starts))

    present = [label for label, size in enumerate(sizes) if size]
    width = _ROWS_A_BAND * len(present) // len(rows)
    are_small = len(present) > _WIDEST_BAND and width >= _NARROWEST_BAND
    width = min(width, _WIDEST_BAND) if are_small else _WIDEST_BAND
    bands = [present[first : first + width] for first in range(0, len(present), width)]
    tiles = list(combinations_with_replacement(bands, 2))
    # Large pairs share the threads among themselves.
    proofs = parallel_map(fit_tile, tiles) if are_small else list(map(fit_tile, tiles))
    if not table.is_fitted.all():
        proofs.append(table.leave_the_rest(np.bincount(codes, weights, len(sizes)), machine))
    by_step = zip(*filter(None, proofs), strict=True)
    totals = list(map(Certificate.total, by_step))
    if machine.nu is not None:
        totals = [judged(total, control.tol) for total in totals]
    return table.models(kernel, totals)


class _Table:
    """The pairs' results at each C. `rows` are class by class, and each has a column."""

    def __init__(
        self, codes: np.ndarray, rows: np.ndarray, sizes: list[int], Cs: list[float], n_weights: int
    ) -> None:
        self.codes, self.rows, self.Cs, self.n_classes = codes, rows, Cs, len(sizes)
        self.members = [rows[start:stop] for start, stop in pairwise(accumulate(sizes, initial=0))]
        self.columns = np.empty(len(codes), np.intp)
        self.columns[rows] = np.arange(len(rows))
        shape = len(Cs), len(sizes) * (len(sizes) - 1) // 2
        self.is_fitted, self.is_support = np.zeros(shape[1], bool), np.zeros(len(rows), bool)
        self.dual_coefs = np.zeros((len(Cs), len(sizes) - 1, len(rows)))
        self.intercepts, self.norms = np.zeros(shape), np.zeros(shape)
        self.iterations = np.zeros(shape, np.int32)
        self.methods: list[set[str]] = [set() for _ in Cs]
        self.coefs = np.zeros((*shape, n_weights)) if n_weights else None

    def enter(self, pairs: list[Pair], paths: list[list[Solution]]) -> list[Certificate]:
        """Those that got through all the Cs. Returns their certificate at each."""
        done = [
            (pair, path)
            for pair, path in zip(pairs, paths, strict=True)
            if len(path) == len(self.Cs)
        ]
        if not done:
            return []
        places = np.array([pair.place for pair, _ in done])
        both = np.array([pair.first + pair.second for pair, _ in done])
        self.is_fitted[places], certificates = True, []
        for step, fits in enumerate(zip(*(path for _, path in done), strict=True)):
            supports, dual_coefs, intercepts, norms, proofs, iterations, methods, coefs = zip(
                *fits, strict=True
            )
            rows = np.concatenate(supports)
            own, columns = self.codes[rows], self.columns[rows]
            other = both.repeat(list(map(len, supports))) - own
            self.dual_coefs[step, other - (other > own), columns] = np.concatenate(dual_coefs)
            self.is_support[columns] = True
            self.intercepts[step, places] = [each[0] for each in intercepts]
            self.norms[step, places] = norms
            self.methods[step].update(methods)
            self.iterations[step, places] = iterations
            if self.coefs is not None:
                self.coefs[step, places] = coefs
            certificates.append(Certificate.total(proofs))
        return certificates

    def leave_the_rest(self, totals: np.ndarray, machine: Machine) -> list[Certificate]:
        """The heavier class lies on its margin, and each row of the lighter one has a loss of 2."""
        rest = ~self.is_fitted
        first, second = (totals[side[rest]] for side in np.triu_indices(self.n_classes, 1))
        self.intercepts[:, rest] = np.sign(
            second - first if self.n_classes == 2 else first - second
        )
        if not (loss := 2 * float(np.minimum(first, second).sum())):
            return [Certificate(0.0, 0.0, 0.0, "optimal")] * len(self.Cs)
        return [machine.unfitted(C * loss) for C in self.Cs]

    def models(self, kernel: Kernel, certificates: list[Certificate]) -> list[Solved]:
        columns = self.is_support.nonzero()[0]
        support = self.rows[columns]
        n_support = np.bincount(self.codes[support], minlength=self.n_classes).astype(np.int32)
        solved = []
        for step, certificate in enumerate(certificates):
            dual_coef = self.dual_coefs[step].take(columns, axis=1)
            coef = None if self.coefs is None else self.coefs[step]
            model = KernelModel(
                kernel, support, None, n_support, dual_coef, self.intercepts[step], coef=coef
            )
            method = ", ".join(sorted(self.methods[step])) or "intercept only"
            solved.append(
                Solved(model, certificate, self.norms[step], self.iterations[step], method)
            )
        return solved
