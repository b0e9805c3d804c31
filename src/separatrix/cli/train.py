"""separatrix train"""

import time
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import scipy.sparse  # noqa: F401  (both threads below need it, and must not import it at once)

import separatrix
from separatrix.cli.arguments import MODEL_OPTIONS, MODELS
from separatrix.cli.inspect import describe
from separatrix.cli.paths import STANDARD_OUTPUT, check_output, column_names, data_paths, source_of
from separatrix.cli.terminal import progress_bar, say
from separatrix.cli.training_data import training_data
from separatrix.errors import ParameterError
from separatrix.io.model_file.saving import save
from separatrix.io.readers import naming
from separatrix.tables.cells.table import Rows

_FLAGS = {"C": "-C", "random_state": "--seed"}
_PYTHON_ONLY = ("None", "a RandomState", "a callable")


def run(arguments: Namespace) -> None:
    start = time.perf_counter()
    if arguments.output == STANDARD_OUTPUT:
        raise ValueError("train prints its report on standard output, so -o needs a file.")
    check_output(arguments.output, *data_paths(arguments))
    with naming(source_of(arguments)), ExitStack() as stack:
        # Importing scikit-learn takes as long as reading a large file, so do both at once.
        with ThreadPoolExecutor(1) as pool:
            estimator = pool.submit(_estimator, arguments)
            data, rows = stack.enter_context(training_data(arguments, estimator.result))
        model = _table_classifier(estimator.result(), arguments, rows)
        with progress_bar(), _naming_options():
            model.fit(data, arguments.target or None)
    _forget_training(model.estimator_)
    save(model, arguments.output)
    describe(model)
    say(f"Saved {arguments.output} in {time.perf_counter() - start:.2f} s.")


def _forget_training(classifier: Any) -> None:
    """Drop what grows with the rows or the search, and serves neither scoring nor inspecting."""
    fitted = vars(classifier)
    fitted.pop("coefs_paths_", None)
    if "linear_" in fitted:
        _forget_training(fitted["linear_"])
    if "coef_" in fitted and "support_" in fitted:
        fitted["n_support_vectors_"] = len(fitted.pop("support_"))
        fitted.pop("dual_coef_", None)


@contextmanager
def _naming_options() -> Iterator[None]:
    """The user typed an option, and knows nothing of the parameter that it became."""
    try:
        yield
    except ParameterError as error:
        flag = _FLAGS.get(error.name, f"--{error.name.replace('_', '-')}")
        allowed = [each for each in error.allowed.split(" or ") if each not in _PYTHON_ONLY]
        raise ValueError(f"{flag} must be {' or '.join(allowed)}, not {error.given}.") from None


def _estimator(arguments: Namespace) -> Any:
    estimator = getattr(separatrix, MODELS[arguments.model])(random_state=arguments.seed)
    given = {}
    for flag in MODEL_OPTIONS:
        name = flag.lstrip("-").replace("-", "_")
        if (value := getattr(arguments, name)) is not None:
            if name not in estimator.get_params():
                raise ValueError(f"{flag} doesn't apply to --model {arguments.model}.")
            given[name] = value
    if arguments.tune:
        return _tuner(arguments, given)
    if arguments.folds or arguments.scoring:
        raise ValueError("--folds and --scoring need --tune.")
    return estimator.set_params(**given)


def _tuner(arguments: Namespace, given: dict[str, Any]) -> Any:
    """An option that could be searched is held at the value given."""
    if arguments.model == "perceptron" or arguments.firth:
        subject = "--firth" if arguments.firth else f"--model {arguments.model}"
        raise ValueError(f"{subject} has no C to tune.")
    has_gamma = arguments.model in ("svm", "nystroem-svm") and arguments.kernel != "linear"
    if "C" in given and ("gamma" in given or not has_gamma):
        raise ValueError("-C leaves --tune nothing to choose. Leave out one of them.")
    if isinstance(arguments.gamma, str):
        raise ValueError("With --tune, give --gamma a number or leave it out.")
    if not all(given.get(name, 1) > 0 for name in ("C", "gamma")):
        raise ValueError("With --tune, -C and --gamma must be above 0.")
    if not 0 <= given.get("l1_ratio", 0) <= 1:
        raise ValueError("--l1-ratio must be a number from 0 to 1.")
    grids = {f"{name}s": [given.pop(name)] for name in ("C", "gamma", "l1_ratio") if name in given}
    scoring = arguments.scoring
    if scoring is None and arguments.model == "logistic":
        scoring = "neg_log_loss"
    elif scoring is None and arguments.probability and (arguments.balance or arguments.cost):
        scoring = "balanced_accuracy"  # the stakes come after the fit, so accuracy would miss them
    tuner = getattr(separatrix, f"{MODELS[arguments.model]}CV")
    return tuner(cv=arguments.folds, scoring=scoring, random_state=arguments.seed, **grids, **given)


def _table_classifier(estimator: Any, arguments: Namespace, rows: Rows) -> Any:
    roles = ("text", "categorical", "numeric", "drop")
    return separatrix.TableClassifier(
        estimator,
        **{role: column_names(getattr(arguments, role), rows) for role in roles},
        weight=arguments.weight,
        group=arguments.group,
        scale=not arguments.no_scale,
        missing=arguments.missing,
        decimal=arguments.decimal,
        date_order=arguments.date_order,
        years_from=arguments.years_from,
        positive=arguments.positive,
        balance=arguments.balance,
        costs=dict(arguments.cost) or None,
        holdout=arguments.holdout,
        random_state=arguments.seed,
    )
