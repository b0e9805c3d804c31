"""The scikit-learn face: checks, labels, weights, the choice of solver, and warnings."""
