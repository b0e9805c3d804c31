"""Which spellings are one value. Categories and labels both go through here."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from separatrix.columns.reading import fold, tidy

Fold = Callable[[str], str]

# A second spelling of a short code is a slip if it is this much rarer than the first.
_SLIP = 0.1


def group_spellings(counts: Mapping[str, int], fold: Fold = fold) -> dict[str, list[str]]:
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


def positions(cells: Iterable[str], levels: Sequence[str], fold: Fold = fold) -> list[int]:
    """Each cell's place among the levels, or -1."""
    exact = {tidy(level): place for place, level in enumerate(levels)}
    folded = {fold(level): place for level, place in reversed(exact.items())}
    return [exact[tidy(c)] if tidy(c) in exact else folded.get(fold(c), -1) for c in cells]


def respellings(groups: Mapping[str, list[str]]) -> list[str]:
    """What was merged, apart from spaces, in words."""
    pairs = {(tidy(cell), level): None for level, cells in groups.items() for cell in cells}
    return [f"{other!r} counts as {level!r}" for other, level in pairs if other != level]
