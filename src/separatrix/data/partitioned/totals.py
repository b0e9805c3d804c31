"""Sums that don't depend on the order of their terms.

Parts are added where they happen to lie, and that changes when a worker dies. So floats keep the
rounding error of each addition (Knuth's two-sum), and lists remember which part they came from.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from separatrix.compute.jit import compiled


@compiled
def _two_sum(first: np.ndarray, second: np.ndarray, sums: np.ndarray, errors: np.ndarray) -> None:
    for index in range(len(sums)):
        sums[index] = total = first[index] + second[index]
        taken = total - first[index]
        error = (first[index] - (total - taken)) + (second[index] - taken)
        errors[index] += error if np.isfinite(total) else 0.0


@dataclass(frozen=True)
class _Floats:
    """`high` + `low` is the exact sum, unless the terms differ in size by over about 2⁴⁵."""

    high: np.ndarray
    low: Any
    dtype: np.dtype

    def __add__(self, other: "_Floats") -> "_Floats":
        dtype = np.promote_types(self.dtype, other.dtype)
        if dtype == np.float32:  # float64 has the digits to spare
            return _Floats(np.add(self.high, other.high, dtype=np.float64), 0.0, dtype)
        high, low = np.empty(self.high.shape), np.empty(self.high.shape)
        np.add(self.low, other.low, out=low)
        first, second = (np.require(each.high, float, ["W"]).ravel() for each in (self, other))
        _two_sum(first, second, high.ravel(), low.ravel())
        return _Floats(high, low, dtype)

    def settled(self) -> Any:
        return (self.high + self.low).astype(self.dtype, copy=False)


@dataclass(frozen=True)
class _Lists:
    by_key: dict[Any, list[Any]]

    def __add__(self, other: "_Lists") -> "_Lists":
        return _Lists(self.by_key | other.by_key)

    def settled(self) -> list[Any]:
        return [item for key in sorted(self.by_key) for item in self.by_key[key]]


def as_term(result: Any, key: Any) -> Any:
    """One part's result, in a form that `add_parts` may add in any order."""
    if isinstance(result, tuple):
        return tuple(as_term(each, key) for each in result)
    if isinstance(result, list):
        return _Lists({key: result})
    if isinstance(result, float | np.generic | np.ndarray):
        values = np.asarray(result)
        if values.dtype.kind == "f":
            return _Floats(values, 0.0, values.dtype)
    return result


def settled(total: Any) -> Any:
    """A sum of terms, in the form of the results that they were made from."""
    if isinstance(total, tuple):
        return tuple(map(settled, total))
    return total.settled() if isinstance(total, _Floats | _Lists) else total
