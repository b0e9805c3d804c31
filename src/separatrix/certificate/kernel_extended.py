"""A second opinion, in extended precision, on a small kernel SVM whose multipliers are huge.

They cancel in Kβ, so float64's error in the bounds grows as C² while the objective grows as C.
`KernelJudge` can only allow for that error. Here it is measured.
"""

from math import inf

import numpy as np

from separatrix.certificate.kernel import KernelProblem, Verdict
from separatrix.certificate.kernel_bounds import EPS, bounds, score_noise

_SAFETY = 4  # over the float64 judge's allowance, since these sums run in another order


def reconsidered(problem: KernelProblem, verdict: Verdict) -> Verdict:
    """The same model, with as much doubt removed as the platform's floats allow."""
    matrix, rows, signs, costs = problem
    coef, support, sizes = verdict.coef, verdict.coef.nonzero()[0], matrix.sizes[rows]
    block = matrix.extended_block(rows, rows[support]) if len(support) else None
    if block is None or not verdict.dual > -inf:
        return verdict
    scores = (block * coef[support]).sum(axis=1).astype(np.float64)
    noise = score_noise(coef, sizes) * _SAFETY * float(np.finfo(block.dtype).eps) / EPS
    noise += 4 * EPS * (np.abs(scores[sizes > 0]) / sizes[sizes > 0]).max(initial=0.0)
    objective, doubt, dual, _, _ = bounds(
        coef, scores, signs, costs, verdict.intercept, sizes, noise
    )
    doubt += abs(objective - verdict.objective)  # so that the gap holds in float64 as well
    if not doubt < inf:  # a hard margin that is not surely kept
        return verdict
    # Given values are semi-definite only to within their own rounding, so that doubt remains.
    dual = max(dual, verdict.dual) if matrix.has_formula else verdict.dual
    return verdict._replace(objective=objective, doubt=doubt, dual=dual)
