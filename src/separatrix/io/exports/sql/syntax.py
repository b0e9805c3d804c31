"""The SQL that SQLite, DuckDB and PostgreSQL all read alike."""

from collections.abc import Iterable, Sequence
from typing import Any

from separatrix.io.exports import ExportError

_MOST_COLUMNS = 1600  # PostgreSQL allows 1,664
_TERMS_IN_A_RUN = 100  # SQLite nests an expression 1,000 deep at most

# Without it, SQLite and PostgreSQL would compute an inner column again at each mention of it.
_FENCE = "LIMIT 1000000000000000 OFFSET 0"


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ExportError(f"it has no way to write the null character in {text!r}")
    return mark + text.replace(mark, 2 * mark) + mark


def name(text: str) -> str:
    if not text:
        raise ExportError("its names can't be empty, and one column's is")
    return _quoted(text, '"')


def literal(value: Any) -> str:
    """With an exponent, a number is a double and not a decimal."""
    if isinstance(value, float):
        digits = repr(float(value))
        digits += "e0" * ("e" not in digits)
        return f"({digits})" if digits[0] == "-" else digits
    return str(value) if type(value) is int else _quoted(str(value), "'")


def among(value: str, choices: Iterable[Any]) -> str:
    return f"{value} IN ({', '.join(map(literal, choices))})"


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def case(branches: Iterable[tuple[str, str]], otherwise: str | None = None, of: str = "") -> str:
    """Null if no branch applies and there is no `otherwise`."""
    lines = [f"WHEN {test} THEN {result}" for test, result in branches]
    if not lines:
        return otherwise or "NULL"
    lines += [f"ELSE {otherwise}"] if otherwise else []
    return " ".join(filter(None, ["CASE", of, *lines, "END"]))


def clipped(value: str, lowest: float, highest: float) -> str:
    low, high = literal(lowest), literal(highest)
    return case([(f"{value} < {low}", low), (f"{value} > {high}", high)], value)


def total(terms: Sequence[str], between: str = "\n    + ") -> str:
    if len(terms) <= _TERMS_IN_A_RUN:
        return between.join(terms)
    runs = (
        terms[first : first + _TERMS_IN_A_RUN] for first in range(0, len(terms), _TERMS_IN_A_RUN)
    )
    return total([f"({between.join(run)})" for run in runs], between)


def select(columns: dict[str, str], source: str) -> str:
    """`columns` maps each alias to its expression."""
    if len(columns) > _MOST_COLUMNS:
        raise ExportError(f"a query has {_MOST_COLUMNS:,} columns at most. Use --format onnx")
    lines = (alias if alias == value else f"{value} AS {alias}" for alias, value in columns.items())
    return "SELECT\n  " + ",\n  ".join(lines) + f"\nFROM {source}"


def subquery(query: str, alias: str) -> str:
    return f"(\n{query}\n{_FENCE}\n) AS {alias}"
