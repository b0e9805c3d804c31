"""Run the installed scikit-learn's own tests against our classes.

    python benchmarks/sklearn_suite.py [pytest options]

Many of them test scikit-learn's solvers, private functions or wording, so some always fail.
docs/scikit-learn.md lists the differences that they meet.
"""

import sys
from pathlib import Path

import pytest
import sklearn
import sklearn.linear_model
import sklearn.linear_model._logistic as home
import sklearn.svm

import separatrix

THEIRS = home.LogisticRegression
SVMS = {"LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "SVR"}
REPLACED = {"LogisticRegression": sklearn.linear_model} | dict.fromkeys(SVMS, sklearn.svm)


class Swap:
    """Keeps the tests that name one of the classes, and gives them ours."""

    def pytest_collection_modifyitems(self, items):
        def names(code):
            nested = (each for each in code.co_consts if hasattr(each, "co_names"))
            return set(code.co_names).union(*map(names, nested))

        def is_ours(item):
            given = getattr(getattr(item, "callspec", None), "params", {}).values()
            used = names(item.function.__code__) | {
                getattr(v, "__name__", type(v).__name__) for v in given
            }
            return used & ({"LogisticRegression"} if item.path.name == "test_logistic.py" else SVMS)

        items[:] = filter(is_ours, items)
        home.LogisticRegression = THEIRS  # the tests have imported ours; their CV needs its own


if __name__ == "__main__":
    for name, package in REPLACED.items():
        setattr(package, name, getattr(separatrix, name))
    home.LogisticRegression = separatrix.LogisticRegression
    root = Path(sklearn.__file__).parent
    files = [
        root / "linear_model/tests/test_logistic.py",
        root / "svm/tests/test_svm.py",
        root / "svm/tests/test_sparse.py",
    ]
    options = ["-q", "-p", "no:cacheprovider", "-c", "/dev/null", "--rootdir", str(root)]
    sys.exit(pytest.main([*map(str, files), *options, *sys.argv[1:]], plugins=[Swap()]))
