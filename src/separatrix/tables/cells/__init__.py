"""A table's cells, and the values that they spell."""

from separatrix.tables.cells.runtime import import_polars

import_polars()
