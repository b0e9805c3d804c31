"""A classifier knows a table's features only by number. Its user knows them by name."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from separatrix.errors import SeparationWarning
from separatrix.tables.cells.table import listing


@contextmanager
def naming_separated_features(estimator: Any, features: Callable[[], list[str]]) -> Iterator[None]:
    """Give the SeparationWarning of a fit in this block with the features' names."""
    if "firth" not in estimator.get_params():  # only logistic regression gives one
        yield
        return
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        yield
    if estimator.certificate_.status == "separated":
        names = features()
        culprits = listing((names[place] for place in estimator.separating_columns_), 10)
        warnings.warn(
            f"No finite optimum exists: the classes are separated, in all rows or in some, by "
            f"{culprits}. The model still classifies, but those weights' sizes mean nothing. Use "
            "a finite C or Firth's correction, or drop the columns.",
            SeparationWarning,
            stacklevel=5,
        )
