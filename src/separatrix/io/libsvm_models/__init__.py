"""The model files of LIBSVM and LIBLINEAR: a header of named lines, then the vectors or weights."""

import os
import re
from typing import Any

KERNEL_TYPES = {
    "linear": "linear",
    "poly": "polynomial",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
KERNEL_PARAMETERS = {
    "poly": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
}

FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(svm|solver)_type\s")


def is_libsvm_model(path: Any) -> bool:
    """A pipe is never one, since looking would use it up."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        return bool(FIRST_LINE.match(stream.read(256)))
