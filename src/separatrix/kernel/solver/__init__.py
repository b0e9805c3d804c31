"""The methods for a `Dual`. They see bounds and residuals, and never a label."""
