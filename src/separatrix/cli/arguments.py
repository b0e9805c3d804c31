"""The commands and their options."""

import codecs
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from typing import Any

from separatrix import __version__
from separatrix.cli.libsvm import flags as libsvm
from separatrix.cli.scene_arguments import add_scene_options

MODELS = {
    "logistic": "LogisticRegression",
    "perceptron": "SigmoidPerceptron",
    "linear-svm": "LinearSVC",
    "svm": "SVC",
    "nystroem-svm": "NystroemSVC",
    "svr": "SVR",
    "linear-svr": "LinearSVR",
    "one-class": "OneClassSVM",
}
_LOSSES = ["hinge", "squared_hinge", "epsilon_insensitive", "squared_epsilon_insensitive"]
_MOST_REASONS = 100
_TAKE_A_CELL = ("--cost", "--positive", "--missing", "--coef0", "--nodata")


def _numbers(text: str) -> float | list[float]:
    """One value, or a grid of them for --tune."""
    try:
        values = sorted(set(map(float, text.split(","))))
    except ValueError:
        problem = f"give a number, or with --tune several, as in 0.1,1,10, not {text!r}"
        raise ArgumentTypeError(problem) from None
    return values if len(values) > 1 else values[0]


def _gamma(text: str) -> str | float | list[float]:
    return text if text in ("scale", "auto") else _numbers(text)


def _learning_rate(text: str) -> str | float:
    return text if text == "auto" else float(text)


def _cost(text: str) -> tuple[str, float]:
    label, equals, cost = text.rpartition("=")
    if not equals:
        raise ArgumentTypeError(f"write it as LABEL=COST, such as yes=5, not {text!r}")
    return label, float(cost)


def _folds(text: str) -> int:
    if not text.isdecimal() or int(text) < 2:
        raise ArgumentTypeError(f"give a whole number of at least 2, not {text!r}")
    return int(text)


def _reasons(text: str) -> int:
    if not text.isdecimal() or int(text) > _MOST_REASONS:
        raise ArgumentTypeError(f"give a whole number up to {_MOST_REASONS}, not {text!r}")
    return int(text)


def _year(text: str) -> int:
    if not re.fullmatch("[1-8][0-9]{3}", text):
        raise ArgumentTypeError(f"give a year of four digits, not {text!r}")
    return int(text)


def _encoding(text: str) -> str:
    try:
        "".encode(text)  # codecs.lookup alone also knows transforms, such as hex
        return codecs.lookup(text).name
    except LookupError:
        raise ArgumentTypeError(f"{text!r} is not a text encoding") from None


# Each is the estimator's parameter of the same name, and is passed on only if it is given.
MODEL_OPTIONS: dict[str, dict[str, Any]] = {
    "-C": {"type": _numbers, "help": "the cost of errors; inf: no penalty or a hard margin (1)"},
    "--l1-ratio": {"type": _numbers, "help": "logistic: from 0 (L2, the default) to 1 (L1)"},
    "--firth": {"action": "store_const", "const": True, "help": "logistic: Firth's correction"},
    "--loss": {
        "choices": _LOSSES,
        "metavar": "LOSS",
        "help": "linear-svm: hinge or squared_hinge (the default); linear-svr: "
        "epsilon_insensitive (the default) or squared_epsilon_insensitive",
    },
    "--epsilon": {
        "type": _numbers,
        "help": "svr (0.1), linear-svr (0): the error that is free, in the target's standard "
        "deviations",
    },
    "--nu": {"type": float, "help": "one-class: the largest share of rows to call outliers (0.1)"},
    "--penalty": {"choices": ["l1", "l2"], "help": "linear-svm (l2)"},
    "--kernel": {
        "choices": ["rbf", "laplacian", "chi2", "intersection", "poly", "sigmoid", "linear"],
        "help": "an exact kernel (rbf)",
    },
    "--gamma": {"type": _gamma, "help": "a kernel's: a number, scale (the default) or auto"},
    "--n-components": {"type": int, "metavar": "N", "help": "nystroem-svm: landmarks (500)"},
    "--degree": {"type": int, "help": "of the poly kernel (3)"},
    "--coef0": {"type": float, "help": "of the poly or sigmoid kernel (0)"},
    "--probability": {"action": "store_const", "const": True, "help": "svm: calibrate the scores"},
    "--cache-size": {"type": float, "metavar": "MB", "help": "memory for kernel values"},
    "--learning-rate": {"type": _learning_rate, "metavar": "RATE", "help": "perceptron (auto)"},
    "--batch-size": {"type": int, "metavar": "ROWS", "help": "perceptron: rows a step (all)"},
    "--tol": {"type": float, "help": "the relative gap to reach"},
    "--max-iter": {"type": int, "metavar": "N", "help": "stop after this many steps or epochs"},
    "--max-time": {"type": float, "metavar": "SECONDS", "help": "stop each fit after this long"},
    "--n-jobs": {"type": int, "metavar": "N", "help": "the solver's threads (all cores)"},
}


