"""Fitting and scoring in LIBSVM's terms. The commands do without scikit-learn's slow import."""
