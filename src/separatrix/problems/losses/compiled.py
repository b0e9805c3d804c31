"""What compiled code may ask of a loss with one score a row. Each takes its `traits` first."""

from typing import Any

from separatrix.compute.dispatch import by_kind
from separatrix.problems.losses.hinge import (
    HingeTraits,
    hinge_curvature,
    hinge_dual,
    hinge_dual_step,
    hinge_intercept,
    hinge_terms,
)
from separatrix.problems.losses.logistic import (
    LogisticTraits,
    logistic_curvature,
    logistic_dual,
    logistic_dual_step,
    logistic_intercept,
    logistic_terms,
)
from separatrix.problems.losses.softmax import SoftmaxTraits


def _summing(logistic: Any, hinge: Any) -> Any:
    return by_kind({LogisticTraits: logistic.py_func, HingeTraits: hinge.py_func}, reordering=True)


two_class_terms = _summing(logistic_terms, hinge_terms)  # as `Loss.evaluate`
two_class_dual = _summing(logistic_dual, hinge_dual)  # as `Loss.dual_value`
best_intercept = by_kind({LogisticTraits: logistic_intercept, HingeTraits: hinge_intercept})

# A score's curvature, read off its slope, which saves the exponentials.
curvature_at = by_kind(
    {
        LogisticTraits: logistic_curvature,
        SoftmaxTraits: logistic_curvature,
        HingeTraits: hinge_curvature,
    }
)

# A `DualRow`'s best slope while the others stay, the gap that it saw, a hinge's KKT violation, and
# the size of its move. That is -1 if more than a threshold presses it to a bound.
dual_step = by_kind({LogisticTraits: logistic_dual_step, HingeTraits: hinge_dual_step})
