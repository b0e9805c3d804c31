"""What a fit says to its user: progress while it runs, and a warning if it falls short."""

import warnings
from math import inf, isnan
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from separatrix.certificate import Certificate
from separatrix.compute.cholesky import LARGEST_SYSTEM
from separatrix.control import Control
from separatrix.progress import Progress, current_listener

_MOST_NAMES = 12


def control_for(estimator: Any, default_tol: float) -> Control:
    """The limits that the estimator's `tol`, `max_iter`, `max_time` and `verbose` set."""
    tol = default_tol if estimator.tol is None else float(estimator.tol)
    max_iter = inf if estimator.max_iter in (None, -1) else int(estimator.max_iter)
    listener = current_listener.get() or (_print_progress if estimator.verbose else None)
    return Control(tol, max_iter, estimator.max_time or inf, listener)


def _print_progress(step: Progress) -> None:
    gap = "" if isnan(step.relative_gap) else f"  gap {step.relative_gap:.2e}"
    print(
        f"iteration {step.iteration:4d}  {step.seconds:8.3f} s  "
        f"objective {step.objective:.10g}{gap}",
        flush=True,
    )


def warn_if_stopped(
    certificate: Certificate,
    control: Control,
    iterations: int,
    limit: str | None = None,
    names: Any = None,
) -> None:
    """`iterations` is the most that any subproblem took. `limit` is one of the method's own."""
    if certificate.status != "stopped":
        return
    if iterations >= control.max_iter:
        cause = f"at max_iter={control.max_iter}. Increase max_iter"
    elif control.out_of_time():
        cause = f"at max_time={control.max_time:g} s. Increase max_time"
    elif control.cancelling and not limit:
        cause = (
            f"at the limit of float64, as {_listing(sorted(control.cancelling), names)} nearly "
            "cancel. Replace one of them by what is left, such as their difference, or drop it"
        )
    else:
        cause = limit or "at the limit of float64. Loosen tol, lower C or rescale the columns"
    gap = f"its relative gap is {certificate.relative_gap:.2g}, where tol={control.tol:g}"
    if certificate.relative_gap <= control.tol:  # as a sum over classes may be
        gap = f"one of its subproblems has a relative gap above tol={control.tol:g}"
    warnings.warn(
        f"The fit failed to converge: {gap}, and it stopped {cause}.",
        ConvergenceWarning,
        stacklevel=3,
    )


def hard_margin_limit(C: float, n_rows: int, n_columns: int) -> str | None:
    """For `warn_if_stopped`, if a linear SVM is large enough to meet it."""
    if inf > C or min(n_rows, n_columns) <= LARGEST_SYSTEM:
        return None
    return (
        f"short of the hard margin, which with over {LARGEST_SYSTEM:,} columns is solved on "
        f"{LARGEST_SYSTEM:,} rows at most. Use a large finite C, such as 1e6"
    )


def _listing(columns: Any, names: Any, home: str = "") -> str:
    shown = [str(c) if names is None else repr(str(names[c])) for c in columns[:_MOST_NAMES]]
    listing = ("column " if len(columns) == 1 else "columns ") + ", ".join(shown)
    more = len(columns) - _MOST_NAMES
    return f"{listing} and {more:,} more{home}" if more > 0 else listing


def separation_message(columns: Any, names: Any) -> str:
    listing = _listing(columns, names, " (see separating_columns_)")
    return (
        f"No finite optimum exists: the classes are separated, in all rows or in some, by "
        f"{listing}. The model still classifies, but those weights could grow without end and "
        "their sizes mean nothing. Use firth=True or a finite C, or drop the columns."
    )
