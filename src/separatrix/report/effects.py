"""What moves a model's answers most, judged on a sample of the report's rows."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from separatrix.models.estimates import Estimates
from separatrix.tables.columns.encoder import Encoder
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.predictor import Predictor

_SAMPLE_ROWS, _SAMPLE_ENTRIES = 2000, 1 << 22
_MOST_EFFECTS = 15
_MOST_SHUFFLED_COLUMNS = 250
_MOST_KERNEL_VALUES = 2e8


class Sample:
    """An even draw from the labelled rows of all the batches that `add` is shown."""

    def __init__(self) -> None:
        self._generator = np.random.default_rng(0)
        self._lots = np.empty(0)
        self.truth = np.empty(0, np.intp)
        self.features: Any = None

    def add(self, features: Any, truth: np.ndarray) -> None:
        width = features.size / max(features.shape[0], 1)
        room = max(100, min(_SAMPLE_ROWS, int(_SAMPLE_ENTRIES / (1 + width))))
        lots, rows = self._generator.random(len(truth)), np.flatnonzero(truth >= 0)
        rows = rows[np.argsort(lots[rows])[:room]]
        parts = [part for part in (self.features, features[rows]) if part is not None]
        lots, truth = np.append(self._lots, lots[rows]), np.append(self.truth, truth[rows])
        kept = np.argsort(lots)[:room]
        stacked = sp.vstack(parts, format="csr") if sp.issparse(features) else np.vstack(parts)
        self._lots, self.truth, self.features = lots[kept], truth[kept], stacked[kept]


class Effects(NamedTuple):
    names: list[str]
    sizes: np.ndarray
    bounds: np.ndarray | None  # the lower and the upper ends of 95% intervals
    measure: str
    explanation: str


def largest_effects(
    model: Any, classifier: Any, predictor: Predictor, features: Any
) -> Effects | None:
    """None if there is nothing to show, or if a kernel model has too many columns to try."""
    by_pairs = hasattr(classifier, "n_support_") and len(predictor.classes) > 2
    effects: Effects | None
    has_products = isinstance(predictor.encoder, FormulaEncoder)  # whose terms can't move alone
    if hasattr(classifier, "coef_") and not (by_pairs or has_products):
        effects = _of_coefficients(model, classifier, predictor, features)
    else:
        effects = _of_shuffling(classifier, predictor, features)
    return effects if effects and effects.names else None


def _steps(features: Any, matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each term: whether it is yes or no, its step, and its spread, in the file's units."""
    if sp.issparse(features):
        squares = features.power(2)
        mean, square, excess = (
            np.asarray(each.mean(axis=0)).ravel()
            for each in (features, squares, abs(squares - features))
        )
        spread, is_flag = np.sqrt(np.maximum(square - mean**2, 0.0)), excess == 0
    else:
        spread, is_flag = features.std(axis=0), np.isin(features, (0, 1)).all(axis=0)
    # A category's term has two features, its level and the reference. The rarer one counts.
    used, factors, starts = matrix.indices - 1, np.abs(matrix.data), matrix.indptr[:-1]
    spreads = np.minimum.reduceat(spread[used] / factors, starts)
    flags = np.logical_and.reduceat(is_flag[used] & (factors == 1), starts)
    return flags, np.where(flags, 1.0, spreads), spreads


def _rounded(step: float) -> str:
    return f"{step:,.0f}" if 100 <= step < 1e12 else f"{step:.3g}"


def _measure(classifier: Any, predictor: Predictor) -> str:
    if predictor.task == "regression":
        return f"change in {predictor.target or 'the prediction'}"
    logistic = predictor.probabilistic and not hasattr(classifier, "n_support_")
    return "change in log odds" if logistic else "change in score"


