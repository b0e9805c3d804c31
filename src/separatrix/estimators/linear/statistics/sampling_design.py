"""How the rows were sampled, which decides the standard errors that hold for them."""

from typing import Any, NamedTuple

import numpy as np

from separatrix.data.blocks import Rows
from separatrix.estimators.validation.inputs import Targets, refuse_masked
from separatrix.linear.problem import Problem
from separatrix.linear.statistics.information import gradient_spread
from separatrix.linear.statistics.sandwich import clustered_spread, sampled_spread, total_count

_FEWEST_TRUSTED_GROUPS = 30


def group_codes(groups: Any, targets: Targets) -> np.ndarray:
    """A number from 0 for the group of each row that has weight."""
    refuse_masked(groups, "groups")
    labels = np.asarray(groups)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.shape != (targets.given.n_rows,):
        raise ValueError(
            f"groups has the shape {labels.shape}, but y has {targets.given.n_rows} entries."
        )
    if labels.dtype == object:
        numbers: dict[Any, int] = {}
        codes = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
        distinct: Any = numbers
    else:
        distinct, codes = np.unique(labels, return_inverse=True)
    for code, label in enumerate(distinct) if labels.dtype.kind in "OfMm" else ():
        if label is None or str(label != label) != "False":  # NaN, NaT and pandas' NA
            row = int(np.argmax(codes == code))
            raise ValueError(
                f"groups is missing at row {row}, counting from 0. Every row needs one."
            )
    if targets.kept is not None:
        codes = np.unique(codes[targets.kept], return_inverse=True)[1]
    if not codes.any():
        raise ValueError("Clustered standard errors need at least 2 groups, but got 1.")
    return codes


class Design(NamedTuple):
    """Whole sample weights are counts. Any others, and class weights, are sampling weights."""

    n_rows: float  # with each count
    are_counts: bool
    class_weights: np.ndarray
    groups: np.ndarray | None

    @classmethod
    def of(cls, rows: Rows, targets: Targets, groups: np.ndarray | None) -> "Design":
        class_weights, total = targets.class_weights, float(rows.n_rows)
        count = total if targets.sample_weights is None else total_count(rows, class_weights)
        return cls(count or total, count is not None, class_weights, groups)

    @property
    def is_sampled(self) -> bool:
        return not self.are_counts or bool((self.class_weights != 1).any())

    @property
    def n_groups(self) -> int:
        return 0 if self.groups is None else int(self.groups.max()) + 1

    def remarks(self, rows: Rows) -> list[str]:
        """Keys of `summarising.REMARKS`."""
        applies = {
            "clustered": self.n_groups > 0,
            "few_groups": 0 < self.n_groups < _FEWEST_TRUSTED_GROUPS,
            "sampled": self.is_sampled,
            "weights": self.n_rows != rows.n_rows,
        }
        return [key for key, is_so in applies.items() if is_so]

    def spread(
        self,
        problem: Problem,
        parameters: np.ndarray,
        curvature: np.ndarray,
        n_parameters: int,
        columns: np.ndarray | None,
    ) -> np.ndarray:
        """The filling of the sandwich. Clusters get statsmodels' factor for small samples.

        Only the `columns` and the intercept are needed, if those are given.
        """
        if self.groups is not None:
            factor = (self.n_rows - 1) / max(self.n_rows - n_parameters, 1)
            factor *= self.n_groups / (self.n_groups - 1)
            return factor * clustered_spread(problem, parameters, self.groups)
        if self.is_sampled:
            return sampled_spread(
                problem, parameters, self.class_weights if self.are_counts else None
            )
        return gradient_spread(problem, parameters, curvature, columns)
