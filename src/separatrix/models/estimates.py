"""What an unpenalised logistic fit keeps, so that it can give standard errors without its rows."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Estimates:
    """Arrays have an entry for each class but the first, against which the others are measured.

    The *terms* are the intercept and then the columns. `collinear` maps each term that is a
    combination of earlier ones to those; its coefficient is moved onto them, and is zero here.
    """

    coef: np.ndarray  # (classes - 1, terms)
    covariance: np.ndarray  # (classes - 1, terms, terms)
    robust_covariance: np.ndarray
    unbounded: np.ndarray  # (classes - 1, terms, directions in which the classes are separated)
    collinear: dict[int, list[int]]
    n_parameters: int
    n_null_parameters: int
    n_rows: float  # the sum of the weights
    log_likelihood: float
    null_log_likelihood: float
    remarks: list[str]  # keys of `summarising.REMARKS`