def _of_coefficients(model: Any, classifier: Any, predictor: Predictor, features: Any) -> Effects:
    units, classes = predictor.encoder.file_units(), predictor.classes.tolist()
    is_flag, steps, spreads = _steps(features, units.matrix[1:])
    inferred = isinstance(getattr(classifier, "inference_", None), Estimates)
    if inferred:
        table = model.summary().to_dict()
        columns = np.array([table[name] for name in ("coef", "ci_lower", "ci_upper")])
        figures = columns.reshape(3, len(classes) - 1, -1)[:, :, -len(steps) :] * steps
    else:
        figures = (predictor.coefficients(classifier)[1:].T * steps)[None]
    # Rare levels have large and unsure coefficients, so the choice goes by effect on all the rows.
    sizes = np.nan_to_num(np.abs(figures[0]))
    reach = np.divide(sizes * spreads, steps, out=np.zeros(sizes.shape), where=steps > 0)
    chosen = np.argsort(-reach, axis=None, kind="stable")[: min(_MOST_EFFECTS, (reach > 0).sum())]
    owners, terms = np.unravel_index(chosen[np.argsort(-sizes.flat[chosen])], sizes.shape)
    names = [
        units.names[1 + t] + ("" if is_flag[t] else f" (+{_rounded(steps[t])})") for t in terms
    ]
    measure = _measure(classifier, predictor)
    if len(classes) == 2:
        measure += f" towards {classes[1]}"
    elif classes:
        labels = classes[-len(sizes) :]
        names = [f"{labels[owner]}: {name}" for owner, name in zip(owners, names, strict=True)]
        measure += f" against {classes[0]}" if inferred else " of the class named"
    explanation = (
        "The terms that move these rows' scores most, and what each does when the others stay the "
        "same. A number rises by one standard deviation, given in brackets; a category stands "
        "against the level named. "
        + "Lines are 95% intervals. " * inferred
        + "These are associations, and need not be causes."
    )
    shown = figures[:, owners, terms]
    return Effects(names, shown[0], shown[1:] if inferred else None, measure, explanation)


def _of_shuffling(classifier: Any, predictor: Predictor, features: Any) -> Effects | None:
    encoder = predictor.encoder
    if isinstance(encoder, Encoder):
        names, starts = [column.name for column in encoder.used], encoder.starts
    else:
        names, starts = encoder.features(), list(range(encoder.width + 1))
    if len(names) > _MOST_SHUFFLED_COLUMNS:
        return None
    work = len(names) * (1 + len(getattr(classifier, "support_", ())))
    features = features[: max(100, int(_MOST_KERNEL_VALUES / work))]
    shuffled = features[np.random.default_rng(0).permutation(features.shape[0])]
    join = (lambda parts: sp.hstack(parts, format="csr")) if sp.issparse(features) else np.hstack
    before, changes = predictor.scores_of(features), []
    # Where one label is rare, a strong term may change no prediction at all.
    by_scores = predictor.task == "regression" or predictor.line is not None
    for start, stop in pairwise(starts):
        mixed = join([features[:, :start], shuffled[:, start:stop], features[:, stop:]])
        after = predictor.scores_of(mixed)
        if by_scores:
            changes.append(np.abs(after - before).mean())
        else:
            changes.append(100 * np.mean(predictor.decide(after) != predictor.decide(before)))
    sizes = np.array(changes)
    order = np.argsort(-sizes, kind="stable")[: min(_MOST_EFFECTS, np.count_nonzero(sizes))]
    measure, what = "% of predictions", f"how many of {len(before):,} rows' predictions change"
    if by_scores:
        measure = f"mean {_measure(classifier, predictor)}"
        moved = "predictions" if predictor.task == "regression" else "scores"
        what = f"how far {len(before):,} rows' {moved} move"
    part = "term" if isinstance(encoder, FormulaEncoder) else "column"
    explanation = (
        f"The bars show how much the model leans on each {part}: {what} when that {part} is "
        "shuffled."
    )
    return Effects([names[p] for p in order], sizes[order], None, measure, explanation)
