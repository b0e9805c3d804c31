"""How well a score gathers the events among the rows that it ranks highest."""

from typing import NamedTuple

import numpy as np


class Lift(NamedTuple):
    """For each tenth of the rows, from the highest scores down."""

    rate: np.ndarray  # of events among its rows
    lift: np.ndarray  # that rate over the rate of all rows
    found: np.ndarray  # the share of all events that it and the earlier tenths hold


def lift_by_decile(is_event: np.ndarray, scores: np.ndarray, copies: np.ndarray | None) -> Lift:
    """Rows of one score share their events evenly, or the file's order would show as lift."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    counts = np.ones(len(scores)) if copies is None else copies
    rows, events = (
        np.append(0, np.bincount(ranks, w).cumsum()) for w in (counts, counts * is_event)
    )
    found = np.interp(np.linspace(0, rows[-1], 11), rows, events) / events[-1]
    lift = 10 * np.diff(found)
    return Lift(lift * events[-1] / rows[-1], lift, found[1:])
