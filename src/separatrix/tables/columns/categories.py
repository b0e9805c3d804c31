"""Columns of categories: an indicator for each level, with the rare levels pooled."""

from collections import Counter
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Self

import numpy as np

from separatrix.tables.cells.levels import (
    are_codes,
    as_code,
    as_number,
    as_value,
    group_spellings,
    in_order,
    is_number,
    missing_cells,
    positions,
    respellings,
    without_stop,
)
from separatrix.tables.cells.reading import Distinct, Reading
from separatrix.tables.cells.table import Table, counted, listing
from separatrix.tables.columns.kinds import LeftOut, Slot, Style, Term, Terms

_MOST_LEVELS = 1000
_RARE_ROWS, _RARE_SHARE = 5, 0.01  # a level is rare when it is under both

_FOLDS = {"number": as_number, "value": as_value, "code": as_code}
MIXED = "it mixes numbers with words"


def fewest_common(n_rows: int) -> int:
    """The rows that a value needs, not to be rare."""
    return min(_RARE_ROWS, ceil(_RARE_SHARE * n_rows))


@dataclass(frozen=True)
class Category:
    """The indicators are `levels`, then "(missing)" and "(other)" if training had such rows.

    In a plan, `levels` is the order that the column's type gives them, if any.
    """

    name: str
    remark: str = ""
    levels: list[str] = field(default_factory=list)
    spellings: dict[str, int] = field(default_factory=dict)  # training's cells, to indicators
    missing: int = 0
    rare: int = 0  # how many levels are pooled. They may be private, so nothing else is kept
    drop_reference: bool = False
    matching: str = "number"  # how a new spelling finds its level: a key of `_FOLDS`
    counts: list[int] = field(default_factory=list)  # training's rows by indicator; not in format 1

    def __post_init__(self) -> None:
        if isinstance(self.rare, np.ndarray):  # format 1 has a digest of each
            object.__setattr__(self, "rare", len(self.rare))

    def parse(self, table: Table, reading: Reading) -> Distinct:
        return Distinct.of(table.cells(self.name))

    def tally(
        self, parsed: Distinct, weights: np.ndarray | None, copies: np.ndarray | None
    ) -> Counter[str]:
        counts = zip(parsed.values, parsed.counts(copies).tolist(), strict=True)
        return Counter(dict(counts))

    def learnt(self, tally: Counter[str], reading: Reading, style: Style) -> Self | LeftOut:
        absent = missing_cells(tally, tally, reading)
        present = {cell: rows for cell, rows in tally.items() if cell not in absent}
        groups = in_order(group_spellings(present, without_stop(as_code)), self.levels)
        rows = Counter({level: sum(present[c] for c in cells) for level, cells in groups.items()})
        enough = fewest_common(tally.total())
        common = {level for level, count in rows.most_common(_MOST_LEVELS) if count >= enough}
        levels = [level for level in groups if level in common]
        remark, words = self.remark, [level for level in levels if not is_number(level)]
        if remark == MIXED and words:
            remark += f" such as {listing(words[:2])}"
        elif remark == MIXED and all(map(is_number, groups)):  # as True is
            remark = ""
        merged = respellings({level: groups[level] for level in levels})[:3]
        counts, missing = [rows[level] for level in levels], sum(tally[cell] for cell in absent)
        column = replace(
            self,
            remark="; ".join(filter(None, [remark, *merged])),
            levels=levels,
            spellings={cell: place for place, level in enumerate(levels) for cell in groups[level]}
            | dict.fromkeys(sorted(absent), len(levels)),
            missing=missing,
            counts=[*counts, *filter(None, [missing, rows.total() - sum(counts)])],
            rare=len(groups) - len(levels),
            drop_reference=style.drop_reference or self.name in style.unpenalised,
            matching="code" if are_codes(groups) else "value",
        )
        if len(column.indicators()) > 1:
            return column
        reason = "every value is rare" if column.rare else "the same in every row"
        return LeftOut(self.name, reason if present else "empty")

    def indicators(self) -> list[str]:
        """The first is the reference level."""
        return self.levels + ["(missing)"] * bool(self.missing) + ["(other)"] * bool(self.rare)

    def features(self) -> list[str]:
        return [f"{self.name}={level}" for level in self.indicators()[self.drop_reference :]]

    def places(self, cells: list[str], reading: Reading) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's feature, negative for none, and whether it has no indicator of its own."""
        places = np.array([self.spellings.get(cell, -1) for cell in cells], np.int32)
        unseen = np.zeros(len(cells), bool)
        if len(unknown := np.flatnonzero(places < 0)):
            others = [cells[index] for index in unknown]
            fold = without_stop(_FOLDS[self.matching])
            found = np.array(positions(others, self.levels, fold), np.int32)
            if self.missing:
                absent = missing_cells(
                    others, [] if self.matching == "number" else self.levels, reading
                )
                found[np.array([cell in absent for cell in others]) & (found < 0)] = len(
                    self.levels
                )
            unseen[unknown] = found < 0
            pool = len(self.indicators()) - 1 if self.rare else -1
            places[unknown] = np.where(found < 0, pool, found)
        return places - self.drop_reference, unseen

    def encode(self, parsed: Distinct, reading: Reading) -> list[Slot]:
        places, unseen = self.places(parsed.values, reading)
        if unseen.any():
            examples = [parsed.values[index] for index in np.flatnonzero(unseen)[:3]]
            what = "a category that training never saw" + " or found rare" * bool(self.rare)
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

    def describe(self, figures: bool = False) -> str:
        parts = [
            f"categories: {listing(self.levels, 3)}" if self.levels else "categories",
            f"{counted(self.rare, 'rare level')} pooled" if self.rare else "",
            f"{self.missing:,} missing, flagged" if self.missing else "",
            self.remark,
        ]
        return "; ".join(filter(None, parts))
