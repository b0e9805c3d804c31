"""The kernel solvers look at the clock often, and leave time for the certificate."""

import warnings

import numpy as np
import pytest
from kernel_reference import noisy
from sklearn.exceptions import ConvergenceWarning

from separatrix import SVC, NuSVC, NuSVR, OneClassSVM
from separatrix.control import Control, forcing
from separatrix.kernel.dual import classification
from separatrix.kernel.matrix.computed import ComputedKernel
from separatrix.kernel.matrix.tiles import Tiles
from separatrix.kernel.solver import batch
from separatrix.problems.kernels import Kernel


def test_a_descent_stops_while_there_is_time_to_certify_it(monkeypatch):
    monkeypatch.setattr(Tiles, "seconds_an_entry", lambda *_: 1e-3)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = SVC(max_time=3000).fit(*noisy(0, 3000, 5))
    assert 1000 < len(model.support_) < 1000 + 384


def test_no_matrix_is_stored_without_the_time_for_it(monkeypatch):
    monkeypatch.setattr(Tiles, "seconds_an_entry", lambda *_: 1.0)
    with forcing("batched SMO"), warnings.catch_warnings(action="ignore"):
        assert SVC(max_time=3000).fit(*noisy(0, 300, 5)).method_ == "decomposition"


def test_a_long_batch_returns_to_python_and_goes_on_where_it_was(monkeypatch):
    (X, y), rows, calls = noisy(0, 2000, 8), np.arange(2000), []
    solve_some, Cs = batch._solve_some, np.geomspace(0.1, 3, 60).tolist()
    monkeypatch.setattr(batch, "_solve_some", lambda *all: calls.append(0) or solve_some(*all))
    stored = batch._Batch(ComputedKernel(X, Kernel("rbf", 0.1)), rows, 2000, 0)
    dual = classification(rows, 2.0 * y - 1, np.ones(2000))
    answers = [answer for _, answer in stored.solve([dual], Cs, Control(1e-4))]
    assert len(calls) > 1 and len(answers) == 60
    objective = SVC(C=3, gamma=0.1).fit(X, y).certificate_.objective
    assert answers[-1][2].objective == pytest.approx(objective, rel=1e-4)


@pytest.mark.parametrize("kind", [NuSVC, NuSVR, OneClassSVM])
def test_a_nu_form_with_no_time_for_its_first_support_vectors_does_not_begin(kind, monkeypatch):
    monkeypatch.setattr(Tiles, "seconds_an_entry", lambda *_: 1e-3)
    X, y = noisy(0, 3000, 5)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model = kind(max_time=3000).fit(X, y)
    assert (len(model.support_), model.certificate_.status) == (0, "stopped")
    assert len(set(model.predict(X))) == 1
