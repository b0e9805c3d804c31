"""A model that the user states: products, curves and reference levels of a table's columns."""
