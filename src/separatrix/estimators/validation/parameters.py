"""Rules for constructor arguments, checked when a fit starts."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from math import inf
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from separatrix.errors import ParameterError


class Rule(NamedTuple):
    """A test of a value, and the words for what passes it."""

    wording: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.wording} or {other.wording}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def number(wording: str, test: Callable[[Any], bool], kind: type = Real) -> Rule:
    kinds = (int, float, kind) if kind is Real else (int, kind)  # an abstract class is slow to test
    return Rule(wording, lambda value: isinstance(value, kinds) and bool(test(value)))


def one_of(*options: str | None) -> Rule:
    wording = " or ".join(map(repr, options))
    return Rule(
        wording, lambda value: (value is None or isinstance(value, str)) and value in options
    )


def or_unset(rule: Rule, word: str = "deprecated") -> Rule:
    """scikit-learn gives a word as the default of an argument that it is about to change."""
    is_unset = one_of(word).accepts
    return Rule(rule.wording, lambda value: rule.accepts(value) or is_unset(value))


NONE = one_of(None)
BOOLEAN = Rule("True or False", lambda value: isinstance(value, (bool, np.bool_)))
POSITIVE = number("a number above 0", lambda value: 0 < value < inf)
POSITIVE_OR_INFINITE = number("a number above 0 (inf is allowed)", lambda value: value > 0)
NOT_NEGATIVE = number("a number of at least 0", lambda value: 0 <= value < inf)
SHARE = number("a number above 0 and at most 1", lambda value: 0 < value <= 1)
COUNT = number("an integer of at least 0", lambda value: value >= 0, Integral)
POSITIVE_COUNT = number("an integer of at least 1", lambda value: value >= 1, Integral)
SEED = COUNT | NONE | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))

COMMON_RULES = {
    "class_weight": one_of(None, "balanced") | Rule("a dict", lambda v: isinstance(v, dict)),
    "max_iter": NONE | number("an integer of at least -1", lambda value: value >= -1, Integral),
    "max_time": NONE | POSITIVE_OR_INFINITE,
    "n_jobs": NONE | number("an integer other than 0", lambda value: value != 0, Integral),
    "random_state": SEED,
    "tol": NONE | NOT_NEGATIVE,
    "verbose": BOOLEAN | COUNT,
    "warm_start": BOOLEAN,
}


def without(rules: dict[str, Rule], *names: str) -> dict[str, Rule]:
    return {name: rule for name, rule in rules.items() if name not in names}


@cache
def _trusted_defaults(kind: type) -> dict[str, Any]:
    """Our own defaults need no check."""
    own = signature(kind).parameters if kind.__module__.startswith("separatrix.") else {}
    return {name: parameter.default for name, parameter in own.items()}


def check_parameters(estimator: Any, rules: dict[str, Rule]) -> None:
    kind: Any = type(estimator)
    defaults = _trusted_defaults(kind)
    for name, rule in rules.items():
        value = getattr(estimator, name)
        if value is not defaults.get(name, rule) and not rule.accepts(value):
            raise ParameterError(kind.__name__, name, rule.wording, repr(value))


def fixed_seed(random_state: Any) -> int:
    """For fits that must all make the same draws, as a tuner's folds and its final model do."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(random_state or 0)
