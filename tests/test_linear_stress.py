"""A quick sample of the nasty problems in benchmarks/stress_linear.py."""

import runpy
from collections import Counter
from pathlib import Path

import pytest

stress = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "stress_linear.py"))


@pytest.mark.parametrize(("count", "size"), [(200, 1), (100, 40)])
def test_no_false_certificate_and_few_stops(count, size):
    """Clarabel would be slow on the larger ones, so they are checked against the definition."""
    cases = (stress["make_case"](seed, size) for seed in range(count))
    outcomes = Counter(stress["outcome"](case, with_rival=size == 1) for case in cases)
    assert set(outcomes) <= {"optimal", "separated", "inseparable", "stopped"}
    assert outcomes["stopped"] <= 2
