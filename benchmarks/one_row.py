"""Time one row through a loaded table model, beside scikit-learn's ColumnTransformer pipeline.

python benchmarks/one_row.py FILE.csv TARGET
"""

import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import separatrix


def milliseconds(model, row):
    return min(timeit.repeat(partial(model.predict_proba, row), number=20, repeat=7)) * 1000 / 20


def main(path, target):
    X = pd.read_csv(path, sep=None, engine="python", nrows=5000)
    y, numbers = X.pop(target), list(X.select_dtypes("number"))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in X if name not in numbers]),
    )
    theirs = make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(X, y)
    with tempfile.TemporaryDirectory() as folder:
        separatrix.save(separatrix.TableClassifier().fit(X, y), saved := Path(folder) / "model")
        ours = separatrix.load(saved)
    for name, row in {"pandas": X[:1], "Polars": pl.from_pandas(X[:1])}.items():
        own, peer = milliseconds(ours, row), milliseconds(theirs, row)
        print(f"{name}: {own:.2f} ms, scikit-learn {peer:.2f} ms, {peer / own:.1f}x")
    print(f"a dict: {milliseconds(ours, X.iloc[0].to_dict()):.2f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
