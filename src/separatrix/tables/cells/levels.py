"""Which spellings are one value. Categories, labels and groups all go through here."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from decimal import Decimal

import numpy as np

from separatrix.tables.cells.reading import NO_NUMBER, TRUTHS, Reading, tidy

Fold = Callable[[str], str]

# A second spelling of a short code is a slip if it is this much rarer than the first.
_SLIP = 0.1

_NUMBER = re.compile(r"[+-]?(\d{1,30}([.,]\d{0,30})?|\.\d{1,30})(e[+-]\d{1,2})?", re.ASCII)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}", re.ASCII)  # or else a decimal comma
_DIGITS = re.compile(r"\+?(-?\d+)(?:[.,]0*|[.,](\d+))?", re.ASCII)


def _shortest(number: str, power: int = 0) -> str:
    sign, digits, exponent = Decimal(number.replace(",", ".")).as_tuple()
    text = f"{Decimal((sign, digits, int(exponent) + power)):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def as_number(cell: str) -> str:
    """What "Red" and "red" share, or "3", "3.0" and "03". Format 1 compared categories so."""
    text = tidy(cell).casefold()
    return _shortest(text) if _NUMBER.fullmatch(text) else text


def as_value(cell: str) -> str:
    """`as_number`, and also "True" is "1" and "85%" is "0.85"."""
    text = tidy(cell).casefold()
    number = text.removesuffix("%").rstrip()
    if _NUMBER.fullmatch(number) and not _THOUSANDS.fullmatch(number):
        return _shortest(number, 0 if number == text else -2)
    return TRUTHS.get(text, text)


def as_code(cell: str) -> str:
    """`as_value`, except that "042" is not "42" and "3.10" is not "3.1". "3.0" is still "3"."""
    if (digits := _DIGITS.fullmatch(tidy(cell))) and not _THOUSANDS.fullmatch(digits[0]):
        return ".".join(filter(None, digits.groups()))
    return as_value(cell)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(as_value(cell)))


def without_stop(fold: Fold) -> Fold:
    """A category is also the same with a full stop after it. A label must be exact in that."""
    return lambda cell: fold(cell.rstrip().removesuffix(".") or cell)


def are_codes(values: Iterable[str]) -> bool:
    """Whether two of them spell one number, which shows that its digits matter."""
    codes = set(map(without_stop(as_code), values))
    return len(set(map(as_value, codes))) < len(codes)


def missing_cells(cells: Iterable[str], values: Collection[str], reading: Reading) -> set[str]:
    """The `cells` that stand for no value. Where the `values` are numbers, a "." does too."""

    def is_sign(cell: str) -> bool:
        return tidy(cell).casefold() in NO_NUMBER

    missing = {cell for cell in cells if reading.is_missing(cell) or is_sign(cell)}
    if signs := {cell for cell in missing if not reading.is_missing(cell)}:
        others = [value for value in values if value not in missing]
        if len(others) < 2 or not all(map(is_number, others)):
            missing -= signs
    return missing


def group_spellings(counts: Mapping[str, int], fold: Fold = as_code) -> dict[str, list[str]]:
    """Each value's usual spelling, in natural order, with the cells that stand for it."""
    groups: dict[str, dict[str, list[str]]] = {}
    for cell in sorted(counts):
        groups.setdefault(fold(cell), {}).setdefault(tidy(cell), []).append(cell)
    levels: dict[str, list[str]] = {}
    for key, spellings in sorted(groups.items(), key=lambda group: _natural_order(group[0])):
        if len(spellings) == 1:
            levels |= spellings
            continue
        rows = Counter({name: sum(map(counts.__getitem__, c)) for name, c in spellings.items()})
        usual, most = rows.most_common(1)[0]
        for name, cells in spellings.items():
            apart = _case_can_matter(key) and rows[name] >= max(2, _SLIP * most)
            levels.setdefault(name if apart else usual, []).extend(cells)
    return levels


def _case_can_matter(key: str) -> bool:
    """In short codes, such as the letters a and A or the genotypes Aa and aa."""
    return len(key) <= 2 and key.isalpha() and key not in ("no", "ok", "on", "ja", "si")


def _natural_order(key: str) -> tuple[bool, float, str]:
    if key.lstrip("-").replace(".", "", 1).isdecimal():
        return False, float(key), key
    return True, 0.0, key


def positions(cells: Iterable[str], levels: Sequence[str], fold: Fold | None = None) -> list[int]:
    """Each cell's place among the levels, or -1."""
    fold = fold or (as_code if are_codes(levels) else as_value)
    exact = {tidy(level): place for place, level in enumerate(levels)}
    folded = {fold(level): place for level, place in reversed(exact.items())}
    return [exact[tidy(c)] if tidy(c) in exact else folded.get(fold(c), -1) for c in cells]


def places_in(order: Sequence[str], values: Iterable[str]) -> np.ndarray:
    """For sorting the values by an `order` that the user gave. Those that it lacks come last."""
    places = np.array(positions(values, order), np.intp)
    return np.where(places < 0, len(order), places)


def in_order(groups: dict[str, list[str]], order: Sequence[str]) -> dict[str, list[str]]:
    if not order:
        return groups
    items = list(groups.items())
    return dict(items[place] for place in places_in(order, groups).argsort(kind="stable"))


def respellings(groups: Mapping[str, list[str]]) -> list[str]:
    """What was merged, apart from spaces, in words."""
    pairs = {(tidy(cell), level): None for level, cells in groups.items() for cell in cells}
    return [f"{other!r} counts as {level!r}" for other, level in pairs if other != level]
