"""From a cell to its features, in SQL.

A cell is first cast to text, which is the one thing that every type allows in all three databases.
A number or a date that can't be read is null, and so is its row's score.
"""

from string import ascii_lowercase, ascii_uppercase

from separatrix.io.exports.spellings import usual_spellings
from separatrix.io.exports.sql.syntax import among, case, clipped, double, literal
from separatrix.tables.cells.reading import TRUTHS, Reading
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.quantities import Number, Quantity

_DIGITS = "0123456789"
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)
_LOADED_AS_BOOLEANS = {"true": ("yes", "y", "t"), "false": ("no", "n", "f")}  # from a CSV file
_DAYS_BEFORE_1970 = 719469  # from the last day of February in the year 0


def as_text(cell: str, column: Quantity | Category) -> str:
    text = f"COALESCE(TRIM(CAST({cell} AS TEXT)), '')"
    return text if isinstance(column, Category) else f"LOWER({text})"


def category_place(text: str, column: Category, reading: Reading) -> str:
    """The place of the cell's indicator among the column's features, or a negative number."""
    usual = {cell.strip(" ") for cell in usual_spellings(column, reading) if "\0" not in cell}
    usual |= {cell.swapcase() for cell in usual}
    # Some databases lower only the letters of ASCII.
    lowered = {cell: {cell.lower(), cell.translate(_ASCII_LOWER)} for cell in usual}
    keys = sorted(set().union(*lowered.values()))
    cells = sorted(usual.union(keys))
    *places, unknown = column.places([*cells, "?".join(cells) + "?!"], reading)[0].tolist()
    place_of = dict(zip(cells, places, strict=True))

    def look_up(value: str, spellings: list[str], otherwise: str) -> str:
        branches = [(literal(cell), str(place_of[cell])) for cell in spellings]
        return case(branches, otherwise, of=value)

    by_case = [c for c in sorted(usual) if {place_of[key] for key in lowered[c]} != {place_of[c]}]
    known = [key for key in keys if place_of[key] != unknown]
    for truth, words in _LOADED_AS_BOOLEANS.items():
        if truth not in known and (word := next((w for w in words if w in known), None)):
            known.append(truth)
            place_of[truth] = place_of[word]
    return look_up(text, by_case, look_up(f"LOWER({text})", known, str(unknown)))


def quantity_features(text: str, column: Quantity, reading: Reading) -> list[str]:
    absences = [among(text, reading.no_quantity)]
    if isinstance(column, Number):
        value = case(_numbers(text, column.unit.lower()))
        absences += [among(value, reading.missing_numbers)] if reading.missing_numbers else []
    else:
        value = case([(_is_iso_date(text), _days(text))])
        value = clipped(value, *column.span) if column.span else value
    fill = "NULL" if getattr(column, "required", False) else literal(column.fill)
    filled = case([(test, fill) for test in absences], value)
    scaled = f"({filled} - {literal(column.offset)}) / {literal(column.scale)}"
    return [scaled, case([(test, "1") for test in absences], "0")] if column.missing else [scaled]


def _numbers(text: str, unit: str) -> list[tuple[str, str]]:
    """SQLite would cast any text at all, and make 1 of 1,250."""
    bare = f"TRIM(REPLACE({text}, {literal(unit)}, ''))" if unit else text
    is_plain = f"LTRIM({bare}, '{_DIGITS}.e+-') = '' AND RTRIM({bare}, '{_DIGITS}.') <> {bare}"
    value = double(bare)
    if unit == "%":
        value += f" / {case([(f'{bare} = {text}', '1')], '100')}"
    truths = [(f"{text} = {literal(word)}", number) for word, number in TRUTHS.items()]
    return [(is_plain, value), *truths]


def _is_iso_date(text: str) -> str:
    """2024-01-31, perhaps with a time and an offset, and with no other character."""
    digits = f"LTRIM(REPLACE({text}, 't', ' '), '{_DIGITS}-+:. z') = ''"
    return f"({text} LIKE '____-__-__' OR {text} LIKE '____-__-_____:__%') AND {digits}"


def _days(text: str) -> str:
    """Since 1970 in UTC. Years start in March, which puts the leap day last."""

    def field(source: str, start: int, length: int | str = 2, kind: str = "INTEGER") -> str:
        return f"CAST('0' || SUBSTR({source}, {start}, {length}) AS {kind})"

    def quotient(dividend: str, divisor: int) -> str:  # DuckDB's / keeps the fraction
        return f"({dividend} - {dividend} % {divisor}) / {divisor}"

    month = field(text, 6)
    year = f"({field(text, 1, 4)} - {case([(f'{month} < 3', '1')], '0')})"
    leaps = f"{quotient(year, 4)} - {quotient(year, 100)} + {quotient(year, 400)}"
    before_month = quotient(f"(153 * (({month} + 9) % 12) + 2)", 5)
    days = f"365 * {year} + {leaps} + {before_month} + {field(text, 9)} - {_DAYS_BEFORE_1970}"

    zone = f"REPLACE(LTRIM(SUBSTR({text}, 17), '{_DIGITS}:. '), ':', '')"
    sign = case([(f"{zone} LIKE '-%'", "-1")], "1")
    minutes = f"60 * {field(text, 12)} + {field(text, 15)}"
    minutes += f" - {sign} * (60 * {field(zone, 2)} + {field(zone, 4)})"
    rest = f"SUBSTR({text}, 18)"
    length = f"LENGTH({rest}) - LENGTH(LTRIM({rest}, '{_DIGITS}.'))"
    seconds = field(text, 18, length, "DOUBLE PRECISION")
    seconds = case([(f"SUBSTR({text}, 17, 1) = ':'", seconds)], "0")
    return f"{days} + (60 * ({minutes}) + {seconds}) / 86400e0"
