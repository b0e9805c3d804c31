"""Fitted arrays and prediction, on NumPy and SciPy alone, so that scoring starts quickly."""
