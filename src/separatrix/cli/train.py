"""separatrix train"""

import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import scipy.sparse  # noqa: F401  (both threads below need it, and must not import it at once)

import separatrix
from separatrix.cli.estimators import estimator_of, naming_options
from separatrix.cli.inspect import describe
from separatrix.cli.paths import STANDARD_OUTPUT, check_output, column_names, data_paths, source_of
from separatrix.cli.terminal import progress_bar, say
from separatrix.cli.training_data import training_data
from separatrix.io.model_file.saving import save
from separatrix.io.readers import naming
from separatrix.tables.cells.table import Rows
from separatrix.tables.training.constraints import Constraints

WITHOUT_CLASSES = {
    "svr": "TableRegressor",
    "linear-svr": "TableRegressor",
    "one-class": "TableOutlierDetector",
}


def run(arguments: Namespace) -> None:
    start = time.perf_counter()
    if arguments.output == STANDARD_OUTPUT:
        raise ValueError("train prints its report on standard output, so -o needs a file.")
    _refuse_misfits(arguments)
    check_output(arguments.output, *data_paths(arguments))
    with naming(source_of(arguments)), ExitStack() as stack:
        # Importing scikit-learn takes as long as reading a large file, so do both at once.
        with ThreadPoolExecutor(1) as pool:
            estimator = pool.submit(estimator_of, arguments)
            data, rows = stack.enter_context(training_data(arguments, estimator.result))
        model = _table_model(estimator.result(), arguments, rows)
        with progress_bar(), naming_options():
            model.fit(data, arguments.target or None)
    forget_training(model.estimator_)
    save(model, arguments.output)
    describe(model)
    say(f"Saved {arguments.output} in {time.perf_counter() - start:.2f} s.")


def _refuse_misfits(arguments: Namespace) -> None:
    for name in ("positive", "balance", "cost") if arguments.model in WITHOUT_CLASSES else ():
        if getattr(arguments, name):
            raise ValueError(f"--{name} needs classes, and --model {arguments.model} has none.")
    for name in Constraints._fields:
        if getattr(arguments, name) and (arguments.model != "logistic" or arguments.firth):
            raise ValueError(f"--{name} needs --model logistic, without --firth.")


def forget_training(estimator: Any) -> None:
    """Drop what grows with the rows or the search, and serves neither scoring nor inspecting."""
    fitted = vars(estimator)
    for name in ("path_columns_", "path_coefs_"):
        fitted.pop(name, None)
    if "linear_" in fitted:
        forget_training(fitted["linear_"])
    if "coef_" in fitted and "support_" in fitted:
        fitted["n_support_vectors_"] = len(fitted.pop("support_"))
        fitted.pop("dual_coef_", None)


def _table_model(estimator: Any, arguments: Namespace, rows: Rows) -> Any:
    roles: tuple[str, ...] = ("text", "categorical", "numeric", "drop")
    model = getattr(separatrix, WITHOUT_CLASSES.get(arguments.model, "TableClassifier"))(
        estimator,
        **{role: column_names(getattr(arguments, role), rows) for role in roles},
        formula=arguments.formula,
        complete_rows=arguments.complete_rows,
        weight=arguments.weight,
        group=arguments.group,
        time=arguments.time,
        scale=not arguments.no_scale,
        missing=arguments.missing,
        decimal=arguments.decimal,
        date_order=arguments.date_order,
        years_from=arguments.years_from,
        holdout=arguments.holdout,
        random_state=arguments.seed,
    )
    if arguments.model not in WITHOUT_CLASSES:
        costs = dict(arguments.cost) or None
        model.set_params(positive=arguments.positive, balance=arguments.balance, costs=costs)
        roles = Constraints._fields
        model.set_params(**{role: column_names(getattr(arguments, role), rows) for role in roles})
    return model
