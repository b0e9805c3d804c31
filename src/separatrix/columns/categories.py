"""Columns of categories: an indicator for each level, with the rare levels pooled."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Self
from zlib import crc32

import numpy as np

from separatrix.columns.kinds import LeftOut, Slot, Style, Term, Terms
from separatrix.columns.levels import group_spellings, positions, respellings
from separatrix.columns.reading import Distinct, Reading, fold_category
from separatrix.columns.table import Table, counted, listing

_MOST_LEVELS = 1000
_RARE_ROWS, _RARE_SHARE = 5, 0.01  # a level is rare when it is under both


def _digests(cells: list[str]) -> np.ndarray:
    return np.array([crc32(fold_category(cell).encode()) for cell in cells], np.uint32)


@dataclass(frozen=True)
class Category:
    """The indicators are `levels`, then "(missing)" and "(other)" if training had such rows."""

    name: str
    remark: str = ""
    levels: list[str] = field(default_factory=list)
    spellings: dict[str, int] = field(default_factory=dict)  # training's cells, to indicators
    missing: int = 0
    # Digests tell a rare level from an unseen one, without putting rare names in a shipped model.
    rare: np.ndarray = field(default_factory=lambda: _digests([]))
    drop_reference: bool = False

    def parse(self, table: Table, reading: Reading) -> Distinct:
        return Distinct.of(table.cells(self.name))

    def tally(self, parsed: Distinct, weights: np.ndarray | None) -> Counter[str]:
        return Counter(dict(zip(parsed.values, parsed.counts().tolist(), strict=True)))

    def learnt(self, tally: Counter[str], reading: Reading, style: Style) -> Self | LeftOut:
        present = {cell: rows for cell, rows in tally.items() if not reading.is_missing(cell)}
        missing = tally.total() - sum(present.values())
        groups = group_spellings(present, fold_category)
        rows = Counter({level: sum(present[c] for c in cells) for level, cells in groups.items()})
        enough = min(_RARE_ROWS, ceil(_RARE_SHARE * tally.total()))
        common = {level for level, count in rows.most_common(_MOST_LEVELS) if count >= enough}
        levels = [level for level in groups if level in common]
        merged = respellings({level: groups[level] for level in levels})[:3]
        column = replace(
            self,
            remark="; ".join(filter(None, [self.remark, *merged])),
            levels=levels,
            spellings={cell: place for place, level in enumerate(levels) for cell in groups[level]}
            | dict.fromkeys(sorted(tally.keys() - present.keys()), len(levels)),
            missing=missing,
            rare=np.unique(_digests([level for level in groups if level not in common])),
            drop_reference=style.drop_reference,
        )
        if len(column.indicators()) > 1:
            return column
        reason = "every value is rare" if len(column.rare) else "the same in every row"
        return LeftOut(self.name, reason if present else "empty")

    def indicators(self) -> list[str]:
        """The first is the reference level."""
        return self.levels + ["(missing)"] * bool(self.missing) + ["(other)"] * bool(len(self.rare))

    def features(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.indicators()[self.drop_reference :]]

    def places(self, cells: list[str], reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's feature, negative for none, and whether training never saw its value."""
        places = np.array([self.spellings.get(cell, -1) for cell in cells], np.int32)
        unseen = np.zeros(len(cells), bool)
        if len(unknown := np.flatnonzero(places < 0)):
            others = [cells[index] for index in unknown]
            found = np.array(positions(others, self.levels, fold_category), np.int32)
            absent = np.array([reading.is_missing(cell) for cell in others]) & (found < 0)
            if self.missing:
                found[absent] = len(self.levels)
            unseen[unknown] = (found < 0) & ~np.isin(_digests(others), self.rare)
            pool = len(self.indicators()) - 1 if len(self.rare) else -1
            places[unknown] = np.where(found < 0, pool, found)
        return places - self.drop_reference, unseen

    def encode(self, parsed: Distinct, reading: Reading) -> list[Slot]:
        places, unseen = self.places(parsed.values, reading)
        if unseen.any():
            examples = [parsed.values[index] for index in np.flatnonzero(unseen)[:3]]
            what = "a category that training never saw"
            reading.count(f"Column {self.name!r}", what, parsed.counts()[unseen].sum(), examples)
        features, values, codes = np.maximum(places, 0), places >= 0, parsed.codes
        if values.all():
            return [lambda rows: (features.take(codes[rows]), 1.0)]
        return [lambda rows: (features.take(codes[rows]), values.take(codes[rows]))]

    def terms(self) -> Terms:
        reference, *others = self.indicators()
        baseline = {} if self.drop_reference else {0: 1.0}
        against = {} if self.drop_reference else {0: -1.0}
        effects = [
            Term(f"{self.name}={level} (against {reference})", {feature: 1.0} | against)
            for feature, level in enumerate(others, start=1 - self.drop_reference)
        ]
        return Terms(effects, baseline)

    def describe(self) -> str:
        parts = [
            f"categories: {listing(self.levels, 3)}" if self.levels else "categories",
            f"{counted(len(self.rare), 'rare level')} pooled" if len(self.rare) else "",
            f"{self.missing:,} missing, flagged" if self.missing else "",
            self.remark,
        ]
        return "; ".join(filter(None, parts))