def parse(words: Sequence[str]) -> Namespace:
    """A label or a cell may start with a dash, as in --cost -1=4. argparse would see an option."""
    if words and words[0] in libsvm.PURPOSES:
        return libsvm.parse(words[0], words[1:])
    joined: list[str] = []
    for word in words:
        if joined and joined[-1] in _TAKE_A_CELL and re.match(r"-(?!-|o$|C$|h$)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return _parser().parse_args(joined)


def _parser() -> ArgumentParser:
    root = ArgumentParser(
        prog="separatrix",
        description="Logistic regression and support vector machines, solved to a proven optimum.",
        epilog="Start with: separatrix train data.csv --target COLUMN -o model",
    )
    root.add_argument("--version", action="version", version=f"separatrix {__version__}")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, model: bool = True, data: bool = True) -> ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if model:
            sub.add_argument("model", metavar="MODEL", help="a model file")
        if data:
            _add_data(sub)
        return sub

    _add_training(command("train", "fit a model to a file, and save it", model=False))

    predict = command("predict", "write each row's prediction as CSV, or a scene's map")
    predict.add_argument(
        "-o", "--output", metavar="OUT", default="-", help="a file (standard output)"
    )
    _add_columns(predict, "--keep", "copy this column to the output")
    purpose = "a linear model: add the N terms that push each row most toward its prediction"
    predict.add_argument("--reasons", type=_reasons, default=0, metavar="N", help=purpose)
    extras = predict.add_mutually_exclusive_group()
    for flag, extra, purpose in (
        ("--probabilities", "probabilities", "add probabilities (the default, if there are any)"),
        ("--scores", "scores", "add scores (the default otherwise)"),
        ("--labels-only", "nothing", "add neither"),
    ):
        extras.add_argument(flag, dest="extra", action="store_const", const=extra, help=purpose)

    evaluate = command("evaluate", "compare the predictions with a file's labels or targets")
    evaluate.add_argument("--target", metavar="COLUMN", help="the label column (as in training)")
    evaluate.add_argument("--json", action="store_true", help="print JSON")

    inspect = command("inspect", "show what a model file holds", data=False)
    inspect.add_argument("--all", action="store_true", help="every column and coefficient")
    inspect.add_argument("--robust", action="store_true", help="sandwich standard errors")

    report = command("report", "write one HTML page on the model and its results on a file")
    report.add_argument("--target", metavar="COLUMN", help="the label column (as in training)")
    report.add_argument("-o", "--output", metavar="OUT", required=True, help="the page to write")

    export = command("export", "write the model for another program", data=False)
    export.add_argument("--format", required=True, choices=["onnx", "sql", "libsvm", "liblinear"])
    purpose = "libsvm: accept that, of classes that tie in votes, it predicts the first"
    export.add_argument("--first-wins-ties", action="store_true", help=purpose)
    export.add_argument("--table", metavar="NAME", help="sql: the table or view to score (data)")
    export.add_argument("--schema", metavar="NAME", help="sql: the table's schema")
    _add_columns(export, "--keep", "sql: copy this column to the output")
    purpose = "the file to write; sql goes to standard output without it"
    export.add_argument("-o", "--output", metavar="OUT", help=purpose)

    for name in ("train", "predict", "evaluate", "report"):
        add_scene_options(name, commands.choices[name])
    for name, purpose in libsvm.PURPOSES.items():  # which read their own flags
        commands.add_parser(name, help=purpose)
    command("compile", "compile every loop now, so that no fit waits", model=False, data=False)
    return root


def _add_columns(group: Any, flag: str, purpose: str) -> None:
    group.add_argument(flag, metavar="COLUMN", action="append", default=[], help=purpose)


