"""SVC's answers against Clarabel, closed forms and invariances."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from kernel_reference import clarabel_dual, gram, noisy, objective
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from separatrix import SVC, NotSeparableError
from separatrix.progress import listening

XOR = np.array([[0.0, 0], [1, 1], [0, 1], [1, 0]]), np.array([0, 0, 1, 1])


def assert_proved(model, K, y, costs):
    assert model.certificate_.status == "optimal"
    assert model.certificate_.relative_gap <= 1e-4
    assert model.certificate_.objective == pytest.approx(objective(model, K, y, costs), rel=1e-8)


@pytest.mark.parametrize("cache_size", [1, 1024])
def test_few_wide_rows_match_libsvm(cache_size):
    X, y = noisy(0, 900, 500)
    model, K = SVC(gamma=0.002, cache_size=cache_size).fit(X, y), gram(X, X, "rbf", 0.002)
    assert_proved(model, K, y, np.ones(900))
    theirs = sklearn.svm.SVC(kernel="precomputed", tol=1e-6).fit(K, y).decision_function(K)
    assert_allclose(model.decision_function(X), theirs, atol=0.01)


@pytest.mark.parametrize("n", [40, 300])
@pytest.mark.parametrize("C", [1e-3, 1.0, 1e4])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_bounds_hold_clarabels_optimum(kernel, C, n):
    X, y = noisy(n, n, 4)
    weights = np.random.default_rng(0).uniform(0.2, 3, n)
    model = SVC(C=C, kernel=kernel, gamma=0.3, coef0=1).fit(X, y, weights)
    K = gram(X, X, kernel, 0.3, 3, 1)
    optimum = clarabel_dual(K, y, C * weights)[2]
    assert_proved(model, K, y, C * weights)
    assert model.certificate_.lower_bound <= optimum * (1 + 1e-8)
    assert model.certificate_.objective >= optimum * (1 - 1e-8)


@pytest.mark.parametrize("shape", ["narrow", "wide", "indicators", "text", "far", "clusters"])
def test_large_problems_are_proved(shape):
    rng = np.random.default_rng(1)
    X, y = noisy(1, 2000, {"wide": 150, "indicators": 60}.get(shape, 6))
    gamma = 1 / X.shape[1]
    if shape == "indicators":
        X = (X > 1.3) * 3.0 - 0.4
    elif shape == "text":
        X = sp.hstack([X, sp.random(2000, 300, 0.02, rng=rng)], format="csr")
    elif shape == "far":
        X += 1e9
    elif shape == "clusters":
        X += 1e7 * rng.integers(3, size=(2000, 1))
    model = SVC(C=10, gamma=gamma).fit(X, y)
    K = gram(X, X, "rbf", gamma)
    assert_proved(model, K, y, 10)
    expected = K[:, model.support_] @ model.model_.dual_coef[0] + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-9)
    assert_allclose(model.model_.scores(X), expected, atol=1e-9)
    assert_allclose(model.decision_function(X[:1]), expected[:1], atol=1e-9)


def test_wide_sparse_rows_far_from_the_origin():
    X, y = noisy(2, 400, 2)
    X = sp.hstack([X + 1e8, sp.random(400, 500, 0.01, rng=0)], format="csr")
    model, K = SVC(gamma=0.5).fit(X, y), gram(X, X, "rbf", 0.5)
    assert_proved(model, K, y, 1)
    expected = K[:, model.support_] @ model.model_.dual_coef[0] + model.intercept_
    assert_allclose(model.decision_function(X), expected, atol=1e-9)


def test_a_nearly_singular_problem_with_a_large_cost():
    X, y = noisy(3, 1200, 2)
    assert_proved(SVC(C=1e5, gamma=0.1).fit(X, y), gram(X, X, "rbf", 0.1), y, 1e5)


def test_slow_progress_is_not_taken_for_rounding_error():
    rng = np.random.default_rng(3)
    X, y = noisy(3, 1500, 4)
    X, y = np.r_[X, X[:70]], np.r_[y, 1 - y[:70]]
    costs = 3e5 * 10 ** rng.uniform(-3, 3, len(y))
    assert SVC(gamma=2).fit(X, y, costs).certificate_.status == "optimal"


def test_a_tiny_cost_still_ranks():
    X, y = noisy(4, 600, 3)
    tiny, small = (SVC(C=C).fit(X, y).decision_function(X) for C in (1e-10, 1e-4))
    assert np.corrcoef(tiny, small)[0, 1] > 0.999


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_layout_is_scikit_learns(kernel, classes):
    X, y = noisy(5, 90, 3, classes)
    ours = SVC(kernel=kernel, coef0=1, C=0.3).fit(X, y)
    theirs = sklearn.svm.SVC(kernel=kernel, coef0=1, C=0.3, tol=1e-9, break_ties=True).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-4)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


def test_many_classes_score_alike_on_every_path():
    X, y = noisy(6, 1500, 5, classes=5)
    model = SVC(gamma=0.2).fit(X, y)
    assert_proved(model, gram(X, X, "rbf", 0.2), y, 1)
    scores = model.decision_function(X)
    assert_allclose(model.model_.scores(X), scores, atol=1e-10)
    assert_allclose(model.decision_function(X[:3]), scores[:3], atol=1e-10)
    assert_array_equal(model.predict(X), scores.argmax(1))


def test_hard_margin_on_xor_has_its_closed_form():
    model = SVC(C=np.inf, gamma=1).fit(*XOR)
    multiplier = 1 / (1 - np.exp(-1)) ** 2
    assert model.certificate_.status == "optimal"
    assert_allclose(np.abs(model.dual_coef_), multiplier)
    assert model.margin_ == pytest.approx(2 / np.sqrt(4 * multiplier))
    assert_allclose(model.distance(XOR[0]), model.margin_ / 2)


def test_hard_margin_constraints_hold_on_many_rows():
    X = np.random.default_rng(7).normal(size=(1500, 3))
    y = (X**2).sum(1) > 2.4
    model = SVC(C=np.inf).fit(X, y)
    assert model.certificate_.status == "optimal"
    assert ((2 * y - 1) * model.decision_function(X)).min() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "poly", "precomputed"])
def test_twins_with_opposite_labels_are_not_separable(kernel):
    X, y = np.r_[XOR[0], XOR[0][:1]], np.r_[XOR[1], 1]
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=np.inf, kernel=kernel, coef0=1).fit(gram(X, X) if kernel == "precomputed" else X, y)
    assert_allclose(caught.value.weights, [1, 0, 0, 0, 1], atol=1e-6)


def test_overlap_in_polynomial_features_comes_with_its_proof():
    X, y = noisy(8, 500, 2)
    with pytest.raises(NotSeparableError) as caught:
        SVC(C=np.inf, kernel="poly", degree=2, gamma=1, coef0=1).fit(X, y)
    weights = caught.value.weights
    assert_allclose(np.bincount(y, weights), 1)
    features = np.c_[X, X**2, X.prod(1)]
    assert_allclose((weights * (2 * y - 1)) @ features, 0, atol=1e-6)


@pytest.mark.parametrize("options", [{"kernel": "sigmoid"}, {"kernel": "poly", "coef0": -1}])
def test_indefinite_kernels_are_only_stationary(options):
    X, y = noisy(9, 400, 4)
    model = SVC(gamma=0.3, **options).fit(X, y)
    K = gram(X, X, options["kernel"], 0.3, 3, options.get("coef0", 0))
    assert model.certificate_.status == "stationary"
    assert model.certificate_.lower_bound == -np.inf
    assert model.certificate_.objective == pytest.approx(objective(model, K, y, 1))
    with pytest.raises(ValueError, match="positive semi-definite"):
        SVC(C=np.inf, **options).fit(X, y)


def test_a_users_kernel_is_checked():
    X, y = noisy(10, 2100, 3)
    status = {
        (name, n): SVC(kernel="precomputed")
        .fit(gram(X[:n], X[:n], name), y[:n])
        .certificate_.status
        for name, n in [("rbf", 200), ("linear", 200), ("sigmoid", 200), ("rbf", 2100)]
    }
    assert list(status.values()) == ["optimal", "optimal", "stationary", "stationary"]
    with pytest.raises(ValueError, match=r"symmetric, but K\[0, 1\]"):
        SVC(kernel="precomputed").fit([[1, 0.5], [0, 1]], [0, 1])


@pytest.mark.parametrize("n", [7, 203, 1100])
def test_every_entry_of_a_precomputed_kernel_is_looked_at(n):
    X, y = noisy(n, n, 3)
    K, rng = gram(X, X), np.random.default_rng(0)
    for row, column in [
        (0, n - 1),
        (n - 1, n - 2),
        (1, 0),
        *(rng.permutation(n)[:2] for _ in range(20)),
    ]:
        for value, message in [(2.0, "symmetric"), (np.nan, f"NaN at row {row}, column {column}")]:
            spoilt = K.copy()
            spoilt[row, column] = value
            with pytest.raises(ValueError, match=message):
                SVC(kernel="precomputed").fit(spoilt, y)


def test_a_kernel_function_is_called_in_blocks_when_its_matrix_would_not_fit():
    X, y = noisy(11, 2100, 3)
    sizes = []

    def kernel(A, B):
        sizes.append(len(A) * len(B))
        return gram(A, B)

    model = SVC(kernel=kernel, cache_size=8).fit(X, y)
    assert max(sizes) < 2100**2 / 2
    assert model.certificate_.objective == pytest.approx(objective(model, gram(X, X), y, 1))
    assert_allclose(
        model.decision_function(X), SVC(gamma=1).fit(X, y).decision_function(X), atol=0.05
    )


def test_a_large_kernel_function_gives_one_triangle_and_must_be_symmetric():
    X, y = noisy(11, 2100, 3)
    sizes = []
    model = SVC(kernel=lambda A, B: sizes.append(len(A) * len(B)) or gram(A, B)).fit(X, y)
    assert sum(sizes) < 0.6 * 2100**2
    assert model.certificate_.objective == pytest.approx(objective(model, gram(X, X), y, 1))
    with pytest.raises(ValueError, match="must be symmetric"):
        SVC(kernel=lambda A, B: A @ (B + 1).T).fit(X, y)


def test_a_kernel_function_may_take_strings():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    model = SVC(kernel=shared_letters).fit(["aab", "abb", "xyy", "xxy"], ["ab", "ab", "xy", "xy"])
    assert model.predict(["ba", "yx"]).tolist() == ["ab", "xy"]


def test_zero_weight_deletes_a_row():
    X, y = noisy(4, 40, 2)
    weights, K = np.r_[np.zeros(10), np.ones(30)], gram(X, X, "rbf", 0.5)
    multipliers, intercept, _ = clarabel_dual(K[10:, 10:], y[10:], 1.0)
    expected = K[:, 10:] @ (multipliers * (2 * y[10:] - 1)) + intercept
    for model, rows in [(SVC(gamma=0.5), X), (SVC(kernel="precomputed"), K)]:
        model.fit(rows, y, weights)
        assert_array_equal(np.sort(model.support_), 10 + np.flatnonzero(multipliers > 1e-6))
        assert_allclose(model.decision_function(rows), expected, atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_integer_weights_repeat_rows(class_weight, container):
    X, y = noisy(5, 40, 2)
    X[np.abs(X) < 0.3] = 0
    weights = np.where((y == 1) & (np.abs(X).max(1) < 1), 8, 1)
    weighted = SVC(class_weight=class_weight).fit(container(X), y, weights)
    repeated = SVC(class_weight=class_weight).fit(X.repeat(weights, 0), y.repeat(weights))
    assert weighted.gamma_ == pytest.approx(1 / (2 * X.repeat(weights, 0).var()))
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-7)


def test_a_class_without_weight_is_never_predicted():
    X, y = noisy(12, 120, 3, classes=3)
    assert set(SVC().fit(X, y, sample_weight=y != 1).predict(X)) == {0, 2}


@pytest.mark.parametrize("classes", [2, 3])
def test_threads_and_cache_leave_every_bit_alone(classes):
    X, y = noisy(13, 2500, 200, classes)
    first, *others = (
        SVC(C=10, **options).fit(X, y)
        for options in ({"n_jobs": 1}, {"n_jobs": 3}, {"cache_size": 6}, {"cache_size": 0.01})
    )
    for other in others:
        assert_array_equal(other.dual_coef_, first.dual_coef_)
        assert other.certificate_ == first.certificate_


def test_a_stopped_fit_warns_and_its_bounds_hold():
    X, y = noisy(14, 3000, 5)
    optimum = SVC(C=10).fit(X, y).certificate_
    for limit in ({"max_iter": 0}, {"max_iter": 2}, {"max_time": 1e-9}):
        with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
            model = SVC(C=10, gamma="scale", **limit).fit(X, y)
        assert model.certificate_.status == "stopped"
        assert model.certificate_.lower_bound <= optimum.lower_bound
        K = gram(X, X, "rbf", model.gamma_)
        assert model.certificate_.objective == pytest.approx(objective(model, K, y, 10))
        assert model.predict(X).shape == y.shape


def test_warm_start_saves_rounds_and_survives_new_data():
    X, y = noisy(15, 3000, 5, classes=3)
    model = SVC(warm_start=True).fit(X, y)
    cold = model.n_iter_.sum()
    assert model.fit(X, y).n_iter_.sum() < cold / 2
    X, y = noisy(16, 700, 4, classes=3)
    assert_proved(model.set_params(C=0.1, gamma=1).fit(X, y), gram(X, X), y, 0.1)


def test_progress_is_reported_and_can_interrupt():
    def interrupt(step):
        if step.iteration == 3:
            raise KeyboardInterrupt

    with listening(interrupt), pytest.raises(KeyboardInterrupt):
        SVC().fit(*noisy(17, 3000, 5))


def test_the_linear_kernel_takes_many_unscaled_rows():
    X, y = noisy(18, 50_000, 3)
    X = X * [1, 1e5, 1e-2] + [0, 0, 1e3]
    model = SVC(kernel="linear").fit(X, y)
    slack = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X))
    assert model.certificate_.status == "optimal"
    assert model.certificate_.objective == pytest.approx((model.coef_**2).sum() / 2 + slack.sum())
    with pytest.raises(NotSeparableError):
        SVC(kernel="linear", C=np.inf).fit(*XOR)
