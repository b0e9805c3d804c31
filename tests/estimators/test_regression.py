"""LinearSVR against Clarabel and on Dask, and what holds for every regression."""

import pickle
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import svm
from sklearn.base import clone

import separatrix
from separatrix import SVR, SVRCV, LinearSVR, NuSVR, OneClassSVM
from separatrix.progress import listening

LOSSES = ["epsilon_insensitive", "squared_epsilon_insensitive"]
MODELS = [SVR(), SVR(kernel="linear"), NuSVR(), LinearSVR(), SVRCV(Cs=[1], gammas=[1], cv=2)]


def draw(n=300):
    X = (rng := np.random.default_rng(0)).normal(size=(n, 4))
    return X, X @ [1, 2, 0, -1] + 5 + rng.standard_t(3, n), rng.integers(4, size=n) / 2


def objective(model, X, y, weights):
    losses = np.maximum(0, np.abs(y - model.predict(X)) - model.epsilon)
    return model.coef_ @ model.coef_ / 2 + model.C * weights @ losses ** (
        1 + LOSSES.index(model.loss)
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_certificate_brackets_clarabels_optimum_in_any_unit(loss, fit_intercept):
    (X, y, weights), power = draw(), 1 + LOSSES.index(loss)
    w, b = cp.Variable(4), cp.Variable()
    losses = cp.pos(cp.abs(y - X @ w - fit_intercept * b) - 0.3) ** power
    best = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 0.1 * weights @ losses)).solve("CLARABEL")
    for unit, origin, rows in [(1, 0, X), (1e-7, 0, sp.csr_array(X)), (1e6, 1e7, X), (1, 1e7, X)]:
        options = {"loss": loss, "fit_intercept": fit_intercept, "epsilon": 0.3 * unit}
        model = LinearSVR(C=0.1 * unit ** (2 - power), **options)
        targets = origin * fit_intercept + unit * y
        proof = model.fit(rows, targets, weights).certificate_
        assert proof.status == "optimal" and proof.lower_bound <= unit**2 * best * (1 + 1e-8)
        assert proof.objective == pytest.approx(unit**2 * best, 1e-4 if power == 1 else 1e-6, 0)
        assert proof.objective == pytest.approx(objective(model, X, targets, weights), 1e-7, 0)
        for max_iter in (0, 1):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                proof = model.set_params(max_iter=max_iter).fit(rows, targets, weights).certificate_
            assert proof.lower_bound * (1 - 1e-8) <= unit**2 * best <= proof.objective * (1 + 1e-8)
            assert max_iter or proof.status == "stopped"


@pytest.mark.parametrize("origin", [0, 1e7])
@pytest.mark.parametrize("loss", LOSSES)
def test_dask_reaches_the_same_optimum(loss, origin):
    da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
    X, y, weights = draw(3000)
    order, lengths = y.argsort(), (0, 700, 1, 299, 2000)
    X, y, weights[701:1000] = X[order], origin + y[order], 0
    expected = LinearSVR(loss=loss, epsilon=0.2).fit(X, y, weights)
    parts = [da.from_array(each, (lengths, *each.shape[1:])) for each in (X, y, weights)]
    model = clone(expected).fit(*parts)
    assert model.certificate_.status == "optimal" and model.n_rounds_ > 0
    assert objective(model, X, y, weights) == pytest.approx(expected.certificate_.objective, 1e-4)
    assert_allclose(model.predict(parts[0]).compute(), model.predict(X))
    assert model.score(*parts) == pytest.approx(model.score(X, y, weights))
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcd")).assign(y=y), 3)
    model.fit(frame[list("abcd")], frame["y"])
    assert model.score(frame[list("abcd")], frame["y"]) > 0.6
    y[1234] = np.nan
    with pytest.raises(ValueError, match="y contains NaN at row 1234"):
        model.fit(parts[0], da.from_array(y, (lengths,)))


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_bad_targets_are_named_and_leave_the_earlier_model_whole(model):
    X, y, _ = draw(40)
    before = pickle.dumps(model := clone(model).fit(X, y))
    for cell, named in [
        (np.nan, "NaN"),
        (None, "NaN"),
        (-np.inf, "infinity"),
        (1e200, "1e\\+200"),
        ("high", "'high'"),
    ]:
        with pytest.raises(ValueError, match=f"y contains {named} at row 7"):
            model.fit(X[:, :2], np.array([*y[:7], cell, *y[8:]], object))
    for targets, message in [
        (np.ma.array(y, mask=np.arange(40) == 7), "y is masked at row 7"),
        (pd.Series([*y[:7], None, *y[8:]], dtype="Float64"), "at row 7"),
        (np.arange(40).astype("datetime64[D]"), "needs real numbers"),
        (y[1:], "inconsistent numbers of samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X[:, :2], targets)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("model", [*MODELS, OneClassSVM()], ids=repr)
def test_progress_is_reported_and_an_interrupt_leaves_the_earlier_model_whole(model):
    def interrupt(_):
        raise KeyboardInterrupt

    X, y, _ = draw(800)
    with listening((steps := []).append):
        before = pickle.dumps(model := clone(model).fit(X, y))
    assert steps
    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(X[:, :2], y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_constant_target_is_predicted_exactly(model):
    X, _, _ = draw(40)
    model = clone(model).fit(X, np.full(40, 3.3))
    assert (model.predict(X) == 3.3).all() and model.certificate_.status == "optimal"
    if "epsilon" in model.get_params():
        model.set_params(epsilon=9).fit(X, 1e7 + X[:, 0])
        assert (model.certificate_.objective, model.certificate_.status) == (0, "optimal")
    if "kernel" in model.get_params():
        model.set_params(kernel="sigmoid").fit(X, np.full(40, 3.3))
        assert model.certificate_.status == "stationary"


@pytest.mark.parametrize("name", ["SVR", "NuSVR", "LinearSVR", "NuSVC", "OneClassSVM"])
def test_every_default_of_the_installed_scikit_learn_is_taken(name):
    X, y, _ = draw(60)
    model = getattr(separatrix, name)(**getattr(svm, name)().get_params())
    assert model.fit(X, y > 5).certificate_.status == "optimal"
