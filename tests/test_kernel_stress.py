"""A quick sample of benchmarks/stress_kernel.py."""

import runpy
from collections import Counter
from pathlib import Path


def test_no_false_certificate_on_nasty_problems():
    stress = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "stress_kernel.py"))
    outcomes = Counter(stress["examine"](seed) for seed in range(105))
    assert outcomes["stopped"] <= 4
    assert outcomes["optimal"] > 70
