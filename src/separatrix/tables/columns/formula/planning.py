"""Matching a formula to a table: the columns that it uses, and their kinds."""

from collections.abc import Mapping
from dataclasses import replace

from separatrix.tables.cells.numerals import numerals
from separatrix.tables.cells.reading import Reading
from separatrix.tables.cells.table import DataError, Table
from separatrix.tables.columns.categories import Category
from separatrix.tables.columns.formula.encoder import FormulaEncoder
from separatrix.tables.columns.formula.parsing import Atom, Formula
from separatrix.tables.columns.kinds import Column, LeftOut
from separatrix.tables.columns.planning import Roles, plan_column, roles_by_column
from separatrix.tables.columns.quantities import Date, Quantity
from separatrix.tables.columns.text import Text

_UNUSED = "not in the formula"


def plan_formula(
    formula: Formula,
    table: Table,
    roles: Roles,
    reserved: Mapping[str, str],
    reading: Reading,
    n_rows: int,
) -> FormulaEncoder:
    """The dot stands for the columns that a model without a formula would use, but offsets."""
    given = roles_by_column(table, roles, reserved)
    names = [name for name in table.frame.columns if name not in reserved]
    columns: dict[str, Column | LeftOut] = {}

    def planned(name: str, role: str | None = None) -> Column | LeftOut:
        return plan_column(table, name, given.get(name, role), n_rows, reading)

    if "." in formula.right:
        columns = {name: planned(name) for name in names}
    offsets = {table.find(atom.column) for atom in formula.offsets}
    usable = [n for n, c in columns.items() if not (isinstance(c, LeftOut) or n in offsets)]
    terms = formula.terms(table.find, usable)
    if not terms:
        raise DataError("The formula has no term to learn from.")
    atoms = list(dict.fromkeys(atom for term in terms for atom in term))
    for atom in atoms:
        if (name := atom.column) in reserved:
            raise DataError(f"The formula uses {name!r}, which is {reserved[name]}.")
        column = columns.get(name) or planned(name)
        if role := _needed_role(atom, column, table, reading):
            column = planned(name, role)
        if isinstance(column, Category) and atom.function == "C" and atom.argument:
            column = replace(column, levels=[atom.argument, *column.levels])
        columns[name] = column
    for term in terms:
        for atom in term:
            _check(atom, columns[atom.column], len(term))
    used = {atom.column for atom in atoms}
    kept = {n: c for n, c in columns.items() if n in used or isinstance(c, LeftOut)}
    return FormulaEncoder(
        [kept.get(name) or LeftOut(name, _UNUSED) for name in names],
        stated=terms,
        transforms=sorted({(atom.column, atom.transform) for atom in atoms if atom.transform}),
        counts=formula.left if len(formula.left) == 2 else [],
    )


def _needed_role(
    atom: Atom, column: Column | LeftOut, table: Table, reading: Reading
) -> str | None:
    """Naming a column keeps it, even if it looks like an identifier."""
    if atom.function == "C":
        return None if isinstance(column, Category) else "categorical"
    if atom.function or atom.transform:
        return None if isinstance(column, Quantity) else "numeric"
    if isinstance(column, LeftOut) and column.reason.startswith("an identifier"):
        has_words = numerals(table.cells(atom.column), reading).words.any()
        return "categorical" if has_words else "numeric"
    return None


def _check(atom: Atom, column: Column | LeftOut, n_factors: int) -> None:
    if isinstance(column, LeftOut):
        raise DataError(f"The formula uses {atom.column!r}, which is {column.describe()}.")
    kind = Category if atom.function == "C" else Quantity if atom.name != atom.column else object
    if not isinstance(column, kind):
        raise DataError(f"The column {atom.column!r} can't be both numbers and categories or text.")
    if atom.function == "offset" and isinstance(column, Date):
        raise DataError(f"An offset is a number, and {atom.column!r} holds dates.")
    if atom.function == "offset" and n_factors > 1:
        raise DataError(f"{atom.name} has no coefficient to fit, so it can't be in a product.")
    if isinstance(column, Text) and n_factors > 1:
        raise DataError(f"The text of {atom.column!r} can't be in a product.")
