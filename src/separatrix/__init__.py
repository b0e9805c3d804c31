"""Logistic regression and support vector machines, solved to a proven optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from separatrix import forking  # noqa: F401  (its hooks must be there before any slow import)

if TYPE_CHECKING:
    from separatrix.errors import NotSeparableError as NotSeparableError
    from separatrix.errors import SeparationWarning as SeparationWarning
    from separatrix.estimators.kernel.expansion.one_class import OneClassSVM as OneClassSVM
    from separatrix.estimators.kernel.expansion.svr import SVR as SVR
    from separatrix.estimators.kernel.expansion.svr import NuSVR as NuSVR
    from separatrix.estimators.kernel.nystroem import NystroemSVC as NystroemSVC
    from separatrix.estimators.kernel.svc import SVC as SVC
    from separatrix.estimators.kernel.svc import NuSVC as NuSVC
    from separatrix.estimators.linear.logistic import LogisticRegression as LogisticRegression
    from separatrix.estimators.linear.perceptron import SigmoidPerceptron as SigmoidPerceptron
    from separatrix.estimators.linear.svc import LinearSVC as LinearSVC
    from separatrix.estimators.linear.svr import LinearSVR as LinearSVR
    from separatrix.estimators.model_selection.linear_svc_cv import LinearSVCCV as LinearSVCCV
    from separatrix.estimators.model_selection.logistic_cv import (
        LogisticRegressionCV as LogisticRegressionCV,
    )
    from separatrix.estimators.model_selection.logistic_path import logistic_path as logistic_path
    from separatrix.estimators.model_selection.nystroem_cv import NystroemSVCCV as NystroemSVCCV
    from separatrix.estimators.model_selection.svc_cv import SVCCV as SVCCV
    from separatrix.estimators.model_selection.svr_cv import SVRCV as SVRCV
    from separatrix.io.exports.scikit_learn import to_sklearn as to_sklearn
    from separatrix.io.model_file.saving import load as load
    from separatrix.io.model_file.saving import save as save
    from separatrix.scenes.classifier import SceneClassifier as SceneClassifier
    from separatrix.tables.training.classifier import TableClassifier as TableClassifier
    from separatrix.tables.training.outlier_detector import (
        TableOutlierDetector as TableOutlierDetector,
    )
    from separatrix.tables.training.regressor import TableRegressor as TableRegressor

__version__ = "0.1.0"

# Imported on first use, so that the command line starts without scikit-learn and Numba.
_HOMES = {
    "LinearSVC": "estimators.linear.svc",
    "LinearSVCCV": "estimators.model_selection.linear_svc_cv",
    "LinearSVR": "estimators.linear.svr",
    "LogisticRegression": "estimators.linear.logistic",
    "LogisticRegressionCV": "estimators.model_selection.logistic_cv",
    "SceneClassifier": "scenes.classifier",
    "SigmoidPerceptron": "estimators.linear.perceptron",
    "NotSeparableError": "errors",
    "SeparationWarning": "errors",
    "NuSVC": "estimators.kernel.svc",
    "NuSVR": "estimators.kernel.expansion.svr",
    "NystroemSVC": "estimators.kernel.nystroem",
    "NystroemSVCCV": "estimators.model_selection.nystroem_cv",
    "OneClassSVM": "estimators.kernel.expansion.one_class",
    "SVC": "estimators.kernel.svc",
    "SVCCV": "estimators.model_selection.svc_cv",
    "SVR": "estimators.kernel.expansion.svr",
    "SVRCV": "estimators.model_selection.svr_cv",
    "TableClassifier": "tables.training.classifier",
    "TableOutlierDetector": "tables.training.outlier_detector",
    "TableRegressor": "tables.training.regressor",
    "load": "io.model_file.saving",
    "logistic_path": "estimators.model_selection.logistic_path",
    "save": "io.model_file.saving",
    "to_sklearn": "io.exports.scikit_learn",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'separatrix' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"separatrix.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
