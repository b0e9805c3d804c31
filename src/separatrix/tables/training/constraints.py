"""What the user asks of some columns' coefficients, as bounds and penalty factors on the features.

Standardising never turns a feature round, so a sign means the same in the file's units. An offset's
feature is not standardised at all.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from separatrix.tables.cells.table import DataError, Rows, Table, listing
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.formula.encoder import FormulaEncoder, Product
from separatrix.tables.columns.formula.factors import Levels, Partition, Powers
from separatrix.tables.columns.kinds import LeftOut
from separatrix.tables.columns.numbered import NumberedEncoder
from separatrix.tables.columns.quantities import Quantity

ON_FEATURES = ("lower_bounds", "upper_bounds", "penalty_factors")


class _Term(NamedTuple):
    """`maker` is one of the encoder's `used`, or None for an index of a LIBSVM file."""

    columns: set[str]
    features: range
    maker: Any = None


class Constraints(NamedTuple):
    """Columns by the table's own names, or a LIBSVM file's indices as text."""

    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()
    unpenalised: tuple[str, ...] = ()

    @classmethod
    def among(cls, rows: Rows, given: Mapping[str, list[str]]) -> Self:
        find = rows.find if isinstance(rows, Table) else _index
        own = cls(*(tuple(dict.fromkeys(map(find, given[role]))) for role in cls._fields))
        if both := [name for name in own.increasing if name in own.decreasing]:
            raise DataError(f"The column {both[0]!r} is given as both increasing and decreasing.")
        return own

    @property
    def signs(self) -> dict[str, int]:
        return dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)

    def check(self, encoder: Any, classes: np.ndarray) -> None:
        """Refuse what has no clear meaning."""
        if len(classes) > 2 and (self.signs or offsets_of(encoder)):
            subject = "An increasing or decreasing column" if self.signs else "An offset"
            raise DataError(f"{subject} needs two labels, and there are {len(classes):,}.")
        for role, names in self._asdict().items():
            for name in names:
                terms = _terms_with(encoder, name)
                if not terms:
                    raise DataError(f"{name!r} can't be {role}, as {_absence(encoder, name)}.")
                if role != "unpenalised" and isinstance(cause := _slope(terms), str):
                    raise DataError(f"{name!r} can't be {role}, as {cause}.")
                if role == "unpenalised" and not any(map(self._frees, terms)):
                    raise DataError(
                        f"{name!r} can't be unpenalised alone, as it is only in products. Name "
                        f"the other columns of {terms[0].maker.name} too."
                    )

    def _frees(self, term: _Term) -> bool:
        return term.columns.issubset(self.unpenalised)

    def _bounded(self, encoder: Any) -> Iterator[tuple[str, dict[int, float]]]:
        """Each column, and the sign of each feature's weight. A trial's rows may lack a column."""
        for name, sign in self.signs.items():
            if (terms := _terms_with(encoder, name)) and isinstance(slope := _slope(terms), dict):
                yield name, {terms[0].features[k]: sign * weight for k, weight in slope.items()}

    def on_features(self, encoder: Any) -> dict[str, np.ndarray]:
        """The estimator's parameters, but for those that would say nothing."""
        lower, upper = np.full(encoder.width, -np.inf), np.full(encoder.width, np.inf)
        factors = np.ones(encoder.width)
        for _, signs in self._bounded(encoder):
            for feature, sign in signs.items():
                (lower if sign > 0 else upper)[feature] = 0.0
        for name in self.unpenalised:
            for term in filter(self._frees, _terms_with(encoder, name)):
                factors[term.features] = 0.0
        offsets = offsets_of(encoder)
        lower[offsets], upper[offsets], factors[offsets] = 1.0, 1.0, 0.0
        in_use = np.isfinite(lower).any(), np.isfinite(upper).any(), not factors.all()
        settings = zip(ON_FEATURES, (lower, upper, factors), in_use, strict=True)
        return {name: values for name, values, is_used in settings if is_used}

    def at_bound(self, encoder: Any, estimator: Any) -> list[str]:
        bounded = self._bounded(encoder)
        return [name for name, signs in bounded if not estimator.coef_[0, list(signs)].any()]


def offsets_of(encoder: Any) -> list[int]:
    """The places of the offsets among the features."""
    terms = zip(getattr(encoder, "starts", ()), getattr(encoder, "products", ()), strict=False)
    return [start for start, term in terms if term.is_offset]


def refuse_settings_on_features(estimator: Any) -> None:
    """They would fall on standardised numbers and on indicators, which the user never sees."""
    for name, value in estimator.get_params().items():
        if name.rpartition("__")[2] in ON_FEATURES and value is not None:
            raise ValueError(
                f"The estimator's {name} would apply to standardised features, and not to the "
                "table's columns. Name those in TableClassifier's increasing, decreasing and "
                "unpenalised, or put offset(x) in the formula."
            )


def _index(name: str) -> str:
    if not (name.strip().isascii() and name.strip().isdecimal()):
        raise DataError(f"A LIBSVM file's columns go by their indices, and {name!r} is none.")
    return str(int(name))


def _terms_with(encoder: Any, name: str) -> list[_Term]:
    if isinstance(encoder, NumberedEncoder):
        place = int(name) - encoder.base
        return [_Term({name}, range(place, place + 1))] * (0 <= place < encoder.width)
    terms = []
    for k, maker in enumerate(encoder.used):
        if not isinstance(maker, Product):
            columns = {maker.name}
        else:
            columns = set() if maker.is_offset else {factor.column for factor in maker.factors}
        if name in columns:
            terms.append(_Term(columns, range(*encoder.starts[k : k + 2]), maker))
    return terms


def _absence(encoder: Any, name: str) -> str:
    if isinstance(encoder, NumberedEncoder):
        return f"the indices run from {encoder.base} to {encoder.base + encoder.width - 1}"
    column = next((column for column in encoder.columns if column.name == name), None)
    if isinstance(column, LeftOut):
        return f"it is {column.describe()}"
    has_no_term = column is not None and isinstance(encoder, FormulaEncoder)
    return "no term of it has a coefficient to fit" if has_no_term else "it is not a feature"


def _slope(terms: list[_Term]) -> dict[int, float] | str:
    """The weights of a column's one effect, by place in its first term; or why it has no such."""
    makers = [term.maker for term in terms if not getattr(term.maker, "is_flag", False)]
    if makers == [None]:
        return {0: 1.0}
    if not makers:
        return "no term of it has a coefficient to fit"
    maker = makers[0]
    if isinstance(maker, Product):
        if len(makers) > 1 or len(maker.factors) > 1:
            return f"its effect is shared with the term {makers[-1].name}, and has no one sign"
        maker = maker.factors[0]
    if isinstance(maker, Category | Levels):
        levels = maker.levels if isinstance(maker, Category) else maker.labels
        if len(levels := [each for each in levels if each not in ("(missing)", "(other)")]) != 2:
            return f"a sign compares two levels, and it has {listing(levels)}"
    elif not isinstance(maker, Quantity | Powers | Partition):
        return "it is text"
    elif not isinstance(maker, Quantity) and len(maker.terms().effects) > 1:
        return f"{maker.name} has several coefficients, and no one sign"
    return maker.terms().effects[0].weights
