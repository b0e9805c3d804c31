"""`summary()` against statsmodels, and on data that has no plain answer."""

import pickle
import warnings
from math import inf

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from commands import real_data
from numpy.testing import assert_allclose
from scipy.stats import chi2
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from separatrix import LogisticRegression, SeparationWarning, TableClassifier, load, save

FIGURES = ["coef", "std_error", "z", "p_value", "ci_lower", "ci_upper"]


def draw(n_classes=2, n_rows=400, width=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, width))
    scores = X @ rng.normal(size=(width, n_classes)) * 0.6 + 0.3 * X[:, :1] ** 2 * range(n_classes)
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def fit(X, y, sample_weight=None, **settings):
    return LogisticRegression(C=inf, **settings).fit(X, y, sample_weight)


def table(model, **options):
    return pd.DataFrame(model.summary(**options).to_dict())


def reference(design, y, alpha=0.05, **options):
    result = (sm.Logit if y.max() == 1 else sm.MNLogit)(y, design).fit(disp=0, **options)
    figures = [result.params, result.bse, result.tvalues, result.pvalues]
    bounds = np.reshape(result.conf_int(alpha), (-1, 2))
    return result, np.column_stack([*(each.T.ravel() for each in figures), bounds])


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_matches_statsmodels(n_classes, robust, container):
    X, y = draw(n_classes)
    X = X * [1, 1e3, 1e-3, 1] + [0, 0, 0, 2000]
    result, expected = reference(
        sm.add_constant(X), y, 0.1, cov_type="HC0" if robust else "nonrobust"
    )
    model = fit(container(X), y)
    found, summary = table(model, alpha=0.1, robust=robust), model.summary()
    assert_allclose(found[FIGURES], expected, rtol=1e-5)
    assert found["class"].tolist() == np.repeat(range(1, n_classes), 5).tolist()
    with np.errstate(over="ignore"):
        assert_allclose(found.filter(like="odds"), np.exp(found[["coef", "ci_lower", "ci_upper"]]))
    assert_allclose(
        [summary.log_likelihood, summary.aic, summary.bic, summary.pseudo_r2],
        [result.llf, result.aic, result.bic, result.prsquared],
        rtol=1e-6,
    )
    assert summary.lr_p_value == pytest.approx(result.llr_pvalue, rel=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_an_intercept(n_classes):
    X, y = draw(n_classes)
    found = table(fit(X, y, fit_intercept=False))
    assert_allclose(found[FIGURES], reference(X, y)[1], rtol=1e-6)


def test_many_blocks_of_rows():
    X, y = draw(3, n_rows=30_000)
    expected = reference(sm.add_constant(X), y, cov_type="HC0")[1]
    assert_allclose(table(fit(X, y), robust=True)[FIGURES[:3]], expected[:, :3], rtol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("robust", [False, True])
def test_weights_are_repeated_rows(n_classes, robust):
    X, y = draw(n_classes)
    counts = np.random.default_rng(1).integers(0, 4, len(y))
    weighted, repeated = fit(X, y, counts), fit(X.repeat(counts, axis=0), y.repeat(counts))
    found, expected = (table(model, robust=robust)[FIGURES] for model in (weighted, repeated))
    assert_allclose(found, expected, rtol=1e-6)
    assert weighted.summary().bic == pytest.approx(repeated.summary().bic)


def test_survives_saving_and_keeps_no_rows(tmp_path):
    X, y = draw(3, n_rows=5000)
    model = fit(np.c_[X, X[:, 0]], y)
    save(model, tmp_path / "model")
    assert len(pickle.dumps(model)) < 5000
    for copy in (load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert str(copy.summary(robust=True)) == str(model.summary(robust=True))


def test_a_penalised_fit_says_why_it_has_no_p_values():
    model = LogisticRegression().fit(*draw())
    found = table(model)
    assert_allclose(found["coef"], np.append(model.intercept_, model.coef_))
    assert found[FIGURES[1:]].isna().all(axis=None)
    assert "penalty shrinks" in str(model.summary())


def test_an_unfinished_fit_has_no_p_values():
    with pytest.warns(ConvergenceWarning):
        model = fit(*draw(), max_iter=1)
    assert table(model)["p_value"].isna().all()
    assert "stopped before" in str(model.summary())


@pytest.mark.filterwarnings("ignore:.*at the limit of float64")  # the table is right either way
@pytest.mark.parametrize("n_classes", [2, 3])
def test_collinear_columns_are_named_and_left_out(n_classes):
    X, y = draw(n_classes)
    frame = pd.DataFrame(X, columns=list("abcd"))
    frame.insert(2, "sum", frame.a + 3 * frame.b + 7)
    frame["five"] = 5.0
    model = fit(frame, y)
    found, summary = table(model), model.summary()
    result, expected = reference(sm.add_constant(X), y)
    assert summary.collinear == ["sum", "five"]
    assert_allclose(found.dropna()[FIGURES], expected, rtol=1e-6)
    assert summary.aic == pytest.approx(result.aic)
    assert "'sum' follows from 'a', 'b'" in summary.notes[0]
    assert "'five' is constant" in summary.notes[1]


@pytest.mark.parametrize("n_flagged", [1, 30])
def test_a_separating_column_is_named_and_the_others_keep_their_errors(n_flagged):
    X, y = draw()
    flag = np.zeros(len(y))
    flag[np.flatnonzero(y)[:n_flagged]] = 1
    with pytest.warns(SeparationWarning, match="firth=True"):
        model = fit(np.c_[X, flag], y)
    found = table(model)
    assert model.summary().separated == ["x4"]
    assert found.iloc[-1, 2:].isna().all()
    expected = reference(sm.add_constant(X[flag == 0]), y[flag == 0])[1]
    assert_allclose(found[FIGURES][:-1], expected, rtol=1e-4)


def test_separation_of_the_reference_level_takes_the_intercept_with_it():
    X, y = draw()
    flag = np.ones(len(y))
    flag[np.flatnonzero(y)[:20]] = 0
    with pytest.warns(SeparationWarning):
        assert fit(np.c_[X, flag], y).summary().separated == ["(intercept)", "x4"]


def test_separation_in_one_class_leaves_the_others():
    X, y = draw(3)
    flag = (np.arange(len(y)) < 80) & (y != 2)
    with pytest.warns(SeparationWarning):
        found = table(fit(np.c_[X, flag], y))
    assert found[found.std_error.isna()][["class", "term"]].values.tolist() == [[2, "x4"]]


def test_complete_separation_leaves_no_estimate():
    X = draw()[0]
    with pytest.warns(SeparationWarning):
        model = fit(X, X[:, 0] + X[:, 1] > 0)
    assert table(model)[["coef", "odds_ratio", "p_value"]].isna().all(axis=None)


@pytest.mark.parametrize("seed", range(25))
def test_tiny_tables_never_get_absurd_odds_ratios(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 2, (rng.integers(8, 30), 5)).astype(float)
    y = np.arange(len(X)) % (2 + seed % 2)
    with warnings.catch_warnings(action="ignore", category=SeparationWarning):
        model = fit(X, y)
    assert not (table(model)["std_error"] > 20).any()
    assert bool(model.summary().separated) == (model.certificate_.status == "separated")


@pytest.mark.filterwarnings("ignore")
def test_adult_has_both_faults_and_no_absurd_figure():
    frame = pd.read_csv(real_data("adult.data.gz"))
    summary = TableClassifier(LogisticRegression(C=inf)).fit(frame, "target").summary()
    assert "education=Preschool (against 10th)" in summary.separated
    assert "education_num" in summary.collinear
    assert np.nanmax(summary.to_dict()["std_error"]) < 5


def test_names_stay_text():
    X, y = draw(width=2)
    summary = fit(X, np.array(["<i>no", "<i>yes"])[y]).summary(feature_names=["<b>", "a\x1b[2Jb"])
    assert "<i>" not in summary._repr_html_()
    assert "&lt;b&gt;" in summary._repr_html_()
    assert "\x1b" not in str(summary)


def test_bad_calls():
    with pytest.raises(NotFittedError):
        LogisticRegression().summary()
    model = fit(*draw())
    with pytest.raises(ValueError, match="alpha must be between 0 and 1"):
        model.summary(alpha=95)
    with pytest.raises(ValueError, match="1 names for 4 columns"):
        model.summary(feature_names=["a"])


def sandwich(design, y, weights, groups=None):
    """statsmodels' own for two classes. It has no weights for more, so use its gradients."""
    if y.max() == 1:
        options = {"cov_type": "HC0"}
        if groups is not None:
            options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
        return sm.GLM(y, design, sm.families.Binomial(), var_weights=weights).fit(**options).bse
    counts = np.round(4 * weights).astype(int)  # the tests' weights are quarters
    result = sm.MNLogit(y.repeat(counts), design.repeat(counts, axis=0)).fit(disp=0)
    gradients = sm.MNLogit(y, design).score_obs(result.params.ravel("F")) * counts[:, None]
    bread = result.cov_params()
    return np.sqrt(np.diag(bread @ gradients.T @ gradients @ bread))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_groups_cluster_the_errors(n_classes, container, monkeypatch):
    monkeypatch.setattr(
        "separatrix.linear.statistics.sandwich._CELLS_AT_ONCE", 300
    )  # groups span the pieces
    X, y = draw(n_classes)
    groups = np.random.default_rng(0).integers(60, size=len(y)).clip(15)
    result, expected = reference(
        sm.add_constant(X), y, cov_type="cluster", cov_kwds={"groups": groups}
    )
    model = LogisticRegression(C=inf).fit(container(X), y, groups=[f"g{each}" for each in groups])
    for robust in (False, True):
        assert_allclose(table(model, robust=robust)[FIGURES], expected, rtol=1e-5)
    summary, slopes = model.summary(), np.flatnonzero(np.arange(len(expected)) % 5)
    coef, covariance = expected[slopes, 0], result.cov_params()[np.ix_(slopes, slopes)]
    statistic = coef @ np.linalg.solve(covariance, coef)
    assert summary.wald_p_value == pytest.approx(chi2.sf(statistic, len(slopes)), rel=1e-4)
    assert "clustered in 45 groups" in summary.title and np.isnan(summary.lr_p_value)


@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_groups_with_counts_and_with_sampling_weights():
    (X, y), rng = draw(), np.random.default_rng(0)
    groups, counts = np.arange(len(y)) // 20, rng.integers(0, 4, len(y)) * (np.arange(len(y)) >= 20)
    model = LogisticRegression(C=inf)
    expected = table(model.fit(X.repeat(counts, 0), y.repeat(counts), groups=groups.repeat(counts)))
    assert_allclose(table(model.fit(X, y, counts, groups))[FIGURES], expected[FIGURES], rtol=1e-6)
    weights = rng.uniform(1, 9, len(y))
    expected = sandwich(sm.add_constant(X), y, weights, groups)
    assert_allclose(table(model.fit(X, y, weights, groups))["std_error"], expected, rtol=1e-5)
    assert "under 30 groups" in str(model.summary())


def test_a_tables_group_clusters_its_errors():
    X, y = draw()
    frame = pd.DataFrame(X * 7 + 3, columns=list("abcd")).assign(visit=np.arange(len(y)) // 4)
    expected = reference(
        sm.add_constant(X * 7 + 3), y, cov_type="cluster", cov_kwds={"groups": frame.visit}
    )
    model = TableClassifier(LogisticRegression(C=inf), group="visit", holdout=0.2).fit(frame, y)
    assert_allclose(table(model)[FIGURES], expected[1], rtol=1e-5)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([0, 1], "400 entries"),
        ([3] * 400, "at least 2 groups"),
        ([0, 1, np.nan, 2] * 100, "missing at row 2"),
        (pd.array(["a", None, "b", "c"] * 100), "missing at row 1"),
    ],
)
def test_bad_groups_are_named(groups, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(C=inf).fit(*draw(), groups=groups)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_weights_that_cannot_be_counts_are_sampling_weights(n_classes):
    X, y = draw(n_classes)
    weights = np.random.default_rng(0).integers(1, 20, len(y)) / 4
    model, rescaled = fit(X, y, weights), fit(X, y, weights / 1e3)
    assert_allclose(table(model)["std_error"], sandwich(sm.add_constant(X), y, weights), rtol=1e-5)
    assert_allclose(table(rescaled)[FIGURES], table(model)[FIGURES], rtol=1e-5)
    summary = model.summary()
    assert summary.wald_p_value == pytest.approx(rescaled.summary().wald_p_value, rel=1e-3)
    assert summary.n_rows == len(y) and np.isnan([summary.aic, summary.lr_p_value]).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_are_sampling_weights_and_leave_counts_as_counts(n_classes):
    X, y = draw(n_classes)
    expected = sandwich(sm.add_constant(X), y, np.where(y == 1, 5.0, 1.0))
    assert_allclose(table(fit(X, y, class_weight={1: 5}))["std_error"], expected, rtol=1e-5)
    counts = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = fit(X.repeat(counts, axis=0), y.repeat(counts), class_weight="balanced")
    weighted = fit(X, y, counts, class_weight="balanced")
    assert_allclose(table(weighted)[FIGURES], table(repeated)[FIGURES], rtol=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("constant", ["column", "indicators"])
def test_the_null_model_keeps_a_constant_that_the_columns_supply(n_classes, constant):
    X, y = draw(n_classes)
    X = np.c_[
        X + 100, np.full(len(y), 2.0) if constant == "column" else np.eye(3)[np.arange(len(y)) % 3]
    ]
    result, summary = reference(X, y)[0], fit(X, y, fit_intercept=False).summary()
    assert_allclose(
        [summary.null_log_likelihood, summary.pseudo_r2, summary.lr_p_value],
        [result.llnull, result.prsquared, result.llr_pvalue],
        rtol=1e-4,
    )
    nearly = fit(X[:, :4] + 1e5, y, fit_intercept=False).summary()
    assert nearly.null_log_likelihood == pytest.approx(-len(y) * np.log(n_classes))


def test_a_table_keeps_a_class_whose_class_weight_is_zero():
    X, y = draw(3)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = TableClassifier(LogisticRegression(C=inf, class_weight={1: 0})).fit(frame, y)
    assert set(model.predict(frame)) == {0, 2} and not model.predict_proba(frame)[:, 1].any()
    expected = reference(sm.add_constant(X[y != 1]), y[y != 1] // 2)[1]
    assert_allclose(table(model)[FIGURES], expected, rtol=1e-5)


def test_a_class_without_weight_has_no_lines():
    X, y = draw(3)
    found = table(fit(X, y, y != 0))
    assert set(found["class"]) == {2}
    assert_allclose(
        found[FIGURES], reference(sm.add_constant(X[y > 0]), y[y > 0] - 1)[1], rtol=1e-5
    )
    assert "only one class" in str(fit(X, y, y == 0).summary())


@pytest.mark.filterwarnings("ignore")
def test_a_rare_last_level_of_a_full_set_of_indicators_is_collinear():
    frame = pd.read_csv(real_data("adult.data.gz"))
    X = pd.get_dummies(frame.drop(columns="target"), dtype=float)
    summary = LogisticRegression(C=inf).fit(X, frame["target"]).summary()
    assert X.filter(like="work_class").columns[-1] in summary.collinear


@pytest.mark.parametrize("far", [4e4, 1e7])
def test_a_column_with_one_far_row_is_not_taken_for_the_separated_one(far):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(3000, 2)), np.zeros((3000, 2))])
    y = rng.random(3000) < 1 / (1 + np.exp(2 - X[:, 0]))
    X[:6, 2], y[:6] = 1.0, False
    X[6:16, 3], y[6:16] = [far, 700, 800, 500, 480, 500, 75, 75, 600, 330], np.arange(10) == 9
    with pytest.warns(Warning, match="separated"):
        summary = LogisticRegression(C=np.inf).fit(X, y).summary()
    assert summary.separated == ["x2"]
    others = LogisticRegression(C=np.inf).fit(X[6:, [0, 1, 3]], y[6:]).summary()
    errors = np.delete(summary.columns["std_error"], 3)
    np.testing.assert_allclose(errors, others.columns["std_error"], rtol=1e-2)
