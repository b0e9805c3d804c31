"""A linear model at many values of C, each from the answers before it."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from separatrix.certificate import Certificate
from separatrix.control import Control
from separatrix.data.blocks import Rows
from separatrix.estimators.linear.fit import Objective, fit_linear
from separatrix.estimators.linear.svc import fit_each_against_rest
from separatrix.estimators.linear.weightless import lone_class_fit
from separatrix.estimators.validation.inputs import Targets
from separatrix.linear import path
from separatrix.linear.path import Stretch
from separatrix.linear.path.solver import Point, reach


class Step(NamedTuple):
    """The model at one C: a row for each score, of the weights and then the intercept."""

    C: float
    model: np.ndarray


def fit_path(
    rows: Rows,
    targets: Targets,
    objective: Objective,
    Cs: Sequence[float],
    control: Control,
    trail: list[Step],
) -> Iterator[Stretch]:
    """The models at the ascending `Cs`. Call it inside `threads.team` and `naming_bad_values`.

    `trail` has the answers at up to two smaller values, and is kept up. `max_iter` is for each
    point, and `max_time` for them all.
    """
    done, pause, retry_at = 0, 1, 0
    while done < len(Cs):
        if done >= retry_at:
            for stretch in _stretches(rows, objective, Cs[done:], control, trail):
                done, pause = _extend(trail, stretch, Cs, done, rows.n_columns), 1
                yield stretch
            retry_at, pause = done + pause, 2 * pause
        if done < len(Cs):
            own = objective._replace(C=Cs[done])
            stretch = _by_the_plan(rows, targets, own, control.sibling(), trail)
            done = _extend(trail, stretch, Cs, done, rows.n_columns)
            yield stretch


def _extend(trail: list[Step], new: Stretch, Cs: Sequence[float], done: int, width: int) -> int:
    """Returns how many points are then done."""
    count = len(new.certificates)
    for index in range(max(count - 2, 0), count):
        trail[:] = [*trail[-1:], Step(Cs[done + index], new.model(index, width))]
    return done + count


def _stretches(
    rows: Rows, objective: Objective, Cs: Sequence[float], control: Control, trail: list[Step]
) -> Iterator[Stretch]:
    problem, finite = objective._replace(C=1.0).on(rows), [C for C in Cs if inf > C]
    if finite and path.supports(problem) and control.forced is None:
        points = [Point(C, problem.start_from(model[:, :-1], model[:, -1])) for C, model in trail]
        yield from path.stretches(problem, finite, points, control)


def _by_the_plan(
    rows: Rows, targets: Targets, objective: Objective, control: Control, trail: list[Step]
) -> Stretch:
    start = None
    if trail:
        (earlier_C, earlier), (last_C, model) = trail[0], trail[-1]
        model = model + (model != 0) * reach(earlier_C, last_C, objective.C) * (model - earlier)
        start = model[:, :-1], model[:, -1]
    if objective.loss != "logistic":
        fits = fit_each_against_rest(rows, targets, objective, control, start)
    elif rows.n_classes == 1:
        fits = [lone_class_fit(rows)]
    else:
        fits = [fit_linear(rows, objective, control, start)]
    coef = np.concatenate([fit.coef for fit in fits])
    intercept = np.concatenate([fit.intercept for fit in fits])
    columns = np.flatnonzero(coef.any(axis=0))
    certificate = Certificate.total(fit.certificate for fit in fits)
    iterations = max(fit.iterations for fit in fits)
    return Stretch(columns, coef[None, :, columns], intercept[None], [certificate], [iterations])
