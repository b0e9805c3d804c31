"""The estimator or the tuner that train's options ask for."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

import separatrix
from separatrix.cli.arguments import MODEL_OPTIONS, MODELS
from separatrix.errors import ParameterError
from separatrix.problems.kernels import WITH_GAMMA
from separatrix.tables.columns.predictor import USUAL_NU

_FLAGS = {"C": "-C", "random_state": "--seed"}
_PYTHON_ONLY = ("None", "a RandomState", "a callable")
_TUNERS = {model: f"{name}CV" for model, name in MODELS.items()} | {"linear-svr": "SVRCV"}
_SEARCHABLE = ("C", "gamma", "l1_ratio", "epsilon")


def _flag(parameter: str) -> str:
    return _FLAGS.get(parameter, f"--{parameter.replace('_', '-')}")


@contextmanager
def naming_options() -> Iterator[None]:
    """The user typed an option, and knows nothing of the parameter that it became."""
    try:
        yield
    except ParameterError as error:
        allowed = " or ".join(a for a in error.allowed.split(" or ") if a not in _PYTHON_ONLY)
        raise ValueError(f"{_flag(error.name)} must be {allowed}, not {error.given}.") from None


def estimator_of(arguments: Namespace) -> Any:
    estimator = getattr(separatrix, MODELS[arguments.model])()
    defaults = {"random_state": arguments.seed, "nu": USUAL_NU}
    estimator.set_params(**{k: v for k, v in defaults.items() if k in estimator.get_params()})
    given = {}
    for flag in MODEL_OPTIONS:
        name = flag.lstrip("-").replace("-", "_")
        if (value := getattr(arguments, name)) is not None:
            if name not in estimator.get_params():
                raise ValueError(f"{flag} doesn't apply to --model {arguments.model}.")
            if isinstance(value, list) and not arguments.tune:
                raise ValueError(f"{flag} has several values. Add --tune to choose among them.")
            given[name] = value
    if arguments.tune:
        return _tuner(arguments, given)
    if arguments.folds or arguments.scoring:
        raise ValueError("--folds and --scoring need --tune.")
    return estimator.set_params(**given)


def _tuner(arguments: Namespace, given: dict[str, Any]) -> Any:
    if arguments.model == "perceptron" or arguments.firth:
        subject = "--firth" if arguments.firth else f"--model {arguments.model}"
        raise ValueError(f"{subject} has no C to tune.")
    if arguments.model == "one-class":
        raise ValueError("--model one-class has no labels to tune by. Choose --nu and --gamma.")
    if arguments.model == "linear-svr":  # its tuner is the kernel's
        if given.pop("loss", "epsilon_insensitive") != "epsilon_insensitive":
            raise ValueError(
                "--tune takes --model linear-svr only with --loss epsilon_insensitive."
            )
        given["kernel"] = "linear"
    tuner = getattr(separatrix, _TUNERS[arguments.model])(
        cv=arguments.folds, scoring=_scoring(arguments)
    )
    grids, settings = _grids(given), tuner.get_params()
    searched = {"Cs", "gammas", "epsilons"} & settings.keys()
    if given.get("kernel") not in (None, *WITH_GAMMA):
        searched.remove("gammas")
    if searched <= grids.keys() and all(len(values) == 1 for values in grids.values()):
        raise ValueError(
            "-C leaves --tune nothing to choose. Leave out one of them, or give a grid, as in "
            "-C 0.1,1,10."
        )
    others = {name: value for name, value in given.items() if name not in _SEARCHABLE}
    seed = {"random_state": arguments.seed} if "random_state" in settings else {}
    return tuner.set_params(**seed, **grids, **others)


def _grids(given: dict[str, Any]) -> dict[str, list[float]]:
    """By the tuner's names. An option with one value is held there."""
    if isinstance(given.get("gamma"), str):
        raise ValueError("With --tune, give --gamma a number or leave it out.")
    grids = {
        f"{name}s": value if isinstance(value, list) else [value]
        for name, value in given.items()
        if name in _SEARCHABLE
    }
    if not all(value > 0 for name in ("Cs", "gammas") for value in grids.get(name, ())):
        raise ValueError("With --tune, -C and --gamma must be above 0.")
    if not all(0 <= value < inf for value in grids.get("epsilons", ())):
        raise ValueError("--epsilon must be a number of 0 or more.")
    if not all(0 <= value <= 1 for value in grids.get("l1_ratios", ())):
        raise ValueError("--l1-ratio must be a number from 0 to 1.")
    return grids


def _scoring(arguments: Namespace) -> str | None:
    if arguments.scoring is not None:
        return arguments.scoring
    if arguments.model == "logistic":
        return "neg_log_loss"
    if _TUNERS[arguments.model] == "SVRCV":
        return "r2"
    if arguments.probability and (arguments.balance or arguments.cost):
        return "balanced_accuracy"  # the stakes come after the fit, so accuracy would miss them
    return None
