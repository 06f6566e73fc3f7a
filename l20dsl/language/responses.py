"""Responses, checked against their family's support."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.errors import DataError
from l20dsl.language.declaration import Declaration
from l20dsl.language.supports import Support, positive, reals, rounding_tolerance

_ADVICE = {
    "circle": "; convert degrees with numpy.radians",
    "simplex": "; replace zeros by a small share, such as half the least one seen, or merge parts",
}


def check_responses(
    declaration: Declaration,
    y: Floats,
    constants: Mapping[str, Floats],
    cell: Callable[[int, int], str],
) -> None:
    """Raise unless y, (q, columns, n), is in the support. Rounded unit rows are rescaled in place.

    `constants`, each (q, n or 1), supplies bounds such as `integers(0, "trials")`. `cell` names the
    value in one of the q·columns columns and one of the rows.
    """
    q, columns, n = y.shape
    kind = declaration.supports[0].kind
    supports = {"simplex": (positive,), "sphere": (reals,)}.get(kind, declaration.supports)
    if len(supports) > 1 or supports[0].constants or not supports[0].contains_all(y.ravel()):
        supports *= columns // len(supports)
        inside = np.stack([s.contains(y[:, j], constants) for j, s in enumerate(supports)], axis=1)
        for row, r, j in np.argwhere(~inside.transpose(2, 0, 1)):
            value, support = y[r, j, row], declaration.supports[j % len(declaration.supports)]
            shown = f"{cell(r * columns + j, row)} = {repr(float(value)).removesuffix('.0')}"
            if not np.isfinite(value):
                raise DataError(f"{shown} is not finite")
            advice = _ADVICE.get(kind, "") if kind != "simplex" or value == 0 else ""
            for name in support.constants:
                advice += f", where {name} = {np.broadcast_to(constants[name], (q, n))[r, row]:g}"
            raise DataError(f"{shown} is outside {support.describe()}{advice}")
    if kind in ("simplex", "sphere"):
        _close(y[0], declaration.supports[0])
    elif kind == "classes" and (wrong := y[0].sum(axis=0) != 1).any():
        row = wrong.argmax()
        raise DataError(
            f"row {row} of Y has {y[0, :, row].sum():g} ones, but a one-hot row has exactly one; "
            "for several yes-or-no responses use families.bernoulli"
        )


def check_censoring(
    support: Support, y: Floats, constants: Mapping[str, Floats], cell: Callable[[int, int], str]
) -> None:
    """Raise if a y, (q, n), whose constant `event` is 0 has no value of the support above it."""
    top = np.maximum(support.limits(constants)[1], max(support.atoms, default=-np.inf))
    for row, r in np.argwhere(((constants["event"] == 0) & (y >= top)).T):
        raise DataError(
            f"{cell(r, row)} = {y[r, row]:g} has an event of 0, so the true value is larger, but "
            f"{support.describe()} has none"
        )


def _close(y: Floats, support: Support) -> None:
    """Scale compositions or directions that are off by rounding to a size of one, in place."""
    if len(y) < 2:
        raise DataError(f"{support!r} needs a column for each component, but Y has only one")
    sizes, tolerance = support.size(y), rounding_tolerance(len(y))
    if (wrong := np.abs(sizes - 1) > tolerance).any():
        row = wrong.argmax()
        if support.kind == "sphere":
            fault = f"has length {sizes[row]:g}, not 1; divide each row by its length"
        elif abs(sizes[row] / 100 - 1) <= tolerance:
            fault = f"sums to {sizes[row]:g}, not 1; these look like percentages: divide by 100"
        else:
            fault = f"sums to {sizes[row]:g}, not 1; divide by the sums"
        raise DataError(f"row {row} of Y {fault}")
    y /= sizes
