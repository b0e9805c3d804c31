"""Log odds from the pairs' scores, fitted on the scores of rows that are held out in turn.

Each pair gets a sigmoid (Platt, 1999). With more classes that alone is far too flat, since each
rival keeps the small chance that its sigmoid's smoothing gave it. So one factor then sharpens all
the log odds, to minimise the log loss of each row's class against all its rivals at once.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from separatrix.compute.threads import parallel_map
from separatrix.control import Control
from separatrix.estimators.kernel.machines import Machine
from separatrix.estimators.kernel.one_against_one import fit_pairs
from separatrix.estimators.kernel.pairs import Sample
from separatrix.estimators.kernel.sigmoids import HeldOut, fit_sigmoids
from separatrix.estimators.linear.weightless import LAG
from separatrix.estimators.model_selection.folds import held_copies, is_table_of_counts
from separatrix.kernel.solver.workload import map_problems
from separatrix.models.kernel import KernelModel
from separatrix.models.scores import log_probabilities

_FOLDS = 5
_FOLD_TOL = 1e-3  # a sigmoid has two parameters, and cannot tell closer scores apart
_WORTH_THREADS = 5000  # scores
_SHARPENINGS = 0.05, 50.0  # the least and the most
_MOST_SHARPENED_LEADS = 1 << 21  # plenty for one number


def calibrations(
    machine: Machine,
    sample: Sample,
    Cs: list[float],
    models: list[KernelModel],
    seed: int,
    control: Control,
) -> list[np.ndarray] | None:
    """The pairs' slopes and offsets, for the sample's model at each C. None if the time ran out."""
    is_present = np.bincount(sample.codes, minlength=sample.n_classes) > 0
    if is_present.sum() < 2:
        return [uncalibrated(is_present)] * len(Cs)
    inner = control.subtask(max(control.tol, _FOLD_TOL), control.max_iter)
    counts = np.ones(len(sample.rows))
    if sample.sample_weights is not None and is_table_of_counts(sample.sample_weights):
        counts = sample.sample_weights
    per_copy, turns = sample.weights / counts, list(_turns(sample.codes, counts, seed))

    def score_turn(index: int) -> tuple[np.ndarray, np.ndarray, Any]:
        (held, is_seen), own = turns[index], models
        if not is_seen and not inner.out_of_time():
            rest = sample._replace(weights=per_copy * (counts - held))
            own = [each.model for each in fit_pairs(machine, models[0].kernel, rest, Cs, inner)]
        out = held.nonzero()[0]
        return out, held[out], machine.own_scores(own, sample.rows[out], sample.codes[out], inner)

    parts = map_problems(score_turn, [len(counts)] * len(turns))
    if any(scores is None for _, _, scores in parts):
        return None
    outs, held, by_turn = zip(*parts, strict=True)
    out, copies = np.concatenate(outs), np.concatenate(held)
    order = sample.codes[out].argsort(kind="stable")
    out, copies, results = out[order], copies[order].astype(np.float64), []
    starts = np.searchsorted(sample.codes[out], np.arange(sample.n_classes + 1))
    for step in range(len(Cs)):
        scores = np.concatenate([each[step] for each in by_turn])[order]
        if (result := _fitted(HeldOut(scores, per_copy[out], copies, starts), control)) is None:
            return None
        results.append(result)
    return results


def uncalibrated(is_present: np.ndarray) -> np.ndarray:
    """The scores stand for log odds as they are, and a class without weight has no chance."""
    first, second = (is_present[side] * LAG for side in np.triu_indices(len(is_present), 1))
    return np.stack([np.ones(len(first)), second - first if len(first) == 1 else first - second])


def _turns(codes: np.ndarray, counts: np.ndarray, seed: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Each turn's copies to score, and whether the model may see them: a class's only row."""
    is_alone = np.bincount(codes, counts)[codes] == 1
    for held in held_copies(codes, counts, _FOLDS, np.random.RandomState(seed)):
        if (held := held * ~is_alone).any():
            yield held, False
    if is_alone.any():
        yield is_alone.astype(np.int64), True


def _fitted(held_out: HeldOut, control: Control) -> np.ndarray | None:
    is_present = np.diff(held_out.starts) > 0
    calibration = uncalibrated(is_present)

    def fit_pairs_of(first: int) -> None:
        if not control.out_of_time():
            fit_sigmoids(held_out, first, calibration)

    firsts = np.flatnonzero(is_present)[:-1].tolist()
    if held_out.scores.size > _WORTH_THREADS:
        parallel_map(fit_pairs_of, firsts)
    else:
        list(map(fit_pairs_of, firsts))
    if control.out_of_time():
        return None
    if is_present.sum() > 2:
        first, second = np.triu_indices(len(is_present), 1)
        calibration[:, is_present[first] & is_present[second]] *= _sharpening(held_out, is_present)
    return calibration


def _sharpening(held_out: HeldOut, is_present: np.ndarray) -> float:
    """`fit_sigmoids` has turned the scores into each row's log odds against each rival."""
    odds, per_copy, copies, starts = held_out
    rows = np.arange(0, len(odds), 1 + odds.size // _MOST_SHARPENED_LEADS)
    labels, places = np.searchsorted(starts, rows, "right")[:, None] - 1, np.arange(odds.shape[1])
    leads = odds[rows][is_present[places + (places >= labels)]].reshape(len(rows), -1)
    scores, weights = np.pad(-leads, ((0, 0), (1, 0))), (per_copy * copies)[rows]
    smoothing = 1 / (copies.sum() + 2)  # as Platt's, so that separable classes have an optimum

    def loss(log_factor: float) -> float:
        logs = log_probabilities(np.exp(log_factor) * scores)
        return -float(weights @ ((1 - smoothing) * logs[:, 0] + smoothing * logs.mean(axis=1)))

    return float(
        np.exp(minimize_scalar(loss, bounds=np.log(_SHARPENINGS), options={"xatol": 1e-3}).x)
    )
