"""The page's building blocks. Each escapes the text that it is given."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from separatrix.models.summary import printable

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 62rem;
  margin: 2rem auto; padding: 0 1rem; }
h1, p, figcaption, .facts td { overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin-bottom: 0; }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #ddd; break-after: avoid; }
img { max-width: 100%; }
figure { margin: 0; break-inside: avoid; }
figcaption, .aside, .tiles span { color: #555; font-size: .87rem; }
.caution { background: #fff4e0; border-left: 4px solid #e69f00; padding: .5rem .8rem; }
.row { display: grid; grid-template-columns: repeat(auto-fill, minmax(18rem, 1fr)); gap: 1.2rem; }
.tiles { display: flex; flex-wrap: wrap; gap: .6rem; }
.tiles div { flex: 1 0 7rem; background: #f3f6f9; border-radius: 6px; padding: .5rem .8rem; }
.tiles b { display: block; font-size: 1.4rem; }
.pair p { max-width: 26rem; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: .87rem; font-variant-numeric: tabular-nums;
  margin: .6rem 0; print-color-adjust: exact; }
th, td { padding: .2rem .55rem; text-align: right; border-bottom: 1px solid #eee; }
.scroll td:not(:first-child) { white-space: nowrap; }
.pair { display: flex; flex-wrap: wrap; gap: 0 3rem; }
.pair > div { flex: 0 1 auto; max-width: 100%; }
th:first-child, .facts td { text-align: left; vertical-align: top; }
"""


def text(value: Any) -> str:
    return escape(printable(str(value)))


def paragraph(words: str, kind: str = "plain") -> str:
    return f'<p class="{kind}">{text(words)}</p>'


def section(title: str, *parts: str) -> str:
    return f"<section><h2>{text(title)}</h2>{''.join(parts)}</section>" if any(parts) else ""


def box(kind: str, *parts: str) -> str:
    return f'<div class="{kind}">{"".join(parts)}</div>'


def figure(image: str, caption: str) -> str:
    return f"<figure>{image}<figcaption>{text(caption)}</figcaption></figure>"


def tiles(figures: Iterable[tuple[str, str]]) -> str:
    each = (f"<div><span>{text(name)}</span><b>{text(value)}</b></div>" for name, value in figures)
    return box("tiles", *each)


def table(heading: Sequence[Any], lines: Iterable[Sequence[Any]], shades: Any = None) -> str:
    """Without a heading it is a list of facts. `shades` has a share from 0 to 1 for each figure."""
    rows = ["".join(f"<th>{text(cell)}</th>" for cell in heading)] if heading else []
    for row, (name, *cells) in enumerate(lines):
        styles = [""] * len(cells) if shades is None else map(_shade, shades[row])
        figures = (
            f"<td{style}>{text(cell)}</td>" for style, cell in zip(styles, cells, strict=True)
        )
        rows.append(f'<th scope="row">{text(name)}</th>{"".join(figures)}')
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return box("scroll" if heading else "facts", f"<table>{body}</table>")


def _shade(share: float) -> str:
    return f' style="background:rgba(0,114,178,{0.55 * share**0.5:.2f})"' if share else ""


def page(title: str, *parts: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{text(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{text(title)}</h1>\n" + "\n".join(parts) + "\n</body></html>\n"
    )
