"""What the commands print: notes, aligned tables, the certificate and a progress bar."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isnan, log
from typing import Any

from separatrix.progress import Progress, listening

_BAR = 24
_SECONDS_BETWEEN_REDRAWS = 0.1


def _printable(text: str) -> str:
    """A name from a file must not move the cursor, or fail to print in this locale."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda control: repr(control[0])[1:-1], text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str = "") -> None:
    print(_printable(text))


def note(text: str, kind: str = "note") -> None:
    print(f"separatrix: {kind}: {_printable(text)}", file=sys.stderr)


def say_table(rows: Sequence[Sequence[Any]], numbers: bool = False) -> None:
    """Indented and aligned. With `numbers`, all columns but the first are set to the right."""
    cells = [[_printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    justify = str.rjust if numbers else str.ljust
    for first, *others in cells:
        line = "  ".join([first.ljust(widths[0]), *map(justify, others, widths[1:])])
        print(f"  {line}".rstrip())


def certificate_in_words(certificate: Any) -> str:
    status, objective = certificate.status, f"objective {certificate.objective:.8g}"
    if status == "separated":
        return f"separated: no finite optimum exists ({objective})"
    if status == "stationary":
        return f"stationary: the problem may not be convex, so there is no bound ({objective})"
    bound = f"lower bound {certificate.lower_bound:.8g}"
    subject = f" for {certificate.problem}" if hasattr(certificate, "problem") else ""
    return f"{status} ({objective}, {bound}, relative gap {certificate.relative_gap:.1e}){subject}"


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
            filled = "#" * round(_BAR * min(max(digits, 0.0), 1.0))
            state = f"[{filled:<{_BAR}}] gap {step.relative_gap:.1e}"
        # The cursor goes back to the start, so that a note can take the bar's place.
        print(
            f"\x1b[Ktraining {state}  {step.seconds:.1f} s", end="\r", file=sys.stderr, flush=True
        )

    try:
        with listening(draw):
            yield
    finally:
        print("\x1b[K", end="", file=sys.stderr, flush=True)
