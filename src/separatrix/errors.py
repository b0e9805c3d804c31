"""The library's own errors and warnings."""

from typing import Any


class NotSeparableError(ValueError):
    """A hard margin was asked for, and no hyperplane separates the classes.

    Attributes
    ----------
    weights : ndarray of shape (n_samples,)
        The proof: weights ≥ 0 that sum to 1 in each class, under which the two classes have the
        same mean. That point lies in both convex hulls.
    """

    def __init__(self, weights: Any, subject: str = "The two classes") -> None:
        super().__init__(weights, subject)  # as arguments, so that the error survives pickling
        self.weights = weights
        self.subject = subject

    def __str__(self) -> str:
        return (
            f"{self.subject} are not separable, so there is no hard margin: a weighted mean of "
            "one side's rows equals a weighted mean of the other's. Use a finite C, such as 1, for "
            "a soft margin."
        )


class ParameterError(ValueError):
    """An argument has a value that is not allowed. The command line names its option instead."""

    def __init__(self, owner: str, name: str, allowed: str, given: str) -> None:
        super().__init__(owner, name, allowed, given)
        self.owner, self.name, self.allowed, self.given = owner, name, allowed, given

    def __str__(self) -> str:
        return (
            f"The {self.name!r} parameter of {self.owner} must be {self.allowed}. "
            f"Got {self.given} instead."
        )


class NoFoldsError(ValueError):
    """There are too few rows or groups to cross-validate."""


class SeparationWarning(UserWarning):
    """An unpenalised logistic fit has no finite optimum, because some columns split the classes."""
