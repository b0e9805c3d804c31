"""From a table's columns to features and back to labels, without scikit-learn or Numba."""
