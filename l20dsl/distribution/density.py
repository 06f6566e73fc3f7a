"""A family's unnormalised density h(y)·exp(θ·T(y)), and its integrals over the support."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from l20dsl.distribution.evaluation import Evaluator
from l20dsl.distribution.lines import NODES, Line, batches, log_sum
from l20dsl.distribution.quadrature import Effort, rules
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.supports import Support, interval

MAX_STATES = 2**20
"""The most values of a finite support that are listed one by one."""

_TYPICAL_NODES = 100  # what one adaptive integral costs, in evaluations
_MOST_EVALUATIONS = 4e6
_ROUGH = re.compile(r"[<>=]|\b(Abs|Min|Max|sign|floor|ceiling|sin|cos|tan)\(|exp\(.*\+.*exp\(")

Statistic = Callable[[Sequence[Floats]], Floats]
"""Maps the columns of y, each (r, k), to g functions of them, (g, r, k)."""


class Integral(NamedTuple):
    """For each row: the log of the total mass, its relative error, and a statistic's mean (g, n).

    The error is inf where the integral diverges, and the mass is then that of the part reached.
    """

    log_mass: Floats
    error: Floats
    means: Floats


def evaluator(
    declaration: Declaration, names: Sequence[str], values: Any, constants: Floats
) -> Evaluator:
    """Bind y, θ or η, and the constants. Both run along their first axis."""
    named = dict(zip(declaration.constant_names, constants, strict=True))
    if declaration.shape is Shape.ANY_LENGTH:
        stacked = np.stack(np.broadcast_arrays(*values))
        return Evaluator({**named, names[0]: stacked}, stacked)
    return Evaluator({**named, **dict(zip(names, values, strict=True))})


def components(declaration: Declaration, at: Evaluator, texts: Sequence[str]) -> Floats:
    """Evaluate T, θ(η) or the mean, with the components along the first axis."""
    if declaration.shape is Shape.ANY_LENGTH:
        return np.broadcast_arrays(at.value(texts[0]), at.components)[0]
    return np.stack(np.broadcast_arrays(*map(at.value, texts)))


def in_domain(declaration: Declaration, theta: Floats, constants: Floats) -> Bools:
    """Return which columns of θ, (m, n), satisfy every inequality of the domain."""
    at = evaluator(declaration, declaration.theta_names, theta, constants)
    inside = ~np.isnan(theta)
    for inequality in declaration.domain:
        inside &= at.value(inequality) > 0
    return np.logical_and.reduce(inside)


@dataclass(frozen=True)
class Density:
    """The density at θ, (m, n), and the constants, (c, n) or (c, 1), times any exp(tilt(y))."""

    declaration: Declaration
    theta: Floats
    constants: Floats
    tilt: Callable[[Sequence[Floats]], Floats] | None = None

    @cached_property
    def supports(self) -> tuple[Support, ...]:
        """The support of each column of y."""
        repeats = len(self.theta) if self.declaration.shape is Shape.ANY_LENGTH else 1
        return self.declaration.supports * repeats

    @cached_property
    def axes(self) -> tuple[Support, ...]:
        """The range of each variable of integration. A simplex is a stick, broken repeatedly."""
        if self.supports[0].kind == "simplex":
            return (interval(0, 1),) * (len(self.supports) - 1)
        return self.supports

    @cached_property
    def effort(self) -> Effort:
        """How hard to work at each integral.

        One alone starts on a finer grid if a formula may jump, bend, oscillate or be a mixture.
        Nested ones multiply their costs, so each is allowed less.
        """
        if self.nesting > 1:
            return Effort(NODES, 256, 1e-4) if self.nesting == 2 else Effort(NODES, 64, 1e-2)
        rough = _ROUGH.search(" ".join((*self.declaration.T, self.declaration.h or "")))
        return Effort(4 * NODES - 3) if rough else Effort()

    @cached_property
    def sizes(self) -> list[float]:
        """The number of values that each variable of integration runs over, or inf."""
        limits = [self.limits(axis) for axis in self.axes]
        return [
            hi.max() - lo.min() + 1 if axis.discrete else math.inf
            for axis, (lo, hi) in zip(self.axes, limits, strict=True)
        ]

    @property
    def enumerable(self) -> bool:
        """Whether the support is best listed value by value."""
        most = MAX_STATES if len(self.axes) > 1 else _TYPICAL_NODES
        return self.supports[0].kind == "classes" or math.prod(self.sizes) <= most

    @property
    def nesting(self) -> int:
        """The number of variables that need an adaptive sum or integral, one inside another."""
        return 0 if self.enumerable else sum(size > _TYPICAL_NODES for size in self.sizes)

    @property
    def integrable(self) -> bool:
        """Whether `integrate` can cover the support in a reasonable time."""
        cost = math.prod(min(size, _TYPICAL_NODES) for size in self.sizes)
        return self.enumerable or cost <= _MOST_EVALUATIONS

    def limits(self, support: Support) -> tuple[Floats, Floats]:
        """Return the ends of `support` in each row."""
        named = dict(zip(self.declaration.constant_names, self.constants, strict=True))
        lo, hi = (np.broadcast_to(end, self.theta.shape[1]) for end in support.limits(named))
        return lo, hi

    def log(self, rows: Ints, y: Sequence[Floats]) -> Floats:
        """Return log h(y) + θ·T(y), (r, k), where each column of y is (r, k) or (1, k)."""
        declaration = self.declaration
        constants = self.constants[:, rows if self.constants.shape[1] > 1 else [0], None]
        at = evaluator(declaration, declaration.y_names, y, constants)
        T, theta = components(declaration, at, declaration.T), self.theta[:, rows]
        linear = theta.T @ T[:, 0] if T.shape[1] == 1 else np.einsum("mr,mrk->rk", theta, T)
        result = linear + at.log(declaration.h or "1")
        return result if self.tilt is None else result + self.tilt(y)

    def line(self) -> Line:
        """Return the density of a one-dimensional support."""
        return self._line(np.arange(self.theta.shape[1]), [], self.effort)

    def typical(self, count: int, rng: np.random.Generator) -> list[Floats]:
        """Return the columns, each (1, count), of values of ordinary size in row 0's support."""
        if self.supports[0].kind == "classes":
            return list(np.eye(len(self.supports))[:, None, np.arange(count) % len(self.supports)])
        first = np.zeros(1, dtype=np.int64)
        point: list[Floats] = []
        for _ in self.axes:
            line = self._line(first, point, self.effort)
            point.append(line.position(first, rng.uniform(-2, 2, (1, count)))[0])
        return self._columns(point)[0]

    def enumerate(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield some rows, every value of a finite support (columns, s), and their log masses."""
        limits = [self.limits(support) for support in self.supports]
        if self.supports[0].kind == "classes":
            states = np.eye(len(self.supports))
        else:
            ranges = [np.arange(lo.min(), hi.max() + 1) for lo, hi in limits]
            states = np.stack([axis.ravel() for axis in np.meshgrid(*ranges, indexing="ij")])
        for rows in batches(np.arange(self.theta.shape[1]), max(1, states.shape[1] // 16)):
            log_mass = np.fmax(self.log(rows, list(states[:, None])), -np.inf)
            for support, y, (lo, hi) in zip(self.supports, states, limits, strict=True):
                if support.constants:
                    log_mass[(y < lo[rows, None]) | (y > hi[rows, None])] = -np.inf
            yield rows, states, log_mass

    def integrate(self, effort: Effort, statistic: Statistic | None = None) -> Integral:
        """Sum or integrate over the support, one variable inside another.

        The error counts the inner integrals only if there is a statistic.
        """
        n = self.theta.shape[1]
        with np.errstate(all="ignore"):
            if not self.enumerable:
                return self._integrate(np.arange(n), [], effort, statistic)
            parts = []
            for rows, states, log_mass in self.enumerate():
                values = statistic(list(states[:, None])) if statistic else None
                parts.append((rows, _average(log_mass, np.zeros(len(rows)), values)))
            return _gather(parts)

    def _integrate(
        self, rows: Ints, outer: list[Floats], effort: Effort, statistic: Statistic | None
    ) -> Integral:
        """Integrate out the remaining variables, given a value of the `outer` ones in each row."""
        parts = []
        for rule in rules(self._line(rows, outer, effort), effort):
            point = [*(x[rule.rows, None] for x in outer), rule.y]
            error, values = rule.error, None
            if statistic and len(point) == len(self.axes):
                values = statistic(np.broadcast_arrays(*self._columns(point)[0]))
            elif statistic:
                inner = self._integrate(*_flatten(rows[rule.rows], point), effort, statistic)
                values = inner.means.reshape(-1, *rule.y.shape)
                errors = np.minimum(inner.error, 1).reshape(1, *rule.y.shape)
                error = error + _average(rule.log_mass, error, errors).means[0]
            parts.append((rule.rows, _average(rule.log_mass, error, values)))
        return _gather(parts)

    def _line(self, rows: Ints, outer: list[Floats], effort: Effort) -> Line:
        def log_density(some: Ints, y: Floats) -> Floats:
            point = [*(x[some, None] for x in outer), y]
            if len(point) < len(self.axes):
                inner = self._integrate(*_flatten(rows[some], point), effort, None)
                return inner.log_mass.reshape(len(some), -1)
            columns, log_jacobian = self._columns(point)
            return self.log(rows[some], columns) + log_jacobian

        axis = self.axes[len(outer)]
        lo, hi = self.limits(axis)
        return Line(log_density, lo[rows], hi[rows], axis.discrete)

    def _columns(self, point: list[Floats]) -> tuple[list[Floats], Any]:
        """Return the columns of y at a point, and the log-Jacobian of that change of variables."""
        if self.supports[0].kind != "simplex":
            return point, 0.0
        columns, stick, log_jacobian = [], np.ones((1, 1)), np.zeros((1, 1))
        for share in point:
            columns.append(stick * share)
            log_jacobian = log_jacobian + np.log(stick)
            stick = stick * (1 - share)
        return [*columns, stick], log_jacobian


def _flatten(rows: Ints, point: list[Floats]) -> tuple[Ints, list[Floats]]:
    """Make each node of each row a row of its own."""
    repeated, *values = (a.ravel() for a in np.broadcast_arrays(rows[:, None], *point))
    return repeated, values


def _average(log_mass: Floats, error: Floats, values: Floats | None) -> Integral:
    total = log_sum(log_mass)
    if values is None:
        return Integral(total, error, np.empty((0, len(total))))
    chances = np.exp(log_mass - log_mass.max(axis=1, keepdims=True))
    sums = np.einsum("rk,grk->gr", chances, np.nan_to_num(values))
    return Integral(total, error, sums / chances.sum(axis=1))


def _gather(parts: list[tuple[Ints, Integral]]) -> Integral:
    order = np.argsort(np.concatenate([rows for rows, _ in parts]))
    fields = zip(*(integral for _, integral in parts), strict=True)
    return Integral(*(np.concatenate(field, axis=-1)[..., order] for field in fields))
