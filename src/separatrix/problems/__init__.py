"""Losses, penalties and kernels: value, derivatives and conjugate, each written once."""
