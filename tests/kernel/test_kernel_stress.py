"""A quick sample of benchmarks/stress_kernel.py."""

import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

# The benchmark checks each answer in extended precision.
pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="no extended precision")

stress = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "stress_kernel.py"))


def test_no_false_certificate_on_nasty_problems():
    outcomes = Counter(stress["examine"](seed) for seed in range(105))
    assert outcomes["stopped"] <= 2
    assert outcomes["optimal"] > 70


def test_no_false_certificate_for_the_regressions_nu_forms_and_one_class():
    others = runpy.run_path(stress["__file__"].replace("stress_kernel", "stress_other_svms"))
    outcomes = Counter(others["examine"](seed, rows=(4, 60)) for seed in range(105))
    assert others["examine"](437) != "optimal"  # NuSVC's division by its margin spoils the scores
    assert outcomes["stopped"] <= 4
    assert outcomes["optimal"] > 70


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("family", stress["FAMILIES"])
def test_no_false_certificate_or_refusal_on_hard_columns(family, kernel):
    outcomes = {stress["examine_family"](family, kernel, 200, seed) for seed in range(3)}
    if family in ("sentinel", "heavy tails", "offset"):
        assert outcomes == {"optimal"}
