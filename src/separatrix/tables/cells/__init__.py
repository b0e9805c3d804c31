"""A table's cells, and the values that they spell."""
