"""What a factor learns from the data, such as levels or knots, and the columns that it gives."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.tables import Table, require_finite, spell
from l20dsl.data.terms.levels import find_levels, match_levels, refuse_false_factor
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError
from l20dsl.language.terms.expressions import Expression
from l20dsl.language.terms.factors import Factor
from l20dsl.language.terms.limits import MAX_DF

_SPLINES = ("bs", "cr", "ns", "cc")


@dataclass(frozen=True)
class Coding:
    """A factor with what it learnt: `levels`, the baseline first, or else `numbers`.

    The numbers are a spline's knots, ends included; a polynomial's recurrence coefficients and
    squared norms; or the centre and scale of `scale` and `center`.
    """

    factor: Factor
    levels: tuple[str, ...] | None = None
    numbers: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not self._is_sound():
            raise DataError(
                f"{self.factor.name} cannot be formed: its column needs more distinct values, "
                "and any knots must lie inside its range"
            )

    @property
    def labels(self) -> tuple[str, ...]:
        """The name of each of its columns."""
        factor, transform = self.factor, self.factor.transform
        if self.levels is not None:
            return tuple(f"{factor.expression.column}[{level}]" for level in self.levels)
        if transform == "poly":
            width = self._degree
        elif transform in _SPLINES:
            width = len(self.numbers) - 2 + {"bs": self._degree, "cc": 0}.get(transform, 1)
        else:
            return (factor.name,)
        return tuple(f"{factor.name}[{i + 1}]" for i in range(width))

    def basis(self, table: Table, used: Bools | None = None) -> NDArray[Any]:
        """Return its columns as rows, (len(labels), n). A row not in use may have a new level."""
        factor = self.factor
        if self.levels is not None:
            places = match_levels(table, str(factor.expression.column), self.levels, used)
            return places == np.arange(len(self.levels))[:, None]
        x = evaluate(factor.expression, table)
        with np.errstate(all="ignore"):
            if factor.transform in _SPLINES:
                return self._spline(x)
            if factor.transform == "poly":
                return self._polynomial(x)
            return ((x - self.numbers[0]) / self.numbers[1] if self.numbers else x)[None]

    @property
    def _degree(self) -> int:
        return _degree(self.factor)

    def _spline(self, x: Floats) -> Floats:
        """The full basis sums to one, as the intercept does, so its first member is left out."""
        from formulaic import transforms

        lo, *inner, hi = self.numbers
        fixed = {"knots": inner, "lower_bound": lo, "upper_bound": hi, "extrapolation": "extend"}
        if self.factor.transform == "bs":
            full = transforms.basis_spline(x, degree=self._degree, include_intercept=True, **fixed)
        elif self.factor.transform == "cc":
            full = transforms.cyclic_cubic_spline(x, **fixed)
        elif not inner:  # a natural spline with no knot inside is a line
            return ((x - lo) / (hi - lo))[None]
        else:
            full = transforms.natural_cubic_spline(x, **fixed)
        return np.array(list(full.values())[1:])

    def _polynomial(self, x: Floats) -> Floats:
        from formulaic.transforms import poly

        degree, numbers = self._degree, self.numbers
        state = {"alpha": numbers[:degree], "norms2": numbers[degree:]}
        return np.asarray(poly(x, degree, raw=not numbers, _state=state)).T

    def _is_sound(self) -> bool:
        transform, numbers = self.factor.transform, self.numbers
        if self.levels is not None:
            is_factor = transform == "C" or self.factor.column is not None
            return is_factor and not numbers and 0 < len(set(self.levels)) == len(self.levels)
        if transform == "C" or not np.isfinite(numbers).all():
            return False
        if transform in _SPLINES:
            enough = 2 + (transform == "cc") <= len(numbers) <= MAX_DF + 2
            return enough and all(a < b for a, b in pairwise(numbers))
        if transform == "poly" and not self.factor.options.get("raw"):
            return len(numbers) == 2 * self._degree + 1 and min(numbers[self._degree :]) > 0
        if transform in ("scale", "center"):
            return len(numbers) == 2 and numbers[1] > 0
        return not numbers


def evaluate(expression: Expression, table: Table) -> Floats:
    """Return an expression's value in each row, or name the first in which it is not finite."""

    def is_level(name: str, level: str) -> Bools:
        labels, codes = table.labels(name)
        return np.array([label == level for label in labels])[codes]

    values = np.broadcast_to(expression.value(table.numbers, is_level), table.n)
    return require_finite(values, expression.column or expression.text)


