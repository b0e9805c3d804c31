"""What svm-train prints of a fit: LIBSVM's lines, with the certificate in place of its dots."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from separatrix.cli.terminal import certificate_in_words
from separatrix.estimators.libsvm.training import Fit, Settings

_AT_THE_BOUND = 1 - 1e-6


def lines_about(fit: Fit, settings: Settings, targets: np.ndarray) -> Iterator[str]:
    if len(fit.labels) == 1:
        yield "WARNING: training data in only one class. See README for details."
    else:
        yield f"certificate: {certificate_in_words(fit.solved.certificate)}"
    if len(fit.labels):
        yield from _about_pairs(fit, settings, targets[fit.rows])
        yield f"Total nSV = {len(fit.solved.model.support)}"
    else:
        yield from _about_one_score(fit, settings, targets)


def _about_pairs(fit: Fit, settings: Settings, targets: np.ndarray) -> Iterator[str]:
    model, labels = fit.solved.model, fit.labels.tolist()
    counts = [np.count_nonzero(targets == label) for label in labels]
    costs = [settings.C * settings.class_weights.get(label, 1.0) for label in labels]
    for place, (i, j) in enumerate(combinations(range(len(labels)), 2)):
        sides = abs(model.dual_coef[j - 1, model.spans[i]]), abs(model.dual_coef[i, model.spans[j]])
        sizes, n_rows = np.concatenate(sides), counts[i] + counts[j]
        if settings.kind == "nu_svc":
            bounds = sizes.sum() / (settings.nu * n_rows)
            twin, gain = [f"C = {bounds:f}"], 0.0
        else:
            bounds, gain = np.repeat([costs[i], costs[j]], list(map(len, sides))), sizes.sum()
            twin = [f"nu = {gain / (costs[i] * n_rows):f}"] if costs[i] == costs[j] else []
        rho = model.intercept[place] * (1 if len(labels) == 2 else -1)
        yield from _lines(fit, place, twin, gain, rho, sizes / (bounds if np.any(bounds) else 1))


def _about_one_score(fit: Fit, settings: Settings, targets: np.ndarray) -> Iterator[str]:
    model = fit.solved.model
    sizes, rho = abs(model.dual_coef[0]), -model.intercept[0]
    if settings.kind == "one_class":
        return _lines(fit, 0, [], 0.0, rho, sizes)
    gain, twin = model.dual_coef[0] @ targets[model.support], f"epsilon = {fit.tube:f}"
    if settings.kind == "epsilon_svr":
        gain -= fit.tube * sizes.sum()
        twin = f"nu = {sizes.sum() / (settings.C * len(fit.rows)):f}"
    return _lines(fit, 0, [twin], gain, rho, sizes / settings.C)


def _lines(
    fit: Fit, place: int, twin: list[str], gain: float, rho: float, shares: np.ndarray
) -> Iterator[str]:
    """`twin` is the parameter with which the other form gives this model. `gain` is p·β, and
    `shares` are the coefficients over their bounds."""
    yield f"optimization finished, #iter = {fit.solved.iterations[place]}"
    yield from twin
    yield f"obj = {fit.solved.norms[place] ** 2 / 2 - gain:f}, rho = {rho:f}"
    yield f"nSV = {np.count_nonzero(shares)}, nBSV = {np.count_nonzero(shares >= _AT_THE_BOUND)}"
