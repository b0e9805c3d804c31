"""A saved model comes back whole, and a bad file is refused by name."""

import errno
import hashlib
import json
import os
import signal
import struct
import subprocess
import sys
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from commands import PENGUINS, loans, run
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import LeavePGroupsOut, RepeatedStratifiedKFold, StratifiedKFold

import separatrix
from separatrix import load, save
from separatrix.io.model_file.values import decode, encode

X, Y = load_iris(return_X_y=True)
KEPT = Path(__file__).parents[1] / "saved_models"


def assert_identical(a, b):
    assert type(a) is type(b)
    if sp.issparse(a):
        assert_identical(a.toarray(), b.toarray())
    elif isinstance(a, np.ndarray | np.generic | float):
        np.testing.assert_array_equal(a, b, strict=True)
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        for key in a:
            assert_identical(a[key], b[key])
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_identical(*pair)
    elif is_dataclass(a):
        assert_identical(*([getattr(each, f.name) for f in fields(a)] for each in (a, b)))
    elif isinstance(a, type):
        assert a is b
    elif isinstance(a, np.random.RandomState):
        assert_identical(a.get_state(), b.get_state())
    elif hasattr(a, "__dict__"):
        assert_identical(vars(a), vars(b))
    else:
        assert a == b


@pytest.mark.parametrize(
    ("kind", "parameters", "features", "labels"),
    [
        ("LogisticRegression", {"class_weight": {0: 2.0}}, X, Y),
        ("LogisticRegression", {"C": np.inf}, pd.DataFrame(X[50:], columns=[*"abcd"]), Y[50:] > 1),
        ("LinearSVC", {"loss": "hinge"}, X, np.array(["a", "b", "é"])[Y]),
        ("SigmoidPerceptron", {"random_state": np.random.RandomState(1)}, X, Y.astype(object)),
        ("SVC", {"probability": True}, X, Y),
        ("SVC", {"kernel": "poly"}, sp.csr_matrix(X), Y),
        ("SVC", {"kernel": "linear"}, X, Y),
        ("SVC", {"kernel": "precomputed"}, X @ X.T, Y),
        ("SVCCV", {"Cs": [1, 10], "gammas": [0.1], "cv": StratifiedKFold(2)}, X, Y),
        ("NystroemSVC", {"n_components": 20}, X, Y),
        ("TableClassifier", {"text": "region", "holdout": 0.2, "balance": True}, loans(), "late"),
    ],
)
def test_a_model_comes_back_whole(kind, parameters, features, labels, tmp_path):
    model = getattr(separatrix, kind)(**parameters).fit(features, labels)
    scores = model.decision_function(features)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_identical(loaded, model)
    np.testing.assert_allclose(loaded.decision_function(features), scores, rtol=1e-12, atol=1e-12)
    loaded.fit(features, labels)


def test_unusual_values():
    splitter = StratifiedKFold(3, shuffle=True, random_state=1)
    values = [
        splitter,
        RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=1),
        LeavePGroupsOut(2),
        np.empty((0, 3)),
        np.float32(2),
        -np.inf,
        {(1, 2): [None]},
        np.eye(3).T[::2],
    ]
    arrays = []
    text = json.dumps(encode(values, arrays, "model"), allow_nan=False)
    assert_identical(decode(json.loads(text), arrays), values)


@pytest.mark.parametrize("name", json.loads((KEPT / "scores.json").read_text()))
def test_models_from_earlier_releases_still_open(name):
    """These files are never written again. A new kind of model or format adds its own."""
    model = load(KEPT / name)
    rows = pd.read_csv(PENGUINS).assign(seen="2008-11-09") if "table" in name else X
    expected = json.loads((KEPT / "scores.json").read_text())[name]
    score = getattr(model, "decision_function", model.predict)
    np.testing.assert_allclose(score(rows[::70]), expected, rtol=1e-9)
    status = "stationary" if "firth" in name else "optimal"  # Firth's objective is not convex
    assert "perceptron" in name or model.certificate_.status == status


@pytest.mark.parametrize("name", json.loads((KEPT / "spellings.json").read_text()))
def test_a_kept_model_reads_cells_as_its_release_did(name, tmp_path):
    """Per cents, marks, centuries, far dates, Booleans and codes, also after saving it again."""
    expected = json.loads((KEPT / "spellings.json").read_text())[name]
    data = KEPT / f"spellings-{Path(name).stem[-1]}.csv"
    save(load(KEPT / name), tmp_path / name)
    for model in (KEPT / name, tmp_path / name):
        scores = run("predict", model, data, "--scores").frame()["score"]
        np.testing.assert_allclose(scores, expected, rtol=1e-9)
    assert zlib.crc32(b"zed").to_bytes(4, "little") not in (tmp_path / name).read_bytes()


