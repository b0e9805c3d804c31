"""What the commands print: notes, aligned tables, the certificate and a progress bar."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate
from math import isnan, log
from textwrap import wrap
from typing import Any

from separatrix.progress import Progress, listening

_BAR = 24
_WIDTH_WITHOUT_TERMINAL, _LEAST_ROOM = 100, 30
_SECONDS_BETWEEN_REDRAWS = 0.1


def _printable(text: str) -> str:
    """A name from a file must not move the cursor, or fail to print in this locale."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    print(_printable(text))


def note(text: str, kind: str = "note") -> None:
    with suppress(OSError):  # nobody is listening, which is no reason to lose the results
        print(f"separatrix: {kind}: {_printable(text)}", file=sys.stderr, flush=True)


def terminal_width() -> int:
    return shutil.get_terminal_size((_WIDTH_WITHOUT_TERMINAL, 0)).columns


def say_beside(head: str, text: str) -> None:
    """Text that is too long for the terminal goes on below itself, after a clause if it can."""
    head, lines = _printable(head), [""]
    room = max(_LEAST_ROOM, terminal_width() - len(head))
    for clause in re.split(r"(?<=[,;]) | (?=\()", _printable(text)):
        if len(longer := f"{lines[-1]} {clause}" if lines[-1] else clause) <= room:
            lines[-1] = longer
        else:
            lines += wrap(clause, room, break_on_hyphens=False)
    print(head + ("\n" + " " * len(head)).join(filter(None, lines)))


def say_table(rows: Sequence[Sequence[Any]]) -> None:
    """Names, and figures set to the right. Columns that don't fit the terminal follow below."""
    cells = [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [2 + max(map(len, column)) for column in zip(*cells, strict=True)]
    room, start = terminal_width() - widths[0], 1
    while start < len(widths):
        end = start + max(1, sum(total <= room for total in accumulate(widths[start:])))
        if start > 1:
            print()
        for row in cells:
            figures = "".join(map(str.rjust, row[start:end], widths[start:end]))
            print(f"  {row[0]}".ljust(widths[0]) + figures)
        start = end


def certificate_in_words(certificate: Any) -> str:
    status, objective = certificate.status, f"objective {certificate.objective:.8g}"
    if status == "separated":
        return f"separated: no finite optimum exists ({objective})"
    if status == "stationary":
        return f"stationary: the problem may not be convex, so there is no bound ({objective})"
    bound = f"lower bound {certificate.lower_bound:.8g}"
    subject = f" for {certificate.problem}" if hasattr(certificate, "problem") else ""
    return f"{status} ({objective}, {bound}, relative gap {certificate.relative_gap:.1e}){subject}"


def _bar(share: float) -> str:
    return f"[{'#' * round(_BAR * min(max(share, 0.0), 1.0)):<{_BAR}}]"


def _redraw(text: str = "") -> None:
    """The cursor goes back to the start, so that a note can take the text's place."""
    print(f"\x1b[K{text}", end="\r" if text else "", file=sys.stderr, flush=True)


@contextmanager
def share_bar(task: str) -> Iterator[Callable[[float], None]]:
    """Yields a function that shows the share done. A log gets a line for each tenth."""
    tenths = -1

    def show(share: float) -> None:
        nonlocal tenths
        if sys.stderr.isatty():
            _redraw(f"{task} {_bar(share)} {share:.0%}")
        elif tenths < (tenths := int(10 * share)):
            print(f"{task} {_bar(share)} {share:.0%}", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if sys.stderr.isatty():
            _redraw()


@contextmanager
def progress_bar() -> Iterator[None]:
    """On a terminal, show how many of the gap's digits each fit in the block has closed."""
    if not sys.stderr.isatty():
        yield
        return
    drawn_at = -1.0

    def draw(step: Progress) -> None:
        nonlocal drawn_at
        if 0 <= step.seconds - drawn_at < _SECONDS_BETWEEN_REDRAWS:
            return
        drawn_at = step.seconds
        if isnan(step.relative_gap):
            state = f"epoch {step.iteration}  loss {step.objective:.6g}"
        else:
            digits = log(max(step.relative_gap, 1e-16)) / log(min(max(step.tol, 1e-16), 0.5))
            state = f"{_bar(digits)} gap {step.relative_gap:.1e}"
        _redraw(f"training {state}  {step.seconds:.1f} s")

    try:
        with listening(draw):
            yield
    finally:
        _redraw()
