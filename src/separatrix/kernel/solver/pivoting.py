"""An active-set method for a block of a `Dual`.

SMO crawls where the kernel matrix is nearly singular, as with a large C or a wide kernel. This
method does not: it takes exact Newton steps on a basis of coefficients, which gains the worst
violator or loses the first to reach a bound. The Cholesky factor of the basis is updated, never
rebuilt (Scheinberg, JMLR 7, 2006). A ridge on the distance moved keeps that factor definite.
"""

from typing import Any

import numpy as np

from separatrix.compute.jit import compiled


@compiled(reorder=True)
def _solve_lower(factor: np.ndarray, count: int, vector: np.ndarray) -> None:
    for row in range(count):
        known = 0.0
        for column in range(row):
            known += factor[row, column] * vector[column]
        vector[row] = (vector[row] - known) / factor[row, row]


@compiled(reorder=True)
def _solve_upper(factor: np.ndarray, count: int, vector: np.ndarray) -> None:
    for row in range(count - 1, -1, -1):
        value = vector[row] = vector[row] / factor[row, row]
        for column in range(row):
            vector[column] -= value * factor[row, column]


@compiled(reorder=True)
def _remove(factor: np.ndarray, basis: np.ndarray, count: int, leaving: int) -> None:
    """Delete a row of the factor, and rotate the rows below it back to a triangle."""
    cosines, sines = np.empty(count), np.empty(count)
    for row in range(leaving, count - 1):
        basis[row] = basis[row + 1]
        for column in range(leaving):
            factor[row, column] = factor[row + 1, column]
        carried = factor[row + 1, leaving]
        for column in range(leaving, row):
            following = factor[row + 1, column + 1]
            factor[row, column] = cosines[column] * carried + sines[column] * following
            carried = cosines[column] * following - sines[column] * carried
        following = factor[row + 1, row + 1]
        factor[row, row] = length = np.hypot(carried, following)
        cosines[row], sines[row] = carried / length, following / length


@compiled(reorder=True)
def _newton_direction(factor: Any, basis: Any, residuals: Any, groups: Any, anchors: Any) -> Any:
    """The step that makes the basis's residuals equal, and sums to zero, within each group."""
    count = len(basis)
    vectors = np.zeros((len(anchors) + 1, count))  # each group's indicator, and the residuals
    for k, member in enumerate(basis):
        vectors[groups[member], k] = 1.0
        vectors[-1, k] = residuals[member] - residuals[anchors[groups[member]]]
    for row, vector in enumerate(vectors):  # Gram-Schmidt, in the factor's metric
        _solve_lower(factor, count, vector)
        for earlier in vectors[:row]:
            along = norm = 0.0
            for k in range(count):
                along, norm = along + vector[k] * earlier[k], norm + earlier[k] * earlier[k]
            for k in range(count if norm else 0):
                vector[k] -= along / norm * earlier[k]
    direction = vectors[-1]
    _solve_upper(factor, count, direction)
    for group in range(len(anchors)):
        excess, biggest, size = 0.0, 0, -1.0
        for k, member in enumerate(basis):
            if groups[member] == group:
                excess += direction[k]
                biggest, size = (
                    (k, abs(direction[k])) if abs(direction[k]) > size else (biggest, size)
                )
        direction[biggest] -= excess
    return direction


@compiled(reorder=True)
def pivot(
    block: np.ndarray,
    residuals: np.ndarray,
    coef: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    groups: np.ndarray,
    tolerance: float,
    ridge: float,
    max_work: float,
) -> None:
    """Improve `coef` in place, for as long as the basis's block stays positive semi-definite.

    `ridge` is the rounding error of the block, relative to its diagonal. `max_work` counts
    multiplications.
    """
    size = len(coef)
    factor, basis, count = np.empty((size, size)), np.empty(size, np.intp), 0
    in_basis, ridges = np.zeros(size, np.bool_), np.empty(size)
    # A constant added to the kernel changes nothing where Σβ is fixed, and lifts a zero diagonal.
    smallest, negative, n_groups = np.inf, 0.0, 1
    for k in range(size):
        smallest = min(smallest, block[k, k]) if block[k, k] > 0 else smallest
        negative, n_groups = min(negative, block[k, k]), max(n_groups, groups[k] + 1)
    constant = (smallest if smallest < np.inf else 1.0) - 2 * negative
    for k in range(size):
        ridges[k] = ridge * (block[k, k] + constant)
    work, is_settled = 0.0, True
    anchors = np.full(n_groups, -1)  # a member of the basis in each group that has one
    while work < max_work:
        work += (size + 3 * count) * (count + 8)
        if is_settled:
            entering = _worst_violator(
                residuals, coef, lower, upper, groups, anchors, in_basis, tolerance
            )
            if entering < 0:
                return
            row = factor[count]
            for k in range(count):
                row[k] = block[entering, basis[k]] + constant
            _solve_lower(factor, count, row)
            rest = block[entering, entering] + constant + ridges[entering]
            for k in range(count):
                rest -= row[k] * row[k]
            if rest < -1e3 * ridges[entering]:
                return
            row[count] = np.sqrt(max(rest, ridges[entering]))
            basis[count], in_basis[entering] = entering, True
            count += 1
        anchors[:] = -1
        for member in basis[:count]:  # the smallest row's residual has the least rounding error
            if anchors[groups[member]] < 0 or ridges[member] < ridges[anchors[groups[member]]]:
                anchors[groups[member]] = member
        direction = _newton_direction(factor, basis[:count], residuals, groups, anchors)
        step, leaving = 1.0, -1
        for k in range(count):
            bound = upper[basis[k]] if direction[k] > 0 else lower[basis[k]]
            if direction[k] != 0 and (bound - coef[basis[k]]) / direction[k] < step:
                step, leaving = (bound - coef[basis[k]]) / direction[k], k
        if is_settled and leaving == count - 1 and step == 0:
            return  # rounding pushes the newcomer the wrong way: nothing more can be resolved
        for k in range(count):
            member, move = basis[k], step * direction[k]
            coef[member] = min(max(coef[member] + move, lower[member]), upper[member])
            for other in range(size):
                residuals[other] -= move * block[member, other]
            residuals[member] -= move * ridges[member]
        is_settled = leaving < 0
        if leaving >= 0:
            member = basis[leaving]
            coef[member] = upper[member] if direction[leaving] > 0 else lower[member]
            in_basis[member] = False
            _remove(factor, basis, count, leaving)
            count -= 1


@compiled(reorder=True)
def _worst_violator(
    residuals: np.ndarray,
    coef: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    groups: np.ndarray,
    anchors: np.ndarray,
    in_basis: np.ndarray,
    tolerance: float,
) -> int:
    """Who should join the basis, whose residuals equal their group's intercept; -1 for nobody."""
    entering, worst = -1, tolerance / 2
    for group, anchor in enumerate(anchors):
        if anchor < 0:  # the highest residual that can rise becomes this group's intercept
            top = -np.inf
            for k in range(len(coef)):
                if groups[k] == group and coef[k] < upper[k] and residuals[k] > top:
                    entering, top = k, residuals[k]
            if entering >= 0:
                return entering
    for k in range(len(coef)):
        if not in_basis[k] and anchors[groups[k]] >= 0:
            excess = residuals[k] - residuals[anchors[groups[k]]]
            if coef[k] < upper[k] and excess > worst:
                entering, worst = k, excess
            elif coef[k] > lower[k] and -excess > worst:
                entering, worst = k, -excess
    return entering
