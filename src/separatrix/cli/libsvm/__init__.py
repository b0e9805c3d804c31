"""svm-train and svm-predict, which have LIBSVM's flags, files and output.

Its scripts take the path of one program, so each command is installed as a program too.
"""

import sys


def svm_train() -> int:
    return _as_program("svm-train")


def svm_predict() -> int:
    return _as_program("svm-predict")


def _as_program(command: str) -> int:
    from separatrix.cli import main

    sys.argv.insert(1, command)
    return main()
