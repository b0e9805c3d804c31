"""The judge of an answer. Its modules recompute both bounds and take no solver's word."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf
from typing import Literal

Status = Literal["optimal", "stationary", "separated", "stopped"]

_BEST_TO_WORST: tuple[Status, ...] = ("optimal", "stationary", "separated", "stopped")


def relative_gap(objective: float, lower_bound: float) -> float:
    """How far above the optimum `objective` can be, as a share of its size."""
    if objective == inf:
        return 1.0
    if objective <= lower_bound:
        return 0.0
    if objective < 0:
        return lower_bound / objective - 1.0
    return 1.0 - lower_bound / objective if objective > 0 else inf


@dataclass(frozen=True)
class Certificate:
    """What is proved about a fitted model.

    Attributes
    ----------
    objective : float
        Of the returned model, on the caller's data, in float64.
    lower_bound : float
        From a feasible dual point: no model can do better.
    relative_gap : float
        ``(objective - lower_bound) / abs(objective)``.
    status : {"optimal", "stopped", "separated", "stationary"}
        "optimal": the gap is within `tol`. "stopped": it is not. "separated": no finite optimum
        exists. "stationary": the kernel is not known to be positive semi-definite, so there is
        no bound.
    """

    objective: float
    lower_bound: float
    relative_gap: float
    status: Status

    @classmethod
    def from_bounds(cls, objective: float, lower_bound: float, tol: float) -> "Certificate":
        """The certificate of two bounds: "optimal" if they are within `tol`, else "stopped"."""
        objective, lower_bound = float(objective), float(min(lower_bound, objective))
        gap = relative_gap(objective, lower_bound)
        return cls(objective, lower_bound, gap, "optimal" if gap <= tol else "stopped")

    @classmethod
    def total(cls, parts: Iterable["Certificate"]) -> "Certificate":
        """Of several subproblems: their sum, with the worst status."""
        if len(parts := list(parts)) == 1:
            return parts[0]
        objective = sum(part.objective for part in parts)
        lower_bound = sum(part.lower_bound for part in parts)
        status = max((part.status for part in parts), key=_BEST_TO_WORST.index)
        return cls(objective, lower_bound, relative_gap(objective, lower_bound), status)


@dataclass(frozen=True)
class ApproximateCertificate(Certificate):
    """A `Certificate` whose `problem` says, in words, what its bounds and status are about."""

    problem: str
