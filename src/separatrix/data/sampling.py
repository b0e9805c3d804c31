"""Samples of rows, drawn evenly and without randomness so that fits repeat; and seeded orders."""

import numpy as np

from separatrix.compute.jit import compiled, inlined

_GENEROSITY = 3.0
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_GOLDEN_TURN = round(_GOLDEN_RATIO * 2**32)


@inlined(fuse=True)
def _mark(index: int) -> float:
    """A point between `index` and `index` + 1, placed so as to follow no period in the data."""
    turns = (index + 1) * _GOLDEN_RATIO
    return index + (turns - np.floor(turns))


@inlined(fuse=True)
def spaced_row(n_rows: int, count: int, index: int) -> int:
    start, stop = index * n_rows // count, (index + 1) * n_rows // count
    return start + int((_mark(index) - index) * (stop - start))


@compiled(allocates=False)
def _fill_spaced(n_rows: int, rows: np.ndarray) -> None:
    for index in range(len(rows)):
        rows[index] = spaced_row(n_rows, len(rows), index)


def spaced_rows(n_rows: int, count: int) -> np.ndarray:
    """One row from each of `count` equal stretches, or all rows if there are fewer."""
    rows = np.empty(min(count, n_rows), np.intp)
    _fill_spaced(n_rows, rows)
    return rows


@compiled
def shuffle(order: np.ndarray, seed: int) -> None:
    """Fisher and Yates, on Knuth's linear congruential generator. NumPy's is far slower."""
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for last in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]


@compiled(allocates=False)
def _draw_into(importances: np.ndarray, rate: float, rows: np.ndarray, chances: np.ndarray) -> int:
    """`draw_rows` into arrays with an entry to spare. Returns how many were drawn."""
    drawn, turns = np.uint64(0), np.uint32(0)
    scaled_rate = min(rate, 1e290) * 2.0**32
    for row in range(len(importances)):  # always write: a branch would be unpredictable
        turns = np.uint32(turns + _GOLDEN_TURN)
        rows[drawn] = row
        drawn += np.uint64(scaled_rate * importances[row] > np.float64(turns))
    for index in range(drawn):
        chances[index] = min(rate * importances[rows[index]], 1.0)
    return np.int64(drawn)  # type: ignore[return-value]


def draw_rows(importances: np.ndarray, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """Draw each row with the chance min(1, rate × importance). Returns rows and their chances."""
    rows, chances = np.empty(len(importances) + 1, np.intp), np.empty(len(importances))
    drawn = _draw_into(importances, rate, rows, chances)
    return rows[:drawn], chances[:drawn]


@compiled(reorder=True)
def _rate_for(importances: np.ndarray, count: float) -> float:
    rate, most = 1e-300, np.inf
    for _ in range(12):
        certain, uncertain, least_certain = 0.0, 0.0, 1 / rate
        for row in range(len(importances)):
            is_certain = importances[row] >= least_certain
            certain += 1.0 if is_certain else 0.0
            uncertain += 0.0 if is_certain else importances[row]
        if certain + rate * uncertain >= 0.8 * count or not uncertain > 0.0:
            break
        if not certain and count > 2 * len(importances):  # spare the rows that hardly count
            most = min(most, _GENEROSITY * count / uncertain)
        rate = min((count - certain) / uncertain, most, 1e290)
    return rate if rate > 1e-300 else 1e290


def rate_for(importances: np.ndarray, count: float) -> float:
    """The rate at which about `count` rows are drawn, allowing for those that are certain."""
    stride = next((prime for prime in (61, 23, 11, 7, 3) if count > 100 * prime), 1)
    return _rate_for(np.ascontiguousarray(importances[::stride]), count / stride)


@compiled
def draw_class_pairs(
    probabilities: np.ndarray,
    row_rates: np.ndarray,
    class_rates: np.ndarray,
    entries: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Draw (row, k, l), k < l, with the chance row rate × p_k p_l × (rate of k + rate of l).

    Fills `entries` and, with p_k p_l / chance, `weights`. Returns how many were drawn.
    """
    n_classes = probabilities.shape[1]
    drawn, passed, level, mark = 0, 0, 0.0, _mark(0)
    for row in range(len(probabilities)):
        p = probabilities[row]
        later, later_rated = 0.0, 0.0  # sums over l > k, with which most k need no inner loop
        for k in range(n_classes - 1, -1, -1):
            mass = row_rates[row] * p[k] * (class_rates[k] * later + later_rated)
            later, later_rated = later + p[k], later_rated + class_rates[k] * p[k]
            if level + mass < mark and mass < 1.0:
                level += mass
                continue
            for other in range(k + 1, n_classes):
                chance = row_rates[row] * p[k] * p[other] * (class_rates[k] + class_rates[other])
                if chance < 1.0:
                    level += chance
                    if level < mark or chance == 0.0:
                        continue
                    passed += 1
                    mark = _mark(passed)
                if drawn == len(weights):
                    return drawn
                entries[drawn, 0], entries[drawn, 1], entries[drawn, 2] = row, k, other
                weights[drawn] = p[k] * p[other] / min(chance, 1.0)
                drawn += 1
    return drawn
