"""The kernel models that are one sum over their support vectors: regressions, and one class."""
