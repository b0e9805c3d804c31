"""A saved model scores without its estimator, to the same numbers."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import separatrix
from separatrix.estimators.kernel import scoring
from separatrix.io.model_file import kernel_scores
from separatrix.io.model_file.predictors import predictor_of
from separatrix.io.model_file.values import Saved
from separatrix.tables.columns.predictor import line_of

X = np.random.default_rng(0).random((90, 4))


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("name", "settings", "n_classes"),
    [
        ("SVC", {"decision_function_shape": "ovo"}, 3),
        ("SVC", {"probability": True}, 3),
        ("SVC", {"kernel": "linear", "probability": True}, 2),
        ("SVC", {"kernel": "linear"}, 3),
        ("SVC", {"kernel": "chi2"}, 2),
        ("SVR", {}, 50),
        ("OneClassSVM", {"kernel": "linear"}, 2),
        ("NystroemSVC", {"n_components": 20}, 3),
    ],
)
def test_scores_are_the_estimators(name, settings, n_classes, form):
    model = getattr(separatrix, name)(**settings).fit(form(X), (n_classes * X[:, 0]).astype(int))
    predictor = predictor_of(Saved.of(model))
    model.decision_function_shape = "ovr"
    expected = getattr(model, "decision_function", model.predict)(X)
    np.testing.assert_allclose(predictor.score_features(form(X)), expected, atol=1e-12)
    assert predictor.probabilistic == hasattr(model, "predict_proba")
    np.testing.assert_equal(predictor.line, line_of(model))


def test_compiled_code_takes_over_once_the_work_adds_up(monkeypatch):
    model, calls = separatrix.SVC().fit(X, X[:, 0] > 0.5), []
    monkeypatch.setattr(scoring, "map_pair_scores", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(kernel_scores, "_IMPORT_TIME", 12 * len(X) * len(model.support_))
    score = predictor_of(Saved.of(model)).score_features
    score(X), score(X)
    assert not calls
    score(X)
    assert len(calls) == 1


@pytest.mark.parametrize(("name", "unneeded"), [("SVC", "linalg"), ("NystroemSVC", "sparse")])
def test_predicting_a_few_rows_imports_little(name, unneeded, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    pd.concat([frame] * 5).to_csv(data := tmp_path / "rows.csv", index=False)
    model = getattr(separatrix, name)().fit(frame, (3 * X[:, 0]).astype(int))
    separatrix.save(model, path := tmp_path / "model")
    script = (
        "import sys; from separatrix.cli import main; assert main(sys.argv[1:]) == 0;"
        f"assert not {{'sklearn', 'numba', 'scipy.sparse', 'scipy.{unneeded}'}} & {{*sys.modules}}"
    )
    command = [sys.executable, "-c", script, "predict", path, data]
    subprocess.run(command, check=True, capture_output=True)
