"""A fit as tables of text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.results import intervals
from l20dsl.results.attributes import FitAttributes
from l20dsl.results.frames import printable
from l20dsl.results.part import INTERCEPT, Part
from l20dsl.results.selection import DROP_ONE

Cells = list[list[str]]

_OUTPUTS_ACROSS = 4
_MOST_LISTED = 8
_MOST_IN_FULL = 50  # responses of one family
_TROUBLES = {
    "separated": "no finite maximiser exists for {}; a weak prior (sd 2.5 on standardised "
    "columns) holds the coefficients that diverge, and they have no standard errors",
    "at_boundary": "the maximiser for {} lies on the edge of the domain or of a constant's range",
    "stalled": "the fit of {} did not converge",
}


class Style(NamedTuple):
    """The options of `Fit.summary`."""

    intervals: bool = False
    level: float = 0.95
    exponentiate: bool = False
    naive: bool = False
    brief: bool | None = None

    def shortens(self, part: Part) -> bool:
        """Return whether a family gets the brief form."""
        many = len(part.layout.names) > _MOST_IN_FULL and not self.intervals
        return many if self.brief is None else self.brief


def as_text(fit: FitAttributes, style: Style) -> str:
    """Return the summary of a fit."""
    selection = fit.selection
    if style.intervals and style.brief:
        raise ValueError("a brief summary has no room for intervals; see fit.intervals()")
    if not style.intervals and (style.naive or style.level != Style().level):
        raise ValueError("level and naive go with intervals=True")
    if style.intervals and not style.naive:
        intervals.require_fixed_terms(selection)
    lines = facts(fit, style)
    width = max(len(label) for label, _ in lines)
    sections = ["\n".join(f"{label.ljust(width)}  {text}" for label, text in lines)]
    if np.isfinite(lost := selection.drop_one.get()).any():
        ranked = sorted(zip(lost, selection.chosen, strict=True), reverse=True)
        rough = DROP_ONE in selection.notes
        header = ["selected", f"{loglik_label(fit)} lost without it" + ", about" * rough]
        cells = ([name, _number(v, 3) if rough else f"{v:.5g}"] for v, name in ranked)
        sections.append(table([header, *cells]))
    sections.append(caption(fit, style))
    sections += [table(cells) for part in fit.parts for cells in estimates(part, style)]
    return printable("\n\n".join(sections))


def table(rows: Sequence[Sequence[str]]) -> str:
    """Lay out rows of cells: the first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(line).rstrip() for line in lines)


def listed(names: Sequence[str], between: str) -> str:
    """Join the first few names. With none, the formula of an intercept is left."""
    return between.join([*names[:_MOST_LISTED], *["..."] * (len(names) > _MOST_LISTED)]) or "1"


def loglik_label(fit: FitAttributes) -> str:
    """Return what the fit's `loglik` is."""
    if fit.quasi:
        return "quasi-loglik"
    return "partial loglik" if any(part.baselines for part in fit.parts) else "loglik"


def describe(part: Part) -> str:
    """Return the family's name, with its link unless that is canonical."""
    declaration = part.family.declaration
    link = f"{declaration.link} link" if declaration.link else declaration.link_text
    return part.family.name + ("" if link == "canonical" else f" ({link})")


def facts(fit: FitAttributes, style: Style) -> list[tuple[str, str]]:
    """Return the headline facts, as labels and texts."""

    def named(part: Part, names: Sequence[str]) -> str:
        if style.shortens(part) and len(names) > _MOST_LISTED:
            return f"{len(names)} responses: {listed(names, ', ')}"
        return ", ".join(names)

    parts, selection = fit.parts, fit.selection
    data = f"{selection.n:.12g} observations"
    data += f" (weighted, worth {selection.effective:.0f})" * selection.weighted
    data += f" in {selection.clusters} clusters" * bool(selection.clusters)
    data += f", {selection.candidates} candidate rows" * bool(selection.candidates)
    quasi = " (a quasi-likelihood, in units of the dispersion below)" * fit.quasi
    return [
        *(("family", f"{describe(part)} for {named(part, part.layout.names)}") for part in parts),
        ("data", data),
        *[("size", f"{fit.k} ({selection.rule})")] * bool(selection.candidates),
        ("solver", f"{selection.solver}, {_verdict(fit)}"),
        (loglik_label(fit), f"{fit.loglik:.8g}{quasi}"),
        *selection.notes.items(),
        *(
            ("note", _trouble(part, kind).format(named(part, names)))
            for part in parts
            for kind, names in part.troubles.items()
        ),
    ]


