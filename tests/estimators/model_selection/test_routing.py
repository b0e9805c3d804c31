"""The tuners route metadata to their splitters and scorers as scikit-learn's do."""

import numpy as np
import pytest
import sklearn
from kernel_reference import noisy
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from separatrix import SVCCV, LinearSVCCV, LogisticRegression, LogisticRegressionCV, NystroemSVCCV

X, Y = noisy(0, 90, 3)
GROUPS, WEIGHTS = np.arange(90) % 9, np.random.default_rng(0).exponential(size=90)


@pytest.fixture(
    params=[
        LogisticRegressionCV(Cs=[1], scoring="accuracy"),
        LinearSVCCV(Cs=[1]),
        SVCCV(Cs=[1], gammas=[0.3]),
        NystroemSVCCV(Cs=[1], gammas=[0.3], n_components=20),
    ],
    ids=lambda tuner: type(tuner).__name__,
)
def tuner(request):
    return clone(request.param)


def routed_score(tuner, **metadata):
    with sklearn.config_context(enable_metadata_routing=True):
        return make_pipeline(FunctionTransformer(), tuner()).fit(X, Y, **metadata)[-1].best_score_


@pytest.mark.parametrize("cv", [3, GroupKFold(3)])
def test_groups_reach_the_folds(tuner, cv):
    expected = tuner.set_params(cv=cv).fit(X, Y, groups=GROUPS).best_score_
    assert routed_score(lambda: tuner, groups=GROUPS) == expected


def test_a_splitter_may_know_the_groups_by_another_name(tuner):
    def aliased():
        return tuner.set_params(cv=GroupKFold(3).set_split_request(groups="site"))

    expected = tuner.set_params(cv=GroupKFold(3)).fit(X, Y, groups=GROUPS).best_score_
    assert routed_score(aliased, site=GROUPS) == expected


@pytest.mark.filterwarnings("error")
def test_groups_for_the_outer_folds_disturb_nothing(tuner):
    with sklearn.config_context(enable_metadata_routing=True):
        for model in (tuner.set_params(cv=KFold(2)), LogisticRegression()):
            scores = cross_validate(model, X, Y, cv=GroupKFold(2), params={"groups": GROUPS})
            assert scores["test_score"].min() > 0.5


def test_a_scorer_gets_the_weights_only_if_it_asks(tuner):
    def asking(request):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=request)
        return lambda: tuner.set_params(scoring=scorer).set_fit_request(sample_weight=True)

    def routed(request, **metadata):
        with sklearn.config_context(enable_metadata_routing=True):
            return routed_score(asking(request), sample_weight=WEIGHTS, **metadata)

    weighted = clone(tuner).fit(X, Y, WEIGHTS).best_score_
    assert_allclose([routed(True), routed("value", value=list(WEIGHTS))], weighted)
    assert routed(False) == routed("value", value=np.ones(90)) != weighted
    with pytest.raises(UnsetMetadataPassedError):
        routed(None)


def test_score_routes_too():
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight="value")
        model = LogisticRegressionCV(Cs=[1], scoring=scorer).fit(X, Y)
        expected = np.average(model.predict(X) == Y, weights=WEIGHTS)
        assert model.score(X, Y, value=WEIGHTS) == pytest.approx(expected)
        with pytest.raises(TypeError, match="unexpected"):
            model.fit(X, Y, nobodys=WEIGHTS)
