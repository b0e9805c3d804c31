"""The kernel estimators."""
