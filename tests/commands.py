"""Running the command line inside a test, and small data for it."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from separatrix.cli import main

ROOT = Path(__file__).parents[1]
PENGUINS = ROOT / "examples" / "data" / "penguins.csv"
COMMAND = [sys.executable, "-m", "separatrix"]


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def frame(self):
        return pl.read_csv(self.out.encode())


def attempt(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = main(list(map(str, arguments)))
    out.seek(0)
    return Result(status, out.read(), err.getvalue())


def run(*arguments):
    result = attempt(*arguments)
    assert result.status == 0, result.err
    return result


def refusal(*arguments):
    """The message of a command that must fail."""
    result = attempt(*arguments)
    assert result.status == 1, result.out
    return result.err


def process(*arguments, **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, **options)


def real_data(name):
    path = Path(os.environ.get("SEPARATRIX_DATA", ROOT.parent / "shared" / "data")) / name
    if not path.exists():
        pytest.skip(f"{name} is not here")
    return path


def loans(n=200, seed=0):
    """Every kind of column but text, with labels that depend on them."""
    rng = np.random.default_rng(seed)
    income = np.round(rng.lognormal(8, 0.5, n), 2)
    change = np.round(rng.normal(0, 5, n), 1)
    region = rng.choice(["north", "south east", "Île, de France"], n)
    day = rng.integers(18_000, 20_000, n)
    risk = 2 - income / 1500 + change / 5 + (region == "north") + (day - 19_000) / 1000
    return pl.DataFrame(
        {
            "yearly_income": income,
            "change": pl.Series(change).scatter([5, 50], None),
            "limit": rng.integers(500, 9000, n),
            "region": region,
            "opened": pl.Series(day).cast(pl.Date),
            "late": np.where(risk + rng.logistic(size=n) > 0, "yes", "no"),
        }
    )


def write_libsvm(path, X, y):
    lines = (
        " ".join([str(label), *(f"{i}:{value!r}" for i, value in enumerate(row, 1) if value)])
        for row, label in zip(X.tolist(), y.tolist(), strict=True)
    )
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def homes(n=240, seed=0):
    """Prices near 1e7 that are linear in the columns, but for noise of 50,000."""
    rng = np.random.default_rng(seed)
    area, town = np.round(rng.uniform(40, 200, n), 1), rng.choice(["Aix", "Bern", "Cork"], n)
    price = 5e6 + 40_000 * area + 1e6 * (town == "Bern") + rng.normal(0, 50_000, n)
    return pl.DataFrame({"area": area, "town": town, "price": price.round(2)})
