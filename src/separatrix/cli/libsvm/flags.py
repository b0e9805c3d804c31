"""LIBSVM's flags. Each but -q takes the next word, even one with a dash. -w holds a label."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

PURPOSES = {
    "svm-train": "LIBSVM's svm-train, with its flags, files and output",
    "svm-predict": "LIBSVM's svm-predict, with its flags, files and output",
}


def _number(allowed: str, is_allowed: Callable[[float], bool], kind: type = float) -> Any:
    def read(text: str) -> Any:
        try:
            if is_allowed(value := float(text)) and kind(value) == value:
                return kind(value)
        except (ValueError, OverflowError):
            pass
        raise ArgumentTypeError(f"give {allowed}, not {text!r}")

    return read


def _whole(least: int, most: float = inf) -> Any:
    allowed = f"of at least {least}" if most == inf else f"from {least} to {most:,}"
    return _number(f"a whole number {allowed}", lambda value: least <= value <= most, int)


_FINITE = _number("a number", lambda value: abs(value) < inf)
_POSITIVE = _number("a number above 0", lambda value: 0 < value < inf)
_NOT_NEGATIVE = _number("a number of at least 0", lambda value: 0 <= value < inf)
_SHARE = _number("a number above 0 and at most 1", lambda value: 0 < value <= 1)


def _weight(text: str) -> tuple[int, float]:
    label, _, weight = text.partition("=")
    if not re.fullmatch(r"[+-]?[0-9]{1,10}", label):
        raise ArgumentTypeError("join a whole label to it, as in -w1 5 or -w-1 5")
    return int(label), _POSITIVE(weight)


_TRAINING = [
    ("-s", "type", _whole(0, 4), 0, "0: C-SVC, 1: nu-SVC, 2: one class, 3: epsilon-SVR, 4: nu-SVR"),
    ("-t", "kernel", _whole(0, 4), 2, "0: linear, 1: poly, 2: RBF, 3: sigmoid, 4: precomputed"),
    ("-d", "degree", _whole(0, 1000), 3, "of the polynomial kernel"),
    ("-g", "gamma", _NOT_NEGATIVE, 0, "0 stands for 1 / the highest index"),
    ("-r", "coef0", _FINITE, 0, "of the polynomial and sigmoid kernels"),
    ("-c", "cost", _POSITIVE, 1, "C, of C-SVC, epsilon-SVR and nu-SVR"),
    ("-n", "nu", _SHARE, 0.5, "of nu-SVC, one class and nu-SVR"),
    ("-p", "epsilon", _NOT_NEGATIVE, 0.1, "of the loss of epsilon-SVR"),
    ("-m", "megabytes", _POSITIVE, 100, "the memory for kernel values"),
    ("-e", "tolerance", _POSITIVE, 0.001, "100 times the relative duality gap to reach"),
    ("-h", "shrinking", _whole(0, 1), 1, "0 or 1, with no effect"),
    ("-b", "probability", _whole(0, 1), 0, "1: let the model give probabilities"),
]


def parse(command: str, words: Sequence[str]) -> Namespace:
    parser = ArgumentParser(f"separatrix {command}", description=PURPOSES[command], add_help=False)
    add = parser.add_argument
    add("data", metavar="DATA", help="LIBSVM text, compressed or not; - is standard input")
    if command == "svm-train":
        add("model", metavar="MODEL", nargs="?", help="to write (DATA's name and .model, here)")
        for flag, name, kind, default, purpose in _TRAINING:
            add(flag, dest=name, type=kind, default=default, help=f"{purpose} ({default})")
        purpose = "as -w1 5: multiply C by 5 for the label 1, in C-SVC"
        add("-w", dest="weights", type=_weight, action="append", default=[], help=purpose)
        add("-v", dest="folds", type=_whole(2), help="cross-validate, and write no model")
    else:
        add("model", metavar="MODEL", help="a model file of LIBSVM or LIBLINEAR")
        add("output", metavar="OUT", help="the file of predictions to write")
        add("-b", dest="probability", type=_whole(0, 1), default=0, help="1: give probabilities")
    add("-q", dest="quiet", action="store_true", help="print nothing but the result of -v")
    add("--help", action="help", help="show this message")
    parser.set_defaults(command=f"libsvm.{command.removeprefix('svm-')}")
    if not words:  # which is how LIBSVM's users ask for the flags
        parser.print_help()
        parser.exit(2)
    return parser.parse_args(_joined(words))


def _joined(words: Sequence[str]) -> list[str]:
    """Each flag with its value in one word, which is how argparse takes -r -1e-3."""
    joined, rest = [], iter(words)
    for word in rest:
        if word.startswith("-w"):
            word = f"-w={word[2:]}={next(rest, '')}"
        elif re.fullmatch("-[a-pr-z]", word):
            value = next(rest, None)
            word = f"{word}={value}" if value else "--help" if word == "-h" else word
        joined.append(word)
    return joined
