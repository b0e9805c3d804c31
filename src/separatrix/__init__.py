"""Logistic regression and support vector machines, solved to a proven optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from separatrix import forking  # noqa: F401  (its hooks must be there before any slow import)

if TYPE_CHECKING:
    from separatrix.errors import NotSeparableError as NotSeparableError
    from separatrix.errors import SeparationWarning as SeparationWarning
    from separatrix.estimators.linear_svc import LinearSVC as LinearSVC
    from separatrix.estimators.linear_svc_cv import LinearSVCCV as LinearSVCCV
    from separatrix.estimators.logistic import LogisticRegression as LogisticRegression
    from separatrix.estimators.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from separatrix.estimators.nystroem import NystroemSVC as NystroemSVC
    from separatrix.estimators.nystroem_cv import NystroemSVCCV as NystroemSVCCV
    from separatrix.estimators.perceptron import SigmoidPerceptron as SigmoidPerceptron
    from separatrix.estimators.svc import SVC as SVC
    from separatrix.estimators.svc_cv import SVCCV as SVCCV
    from separatrix.estimators.table import TableClassifier as TableClassifier
    from separatrix.files.model_file import load as load
    from separatrix.files.model_file import save as save

__version__ = "0.1.0"

# Imported on first use, so that the command line starts without scikit-learn and Numba.
_HOMES = {
    "LinearSVC": "estimators.linear_svc",
    "LinearSVCCV": "estimators.linear_svc_cv",
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.logistic_cv",
    "SigmoidPerceptron": "estimators.perceptron",
    "NotSeparableError": "errors",
    "SeparationWarning": "errors",
    "NystroemSVC": "estimators.nystroem",
    "NystroemSVCCV": "estimators.nystroem_cv",
    "SVC": "estimators.svc",
    "SVCCV": "estimators.svc_cv",
    "TableClassifier": "estimators.table",
    "load": "files.model_file",
    "save": "files.model_file",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'separatrix' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"separatrix.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
