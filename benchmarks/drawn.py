"""Linear problems drawn by seed, with the traits of real data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from separatrix import LinearSVC, LogisticRegression

LOSSES = ["logistic", "squared hinge", "hinge", "softmax"]


@dataclass
class Drawn:
    kind: str
    X: Any
    y: np.ndarray
    loss: str
    C: float
    fit_intercept: bool

    def estimator(self, **parameters):
        parameters |= {"C": self.C, "fit_intercept": self.fit_intercept}
        if "hinge" in self.loss:
            return LinearSVC(loss=self.loss.replace(" ", "_"), **parameters)
        return LogisticRegression(**parameters)

    def __str__(self):
        return f"{self.loss}, {self.kind} {self.X.shape}, {self.y.max() + 1} classes, C={self.C:g}"


def between(rng, low, high):
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def dense_shape(rng, cells, narrowest, widest):
    columns = between(rng, narrowest, min(widest, max(cells // 60, narrowest + 1)))
    return max(min(cells // columns, 400_000), 60), columns


def table(rng, cells):
    """Blocks of correlated columns, and indicators. Half of the tables are in raw units."""
    n, d = dense_shape(rng, cells, 4, 300)
    blocks = rng.integers(max(d // between(rng, 1, 20), 1), size=d)
    X = rng.normal(size=(n, d)) + rng.uniform(0, 2) * rng.normal(size=(n, d))[:, blocks]
    flags = rng.random(d) < rng.uniform(0, 0.7)
    X[:, flags] = X[:, flags] > rng.uniform(0, 3, flags.sum())
    if rng.random() < 0.5:
        X[:, ~flags] = np.exp(X[:, ~flags] / 2) * 10 ** rng.uniform(-1, 4, (~flags).sum())
    return X


def spectrum(rng, cells):
    """Wide dense rows whose variances fall as a power, as those of embeddings and pixels do.

    Those that would hardly fall are whitened.
    """
    n, d = dense_shape(rng, cells, 64, 10_000)
    rank = min(n, d, 400)
    falling = np.arange(1, rank + 1) ** -(power := rng.uniform(0.1, 1.1))
    X = rng.normal(size=(n, rank)) * falling @ rng.normal(size=(rank, d)) * (power > 0.3)
    X += falling[-1] * rank**0.5 * rng.normal(size=(n, d))
    X = X / X.std() + rng.uniform(0, 1) * rng.normal(size=d)
    X = np.maximum(X, 0) if rng.random() < 0.3 else X
    return X / np.linalg.norm(X, axis=1, keepdims=True) if rng.random() < 0.4 else X


def assays(rng, cells):
    """Few samples of many genes that share pathways: standardised, as logs or of length 1."""
    n = between(rng, 40, 800)
    d, pathways = max(cells // n, between(rng, 3 * n, 6000)), between(rng, 2, 60)
    shared = rng.normal(size=(n, pathways)) @ rng.normal(size=(pathways, d)) / pathways**0.5
    X, form = rng.normal(size=(n, d)) + rng.uniform(0, 1.5) * shared, rng.integers(3)
    if form == 0:
        return (X - X.mean(axis=0)) / X.std(axis=0)
    if form == 1:
        return X * rng.lognormal(-0.5, 0.5, d) + rng.uniform(4, 12, d)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def counts(rng, cells):
    """Words by Zipf's law, in topics, in texts of very different lengths."""
    length = between(rng, 8, 400)
    n, d = max(min(cells // length, 300_000), 200), between(rng, 2000, 3_000_000)
    spread = rng.uniform(0.4, 1.2)
    lengths = np.ceil(length * rng.lognormal(-(spread**2) / 2, spread, n)).astype(int)
    owners = np.repeat(np.arange(n), lengths)
    ranks = (d + 2.0) ** rng.random(len(owners)) - 1
    topical = (rng.random(len(owners)) < 0.4) & (ranks > 30)
    ranks += topical * rng.integers(20, size=n)[owners] * 0.05 * ranks
    words = rng.permutation(d)[ranks.astype(int) % d]
    repeats = rng.geometric(rng.uniform(0.7, 1.0), len(words)).astype(float)
    if rng.random() < 0.4:  # tables and listings repeat a word many times
        repeats *= np.ceil(rng.pareto(1.5, n)[owners] * (rng.random(len(words)) < 0.05) + 1e-9)
    X = sp.csr_array((repeats, (owners, words)), shape=(n, d))
    if rng.random() < 0.4:  # some texts come twice
        X = X[np.where(rng.random(n) < 0.01, rng.integers(n, size=n), np.arange(n))]
    if rng.random() < 0.35:  # as `max_features` does
        return X[:, np.sort(np.argsort(-X.sum(axis=0))[: between(rng, 500, 10_000)])]
    # A vocabulary has only words that occur, often at least twice. Hashing leaves columns empty.
    return X[:, np.bincount(X.indices, minlength=d) >= rng.choice([0, 1, 1, 1, 2, 2])]


def tf_idf(rng, cells):
    X = counts(rng, cells)
    rarity = 1 + np.log(X.shape[0] / (1 + np.bincount(X.indices, minlength=X.shape[1])))
    X.data = (1 + np.log(X.data)) * rarity[X.indices]
    X.data /= np.repeat(np.sqrt((X * X).sum(axis=1)), np.diff(X.indptr))
    return X


def presence(rng, cells):
    X = counts(rng, cells)
    X.data[:] = 1.0
    common = np.argsort(-np.bincount(X.indices))[: between(rng, 300, 30_000)]
    return X[:, np.sort(common)]


def categories(rng, cells):
    """One indicator for each level, most of them rare."""
    fields, most = between(rng, 5, 40), between(rng, 5, 20_000)
    n = max(min(cells // fields, 300_000), 200)
    sizes = np.array([between(rng, 2, most) for _ in range(fields)])
    levels = (sizes * rng.random((n, fields)) ** rng.uniform(1, 5)).astype(int)
    columns = (levels + np.cumsum(sizes) - sizes).ravel()
    return sp.csr_array((np.ones(n * fields), columns, fields * np.arange(n + 1)), (n, sizes.sum()))


KINDS = 2 * [table, spectrum, counts, tf_idf] + [presence, categories, assays]


def draw(seed, most_cells=6_000_000):
    rng, loss = np.random.default_rng(seed), LOSSES[seed % len(LOSSES)]
    kind, classes = KINDS[seed // len(LOSSES) % len(KINDS)], 2
    if loss == "softmax":
        classes = between(rng, 3, 25)
    is_dense = kind in (table, spectrum, assays)
    cells = between(rng, 30_000, most_cells / (1 if is_dense else 2) / (classes / 2) ** 0.5)
    if not is_dense and rng.random() < 0.2:  # some that outgrow the caches
        cells = between(rng, most_cells / 2, 2 * most_cells) // (1 if classes == 2 else 4)
    X = kind(rng, cells)
    sizes = X.std(axis=0) + 1e-9 if is_dense else np.sqrt((X * X).sum(axis=0) + 20) ** 0.7
    matters = rng.random(X.shape[1]) < max(rng.uniform(0, 1) ** 2, 5 / X.shape[1])
    scores = X @ (rng.normal(size=(X.shape[1], classes)) * (matters / sizes)[:, None])
    scores = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-9) * between(rng, 1, 16)
    scores += scores.std() * rng.choice([0, 0.5, 1.5]) * rng.normal(size=classes)  # rare classes
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    y[: 3 * classes] = np.arange(len(y))[: 3 * classes] % classes
    if rng.random() < 0.25:
        X, y = X[np.argsort(y, kind="stable")], np.sort(y)
    if not is_dense:
        X.sort_indices()
    C = rng.choice([1e-3, 1e-2, 0.1, 1.0, 1.0, 1.0, 1.0, 10.0, 10.0, 100.0, 1000.0])
    return Drawn(kind.__name__, X, y, loss, C, rng.random() < (0.5 if loss == "hinge" else 0.9))