def _add_data(sub: ArgumentParser) -> None:
    formats = "CSV, TSV, Parquet, xlsx or LIBSVM, compressed or not; - is standard input"
    sub.add_argument("data", metavar="DATA", help=f"a file, folder or pattern: {formats}")
    sub.add_argument("more_data", metavar="MORE", nargs="*", default=[], help="further ones")
    add = sub.add_argument_group("reading").add_argument
    add("--encoding", type=_encoding, default="utf-8", help="of a text file (utf-8)")
    add("--sheet", metavar="NAME", help="of a workbook (the one that has the columns)")
    add("--no-header", action="store_true", help='the columns are "column 1", "column 2", ...')
    add("--missing", metavar="WORD", action="append", help="a cell that stands for no value")
    add("--decimal", choices=[".", ","], metavar="MARK", help=". or , if 1,234 is ambiguous")
    add("--date-order", choices=["day-first", "month-first"], help="if 01/02/2024 is ambiguous")
    add("--years-from", type=_year, metavar="YEAR", help="the earliest that 1/31/65 could mean")


def _add_training(train: ArgumentParser) -> None:
    add = train.add_argument
    add(
        "--target",
        metavar="COLUMN",
        help="the column to predict; a LIBSVM file needs none",
    )
    purpose = (
        "the target and the terms, as in \"y ~ . - id + a:b + C(race, 'white') + spline(age, 4)\""
    )
    add("--formula", metavar="TEXT", help=purpose)
    add("-o", "--output", metavar="MODEL", required=True, help="the model file to write")
    add(
        "--holdout", type=float, default=0.2, metavar="SHARE", help="rows to test on; 0 skips (0.2)"
    )
    add("--seed", type=int, default=0, help="for the held-out rows and any shuffling (0)")
    add("--scheduler", metavar="ADDRESS", help="train on this Dask cluster, which reads the files")

    columns = train.add_argument_group("columns", "Repeat an option, or separate names by commas.")
    _add_columns(columns, "--drop", "leave it out")
    _add_columns(columns, "--categorical", "read it as categories")
    _add_columns(columns, "--numeric", "read it as numbers")
    _add_columns(columns, "--text", "use its words, as TF-IDF")
    columns.add_argument("--weight", metavar="COLUMN", help="each row's weight, or its count")
    purpose = "rows that share its value are held out together"
    columns.add_argument("--group", metavar="COLUMN", help=purpose)
    purpose = "hold out the latest rows by it, and tune on folds that only look back"
    columns.add_argument("--time", metavar="COLUMN", help=purpose)
    purpose = "leave out each row that lacks a value, in place of filling it"
    columns.add_argument("--complete-rows", action="store_true", help=purpose)
    columns.add_argument("--no-scale", action="store_true", help="don't standardise numbers")

    purpose = "For --model logistic. Name columns as above, or a LIBSVM file's indices."
    constraints = train.add_argument_group("constraints", purpose)
    _add_columns(constraints, "--increasing", "its effect on the positive label can't be below 0")
    _add_columns(constraints, "--decreasing", "its effect on the positive label can't be above 0")
    _add_columns(constraints, "--unpenalised", "the penalty leaves its coefficients alone")

    add = train.add_argument_group("decisions").add_argument
    purpose = "of two labels, the event: odds ratios, scores and curves refer to it (the second)"
    add("--positive", metavar="LABEL", help=purpose)
    add("--balance", action="store_true", help="let each class count as much as any other")
    purpose = "the cost of misclassifying a row that has this label (1)"
    add("--cost", type=_cost, action="append", default=[], metavar="LABEL=COST", help=purpose)

    purpose = "For a grid of your own, list an option's values, as in -C 0.1,1,10."
    add = train.add_argument_group("tuning", purpose).add_argument
    add("--tune", action="store_true", help="choose C, gamma and epsilon by cross-validation")
    add("--folds", type=_folds, metavar="N", help="how many (5)")
    purpose = "a scikit-learn scorer (neg_log_loss for logistic, r2 for svr, else accuracy)"
    add("--scoring", metavar="NAME", help=purpose)

    add = train.add_argument_group("model").add_argument
    purpose = "svr and linear-svr predict a number, one-class outliers, the rest a label (logistic)"
    add("--model", choices=MODELS, default="logistic", help=purpose)
    for flag, settings in MODEL_OPTIONS.items():
        add(flag, **settings)
