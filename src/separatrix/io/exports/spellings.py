"""A category's spellings for a graph, which can look a cell up but can't tidy it as `predict` does.

So it looks up the usual spellings, and rejects any other cell that might stand for a level.
"""

import re
import unicodedata
from functools import cache
from itertools import accumulate, groupby

from separatrix.tables.cells.levels import as_number, as_value, is_number, without_stop
from separatrix.tables.cells.reading import NO_NUMBER, TRUTHS, Reading, tidy
from separatrix.tables.columns.categories import Category

_LONGEST_PATTERN, _LONGEST_KEY = 3000, 200  # RE2 runs out of memory on long ones
_END_OF_LETTERS = 0x30000  # Unicode's later planes have no case and no other forms


def _values(column: Category, reading: Reading) -> set[str]:
    """The cells that have an indicator, as far as training shows."""
    absent = [*reading.missing_words, *NO_NUMBER] if column.missing else []
    return {*column.spellings, *column.levels, *absent}


def usual_spellings(column: Category, reading: Reading) -> list[str]:
    cells = _values(column, reading) | {""}
    numbers = {as_value(cell) for cell in cells if is_number(cell)}
    cells |= numbers | {f"{number}.0" for number in numbers if "." not in number}
    cells |= {word for word, number in TRUTHS.items() if number in numbers}
    cases = (str.lower, str.upper, str.title, str.capitalize)
    return sorted(cells | {case(cell) for cell in cells for case in cases})


def doubtful_spellings(column: Category, reading: Reading) -> list[str]:
    """Patterns for RE2 and Python. Every cell with an indicator matches one, and few others do."""
    keys = {
        fold(cell)
        for cell in _values(column, reading)
        for plain in (as_number, as_value)
        for fold in (plain, without_stop(plain))
    }
    forms = [_number(key) if is_number(key) else _words(key) for key in sorted(keys)]
    if any(map(is_number, keys)):
        forms.append(r"true|false|[-+.,0-9]+(?:e[-+][0-9]+ *%?| *%)")
    ends = zip(accumulate(map(len, forms)), forms, strict=True)
    runs = groupby(ends, lambda pair: pair[0] // _LONGEST_PATTERN)
    choices = ["|".join(form for _, form in run) for _, run in runs]
    return [f"(?s).*[{_unstable_characters()}].*", *(rf"(?si) *(?:{c}) *\.? *" for c in choices)]


def _words(key: str) -> str:
    if len(key) > _LONGEST_KEY:
        return _words(key[:_LONGEST_KEY].rstrip()) + ".*"
    return " +".join(re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", word) for word in key.split(" "))


def _number(key: str) -> str:
    if not (parts := re.fullmatch(r"(-?)(\d+)\.?(\d*)", key)):
        return _words(key)
    sign, whole, fraction = parts.groups()
    after = rf"[.,]{fraction}0*" if fraction else "(?:[.,]0*)?"
    return f"{sign or '[+]?'}0*{whole.lstrip('0')}{after}"


@cache
def _unstable_characters() -> str:
    """Those that `tidy` or `casefold` change by more than their case, or join to the one before."""
    unstable = {*range(0x1161, 0x11C3)}  # Hangul's vowels and finals
    for code in range(_END_OF_LETTERS):
        character = chr(code)
        parts = unicodedata.decomposition(character).split()
        if len(parts) == 2 and not parts[0].startswith("<"):
            unstable.add(int(parts[1], 16))
        is_plain = tidy(character) == character and character.casefold() == character.lower()
        if not is_plain or len(character.lower()) > 1 or unicodedata.combining(character):
            unstable.add(code)
    ordered = sorted(unstable - {ord(" ")})
    runs = (
        [code for _, code in run]
        for _, run in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0])
    )
    return "".join("-".join(_escaped(code) for code in (run[0], run[-1])) for run in runs)


def _escaped(code: int) -> str:
    return rf"\x{code:02x}" if code < 0x80 else chr(code)
