"""The tuners' folds, in which a whole-number weight is a count."""

import numpy as np
import pytest
from kernel_reference import noisy
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold

from separatrix import SVCCV, LinearSVCCV, LogisticRegressionCV, NystroemSVCCV
from separatrix.estimators.model_selection.folds import ShuffledSplits, held_copies, make_folds
from separatrix.estimators.validation.inputs import as_targets


def table_of_counts():
    """Twelve cells, sorted, that stand for 4,800 rows. The best rule is right on 72.5%."""
    rates = np.array([0.7, 0.65, 0.35, 0.3, 0.25, 0.1])
    counts = np.round(800 * np.c_[rates, 1 - rates]).ravel()
    return np.eye(6).repeat(2, axis=0), np.tile([1, 0], 6), counts


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("seed", range(20))
def test_copies_are_dealt_as_scikit_learn_deals_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.r_[0:4, rng.integers(4, size=30)])
    counts, n_folds = rng.integers(1, 2 + seed % 5, len(codes)), 2 + seed % 6
    rows = np.arange(len(codes)).repeat(counts)
    splits = StratifiedKFold(n_folds).split(rows, codes[rows])
    expected = [np.bincount(rows[test], minlength=len(codes)) for _, test in splits]
    assert_array_equal(list(held_copies(codes, counts, n_folds, None)), expected)


@pytest.mark.parametrize("most", [1, 3, 1000, 10**12])
def test_a_random_deal_holds_each_copy_out_once_and_is_stratified(most):
    rng = np.random.RandomState(0)
    codes, counts = np.arange(60) % 3, rng.randint(1, most + 1, 60, np.int64)
    held = np.array(list(held_copies(codes, counts, 5, rng)))
    assert_array_equal(held.sum(axis=0), counts)
    for fold in held:
        assert_allclose(np.bincount(codes, fold), np.bincount(codes, counts) / 5, 1e-4, 1)


@pytest.mark.parametrize(
    "tuner",
    [
        LogisticRegressionCV(class_weight="balanced"),
        LinearSVCCV(scoring="roc_auc"),
        SVCCV(Cs=[0.3, 3], gammas=[0.1, 1], scoring="balanced_accuracy"),
    ],
    ids=repr,
)
def test_counts_score_as_repeated_rows_do(tuner):
    X, y = noisy(0, 70, 3)
    counts = np.random.default_rng(0).integers(4, size=70)
    expected = tuner.fit(X.repeat(counts, axis=0), y.repeat(counts)).cv_results_
    found = tuner.fit(X, y, counts).cv_results_
    assert_allclose(found["mean_test_score"], expected["mean_test_score"], atol=1e-4)


@pytest.mark.parametrize("kind", [LogisticRegressionCV, LinearSVCCV, SVCCV, NystroemSVCCV])
def test_a_table_of_counts_teaches_what_its_rows_do(kind):
    X, y, counts = table_of_counts()
    model = kind().fit(X, y, counts)
    assert model.score(X, y, counts) == pytest.approx(0.725)
    best = -0.56 if kind is LogisticRegressionCV else 0.725
    assert model.best_score_ == pytest.approx(best, abs=0.02)


def test_counts_may_be_given_apart_from_the_weights():
    X, y, counts = table_of_counts()
    weights = counts * np.where(y, 1.3, 0.8)
    cv = ShuffledSplits(4, y, None, 1, counts)
    folds = make_folds(cv, X, y, None, as_targets(y, 12, weights), None)
    assert_allclose(sum(fold.test_weights for fold in folds), weights)
    for fold in folds:
        assert_allclose(fold.test_weights + fold.targets.sample_weights, weights)
