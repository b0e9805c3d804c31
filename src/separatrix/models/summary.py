"""A logistic model's table of coefficients, and how it prints."""

import re
from dataclasses import dataclass, field
from html import escape
from math import isnan
from textwrap import fill
from typing import Any, NamedTuple

MOST_LINES = 200
_LEAST_P_VALUE = 1e-300

AT_BOUND, FIXED = 1, 2
BOUND_MARKS = ("", "active", "fixed")


class JointTest(NamedTuple):
    """Wald's test that all the coefficients of a term are 0, in the log odds of one class."""

    label: Any
    term: str
    chi_square: float
    df: int
    p_value: float


@dataclass(frozen=True, repr=False)
class Summary:
    """What `LogisticRegression.summary` returns. A figure that can't be given is NaN.

    Attributes
    ----------
    n_rows : float
        With whole weights, their sum.
    log_likelihood, null_log_likelihood : float
        Of the model, and of a constant alone if the intercept or the columns supply one.
    aic, bic : float
    pseudo_r2 : float
        McFadden's: ``1 - log_likelihood / null_log_likelihood``.
    lr_p_value : float
        Of the likelihood-ratio test against that null model.
    wald_p_value : float
        Of the test that takes its place for groups and sampling weights.
    separated, collinear : list of str
        The terms that have no estimate, by cause.
    joint_tests : list of JointTest
        In a model of a table, for each term of several lines, such as a category or a spline.
    notes : list of str
    """

    title: str
    columns: dict[str, list[Any]]
    alpha: float
    notes: list[str]
    separated: list[str]
    collinear: list[str]
    n_rows: float = float("nan")
    log_likelihood: float = float("nan")
    null_log_likelihood: float = float("nan")
    aic: float = float("nan")
    bic: float = float("nan")
    pseudo_r2: float = float("nan")
    lr_p_value: float = float("nan")
    wald_p_value: float = float("nan")
    joint_tests: list[JointTest] = field(default_factory=list)

    def to_dict(self) -> dict[str, list[Any]]:
        """The columns, as `pandas.DataFrame` and `polars.DataFrame` take them.

        They are `class`, `term`, `coef`, `std_error`, `z`, `p_value`, `ci_lower`, `ci_upper`,
        `odds_ratio`, `odds_ratio_lower` and `odds_ratio_upper`. If any weight is on a bound there
        is also `bound`: "active", "fixed" or empty.
        """
        return {name: list(values) for name, values in self.columns.items()}

    def _facts(self) -> list[tuple[str, str]]:
        """The figures for the model as a whole, as they print."""
        facts = [
            ("Rows", self.n_rows, ",.10g"),
            ("Log-likelihood", self.log_likelihood, ".3f"),
            ("AIC", self.aic, ".3f"),
            ("BIC", self.bic, ".3f"),
            ("Pseudo-R2", self.pseudo_r2, ".4f"),
        ]
        shown = [(name, format(value, spec)) for name, value, spec in facts if not isnan(value)]
        tests = ("LR test p", self.lr_p_value), ("Wald test p", self.wald_p_value)
        return shown + [(name, _p(value)) for name, value in tests if not isnan(value)]

    def _cells(self, most: int | None, wide: bool) -> list[list[str]]:
        """The heading and up to `most` lines, as they print."""
        columns = {name: values[:most] for name, values in self.columns.items()}
        terms = columns["term"]
        shown = {"class": list(map(str, columns["class"]))} if self._names_classes else {}
        shown |= {"term": terms, "coef": list(map(_figure, columns["coef"]))}
        if not isnan(self.n_rows):
            lower, upper = (
                f"{100 * share:.10g}%" for share in (self.alpha / 2, 1 - self.alpha / 2)
            )
            shown["std error"] = list(map(_figure, columns["std_error"]))
            shown["z"] = [_figure(z, ".2f") for z in columns["z"]]
            shown["p"] = list(map(_p, columns["p_value"]))
            for title, name in ((lower, "ci_lower"), (upper, "ci_upper")) if wide else ():
                shown[f"coef {title}"] = [_figure(value, ".4g") for value in columns[name]]
            for title, name in (("odds ratio", ""), (lower, "_lower"), (upper, "_upper")):
                ratios = zip(terms, columns[f"odds_ratio{name}"], strict=True)
                shown[title] = ["" if term == INTERCEPT else _ratio(r) for term, r in ratios]
        if "bound" in columns:
            shown["bound"] = columns["bound"]
        return [list(shown), *map(list, zip(*shown.values(), strict=True))]

    @property
    def _names_classes(self) -> bool:
        return self.columns["class"][0] != self.columns["class"][-1]

    def _notes_for(self, most: int | None) -> list[str]:
        hidden = len(self.columns["term"][most:]) if most else 0
        return [f"{hidden:,} more lines are in to_dict()."] * bool(hidden) + self.notes

    def _tables(self, most: int | None, wide: bool) -> list[list[list[str]]]:
        """That of the coefficients, and any of joint tests."""
        lines = [
            [str(label), term, _figure(statistic, ".2f"), str(df), _p(p_value)]
            for label, term, statistic, df, p_value in self.joint_tests[:most]
        ]
        tests = [["class", "joint test", "chi-square", "df", "p"], *lines]
        tests = [line[not self._names_classes :] for line in tests]
        return [self._cells(most, wide)] + [tests] * bool(lines)

    def _as_text(self, table: list[list[str]]) -> list[str]:
        cells = [[printable(cell) for cell in line] for line in table]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        names = 1 + self._names_classes
        return [
            "  ".join(
                cell.ljust(width) if place < names else cell.rjust(width)
                for place, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in cells
        ]

    def to_text(self, most: int | None = None) -> str:
        """The table for a terminal, with up to `most` lines. Only odds ratios get intervals."""
        head = [printable(self.title), "   ".join(f"{k} {value}" for k, value in self._facts())]
        notes = [fill(printable(note), 100) for note in self._notes_for(most)]
        parts = head, *map(self._as_text, self._tables(most, wide=False)), notes
        return "\n\n".join("\n".join(filter(None, part)) for part in parts if part)

    def _as_html(self, table: list[list[str]]) -> str:
        def row(tag: str, cells: list[str]) -> str:
            sides = ["left"] * (1 + self._names_classes) + ["right"] * len(cells)
            parts = zip(sides, map(escape, cells), strict=False)
            return "".join(f'<{tag} style="text-align:{s}">{cell}</{tag}>' for s, cell in parts)

        heading, *lines = table
        body = "".join(f"<tr>{row('td', line)}</tr>" for line in lines)
        return f"<table><thead><tr>{row('th', heading)}</tr></thead><tbody>{body}</tbody></table>"

    def to_html(self, most: int | None = None) -> str:
        """The table for a notebook or a page, with up to `most` lines of terms."""
        facts = ", ".join(f"{name} {value}" for name, value in self._facts())
        tables = "".join(map(self._as_html, self._tables(most, wide=True)))
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes_for(most))
        # The classes keep a notebook's MathJax from reading the text between two dollar signs.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b><br>'
            f"{escape(facts)}</p>{tables}{notes}</div>"
        )

    def __repr__(self) -> str:
        return self.to_text(MOST_LINES)

    def _repr_html_(self) -> str:
        return self.to_html(MOST_LINES)


INTERCEPT = "(intercept)"


def _figure(value: float, spec: str = ".5g") -> str:
    return "-" if isnan(value) else format(value, spec)


def _ratio(value: float) -> str:
    """A ratio close to 1, as for a column in small units, gets the digits that tell it from 1."""
    digits = next((n for n in range(4, 9) if abs(value - 1) >= 10.0 ** (2 - n)), 9)
    return _figure(value, f".{digits}g")


def _p(value: float) -> str:
    if value < _LEAST_P_VALUE:
        return f"<{_LEAST_P_VALUE:g}"
    return _figure(value, ".1e" if value < 1e-3 else ".4f")


def printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)
