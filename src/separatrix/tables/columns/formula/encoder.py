"""The features of a formula: for each term, the products of its factors' features."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np

from separatrix.caching import cached_property
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Rows, Table
from separatrix.tables.columns.encoder import Encoder, FileUnits, NoFeaturesError, Tally, in_threads
from separatrix.tables.columns.formula.factors import Coding, Factor, Offset
from separatrix.tables.columns.formula.learning import flag_of_gaps, learn_factor, tally_numbers
from separatrix.tables.columns.formula.parsing import Atom
from separatrix.tables.columns.kinds import Slot, Style
from separatrix.tables.columns.quantities import Quantity

_MOST_FEATURES = 1 << 20
_DOMAINS = {  # what each transform needs, and the values that lack it
    "log": ("above 0", lambda values: values <= 0),
    "log1p": ("above -1", lambda values: values <= -1),
    "sqrt": ("0 or more", lambda values: values < 0),
}

Effect = tuple[tuple[str, int], ...]  # for some factors, the name and one of its own effects


@dataclass(frozen=True)
class Product:
    """A term. Its features run through its factors' as the digits of a number do."""

    factors: list[Factor]

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def is_offset(self) -> bool:
        return isinstance(self.factors[0], Offset)

    @property
    def is_flag(self) -> bool:
        return getattr(self.factors[0], "is_flag", False)

    @property
    def means(self) -> np.ndarray:
        """As they would be if the factors were independent."""
        return reduce(np.kron, [factor.means for factor in self.factors])

    def features(self) -> list[str]:
        return list(map(":".join, product(*(factor.features() for factor in self.factors))))

    def effects(self) -> Iterator[tuple[Effect, str, dict[int, float]]]:
        """Multiplied out in the file's units: what its coefficients add to each effect, by name.

        A factor's baseline leaves that factor out, and so gives an effect of a smaller term.
        """
        choices = []
        for factor in self.factors:
            effects, baseline = factor.terms()
            own = [(((factor.name, k),), [name], w) for k, (name, w) in enumerate(effects)]
            choices.append([*own, ((), [], baseline)] if baseline else own)
        for choice in product(*choices):
            weights = {0: 1.0}
            for factor, (_, _, more) in zip(self.factors, choice, strict=True):
                width = len(factor.means)
                weights = {
                    i * width + j: a * b for i, a in weights.items() for j, b in more.items()
                }
            key = tuple(sorted(part for parts, _, _ in choice for part in parts))
            yield key, ":".join(name for _, names, _ in choice for name in names), weights


