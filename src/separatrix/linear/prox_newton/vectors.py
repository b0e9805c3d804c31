"""What proximal Newton asks of all the weights, each in one compiled pass over flat arrays."""

import numpy as np

from separatrix.compute.jit import compiled
from separatrix.problems.penalty import excess_pull, weight_penalty


@compiled(reorder=True)
def pull_sums(
    weights: np.ndarray, gradient: np.ndarray, l1: float, l2: float
) -> tuple[float, float, float, float]:
    """The penalty, pulls·weights, the largest pull or l1, and Σ (|pull| - l1)² over those above."""
    penalty = work = squares = 0.0
    for index in range(len(weights)):
        weight, pull = weights[index], l2 * weights[index] - gradient[index]
        penalty += weight_penalty(weight, l1, l2)
        work += pull * weight
        squares += excess_pull(pull, l1) * excess_pull(pull, l1)
    largest = l1
    for index in range(len(weights)):
        if abs(l2 * weights[index] - gradient[index]) > largest:
            largest = abs(l2 * weights[index] - gradient[index])
    return penalty, work, largest, squares


@compiled
def list_candidates(
    weights: np.ndarray,
    gradient: np.ndarray,
    least_pull: float,
    columns: np.ndarray,
    priorities: np.ndarray,
) -> int:
    """The columns that pull harder than that, or are in use, which is an infinite priority."""
    count, n_scores = 0, len(weights) // len(columns)
    for column in range(len(columns)):
        priority = 0.0
        for place in range(column * n_scores, (column + 1) * n_scores):
            priority = max(priority, np.inf if weights[place] else abs(gradient[place]))
        if priority > least_pull:
            columns[count], priorities[count], count = column, priority, count + 1
    return count
