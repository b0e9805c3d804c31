"""Compilation, the thread pool and arithmetic building blocks. Only this package knows Numba."""
