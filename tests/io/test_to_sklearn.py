"""to_sklearn gives scikit-learn's own objects, with our scores."""

import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from commands import PENGUINS, loans, run, write_libsvm
from libsvm_programs import sample
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import separatrix as sx
from separatrix import to_sklearn

CLASSIFIERS = [
    sx.LogisticRegression(C=3, l1_ratio=0.5),
    sx.LogisticRegression(C=np.inf),
    sx.LogisticRegressionCV(Cs=[0.5, 2], cv=2),
    sx.SigmoidPerceptron(),
    sx.LinearSVC(loss="hinge"),
    sx.LinearSVCCV(Cs=[0.5, 2], cv=2),
    sx.SVC(),
    sx.SVC(kernel="poly", degree=2, coef0=1, decision_function_shape="ovo"),
    sx.SVC(kernel="linear"),
    sx.NuSVC(kernel="sigmoid"),
    sx.SVCCV(Cs=[2], gammas=[0.1, 1], cv=2),
    sx.NystroemSVC(n_components=20),
]
OTHERS = [
    sx.SVRCV(Cs=[1], gammas=[1], epsilons=[0.2], cv=2),
    sx.SVR(),
    sx.SVR(kernel="linear"),
    sx.NuSVR(),
    sx.LinearSVR(),
    sx.OneClassSVM(),
]


def assert_same(model, X, chances_within=1e-9):
    other = to_sklearn(model)
    assert b"separatrix" not in pickle.dumps(other)
    for method in ("decision_function", "predict_proba", "score_samples"):
        if hasattr(model, method) and (method != "score_samples" or hasattr(other, method)):
            ours, theirs = getattr(model, method)(X), getattr(other, method)(X)
            within = chances_within if method == "predict_proba" else 1e-9
            np.testing.assert_allclose(theirs, ours, atol=within, err_msg=method)
    if (expected := model.predict(X)).dtype.kind == "f":
        np.testing.assert_allclose(other.predict(X), expected, atol=1e-9)
    elif getattr(other, "decision_function_shape", "ovr") == "ovr":
        np.testing.assert_array_equal(other.predict(X), expected)
    return other


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("n_classes", "model"),
    [*((n, model) for n in (2, 4) for model in CLASSIFIERS), *((0, model) for model in OTHERS)],
    ids=repr,
)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix])
def test_each_estimator(n_classes, model, form):
    (X, y), (new, _) = sample(n_classes), sample(n_classes, 300, seed=1)
    other = assert_same(clone(model).fit(form(X), y), form(new))
    clone(other).fit(form(X), y)  # its parameters are valid ones


def test_the_chosen_parameters_and_the_names_carry_over():
    X, y = sample(2)
    X = pd.DataFrame(X, columns=list("abcde"))
    tuned = sx.SVCCV(Cs=[2, 5], gammas=[0.1, 1], cv=2).fit(X, y)
    other = assert_same(tuned, X)
    assert (other.C, other.gamma, *other.feature_names_in_) == (tuned.C_, tuned.gamma_, *"abcde")
    assert not np.shares_memory(other.support_vectors_, tuned.support_vectors_)


def test_a_pipeline_probabilities_and_a_precomputed_kernel():
    X, y = sample(2)
    assert_same(make_pipeline(StandardScaler(), sx.SVC()).fit(X, y), X)
    assert_same(sx.SVC(probability=True).fit(X, y), X, chances_within=5e-3)
    assert_same(sx.SVC(kernel="precomputed").fit(X @ X.T, y), (X[:7] + 1) @ X.T)


def test_a_linear_kernel_keeps_its_weights():
    X, y = sample(3)
    model = sx.SVC(kernel="linear").fit(X, y)
    model.model_ = replace(model.model_, dual_coef=0.9 * model.model_.dual_coef)  # as if stopped
    np.testing.assert_allclose(assert_same(model, X).coef_, model.coef_, atol=1e-12)


