"""An estimator that is fitted to a table, and its held-out figures."""
