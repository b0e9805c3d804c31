"""The sweep and the path race on real problems that no method or constant was tuned to.

    python unseen.py fits --data FOLDER --enough 30
    python unseen.py paths --data FOLDER

They keep that meaning only while nobody tunes to them. Whoever does should replace them.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import paths
import problems as on
import sweep
from problems import binary, dense, first, scaled
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import PolynomialFeatures


def table(name, label):
    """Raw numbers, and an indicator for each level."""
    rows = pd.read_csv(on.DATA / name, skipinitialspace=True).dropna()
    X = pd.get_dummies(rows.drop(columns=label), dtype=float).to_numpy(float)
    return on.shuffled(X, rows[label].to_numpy())


def graded(name, classes=2):
    """A regression's target, cut into classes of one size."""
    with np.load(on.DATA / f"{name}.npz") as file:
        return on.shuffled(file["X"], pd.qcut(file["y"], classes, labels=False))


def products(data):
    return scaled((PolynomialFeatures(include_bias=False).fit_transform(scaled(data)[0]), data[1]))


def hashed(name):
    return on.vectorised(name, HashingVectorizer(n_features=2**18))


def letters(name):
    return on.counts(name, analyzer="char_wb", ngram_range=(3, 3), min_df=3)


churn = partial(table, "churn.csv.gz", "churn")
lending = partial(table, "lending_club.csv.gz", "Class")
census = partial(table, "adult.data.gz", "target")
COMPUTERS, SCIENCE = range(1, 6), range(11, 15)  # of the newsgroups

FITS = {
    "logistic/churn-raw": (churn, 1),
    "logistic/lending-raw": (lending, 1),
    "logistic/census": (lambda: scaled(census()), 1),
    "logistic/satellite-products": (lambda: products(binary(on.npz("satellite"), [3])), 0.1),
    "logistic/news-hashed": (lambda: binary(hashed("20newsgroups"), COMPUTERS), 10),
    "logistic/imdb-bigram-counts": (lambda: on.counts("imdb", ngram_range=(1, 2), min_df=3), 1),
    "softmax/casp-grades": (lambda: scaled(graded("casp", 5)), 1),
    "softmax/compactiv-raw": (lambda: graded("compactiv", 6), 1),
    "softmax/news-letters": (lambda: first(letters("20newsgroups"), 4000), 0.01),
    "lasso/lending": (lambda: scaled(lending()), 0.1),
    "lasso/compactiv-products": (lambda: products(graded("compactiv")), 0.1),
    "lasso/imdb-letters": (lambda: first(letters("imdb"), 10_000), 0.03),
    "squared_hinge/census-raw": (census, 1),
    "squared_hinge/imdb-letters": (lambda: first(letters("imdb"), 10_000), 0.01),
    "squared_hinge/news-dense": (
        lambda: dense(binary(on.counts("20newsgroups", binary=True, max_features=3000), SCIENCE)),
        0.1,
    ),
    "hinge/churn": (lambda: scaled(churn()), 1),
    "hinge/casp": (lambda: scaled(graded("casp")), 1),
    "hinge/imdb-hashed": (lambda: hashed("imdb"), 1),
    "rbf/churn": (lambda: scaled(churn()), 10),
    "rbf/lending": (lambda: scaled(lending()), 1),
    "rbf/casp": (lambda: scaled(first(graded("casp"), 12_000)), 10),
    "rbf/compactiv-grades": (lambda: scaled(graded("compactiv", 6)), 10),
}
PATHS = {
    "churn": lambda: scaled(churn()),
    "lending": lambda: scaled(lending()),
    "puma": lambda: scaled(graded("puma32h")),
    "few-products": lambda: products(first(churn(), 90)),
    "imdb-words": lambda: first(on.text("imdb"), 3000),
}

if __name__ == "__main__":
    if sys.argv[1:2] not in (["fits"], ["paths"]):
        sys.exit(__doc__)
    if sys.argv.pop(1) == "paths":
        sys.exit(paths.main(PATHS))
    fits = {name: partial(sweep.make, name.split("/")[0], *FITS[name]) for name in FITS}
    sys.exit(sweep.main(fits))
