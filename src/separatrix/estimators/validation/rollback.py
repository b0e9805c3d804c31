"""A fit that is refused or interrupted leaves the earlier model whole."""

from typing import Any


class all_or_nothing:
    """If anything ends this block early, the estimator gets back the attributes that it had.

    The block may bind and delete attributes freely. It must not change an earlier one in place.
    """

    __slots__ = ("_before", "_estimator")

    def __init__(self, estimator: Any) -> None:
        self._estimator, self._before = estimator, estimator.__dict__.copy()

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind is not None:
            self._estimator.__dict__ = self._before  # one step, which no interrupt can split
