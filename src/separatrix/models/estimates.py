"""What an unpenalised logistic fit keeps, so that it can give standard errors without its rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Estimates:
    """Arrays have an entry for each class but the first, against which the others are measured.

    The *terms* are the intercept and then the columns. `collinear` maps each term that is a
    combination of earlier ones to those; its coefficient is moved onto them, and is zero here.

    Firth's fits have `profiles`: for each class and then each row of `profiled_terms`, the knots
    and the signed root at zero that `firth_profile` traces, or None.
    """

    coef: np.ndarray  # (classes - 1, terms)
    covariance: np.ndarray  # (classes - 1, terms, terms)
    robust_covariance: np.ndarray
    unbounded: np.ndarray  # (classes - 1, terms, directions in which the classes are separated)
    collinear: dict[int, list[int]]
    n_parameters: int
    n_null_parameters: int
    n_rows: float  # each as many times as its weight, if the weights are counts
    log_likelihood: float
    null_log_likelihood: float
    remarks: list[str]  # keys of `summarising.REMARKS`
    n_groups: int = 0  # by which `robust_covariance` is clustered
    test_statistic: float | None = None  # χ² against the null model, if not from the likelihoods
    profiled_terms: Any = None  # a sparse matrix, whose rows combine the terms
    profiles: list[tuple[np.ndarray, float] | None] | None = None

    @property
    def needs_sandwich(self) -> bool:
        """The model's own covariance does not hold for clusters or sampling weights."""
        return "clustered" in self.remarks or "sampled" in self.remarks
