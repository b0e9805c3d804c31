"""A quick sample of the nasty problems in benchmarks/stress_linear.py."""

import runpy
from collections import Counter
from pathlib import Path

stress = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "stress_linear.py"))


def test_no_false_certificate_and_few_stops():
    outcomes = Counter(stress["outcome"](stress["make_case"](seed)) for seed in range(200))
    assert set(outcomes) <= {"optimal", "separated", "inseparable", "stopped"}
    assert outcomes["stopped"] <= 2