def caption(fit: FitAttributes, style: Style) -> str:
    """Return the heading of the coefficients."""
    what = "Exponentiated coefficients" if style.exponentiate else "Coefficients"
    if style.intervals:
        ignoring = ", which ignore that these data chose the terms" * fit.selection.searched
        return f"{what} ({100 * style.level:g}% sandwich intervals and p-values{ignoring})"
    return f"{what} (sandwich standard errors, conditional on the selection)"


def estimates(part: Part, style: Style, across: int = _OUTPUTS_ACROSS) -> list[Cells]:
    """Return the tables of one family's coefficients and constants, each with its header."""
    values, errors = part.coef[part.lines], part.uncertainty.stderr[part.lines]
    shown = (values != 0) | (errors != 0)
    if style.exponentiate:
        with np.errstate(over="ignore"):
            values = np.exp(values)
        errors = errors * values
    terms, each = [INTERCEPT, *part.terms][part.lines], dict(part.constants)
    if not part.baselines:
        each["dispersion"] = part.dispersion
    if (part.sizes != part.sizes[0]).any():
        each["n"] = part.sizes
    if style.shortens(part):
        return [_ranges([*zip(terms, values, strict=True), *each.items()])]
    columns = ([key, *(_number(v, 4 + 8 * (key == "n")) for v in vs)] for key, vs in each.items())
    responses = [[*map(list, zip(["", *part.layout.names], *columns, strict=True))]] * bool(each)
    if style.intervals:
        return [_interval_cells(part, style), *responses]
    tables = []
    for first in range(0, values.shape[1], across):
        at = slice(first, first + across)
        lines = (
            [term, *map(_with_error, values[j, at], errors[j, at])]
            for j, term in enumerate(terms)
            if shown[j, at].any()
        )
        tables.append([["", *part.outputs[at]], *lines])
    return tables + responses


def _interval_cells(part: Part, style: Style) -> Cells:
    found = intervals.interval_table(part, style.level)
    numbers = np.column_stack([found[key] for key in ("coef", "lower", "upper")])
    if style.exponentiate:
        with np.errstate(over="ignore"):
            np.exp(coefficients := numbers[: part.coef[part.lines].size], out=coefficients)
    lines = (
        [term, found["output"][i], *(_number(v, 4) for v in numbers[i]), _number(found["p"][i], 2)]
        for i, term in enumerate(found["term"])
        if found["coef"][i] or found["stderr"][i]
    )
    return [["", "output", "estimate", "lower", "upper", "p"], *lines]


def _ranges(named: list[tuple[str, Floats]]) -> Cells:
    """Return the quartiles and extremes of each term or constant, over the responses."""
    lines = [["", "least", "25%", "median", "75%", "greatest"]]
    for name, values in named:
        if (known := values[~np.isnan(values)]).any():
            quartiles = np.quantile(known, np.linspace(0, 1, 5), method="nearest")
            lines.append([name, *(_number(value, 4) for value in quartiles)])
    return lines


def _trouble(part: Part, kind: str) -> str:
    if kind == "separated" and part.uncertainty.inference is None:  # as format 1 was fitted
        return "no finite maximiser exists for {}; a weak ridge holds the coefficients"
    return _TROUBLES[kind]


def _verdict(fit: FitAttributes) -> str:
    reason = fit.selection.stopped or "see the notes"
    state = "converged" if fit.converged else f"not converged: {reason}"
    if fit.optimal:
        return f"{state}, subset proven best"
    return f"{state}, within {fit.gap:.3g} of the best" if fit.gap < np.inf else state


def _with_error(value: float, error: float) -> str:
    return _number(value, 4) + (f" ({_number(error, 2)})" if error > 0 else "")


def _number(value: float, digits: int) -> str:
    """Round to significant digits, with an exponent only where zeros would be hard to count."""
    return "" if np.isnan(value) else f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"
