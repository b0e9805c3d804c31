"""A quick sample of the nasty problems in benchmarks/stress_linear.py."""

import runpy
from collections import Counter
from pathlib import Path

import pytest

stress = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "stress_linear.py"))


@pytest.mark.parametrize(("count", "size"), [(200, 1), (100, 40)])
def test_no_false_certificate_and_few_stops(count, size):
    """Clarabel would be slow on the larger ones, so they are checked against the definition."""
    cases = (stress["make_case"](seed, size) for seed in range(count))
    outcomes = Counter(stress["outcome"](case, with_rival=size == 1) for case in cases)
    assert set(outcomes) <= {"optimal", "separated", "inseparable", "stopped"}
    assert outcomes["stopped"] <= 2


def test_no_false_certificate_with_factors_and_bounds():
    cases = (stress["make_case"](seed, 1, "constrained") for seed in range(60))
    outcomes = Counter(stress["outcome"](case) for case in cases)
    assert set(outcomes) <= {"optimal", "separated", "stopped"}
    assert outcomes["stopped"] <= 6


@pytest.mark.parametrize("family", ["cancelling", "sentinels", "tails"])
@pytest.mark.parametrize(("count", "size"), [(60, 1), (10, 40)])
def test_no_false_certificate_on_hostile_values(family, count, size):
    cases = (stress["make_case"](seed, size, family) for seed in range(count))
    outcomes = Counter(stress["outcome"](case, with_rival=False) for case in cases)
    assert set(outcomes) <= {"optimal", "separated", "inseparable", "stopped"}
    assert outcomes["stopped"] <= (0.7 if family == "cancelling" else 0.2) * count
