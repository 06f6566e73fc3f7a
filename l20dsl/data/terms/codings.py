"""What a factor learns from the data, such as levels or knots, and the columns that it gives."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l20dsl.data.cells import Column, Place
from l20dsl.data.levels import find_levels, match_levels, refuse_false_factor
from l20dsl.data.sampling import Sampling
from l20dsl.data.tables import Table
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError
from l20dsl.language.terms.expressions import Expression
from l20dsl.language.terms.factors import Factor, spell
from l20dsl.language.terms.limits import MAX_DF

OTHER = "(other)"
"""The level that pools those seen fewer than `min_count` times, or never."""
MISSING = "(missing)"
"""The level of a factor's missing cells, under missing="fill"."""
_SPLINES = ("bs", "cr", "ns", "cc")


@dataclass(frozen=True)
class Coding:
    """A factor with what it learnt: `levels`, the baseline first, and `numbers`.

    The numbers are a spline's knots, ends included; a polynomial's recurrence coefficients and
    squared norms; or the centre and scale of `scale` and `center`. With levels they are each
    one's share of the rows, which stand in for a pooled or missing level that the fit never saw.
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

    def basis(self, table: Table, used: Bools | bool = True) -> NDArray[Any]:
        """Return its columns as rows, (len(labels), n). A row not in use may have a new level.

        They are NaN or arbitrary in a row with a missing cell, unless the table is filled.
        """
        factor = self.factor
        if self.levels is not None:
            places = _places(factor, table[str(factor.expression.column)], self.levels, used)
            dummies = places == np.arange(len(self.levels))[:, None]
            return (
                np.where(places < 0, np.c_[list(self.numbers)], dummies)
                if self.numbers
                else dummies
            )
        x = evaluate(factor.expression, table)
        with np.errstate(all="ignore"):
            if factor.transform in _SPLINES:
                return self._spline(np.nan_to_num(x, nan=self.numbers[0]))
            if factor.transform == "poly":
                return self._polynomial(np.nan_to_num(x))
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
            return (
                is_factor
                and len(numbers) in (0, len(self.levels))
                and 0 < len(set(self.levels)) == len(self.levels)
            )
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


def require_finite(values: Floats, place: Place, unknown: Bools | bool = False) -> Floats:
    """Return a column's values, or name the first that is neither finite nor `unknown`."""
    if not (finite := np.isfinite(values) | unknown).all():
        row = int(finite.argmin())
        raise DataError(f"{place.cell(row)} = {values[row]} is not finite")
    return values


def evaluate(expression: Expression, table: Table) -> Floats:
    """Return an expression's finite value in each row, or NaN where it reads a missing cell."""

    def numbers(name: str) -> Floats:
        values = table.numbers(name)
        return require_finite(values, Place(table.label, name), np.isnan(values))

    def is_level(name: str, level: str) -> Bools:
        return match_levels(table[name], [level], used=False) == 0

    unknown = np.zeros(table.n, bool)
    for name in expression.variables if table.fills is None else ():
        unknown |= table[name].missing
    values = np.where(unknown, np.nan, expression.value(numbers, is_level))
    return require_finite(values, Place(table.label, expression.text), unknown)


def learn(factor: Factor, table: Table, sampling: Sampling) -> Coding:
    """Return a factor's coding. A row counts as much as its mass."""
    weights, column = sampling.mass, factor.column
    used = weights > 0
    for name, level in factor.expression.level_tests:
        if match_levels(table[name], [level], used=False).max() < 0:
            raise DataError(f'{factor.name}: the level {level!r} does not occur in "{name}"')
    if factor.transform == "C" or (column is not None and not table[column].holds_numbers):
        cells = table[str(factor.expression.column)]
        levels = _levels(factor, cells, sampling)
        if table.fills is None and "min_count" not in factor.options:
            return Coding(factor, levels)
        totals = np.bincount(_places(factor, cells, levels, used)[used], weights[used], len(levels))
        return Coding(factor, levels, tuple((totals / totals.sum()).tolist()))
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


def _levels(factor: Factor, column: Column, sampling: Sampling) -> tuple[str, ...]:
    options, used = factor.options, sampling.mass > 0
    if factor.transform is None:
        refuse_false_factor(column)
    stated, known = [spell(level) for level in options.get("levels", ())], ~column.missing
    common = used & known
    if "min_count" in options:
        codes = column.labels[1]
        common &= np.bincount(codes + 1, sampling.repeats)[codes + 1] >= options["min_count"]
        common &= match_levels(column, stated, used=False) >= 0 if stated else True
    levels = find_levels(column, common, stated)
    if "baseline" in options:
        if (baseline := spell(options["baseline"])) not in levels:
            often = " often enough" * ("min_count" in options)
            raise DataError(f"the baseline {baseline!r} does not occur{often} in {column.place}")
        levels = (baseline, *levels)
    added = {OTHER: used & known & ~common, MISSING: used & ~known}
    return tuple(dict.fromkeys([*levels, *(name for name, rows in added.items() if rows.any())]))


def _places(factor: Factor, column: Column, levels: tuple[str, ...], used: Bools | bool) -> Ints:
    """Return each row's place among the levels, those added included, or −1 if it has none."""
    pooled = "min_count" in factor.options
    places = match_levels(column, levels, False if pooled else used)
    if pooled and OTHER in levels:
        places[(places < 0) & ~column.missing] = levels.index(OTHER)
    if MISSING in levels:
        places[column.missing] = levels.index(MISSING)
    return places


def _knots(factor: Factor, x: Floats, weights: Floats) -> list[float]:
    """Return the ends and the stated knots, or as many quantiles between the ends as df asks for.

    Where ties would merge some, they are the quantiles of the distinct values.
    """
    options = factor.options
    lo, hi = options.get("lower_bound", x.min()), options.get("upper_bound", x.max())
    if "df" not in options:
        return [lo, *sorted(options.get("knots", ())), hi]
    count = options["df"] - {"bs": _degree(factor), "cc": 0}.get(str(factor.transform), 1)
    inside = (lo <= x) & (x <= hi)
    if inside.any():
        knots = [lo, *_quantiles(x[inside], weights[inside], count), hi]
        if all(a < b for a, b in pairwise(knots)):
            return knots
    distinct = np.unique([lo, *x[inside], hi])
    return [lo, *_quantiles(distinct, np.ones(len(distinct)), count), hi]


def _quantiles(x: Floats, weights: Floats, count: int) -> Floats:
    """Return evenly spaced quantiles, as if each value were repeated by its weight."""
    order = x.argsort()
    reached = weights[order].cumsum()
    rank = np.linspace(0, reached[-1] - 1, count + 2)[1:-1]
    below, above = (
        x[order][reached.searchsorted(np.floor(rank) + step, "right").clip(max=len(x) - 1)]
        for step in (0, 1)
    )
    return below + (above - below) * (rank % 1)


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
