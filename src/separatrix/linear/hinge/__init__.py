"""The hinge on many rows: smoothing, then an exact solve on the rows near the margin."""
