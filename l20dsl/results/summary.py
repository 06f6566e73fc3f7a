"""A fit as plain text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from l20dsl.results.fit import Fit

COEFFICIENTS = "Coefficients (sandwich standard errors, conditional on the selection)"
_OUTPUTS_ACROSS = 4
_TROUBLES = {
    "separated": "no finite maximiser exists for {}; a weak ridge holds the coefficients",
    "at_boundary": "the maximiser for {} lies on the edge of the domain or of a constant's range",
    "stalled": "the fit of {} did not converge",
}


def _number(value: float, digits: int) -> str:
    """Round to significant digits, with an exponent only where zeros would be hard to count."""
    return "" if np.isnan(value) else f"{float(f'{value:.{digits}g}'):g}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows of cells: the first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def facts(fits: Sequence[Fit]) -> list[tuple[str, str]]:
    """Return the headline facts, as labels and texts, of fits that share a selection."""
    selection = fits[0].selection
    lines = [("family", f"{describe(fit)} for {', '.join(fit.responses)}") for fit in fits]
    lines += [
        ("data", f"{selection.n:g} observations, {selection.candidates} candidate rows"),
        ("size", f"{len(selection.chosen)} ({selection.rule})"),
        ("solver", f"{selection.solver}, {_verdict(fits)}"),
        ("loglik", f"{sum(fit.loglik for fit in fits):.8g}"),
        *selection.notes.items(),
    ]
    for fit in fits:
        lines += [
            ("note", _TROUBLES[kind].format(", ".join(names)))
            for kind, names in fit.troubles.items()
        ]
    return lines


def describe(fit: Fit) -> str:
    """Return the family's name, with its link unless that is canonical."""
    declaration = fit.family.declaration
    if declaration.link:
        return f"{fit.family.name} ({declaration.link} link)"
    return fit.family.name + (
        f" (theta = {', '.join(declaration.theta)})" if declaration.theta else ""
    )


def _verdict(fits: Sequence[Fit]) -> str:
    if not all(fit.converged for fit in fits):
        state = f"not converged: {fits[0].selection.stopped or 'see the notes'}"
    else:
        state = "converged"
    if all(fit.optimal for fit in fits):
        return f"{state}, subset proven best"
    return f"{state}, within {fits[0].gap:.3g} of the best" if fits[0].gap < np.inf else state


def coefficient_rows(fit: Fit, outputs: slice = slice(None)) -> list[list[str]]:
    """Return a header, a row for each term as "coefficient (standard error)", and no more."""
    values = np.vstack((fit.intercept, fit.rows))[:, outputs]
    errors = fit.uncertainty.get().sandwich[:, outputs]
    rows = [["", *fit.outputs[outputs]]]
    for term, row, error in zip(["(intercept)", *fit.selected], values, errors, strict=True):
        if row.any() or error.any():
            cells = (
                _number(b, 4) + (f" ({_number(se, 2)})" if se > 0 else "")
                for b, se in zip(row, error, strict=True)
            )
            rows.append([term, *cells])
    return rows


def response_rows(fit: Fit) -> list[list[str]]:
    """Return a header, and a row for each response with its constants and dispersion."""
    columns = [*fit.constants.items(), ("dispersion", fit.dispersion)]
    rows = [
        [name, *(_number(values[r], 4) for _, values in columns)]
        for r, name in enumerate(fit.responses)
    ]
    return [["", *(label for label, _ in columns)], *rows]


def summarise(fits: Sequence[Fit]) -> str:
    """Return the summary of fits that share a selection."""
    selection, lines = fits[0].selection, facts(fits)
    width = max(len(label) for label, _ in lines)
    parts = ["\n".join(f"{label.ljust(width)}  {text}" for label, text in lines)]
    if np.isfinite(selection.worth.get()).any():
        worth = sorted(zip(selection.worth.get(), selection.chosen, strict=True), reverse=True)
        parts.append(
            table(
                [["selected", "loglik lost without it"], *([name, f"{w:.5g}"] for w, name in worth)]
            )
        )
    parts.append(COEFFICIENTS)
    for fit in fits:
        for lo in range(0, len(fit.outputs), _OUTPUTS_ACROSS):
            parts.append(table(coefficient_rows(fit, slice(lo, lo + _OUTPUTS_ACROSS))))
        parts.append(table(response_rows(fit)))
    return "\n\n".join(parts)