def penguins():
    frame = pd.read_csv(PENGUINS)
    frame["pair"] = frame.index % 3 == 0
    frame["nest"] = np.where(frame.index % 7, frame.index % 4 * 5, np.nan)
    frame.loc[:1, "island"], frame.loc[1, "nest"] = ["Rare", "Rarer"], 7
    return frame.assign(heavy=np.where(frame["body_mass_g"] > 4000, "yes", "no"))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (sx.TableClassifier(), "species"),
        (sx.TableClassifier(sx.LogisticRegression(C=np.inf)), "pair"),
        (sx.TableClassifier(positive="no"), "heavy"),
        (sx.TableClassifier(sx.SVC(), positive="no"), "heavy"),
        (sx.TableClassifier(sx.NystroemSVC(n_components=20)), "species"),
        (sx.TableRegressor(sx.SVR()), "body_mass_g"),
        (sx.TableRegressor(sx.LinearSVR()), "body_mass_g"),
        (sx.TableOutlierDetector(), None),
    ],
    ids=repr,
)
def test_a_table_model_becomes_a_pipeline(model, target):
    frame = penguins()
    model = clone(model).set_params(categorical=["nest"]).fit(frame, target)
    new = frame.sample(frac=1, random_state=0).assign(year=frame["year"].mask(frame.index == 3))
    new.loc[5, ["island", "sex"]], new.loc[6, "nest"] = "unseen", 99
    assert_same(model, new)
    assert_same(model, pl.from_pandas(new))


def test_a_table_model_keeps_the_order_of_its_labels_and_levels():
    order = pl.Enum(["south east", "Île, de France", "north"])
    frame = loans().drop("opened").cast({"region": order})
    assert_same(sx.TableClassifier().fit(frame, "region"), frame)
    assert_same(sx.TableClassifier(sx.LogisticRegression(C=np.inf)).fit(frame, "late"), frame)


def test_a_model_of_a_libsvm_file(tmp_path):
    X, y = sample(3)
    run("train", write_libsvm(tmp_path / "data", X, y), "--holdout", 0, "-o", tmp_path / "model")
    assert_same(sx.load(tmp_path / "model"), X)


@pytest.mark.parametrize("model", [sx.LogisticRegression(), sx.SVC()], ids=repr)
def test_skl2onnx_converts_it(model):
    frame = loans().drop("opened").to_pandas().astype({"limit": float, "region": object})
    table = sx.TableClassifier(model).fit(frame, "late")
    X = frame.drop(columns="late").astype(dict.fromkeys(["yearly_income", "change", "limit"], "f"))
    graph = to_onnx(to_sklearn(table), X[:1])
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    labels = session.run(None, {name: X[[name]].to_numpy() for name in X})[0]
    np.testing.assert_array_equal(labels, table.predict(frame))


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (sx.TableClassifier(drop="region"), "dates of 'opened'"),
        (sx.TableClassifier(drop="opened", text="region"), "text of 'region'"),
        (sx.TableClassifier(drop="opened", balance=True), "costs or balance"),
        (sx.TableClassifier(drop="opened", missing=["-999"]), "other codes"),
        (sx.TableClassifier(drop="opened"), "'North', 'north' in 'region'"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_reason(model, reason):
    frame = loans()
    frame[0, "region"] = "North"
    with pytest.raises(ValueError, match=reason):
        to_sklearn(model.fit(frame, "late"))


def test_other_refusals():
    X, y = sample(3)
    with pytest.raises(ValueError, match="probabilities in another way"):
        to_sklearn(sx.SVC(probability=True).fit(X, y))
    with pytest.raises(ValueError, match="kernel function"):
        to_sklearn(sx.SVC(kernel=np.inner).fit(X, y))
    with pytest.raises(NotFittedError):
        to_sklearn(sx.SVC())
    with pytest.raises(TypeError, match="not a StandardScaler"):
        to_sklearn(StandardScaler())
