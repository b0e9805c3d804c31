"""Time the command line, as whole processes, beside the scripts that it replaces.

    python benchmarks/files.py [start] [train] [predict] [libsvm] [readers] [memory]

The inputs come from a seed, and are kept in --data. Run `train` before `predict` and `memory`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

SEPARATRIX = [sys.executable, "-m", "separatrix"]

USUAL_TRAIN = """
import joblib, pandas as pd
from sklearn.compose import ColumnTransformer, make_column_selector as select
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
frame = pd.read_csv("mixed.csv")
y = frame.pop("label")
numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
columns = ColumnTransformer([
    ("numbers", numbers, select(dtype_include="number")),
    ("categories", OneHotEncoder(handle_unknown="ignore"), select(dtype_exclude="number")),
])
model = make_pipeline(columns, LogisticRegression(max_iter=1000, tol=1e-5)).fit(frame, y)
joblib.dump(model, "usual.joblib")
"""

USUAL_PREDICT = """
import joblib, pandas as pd
model = joblib.load("usual.joblib")
chances = model.predict_proba(pd.read_csv("mixed.csv"))
output = pd.DataFrame(chances, columns=["probability_no", "probability_yes"])
output.insert(0, "prediction", model.classes_[chances.argmax(axis=1)])
output.to_csv("usual.csv", index=False)
"""

READ_LIBSVM = """
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.joining import joined
from separatrix.io.readers import Source, training_batches
joined(training_batches(Source("large.svm"), [], Reading()))
"""


def write_mixed(n=1_000_000):
    """Ten columns of numbers, two with gaps, and six of categories with 2 to 50 levels."""
    rng = np.random.default_rng(0)
    columns, score = {}, rng.logistic(size=n) - 1
    for k in range(10):
        z = rng.normal(size=n)
        score += 0.4 * rng.normal() * z
        values = np.round(np.exp(z) * 10.0 ** (k % 4), 2)
        columns[f"number{k}"] = np.where(rng.random(n) < 0.05 * (k < 2), np.nan, values)
    for k, n_levels in enumerate([2, 3, 5, 12, 20, 50]):
        level = rng.choice(n_levels, n, p=rng.dirichlet(np.full(n_levels, 2.0)))
        score += 0.5 * rng.normal(size=n_levels)[level]
        columns[f"category{k}"] = pl.Series([f"level {j}" for j in range(n_levels)])[level]
    frame = pl.DataFrame(columns | {"label": np.where(score > 0, "yes", "no")}).fill_nan(None)
    frame.write_csv("mixed.csv")
    frame.head(100).write_csv("small.csv")


def write_libsvm(megabytes=200):
    rng = np.random.default_rng(0)
    lines = []
    for _ in range(10_000):
        indices = np.unique(rng.integers(1, 100_000, 60))
        pairs = " ".join(f"{index}:{rng.random():.6g}" for index in indices)
        lines.append(f"{rng.choice(['+1', '-1'])} {pairs}\n")
    block = "".join(lines)
    Path("large.svm").write_text(block * round(megabytes * 1e6 / len(block)))


def python(script):
    return [sys.executable, "-c", script]


def seconds(command, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def race(name, ours, peer_name, peer, options):
    our_time = seconds(ours, options.repeats)
    line = f"{name:<16}{our_time:6.2f} s"
    if peer and not options.alone:
        peer_time = seconds(peer, 1 if our_time > 0.5 else options.repeats)
        line += f"   {peer_name} {peer_time:.2f} s   {peer_time / our_time:.1f}x"
    print(line, flush=True)


def start(options):
    race("--help", [*SEPARATRIX, "--help"], "", None, options)
    seconds([*SEPARATRIX, "train", "small.csv", "--target", "label", "-o", "small.model"], 1)
    ours = [*SEPARATRIX, "predict", "small.model", "small.csv"]
    importing = "import sklearn.linear_model"
    race("predict, small", ours, importing, python(importing), options)


def train(options):
    ours = [*SEPARATRIX, "train", "mixed.csv", "--target", "label", "-o", "mixed.model"]
    race("train", ours, "pandas and scikit-learn", python(USUAL_TRAIN), options)


def predict(options):
    ours = [*SEPARATRIX, "predict", "mixed.model", "mixed.csv", "-o", "ours.csv"]
    race("predict", ours, "pandas and scikit-learn", python(USUAL_PREDICT), options)
    late = pl.read_csv("mixed.csv", columns=["label"])["label"].to_numpy() == "yes"
    for name in ["ours.csv"] if options.alone else ["ours.csv", "usual.csv"]:
        chance = pl.read_csv(name)["probability_yes"].to_numpy()
        print(f"  log loss of {name}: {-np.log(np.where(late, chance, 1 - chance)).mean():.7f}")


def libsvm(options):
    peer = "from sklearn.datasets import load_svmlight_file as load; load('large.svm')"
    race("read LIBSVM", python(READ_LIBSVM), "load_svmlight_file", python(peer), options)


def readers(options):
    """Why Polars: the same file as text cells in memory. Needs duckdb and pyarrow."""
    polars = "import polars; polars.read_csv('mixed.csv', infer_schema=False)"
    duckdb = "import duckdb; duckdb.read_csv('mixed.csv', all_varchar=True).to_arrow_table()"
    race("Polars", python(polars), "DuckDB", python(duckdb), options)


def memory(options):
    header, rows = Path("mixed.csv").read_bytes().split(b"\n", 1)
    command = [*SEPARATRIX, "predict", "mixed.model", "-", "-o", os.devnull]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as child:
        child.stdin.write(header + b"\n")
        for millions in range(1, 6):
            child.stdin.write(rows)
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
            print(f"predict's peak memory after {millions}M rows: {peak:.0f} MiB")


def main():
    parts = {part.__name__: part for part in (start, train, predict, libsvm, readers, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument(
        "--data", type=Path, default=Path(tempfile.gettempdir(), "separatrix-files")
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="don't time the peers")
    options = parser.parse_args()
    options.data.mkdir(parents=True, exist_ok=True)
    os.chdir(options.data)
    for name, write in (("mixed.csv", write_mixed), ("large.svm", write_libsvm)):
        if not Path(name).exists():
            write()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
