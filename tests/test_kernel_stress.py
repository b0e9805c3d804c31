"""A quick sample of benchmarks/stress_kernel.py."""

import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

stress = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "stress_kernel.py"))


def test_no_false_certificate_on_nasty_problems():
    outcomes = Counter(stress["examine"](seed) for seed in range(105))
    assert outcomes["stopped"] <= 2
    assert outcomes["optimal"] > 70


@pytest.mark.parametrize("seed", [311, 347, 595, 665])
def test_a_row_with_a_huge_cost_is_kept_clear_of_the_margin(seed):
    assert stress["examine"](seed) == "optimal"


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no extended precision")
@pytest.mark.parametrize("seed", [715, 967, 1142, 1153])
def test_extended_precision_proves_what_float64_cannot(seed):
    assert stress["examine"](seed) == "optimal"


@pytest.mark.parametrize("seed", [1993, 2278])
def test_a_hard_margin_beyond_float64_keeps_a_true_bound(seed):
    assert stress["examine"](seed) == "stopped"