@dataclass(frozen=True)
class FormulaEncoder(Encoder):
    """Its `columns` only read the cells and fill the gaps. The `products` make the features.

    A plan has `stated` terms in their place. `counts` are the columns in cbind(events, others).
    """

    stated: list[tuple[Atom, ...]] = field(default_factory=list)
    products: list[Product] = field(default_factory=list)
    transforms: list[tuple[str, str]] = field(default_factory=list)  # of which column, and which
    counts: list[str] = field(default_factory=list)

    @cached_property
    def used(self) -> list[Any]:
        return self.products

    @cached_property
    def _numeric_atoms(self) -> list[Atom]:
        numbers = {column.name for column in self.inputs if isinstance(column, Quantity)}
        return list(dict.fromkeys(a for term in self.stated for a in term if a.column in numbers))

    def parse(self, table: Rows, reading: Reading) -> dict[str, Any]:
        parsed = super().parse(table, reading)
        for name, transform in self.transforms:
            need, lacks_it = _DOMAINS[transform]
            if (
                isinstance(table, Table)
                and name in parsed
                and (bad := lacks_it(parsed[name])).any()
            ):
                problem = f"is not {need}, as {transform}({name}) in the formula needs."
                raise table.bad_cell(name, int(bad.argmax()), problem)
        return parsed

    def tally(
        self,
        parsed: dict[str, Any],
        n_rows: int,
        weights: np.ndarray | None,
        copies: np.ndarray | None = None,
    ) -> Tally:
        """Those of the columns, and then a pair for each factor of numbers."""
        pairs = in_threads(
            lambda atom: tally_numbers(atom, parsed[atom.column], weights, copies),
            n_rows,
            self._numeric_atoms,
        )
        of_columns = super().tally(parsed, n_rows, weights, copies).parts
        return Tally([*of_columns, *(part for pair in pairs for part in pair)])

    def learnt(self, tally: Tally, reading: Reading, style: Style) -> "FormulaEncoder":
        """A term goes if one of its columns does, as a constant one would."""
        offsets = frozenset(a.column for a in self._numeric_atoms if a.function == "offset")
        plain = super().learnt(tally, reading, Style(scale=False, offsets=offsets))
        pairs = tally.parts[len(self.inputs) :]
        tallies = dict(
            zip(self._numeric_atoms, zip(pairs[::2], pairs[1::2], strict=True), strict=True)
        )
        columns = {column.name: column for column in plain.inputs}
        terms = [term for term in self.stated if all(atom.column in columns for atom in term)]
        present, factors = {frozenset(term) for term in [(), *terms]}, {}

        def factor(atom: Atom, term: tuple[Atom, ...]) -> Factor:
            is_free = style.unpenalised.issuperset(each.column for each in term)
            how = style._replace(drop_reference=True) if is_free else style
            if (key := (atom, how, coding := _coding(atom, term, present))) not in factors:
                factors[key] = learn_factor(
                    atom, columns[atom.column], tallies.get(atom), how, coding
                )
            return factors[key]

        products = [Product([factor(atom, term) for atom in term]) for term in terms]
        if not products:
            raise NoFeaturesError("Every term of the formula has a column that never varies.")
        if (width := sum(prod(len(f.means) for f in p.factors) for p in products)) > _MOST_FEATURES:
            raise DataError(
                f"The formula gives {width:,} features, and the limit is {_MOST_FEATURES:,}."
            )
        with_gaps = [c for c in plain.inputs if isinstance(c, Quantity) and c.missing]
        products += [Product([flag_of_gaps(column)]) for column in with_gaps]
        return replace(plain, stated=[], products=products)

    def blocks(self, parsed: dict[str, Any], n_rows: int, reading: Reading) -> list[Any]:
        encoded = in_threads(
            lambda each: each.encode(parsed[each.name], reading), n_rows, self.inputs
        )
        sources = {column.name: own for column, own in zip(self.inputs, encoded, strict=True)}
        factors = {id(factor): factor for term in self.products for factor in term.factors}
        by_factor = {key: each.slots(sources[each.column]) for key, each in factors.items()}
        blocks = []
        for term in self.products:
            block = by_factor[id(term.factors[0])]
            for factor in term.factors[1:]:
                pairs = product(block, by_factor[id(factor)])
                block = [partial(_multiplied, a, b, len(factor.means)) for a, b in pairs]
            blocks.append(block)
        return blocks

    def file_units(self) -> FileUnits:
        """In a product too, numbers count from 0 and levels from the reference, as in R."""
        places: dict[Effect, int] = {(): 0}
        names, entries = ["(intercept)"], [(0, 0, 1.0)]
        for start, term in zip(self.starts, self.products, strict=False):
            for key, name, weights in term.effects():
                if (row := places.setdefault(key, len(names))) == len(names):
                    names.append(name)
                entries += [(row, 1 + start + place, weight) for place, weight in weights.items()]
        return FileUnits.of(names, entries, self.width)

    def effect_counts(self) -> list[int]:
        return [prod(len(f.terms().effects) for f in term.factors) for term in self.products]


def _coding(atom: Atom, term: tuple[Atom, ...], present: set[frozenset[Atom]]) -> Coding:
    smaller = (frozenset(some) for size in range(len(term)) for some in combinations(term, size))
    if all(each in present for each in smaller):
        return "centred"
    rest = frozenset(term) - {atom}
    return "contrast" if rest in present or rest in map(_straightened, present) else "whole"


def _straightened(term: frozenset[Atom]) -> frozenset[Atom]:
    """A term that this one spans, as a curve in a number includes its straight line."""
    curves = {atom for atom in term if atom.function in ("spline", "poly")}
    return (term - curves) | {Atom(atom.column, atom.transform) for atom in curves}


def _multiplied(first: Slot, second: Slot, width: int, rows: slice) -> tuple[Any, Any]:
    (i, a), (j, b) = first(rows), second(rows)
    return i * width + j, a * b
