"""Tables: their cells as values, their columns as features, and training on them."""

from separatrix.tables.cells.runtime import import_polars

import_polars()
