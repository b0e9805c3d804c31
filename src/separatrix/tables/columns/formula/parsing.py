"""A formula's text as terms. Nothing in it is evaluated: its functions are a closed set.

Each name or call becomes a placeholder, and formulaic's parser does the algebra on those.
"""

import re
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import NamedTuple

from separatrix.tables.cells.table import listing

_MOST_DEGREE, _MOST_PIECES, _MOST_PRODUCTS = 10, 100, 100_000
_SIZES = {"poly": (1, _MOST_DEGREE), "spline": (1, _MOST_PIECES), "bins": (2, _MOST_PIECES)}

_NAME = r"""`[^`]+`|'[^']+'|"[^"]+"|[\w.]+"""
_VARIABLE = rf"(?:(?P<transform>log|log1p|sqrt)\(\s*(?P<inner>{_NAME})\s*\)|(?P<plain>{_NAME}))"
_ARGUMENT = rf"(?:\s*,\s*(?:(?:df|degree|ref)\s*=\s*)?(?P<argument>-?(?:{_NAME})))?"
_CALL = re.compile(rf"(?P<function>C|poly|spline|bins|offset)\(\s*{_VARIABLE}{_ARGUMENT}\s*\)")
_BARE = re.compile(rf"{_VARIABLE}(?![\w.]|\s*\()")
_OPERATOR = re.compile(r"(\^|\*\*)\s*(?P<power>\d+)|[-+*:/()\s]|[01.](?![\w.])")
_LEFT = re.compile(rf"\s*(?:cbind\(\s*({_NAME})\s*,\s*({_NAME})\s*\)|({_NAME}))?\s*~")
_FUNCTIONS = (
    "Its functions are C(x), C(x, 'reference'), spline(x, 4), bins(x, 5), poly(x, 2), log(x), "
    "log1p(x), sqrt(x) and offset(x). Put `backticks` around a name that is not one word."
)


class Atom(NamedTuple):
    """A term's factor: a column, in a `transform` such as log, in a `function` such as poly."""

    column: str
    transform: str = ""
    function: str = ""
    argument: str = ""

    @property
    def variable(self) -> str:
        return f"{self.transform}({self.column})" if self.transform else self.column

    @property
    def name(self) -> str:
        if self.function in _SIZES:
            return f"{self.function}({self.variable}, {self.argument})"
        return f"offset({self.variable})" if self.function == "offset" else self.variable


class Formula(NamedTuple):
    """`left` is empty, the label column, or the columns of events and of others."""

    left: list[str]
    right: list[Atom | str]  # atoms, and the operators between them

    @property
    def atoms(self) -> list[Atom]:
        return [piece for piece in self.right if isinstance(piece, Atom)]

    @property
    def offsets(self) -> list[Atom]:
        return [atom for atom in self.atoms if atom.function == "offset"]

    def terms(self, find: Callable[[str], str], others: Sequence[str]) -> list[tuple[Atom, ...]]:
        """`find` gives a column's name in the table, and the dot stands for the `others`."""
        atoms: dict[str, tuple[int, Atom]] = {}

        def placeholder(atom: Atom) -> str:
            # So that race and C(race, 'white') are one factor, with that reference.
            place, known = atoms.setdefault(atom.name, (len(atoms), atom))
            if atom.function == "C" and atom.argument:
                if known.argument not in ("", atom.argument):
                    raise _fault(f"gives {atom.column!r} two reference levels")
                atoms[atom.name] = place, atom
            elif atom.function == "C" and not known.function:
                atoms[atom.name] = place, atom
            return f" x{place} "

        def spelt(piece: Atom | str) -> str:
            if isinstance(piece, Atom):
                return placeholder(piece._replace(column=find(piece.column)))
            if piece != ".":
                return piece
            return f"({'+'.join(placeholder(Atom(name)) for name in others) or 1})"

        text = "".join(map(spelt, self.right))
        if re.search(r"x\d+\s*(\^|\*\*)", text):  # which the algebra would take for x itself
            raise _fault("has a power of one column. Write that as poly(x, 2)")
        powers = [int(power) for power in re.findall(r"(?:\^|\*\*)\s*(\d+)", text)]
        if len(atoms) ** min(max(powers, default=1), 64) > _MOST_PRODUCTS:
            raise _fault(f"has a power with over {_MOST_PRODUCTS:,} products")
        by_placeholder = {f"x{place}": atom for place, atom in atoms.values()}
        return [tuple(by_placeholder[name] for name in term) for term in _expanded(text)]


def parse_formula(text: str) -> Formula:
    if not find_spec("formulaic"):
        raise ImportError('A formula needs formulaic: pip install "separatrix[formula]"')
    left, position = [], 0
    if found := _LEFT.match(text):
        left, position = [_unquoted(name) for name in found.groups() if name], found.end()
    elif "~" in re.sub(_NAME, "", text):
        raise _fault("takes a column's name or cbind(events, others) before the ~")
    right: list[Atom | str] = []
    while position < len(text):
        if found := _OPERATOR.match(text, position):
            right.append(found[0])
        elif found := _CALL.match(text, position) or _BARE.match(text, position):
            right.append(_atom(found))
        else:
            raise ValueError(
                f"The formula can't be read at {listing([text[position:]])}. {_FUNCTIONS}"
            )
        position = found.end()
    return Formula(left, right)


def _atom(found: re.Match[str]) -> Atom:
    parts = {name: _unquoted(value or "") for name, value in found.groupdict().items()}
    function, argument = parts.get("function", ""), parts.get("argument", "")
    if function in _SIZES:
        least, most = _SIZES[function]
        if not (argument.isdecimal() and least <= int(argument) <= most):
            raise _fault(f"needs a size from {least} to {most} in {found[0]}, after a comma")
    if (function == "C" and parts["transform"]) or (function == "offset" and argument):
        raise ValueError(f"The formula can't hold {found[0]}. {_FUNCTIONS}")
    return Atom(parts["inner"] or parts["plain"], parts["transform"], function, argument)


def _unquoted(name: str) -> str:
    return name[1:-1] if name[:1] in ("`", "'", '"') else name


def _expanded(text: str) -> list[list[str]]:
    """The terms but the intercept, those of fewer factors first."""
    from formulaic import Formula as Algebra
    from formulaic.errors import FormulaParsingError

    try:
        terms = [[factor.expr for factor in term.factors] for term in Algebra(text)]
    except FormulaParsingError:
        raise _fault("lacks a name or an operator, or its brackets don't match") from None
    if ["1"] not in terms:
        raise _fault("can't leave out the intercept")
    return [factors for term in terms if (factors := [name for name in term if name != "1"])]


def _fault(problem: str) -> ValueError:
    return ValueError(f"The formula {problem}.")
