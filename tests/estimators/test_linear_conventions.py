"""The linear estimators behave as scikit-learn's users expect."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from separatrix import LinearSVC, LogisticRegression, SigmoidPerceptron


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegression(l1_ratio=0.5),
        LinearSVC(),
        LinearSVC(loss="hinge"),
        LinearSVC(penalty="l1"),
        SigmoidPerceptron(),
    ]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)
