"""Gradient descent on the mean log loss: the sigmoid perceptron's ways to learn.

Each method yields the parameters and their loss after every epoch, until it can do no more.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from separatrix.control import Control
from separatrix.data.blocks import MemoryRows
from separatrix.data.moments import Moments
from separatrix.linear.line_search import search_by_passes
from separatrix.linear.perceptron.minibatch import Steps, Walk, run_epoch
from separatrix.linear.problem import Problem

Epochs = Iterator[tuple[np.ndarray, float]]


class Batching(NamedTuple):
    size: int | None  # None for all rows at once
    shuffler: np.random.RandomState | None  # None keeps the rows' order
    mean_cost: float  # a row of this cost takes a step of the nominal size


def _epoch(
    problem: Problem,
    parameters: np.ndarray,
    rate: float,
    column_rates: np.ndarray,
    batching: Batching,
    control: Control,
) -> tuple[np.ndarray, float]:
    rows = problem.rows
    size = min(batching.size or rows.n_rows, rows.n_rows)
    steps = Steps(rate / batching.mean_cost, float(problem.fit_intercept), size, column_rates)
    seed = None if batching.shuffler is None else batching.shuffler.randint(2**31 - 1)
    clock = control if isinstance(rows, MemoryRows) else None
    parameters = rows.fold(run_epoch, Walk(parameters), steps, rows.n_rows, seed, clock).parameters
    return parameters, mean_loss(problem, parameters)


def mean_loss(problem: Problem, parameters: np.ndarray) -> float:
    return problem.objective(parameters) / problem.rows.class_costs.sum()


def textbook_epochs(
    problem: Problem, parameters: np.ndarray, rate: float, batching: Batching, control: Control
) -> Epochs:
    """w += rate × (t - p) x and b += rate × (t - p), averaged over each batch."""
    rows = problem.rows
    if batching.size is not None:
        while True:
            parameters, loss = _epoch(problem, parameters, rate, np.zeros(0), batching, control)
            yield parameters, loss
    here, step = problem.evaluate(parameters), rate / (rows.n_rows * batching.mean_cost)
    while True:
        here = problem.evaluate(here.parameters - step * here.gradient)
        yield here.parameters, here.objective / rows.class_costs.sum()


def standardised_epochs(
    problem: Problem, parameters: np.ndarray, moments: Moments, control: Control
) -> Epochs:
    """Full-batch steps as if on standardised columns, at Barzilai and Borwein's rate."""
    centre = moments.mean if problem.fit_intercept else problem.rows.centre
    offsets, column_rates = centre - problem.rows.centre, moments.inverse_squares(centre)

    def standardised(gradient: np.ndarray) -> np.ndarray:
        step = gradient.copy()
        step[:-1] = (column_rates * (step[:-1] - np.multiply.outer(offsets, step[-1])).T).T
        step[-1] -= offsets @ step[:-1]
        return step

    here, rate = problem.evaluate(parameters), 2.0 / moments.total
    direction = standardised(here.gradient)
    while rate * (descent := np.vdot(direction, here.gradient)) > 1e-15 * here.objective:
        there = search_by_passes(problem, here, -rate * direction, 1.0, control)[0]
        if there is None:
            return
        rate = np.vdot(here.parameters - there.parameters, here.gradient) / descent
        change, next_direction = there.gradient - here.gradient, standardised(there.gradient)
        bend, length = -np.vdot(direction, change), np.vdot(next_direction - direction, change)
        rate *= min(bend / length, 100.0) if bend > 0 and length > 0 else 2.0
        here, direction = there, next_direction
        yield here.parameters, here.objective / moments.total


def adaptive_epochs(
    problem: Problem,
    parameters: np.ndarray,
    moments: Moments,
    slowdown: float,
    batching: Batching,
    control: Control,
) -> Epochs:
    """Batches on rescaled columns. An epoch that raises the loss is undone, and lowers the rate."""
    # By the size of a column's stored entries: its mean square would favour rare columns.
    column_rates = moments.density * moments.inverse_squares(problem.rows.centre)
    squared_norm = 1.0 + moments.density @ (column_rates > 0)
    size = min(batching.size or problem.rows.n_rows, problem.rows.n_rows, 1024)
    rate = slowdown * size**0.5 / squared_norm
    loss = mean_loss(problem, parameters) if parameters.any() else np.log(problem.rows.n_classes)
    while True:
        moved, new_loss = _epoch(problem, parameters, rate, column_rates, batching, control)
        if new_loss <= loss:
            parameters, loss, rate = moved, new_loss, 1.1 * rate
        else:
            rate *= 0.4
        yield parameters, loss
