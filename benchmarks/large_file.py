"""Train on a table that is far larger than the memory used, score it, and report the peaks.

    python benchmarks/large_file.py FOLDER [--gigabytes 6] [--format parquet|csv]

The files are written to FOLDER once. Private memory is Linux's RssAnon, read every 10 ms.
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

ROWS_IN_A_FILE = 500_000
NUMBERS = 48


def write_files(folder, gigabytes, form):
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    weights = 0.3 * random.normal(size=NUMBERS)
    while sum(path.stat().st_size for path in folder.iterdir()) < gigabytes * 1e9:
        number = len(list(folder.iterdir()))
        draws = np.random.default_rng([1, number])
        X = 12**0.5 * (draws.random((NUMBERS, ROWS_IN_A_FILE)) - 0.5)
        region = draws.integers(0, 4, ROWS_IN_A_FILE)
        positive = weights @ X + region - 1.5 + draws.logistic(size=ROWS_IN_A_FILE) > 0
        frame = pl.DataFrame({f"x{place}": values for place, values in enumerate(X)}).with_columns(
            region=pl.Series(["north", "east", "south", "west"]).gather(region),
            label=pl.Series(["no", "yes"]).gather(positive.astype(int)),
        )
        if form == "csv":
            frame.write_csv(folder / f"{number}.csv", float_precision=6)
        else:
            frame.write_parquet(folder / f"{number}.parquet", compression="uncompressed")


def measure(*arguments):
    start, peaks = time.perf_counter(), {"RssAnon": 0, "VmRSS": 0}
    command = [sys.executable, "-m", "separatrix", *map(str, arguments)]
    process = subprocess.Popen(command)
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            name, _, value = line.partition(":")
            if name in peaks:
                peaks[name] = max(peaks[name], int(value.split()[0]) * 1024)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(process.returncode)
    print(
        f"== {arguments[0]}: {time.perf_counter() - start:.1f} s, {peaks['RssAnon'] / 1e9:.2f} GB "
        f"private, {peaks['VmRSS'] / 1e9:.2f} GB resident",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gigabytes", type=float, default=6.0)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--commands", nargs="*", default=["train", "predict", "evaluate"])
    options = parser.parse_args()
    data, model = options.folder / options.format, options.folder / "model"
    write_files(data, options.gigabytes, options.format)
    files = list(data.iterdir())
    size = sum(path.stat().st_size for path in files)
    print(f"{len(files) * ROWS_IN_A_FILE:,} rows in {len(files)} files, {size / 1e9:.2f} GB")
    arguments = {
        "train": [data, "--target", "label", "-o", model],
        "predict": [model, data, "-o", options.folder / "predictions.csv"],
        "evaluate": [model, data],
    }
    for command in options.commands:
        measure(command, *arguments[command])


if __name__ == "__main__":
    main()
