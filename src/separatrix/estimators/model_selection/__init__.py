"""The tuners: folds, grids, and the walk along C."""
