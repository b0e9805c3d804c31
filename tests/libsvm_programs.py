"""LIBSVM's and LIBLINEAR's own programs, and small files for them."""

import shutil
import subprocess

import numpy as np
import pytest
from commands import write_libsvm

LABELS = np.array([7, -1, 3, 0, 12])


def real(program, *arguments):
    """What it prints."""
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    command = [program, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def sample(n_classes, size=90, seed=0, width=5):
    """Classes that overlap, with unsorted labels, or for 0 classes a noisy function."""
    rng = np.random.default_rng(seed)
    codes = np.arange(size) % max(n_classes, 1)
    X = rng.normal(0, 0.6, (size, width)) + np.eye(width)[codes]
    X = np.round(X * (rng.random(X.shape) < 0.8), 3)
    if n_classes:
        return X, LABELS[codes]
    return X, np.round(np.sin(2 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.2, size), 3)


def write_kernel(path, X, y, training):
    rows = np.round((X @ training.T + 1) ** 2, 12).tolist()
    lines = (
        " ".join([f"{label} 0:{serial}", *(f"{i}:{value}" for i, value in enumerate(row, 1))])
        for serial, (row, label) in enumerate(zip(rows, y.tolist(), strict=True), 1)
    )
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def files(folder, n_classes, options=""):
    """For training and for testing. The second has empty rows, and indices that the first lacks."""
    (X, y), (new, labels) = sample(n_classes), sample(n_classes, 200, seed=1)
    new[:3] = 0
    if "-t 4" in options:
        return write_kernel(folder / "train", X, y, X), write_kernel(
            folder / "test", new, labels, X
        )
    extra = np.zeros((len(new), 3))
    extra[10::3, 0], extra[10::4, 2] = 1.5, -2
    test = write_libsvm(folder / "test", np.hstack([new, extra]), labels)
    return write_libsvm(folder / "train", X, y), test


def table_in(path):
    """The labels that head a file of probabilities, if any, and the file's numbers."""
    lines = [line.split() for line in path.read_text().splitlines()]
    head = lines.pop(0)[1:] if lines[0][0] == "labels" else []
    return list(map(int, head)), np.array(lines, float)
