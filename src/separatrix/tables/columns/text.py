"""Columns of free text, as TF-IDF vectors of unit length."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from separatrix.caching import cached_property
from separatrix.tables.cells.reading import Reading, as_text
from separatrix.tables.cells.table import Table, counted
from separatrix.tables.columns.kinds import LeftOut, Style, Term, Terms

_MOST_WORDS = 1 << 18
_FEW_TEXTS = 100  # above this, a word that only one text has is left out

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|[\w--[{_UNSPACED}]]{{2,}}"


class WordCounts(NamedTuple):
    """A CSR matrix of texts × words, and the words."""

    matrix: Any
    words: pl.Series


@dataclass(frozen=True)
class Frequencies:
    """How many texts there are, and how many hold each word."""

    texts: int
    words: Counter[str]

    def __add__(self, other: "Frequencies") -> "Frequencies":
        return Frequencies(self.texts + other.texts, self.words + other.words)


@dataclass(frozen=True)
class Text:
    """A word's feature is (1 + log count) × its `idf`, before the row is scaled to length 1."""

    name: str
    words: list[str] = field(default_factory=list)
    idf: np.ndarray = field(default_factory=lambda: np.empty(0))

    def parse(self, table: Table, reading: Reading) -> WordCounts:
        import scipy.sparse as sp

        cells = as_text(table.cells(self.name)).fill_null("").alias("text")
        split = pl.col("text").str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
        lists = cells.to_frame().lazy().select(split).collect(engine="streaming").to_series()
        starts = np.append(0, np.cumsum(lists.list.len().to_numpy(), dtype=np.int64))
        occurrences = lists.explode().drop_nulls()
        words = occurrences.unique().sort()
        codes = occurrences.cast(pl.Enum(words)).to_physical().to_numpy().astype(np.int32)
        matrix = sp.csr_matrix((np.ones(len(codes)), codes, starts), (len(cells), len(words)))
        matrix.sum_duplicates()
        return WordCounts(matrix, words)

    def tally(
        self, parsed: WordCounts, weights: np.ndarray | None, copies: np.ndarray | None
    ) -> Frequencies:
        matrix = parsed.matrix
        by_entry = None if copies is None else np.repeat(copies, np.diff(matrix.indptr))
        texts = np.bincount(matrix.indices, by_entry, len(parsed.words)).astype(np.int64).tolist()
        words = Counter(dict(zip(parsed.words.to_list(), texts, strict=True)))
        return Frequencies(matrix.shape[0] if copies is None else int(copies.sum()), words)

    def learnt(self, tally: Frequencies, reading: Reading, style: Style) -> Self | LeftOut:
        enough = 2 if tally.texts > _FEW_TEXTS else 1
        words = sorted(word for word, texts in tally.words.items() if texts >= enough)
        if len(words) > _MOST_WORDS:
            words = sorted(sorted(words, key=lambda word: -tally.words[word])[:_MOST_WORDS])
        if not words:
            return LeftOut(self.name, "no word occurs in two texts")
        texts = np.array([tally.words[word] for word in words])
        return replace(self, words=words, idf=1 + np.log((1 + tally.texts) / (1 + texts)))

    def features(self) -> list[str]:
        return [f"{self.name}:{word}" for word in self.words]

    @cached_property
    def _vocabulary(self) -> pl.Enum:
        return pl.Enum(self.words)

    def encode(self, parsed: WordCounts, reading: Reading) -> Any:
        import scipy.sparse as sp

        known = parsed.words.cast(self._vocabulary, strict=False).to_physical()
        places = known.cast(pl.Int32).fill_null(-1).to_numpy()[parsed.matrix.indices]
        values = (1 + np.log(parsed.matrix.data)) * np.append(self.idf, 0.0)[places]
        shape = (parsed.matrix.shape[0], len(self.words))
        matrix = sp.csr_matrix((values, np.maximum(places, 0), parsed.matrix.indptr.copy()), shape)
        matrix.eliminate_zeros()
        rows = np.repeat(np.arange(shape[0]), np.diff(matrix.indptr))
        matrix.data /= np.sqrt(np.bincount(rows, matrix.data**2))[rows]
        return matrix

    def terms(self) -> Terms:
        return Terms([Term(name, {place: 1.0}) for place, name in enumerate(self.features())], {})

    def describe(self, figures: bool = False) -> str:
        return f"text, as TF-IDF of {counted(len(self.words), 'word')}"