def learn(factor: Factor, table: Table, weights: Floats) -> Coding:
    """Return a factor's coding. A row counts as often as its weight says."""
    used, column = weights > 0, factor.column
    for name, level in factor.expression.level_tests:
        if level not in table.labels(name)[0]:
            raise DataError(f'{factor.name}: the level {level!r} does not occur in "{name}"')
    if factor.transform == "C" or (column is not None and not table.holds_numbers(column)):
        return Coding(factor, _levels(factor, table, used))
    if factor.transform is None or factor.options.get("raw"):
        return Coding(factor)
    x, weights = evaluate(factor.expression, table)[used], weights[used]
    weights = weights * max(len(x) / weights.sum(), 1)
    with np.errstate(all="ignore"):
        if factor.transform in _SPLINES:
            numbers = _knots(factor, x, weights)
        elif factor.transform == "poly":
            numbers = _recurrence(x, weights, _degree(factor))
        else:
            centre = np.average(x, weights=weights)
            spread = np.sqrt(weights @ (x - centre) ** 2 / (weights.sum() - 1))
            numbers = [centre, spread if factor.transform == "scale" and spread > 0 else 1]
    return Coding(factor, None, tuple(map(float, numbers)))


def _degree(factor: Factor) -> int:
    return factor.options.get("degree", 3 if factor.transform == "bs" else 1)


def _levels(factor: Factor, table: Table, used: Bools) -> tuple[str, ...]:
    name, options = str(factor.expression.column), factor.options
    if factor.transform is None:
        refuse_false_factor(table, name)
    levels = find_levels(table, name, used, [spell(level) for level in options.get("levels", ())])
    if "baseline" not in options:
        return levels
    baseline = spell(options["baseline"])
    if baseline not in levels:
        raise DataError(f'the baseline {baseline!r} does not occur in "{name}"')
    return (baseline, *(level for level in levels if level != baseline))


def _knots(factor: Factor, x: Floats, weights: Floats) -> list[float]:
    """Return the ends and the stated knots, or as many quantiles as df asks for, less any ties."""
    options = factor.options
    lo, hi = options.get("lower_bound", x.min()), options.get("upper_bound", x.max())
    if "df" not in options:
        return [lo, *sorted(options.get("knots", ())), hi]
    count = options["df"] - {"bs": _degree(factor), "cc": 0}.get(str(factor.transform), 1)
    order = x.argsort()
    reached = weights[order].cumsum()
    rank = np.linspace(0, reached[-1] - 1, count + 2)[1:-1]
    below, above = (
        x[order][reached.searchsorted(np.floor(rank) + step, "right").clip(max=len(x) - 1)]
        for step in (0, 1)
    )
    inner = np.unique(below + (above - below) * (rank % 1))
    return [lo, *inner[(lo < inner) & (inner < hi)], hi]


def _recurrence(x: Floats, weights: Floats, degree: int) -> list[float]:
    """Return the a and the ‖p‖² of pₖ₊₁ = (x − aₖ)·pₖ − (‖pₖ‖²/‖pₖ₋₁‖²)·pₖ₋₁, under the weights."""
    if len(np.unique(x)) <= degree:
        return []
    previous, current = np.zeros_like(x), np.ones_like(x)
    centres, norms = [], [weights.sum()]
    for k in range(degree):
        centres.append(weights @ (x * current**2) / norms[k])
        previous, current = current, (x - centres[k]) * current - norms[k] / norms[k - 1] * previous
        norms.append(weights @ current**2)
    return centres + norms
