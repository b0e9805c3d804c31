"""The factors after which the slopes of all classes sum to zero."""

import numpy as np
import pytest

from separatrix.linear.certificate.sums import balancing_factors


@pytest.mark.parametrize("n_classes", [2, 3, 4, 9, 200])
@pytest.mark.parametrize("spread", [1.0, 15.0])
def test_each_class_gets_what_it_gives_to_its_own_last_digits(n_classes, spread):
    class_sums = np.random.default_rng(n_classes).lognormal(0, spread, (n_classes, n_classes))
    np.fill_diagonal(class_sums, 0.0)
    balanced = np.array(balancing_factors(class_sums))[:, None] * class_sums
    assert balanced.sum() > 0
    np.testing.assert_allclose(balanced.sum(axis=0), balanced.sum(axis=1), rtol=1e-13)
