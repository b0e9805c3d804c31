"""From a table's columns to features and back to labels, on Polars, NumPy and SciPy alone."""

from separatrix.columns.runtime import import_polars

import_polars()
