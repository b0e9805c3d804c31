"""Time svm-train and svm-predict beside LIBSVM's own, as whole processes.

    python benchmarks/libsvm_commands.py --data FOLDER [CASE ...]

Both svm-predicts get LIBSVM's model. The last column compares the two models' predictions.
"""

import argparse
import gzip
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import dump_svmlight_file

OURS = [sys.executable, "-m", "separatrix"]
CASES = {  # the data, how many of its rows, and the flags
    "a9a": ("a9a.gz", None, ""),
    "w8a": ("w8a.gz", None, "-c 8 -g 0.05"),
    "letter": ("letter.npz", None, "-c 16 -g 2"),
    "svr": ("casp.npz", 20_000, "-s 3 -g 2"),
    "nu-svr": ("casp.npz", 20_000, "-s 4 -g 2"),
    "nu-svc": ("a9a.gz", 20_000, "-s 1 -n 0.4"),
    "one-class": ("a9a.gz", None, "-s 2 -n 0.2"),
    "small": ("heart_scale", None, ""),
}


def write_data(source, n_rows, path):
    """An array's columns are scaled to [-1, 1], as svm-scale would."""
    if source.suffix != ".npz":
        with (gzip.open if source.suffix == ".gz" else open)(source, "rb") as stream:
            lines = [line for line in stream if line.strip()]  # LIBSVM refuses an empty one
        return path.write_bytes(b"".join(lines[:n_rows]))
    X, y = (np.load(source)[name][:n_rows] for name in "Xy")
    X = np.round(2 * (X - X.min(axis=0)) / np.ptp(X, axis=0) - 1, 6)
    y = y if y.dtype.kind == "f" else np.unique(y, return_inverse=True)[1]
    dump_svmlight_file(X, y, str(path), zero_based=False)


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def compare(data, flags, folder):
    ours, theirs, out, expected = (folder / name for name in ("ours", "theirs", "out", "expected"))
    train, predict = ["svm-train", "-q", *flags.split(), data], ["svm-predict", "-q", data]
    training = seconds(*OURS, *train, ours), seconds(*train, theirs)
    scoring = seconds(*OURS, *predict, theirs, out), seconds(*predict, theirs, expected)
    seconds(*OURS, *predict, ours, out)
    differences = np.abs(np.loadtxt(out) - np.loadtxt(expected))
    is_regression = "-s 3" in flags or "-s 4" in flags
    verdict = (
        f"within {differences.max():.1g}" if is_regression else f"{(differences > 0).sum()} differ"
    )
    times = (f"{own:6.2f} {peer:6.2f} {peer / own:5.1f}x" for own, peer in (training, scoring))
    return "   ".join([*times, f"{len(differences):,} rows, {verdict}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    arguments = parser.parse_args()
    print(f"{'':10} svm-train: ours, LIBSVM   svm-predict: ours, LIBSVM")
    for name in arguments.cases:
        source, n_rows, flags = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            write_data(arguments.data / source, n_rows, data := Path(folder) / "data")
            print(f"{name:10} {compare(data, flags, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
