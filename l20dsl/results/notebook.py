"""Results as HTML tables. Every cell is escaped, and is hidden from MathJax."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

from l20dsl.results import summary
from l20dsl.results.attributes import FitAttributes
from l20dsl.results.frames import printable


def html_table(rows: Sequence[Sequence[str]], caption: str = "", header: bool = True) -> str:
    """Return a table of text cells, whose first row is a header unless told otherwise."""

    def line(cells: Iterable[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    lines = (line(row, "th" if header and i == 0 else "td") for i, row in enumerate(rows))
    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    body = printable(title + "".join(lines))
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def html_summary(fit: FitAttributes) -> str:
    """Return the facts and coefficients of a fit."""
    style = summary.Style()
    tables = [html_table(summary.facts(fit, style), header=False)]
    for part in fit.parts:
        first, *others = summary.estimates(part, style, across=len(part.outputs))
        tables += [html_table(first, summary.caption(fit, style)), *map(html_table, others)]
    return "".join(tables)