def test_every_estimator_has_a_kept_model():
    kept = {type(load(path)).__name__ for path in KEPT.glob("*.model")}
    assert kept == {
        name for name in separatrix.__all__ if hasattr(getattr(separatrix, name), "fit")
    }


@pytest.mark.parametrize(
    ("name", "parameters", "positive"),
    [
        ("firth-1.model", {"firth": True}, 0),
        ("unpenalised-1.model", {"C": np.inf}, 1),
        ("unpenalised-2.model", {"C": np.inf}, 1),
    ],
)
def test_kept_models_still_give_their_standard_errors(name, parameters, positive):
    fresh = separatrix.LogisticRegression(**parameters).fit(X, np.equal(Y, positive))
    kept, expected = (model.summary().to_dict() for model in (load(KEPT / name), fresh))
    np.testing.assert_allclose(kept["std_error"], expected["std_error"], rtol=1e-3)


@pytest.mark.parametrize("path", sorted(KEPT.glob("*-cv-*.model")), ids=lambda path: path.name)
def test_kept_models_still_hold_their_search(path):
    model = load(path)
    assert model.cv_results_["params"][model.best_index_] == model.best_params_
    n_settings = 4 if path.name.startswith("svr") else 2
    assert f"the best of {n_settings} in 2 folds" in run("inspect", path).out


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(NotFittedError):
        save(separatrix.SVC(), tmp_path / "model")
    with pytest.raises(TypeError, match="takes one of separatrix's estimators"):
        save(tmp_path / "model", separatrix.SVC())
    with pytest.raises(TypeError, match=r"never code, so it can't hold model\.kernel"):
        save(separatrix.SVC(kernel=lambda a, b: a @ b.T).fit(X, Y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.fixture
def path(tmp_path):
    save(separatrix.LogisticRegression().fit(X, Y), tmp_path / "iris.model")
    return tmp_path / "iris.model"


def test_any_damage_is_refused_by_name(path):
    content = path.read_bytes()
    for place in range(0, len(content), 7):
        flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"iris\.model is (damaged|not a)"):
                load(path)


def rewrite(path, old="", new="", version=2):
    """Change the header and keep the checksum right, by the documented layout."""
    content = path.read_bytes()
    end = 32 + struct.unpack_from("<Q", content, 24)[0]
    assert old.encode() in content[32:end]
    header = content[32:end].replace(old.encode(), new.encode())
    start = content[:16] + struct.pack("<QQ", version, len(header)) + header
    body = start + bytes(-len(start) % 64) + content[end + -end % 64 : -32]
    path.write_bytes(body + hashlib.sha256(body).digest())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[3, 4]", "[3000000, 4000000]", "larger than the file"),
        ('"n_features_in_": 4', '"n_features_in_": 1000000000000', "number of features"),
        ("<f8", "|O", "an array of the type"),
        ('"LogisticRegression"', '"save"', "newer version"),
        ('"Certificate"', '"Popen"', "newer version"),
        ('"C":', '"novelty":', "newer version"),
    ],
)
def test_false_claims_are_refused(old, new, message, path):
    rewrite(path, old, new)
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_newer_format_is_refused(path):
    assert struct.unpack_from("<Q", path.read_bytes(), 16) == (2,)
    rewrite(path)
    load(path)
    rewrite(path, version=3)
    with pytest.raises(ValueError, match=r"iris\.model was saved by a newer version"):
        load(path)


def test_a_full_disk_leaves_the_earlier_file(path):
    resource = pytest.importorskip("resource")
    before, model = path.read_bytes(), separatrix.SVC().fit(X, Y)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError) as failure:
            save(model, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (failure.value.errno, failure.value.filename) == (errno.EFBIG, str(path))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_kill_while_writing_leaves_the_earlier_file(path):
    before = path.read_bytes()
    script = (
        "import os, sys, numpy; from separatrix.io.model_file.container import write_container;"
        "os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "write_container(sys.argv[1], {}, [numpy.zeros(100_000)])"
    )
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


def test_saving_keeps_links_and_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("link")).symlink_to(path)
    save(separatrix.SVC().fit(X, Y), link)
    assert link.is_symlink() and type(load(path)) is separatrix.SVC
    assert os.stat(path).st_mode & 0o777 == 0o600
