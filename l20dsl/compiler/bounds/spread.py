"""How widely the statistic T can vary over the support."""

from __future__ import annotations

import math
from collections.abc import Sequence

import sympy as sp

from l20dsl.compiler.bounds.enclosure import Enclosure, Undefined
from l20dsl.compiler.bounds.intervals import Interval, arithmetic, hull, upper
from l20dsl.compiler.bounds.suprema import Curve
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.spelling import product, total
from l20dsl.language.declaration import Declaration, Shape

_FEW_VALUES = 64


def squared_diameter(
    declaration: Declaration, constants: Sequence[float], length: int | None
) -> float:
    """Return a proven bound on ‖T(y) − T(y′)‖² over the support, or inf.

    An any-length family has `length` components, or any number if that is None.
    """
    parts = formulas(declaration)
    values = dict(zip(parts.constants, constants, strict=True))
    named = dict(zip(declaration.constant_names, constants, strict=True))
    points = ((*s.limits(named), *s.atoms) for s in declaration.supports)
    ends = {y: (min(x), max(x)) for y, x in zip(parts.y, points, strict=True)}
    discrete = {y for y, s in zip(parts.y, declaration.supports, strict=True) if s.discrete}
    first = declaration.supports[0]
    if first.kind == "circle" and len(ends) == 1:
        ends = {parts.y[0]: (-math.nextafter(math.pi, 4), math.nextafter(math.pi, 4))}

    def extent(T: sp.Expr) -> Interval:
        """Enclose the values of an expression in y."""
        variables = [y for y in parts.y if T.has(y)]
        y = variables[0] if variables else parts.y[0]
        lo, hi = ends[y]
        try:
            if len(variables) == 1 and y in discrete and hi - lo < _FEW_VALUES:
                each = range(int(lo), int(hi) + 1)
                return hull(*(Enclosure({**values, y: point})(T) for point in each))
            plain = Enclosure({**values, **ends})(T)
        except Undefined:
            plain = arithmetic().mpf([-math.inf, math.inf])
        if len(variables) != 1 or upper(abs(plain)) < math.inf:
            return plain
        most = Curve(T, y, values).supremum(lo, hi)
        least = -Curve(-T, y, values).supremum(lo, hi) if most < math.inf else -math.inf
        return arithmetic().mpf([least, most])

    if any(T.has(total, product) for T in parts.T):
        return math.inf
    squares = sum((x.b - x.a) ** 2 for x in map(extent, parts.T))
    if declaration.shape is Shape.ANY_LENGTH:
        # The farthest pair of rows that sum to one are two corners, which differ in two places.
        linear = parts.T[0].diff(parts.y[0], 2) == 0
        if first.kind == "sphere" and linear:  # the farthest pair are opposite ends of an axis
            return upper(squares)
        corners = first.kind == "classes" or (first.kind == "simplex" and linear)
        return upper(2 * squares) if corners else upper(length * squares) if length else math.inf
    if first.kind == "circle" and len(parts.T) > 1:
        # T lies in a ball about zero, which can be far smaller than the box around it.
        radius = sp.Add(*(T**2 for T in parts.T))
        radius = radius.xreplace({s**2: 1 - sp.cos(s.args[0]) ** 2 for s in radius.atoms(sp.sin)})
        return min(upper(squares), upper(4 * extent(radius)))
    return upper(squares)
