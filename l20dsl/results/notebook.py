"""Results as HTML tables. Every cell is escaped, and is hidden from MathJax."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from l20dsl.results import summary

if TYPE_CHECKING:
    from l20dsl.results.fit import Fit


def html_table(rows: Sequence[Sequence[str]], caption: str = "", header: bool = True) -> str:
    """Return a table of text cells, whose first row is a header unless told otherwise."""

    def line(cells: Iterable[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    lines = (line(row, "th" if header and i == 0 else "td") for i, row in enumerate(rows))
    title = f"<caption>{escape(caption)}</caption>" if caption else ""
    return f'<table class="tex2jax_ignore mathjax_ignore">{title}{"".join(lines)}</table>'


def html_summary(fits: Sequence[Fit]) -> str:
    """Return the facts and coefficients of fits that share a selection."""
    tables = [html_table(summary.facts(fits), header=False)]
    for fit in fits:
        tables.append(html_table(summary.coefficient_rows(fit), summary.COEFFICIENTS))
        tables.append(html_table(summary.response_rows(fit)))
    return "".join(tables)
