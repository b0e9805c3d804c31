"""A saved pipeline of scikit-learn's scalers and one of our estimators."""

import numpy as np
import onnxruntime
import polars as pl
import pytest
from commands import ROOT, refusal, run, write_libsvm
from libsvm_programs import sample
from sklearn import linear_model, preprocessing
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    Normalizer,
    RobustScaler,
    StandardScaler,
)

from separatrix import SVC, SVR, LinearSVC, LogisticRegression, load, save


def data(n_classes):
    X, y = sample(n_classes)
    return X * [1, 100, 0.01, 5, 1] + [0, 2000, 0, -3, 0], y


@pytest.mark.parametrize(
    ("n_classes", "steps"),
    [
        (2, [StandardScaler(), LogisticRegression()]),
        (3, [StandardScaler(with_mean=False), "passthrough", SVC()]),
        (3, [RobustScaler(), MinMaxScaler((-1, 2)), LinearSVC()]),
        (0, [StandardScaler(with_std=False), MaxAbsScaler(), SVR()]),
    ],
)
@pytest.mark.parametrize("has_names", [False, True])
def test_it_comes_back_whole_and_the_commands_apply_it(n_classes, steps, has_names, tmp_path):
    X, y = data(n_classes)
    rows, file = X, write_libsvm(tmp_path / "data", X, y)
    if has_names:
        (rows := pl.DataFrame(X)).write_csv(file)
    pipeline = make_pipeline(*steps).fit(rows, y)
    save(pipeline, path := tmp_path / "model")
    loaded, method = load(path), "decision_function" if n_classes else "predict"
    assert type(loaded) is Pipeline and repr(loaded) == repr(pipeline)
    scores = getattr(pipeline, method)(rows)
    np.testing.assert_array_equal(getattr(loaded, method)(rows), scores)

    written = run("predict", path, file, *["--scores"] * bool(n_classes)).frame()
    np.testing.assert_allclose(np.squeeze(written[:, bool(n_classes) * 1 :]), scores, atol=1e-9)
    run("export", path, "--format", "onnx", "-o", tmp_path / "onnx")
    inputs = (
        {name: rows.select(name).to_numpy() for name in rows.columns} if has_names else {"X": X}
    )
    outputs = onnxruntime.InferenceSession(tmp_path / "onnx").run(None, inputs)
    np.testing.assert_allclose(np.squeeze(outputs[bool(n_classes)]), scores, atol=1e-9)
    assert repr(steps[0]) in run("inspect", path).out


def test_inspect_gives_the_coefficients_of_the_raw_columns(tmp_path):
    scaler, line = make_pipeline(StandardScaler(), LinearSVC()).fit(*data(2))
    save(make_pipeline(scaler, line), tmp_path / "model")
    assert f"{line.coef_[0, 1] / scaler.scale_[1]:.6g}" in run("inspect", tmp_path / "model").out


@pytest.mark.parametrize("scaler", [Normalizer(), MinMaxScaler(clip=True)])
def test_a_scaler_that_is_not_linear_is_for_python_alone(scaler, tmp_path):
    X, y = data(2)
    pipeline = make_pipeline(scaler, LogisticRegression(), memory=str(tmp_path)).fit(X, y)
    save(pipeline, path := tmp_path / "model")
    np.testing.assert_array_equal(load(path).predict_proba(2 * X), pipeline.predict_proba(2 * X))
    assert load(path).memory is None
    assert "separatrix.load" in refusal("export", path, "--format", "liblinear", "-o", "-")


def test_a_pipeline_from_an_earlier_release_still_opens():
    kept = load(ROOT / "tests" / "saved_models" / "pipelines" / "scalers-2.model")
    expected = [-2.4632421137477043, -0.4342131280074868, -0.242712515771629]
    np.testing.assert_allclose(kept.decision_function(load_iris().data[::70]), expected, rtol=1e-9)


class StandardScalerOfOurOwn(StandardScaler):
    pass


@pytest.mark.parametrize(
    "steps",
    [
        [PCA(2), SVC()],
        [preprocessing.FunctionTransformer(np.abs), SVC()],
        [StandardScalerOfOurOwn(), SVC()],
        [make_pipeline(StandardScaler()), SVC()],
        [StandardScaler(), linear_model.LogisticRegression()],
    ],
)
def test_any_other_pipeline_is_sent_to_skops(steps, tmp_path):
    with pytest.raises(TypeError, match="use skops"):
        save(make_pipeline(*steps).fit(*data(2)), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_scaler_that_does_not_fit_the_estimator_is_refused(tmp_path):
    X, y = data(2)
    for scaler in (StandardScaler(), StandardScaler().fit(X[:, :1])):
        with pytest.raises(ValueError, match="StandardScaler is not fitted to"):
            save(make_pipeline(scaler, LinearSVC().fit(X, y)), tmp_path / "model")
