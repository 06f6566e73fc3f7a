"""The range of a sympy expression over a box, by interval arithmetic."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp
from mpmath import libmp
from sympy.core.logic import fuzzy_and

from l20dsl.compiler.bounds.intervals import (
    BITS,
    DOMAINS,
    FUNCTIONS,
    Interval,
    arithmetic,
    holds_integer,
    hull,
)
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.spelling import product, total
from l20dsl.language.declaration import Declaration, Shape

_NUMBERS = {sp.pi: "pi", sp.E: "e", sp.EulerGamma: "euler"}


class Undefined(ArithmeticError):
    """No enclosure was found for `part`. If `certain`, it has no real value anywhere in the box."""

    def __init__(self, part: sp.Basic, certain: bool = False) -> None:
        super().__init__(part, certain)
        self.part, self.certain = part, certain

    @property
    def condition(self) -> str | None:
        """The inequality under which `part` has a value, as a `domain=` would state it."""
        if self.part.func not in DOMAINS:
            return None
        (least, most), x = DOMAINS[self.part.func], self.part.args[0]
        if most < math.inf:
            return f"{least} < {x} < {most}"
        return f"{-x} < {-least}" if x.could_extract_minus_sign() and x.is_Mul else f"{x} > {least}"


class Enclosure:
    """Encloses the range of expressions over one box.

    `values` gives each symbol a number, a pair of ends or an interval. In an any-length family,
    `components` gives one symbol a list of these, which `total` and `product` run over.
    """

    def __init__(
        self,
        values: Mapping[sp.Symbol, Any],
        components: tuple[sp.Symbol, Sequence[Any]] | None = None,
        bits: int = BITS,
    ) -> None:
        self.iv = arithmetic(bits)
        self._values = {symbol: self.iv.mpf(value) for symbol, value in values.items()}
        self._symbol = components[0] if components else None
        self._components = [self.iv.mpf(x) for x in components[1]] if components else []
        self._known: dict[tuple[sp.Basic, int], Interval] = {}

    def __call__(self, expression: sp.Basic, component: int = 0) -> Interval:
        """Return an interval that holds every value of `expression`, or raise `Undefined`."""
        key = expression, 0 if isinstance(expression, total | product) else component
        if key not in self._known:
            self._known[key] = self._enclose(expression, component)
        return self._known[key]

    def holds(self, relation: sp.Basic, component: int = 0) -> bool | None:
        """Return whether a relation holds on the whole box, on none of it, or None if unsure."""
        if isinstance(relation, sp.And):
            return fuzzy_and(self.holds(part, component) for part in relation.args)
        if not isinstance(relation, sp.Rel):
            return True if relation is sp.true else None
        gap = self(relation.lhs, component) - self(relation.rhs, component)
        signs = [s for s, can in ((-1, gap.a < 0), (0, 0 in gap), (1, gap.b > 0)) if can]
        verdicts = {bool(relation.func(sign, 0)) for sign in signs}
        return verdicts.pop() if len(verdicts) == 1 else None

    def _enclose(self, e: Any, j: int) -> Interval:
        iv = self.iv
        if e.is_Symbol:
            return self._components[j] if e == self._symbol else self._values[e]
        if e.is_Rational:
            return iv.mpf(e.p) / e.q
        if e.is_Float:
            return iv.make_mpf((e._mpf_, e._mpf_))
        if e in _NUMBERS:
            return +getattr(iv, _NUMBERS[e])
        if isinstance(e, total | product):
            terms = [self(e.args[0], k) for k in range(len(self._components))]
            return sum(terms) if isinstance(e, total) else math.prod(terms)
        if isinstance(e, sp.Piecewise):
            return self._cases(e, j)
        if e.is_Add or e.is_Mul:
            first, *rest = (self(term, j) for term in e.args)
            return sum(rest, first) if e.is_Add else math.prod(rest, start=first)
        if e.is_Pow and e.exp.is_Integer:
            return self(e.base, j) ** int(e.exp)
        if e.func not in FUNCTIONS:
            raise Undefined(e, certain=e in (sp.I, sp.zoo, sp.nan))
        arguments = [self(argument, j) for argument in e.args]
        if e.func in DOMAINS:
            (least, most), x = DOMAINS[e.func], arguments[0]
            if x.a < least or x.b > most:
                whole_power = e.is_Pow and holds_integer(arguments[1])
                raise Undefined(e, certain=(x.b < least or x.a > most) and not whole_power)
        try:
            return FUNCTIONS[e.func](*arguments)
        except (ArithmeticError, ValueError, libmp.NoConvergence):
            raise Undefined(e) from None

    def _cases(self, cases: sp.Piecewise, j: int) -> Interval:
        possible = []
        for value, condition in cases.args:
            verdict = self.holds(condition, j)
            if verdict is not False:
                possible.append(self(value, j))
            if verdict:
                break
        return hull(*possible)


def enclosure_at(
    declaration: Declaration,
    point: Sequence[Any],
    constants: Sequence[float],
    bits: int = BITS,
    of: str = "theta",
) -> Enclosure:
    """Return the enclosure of a family's expressions at a point or a box of θ or y."""
    parts = formulas(declaration)
    symbols, values = getattr(parts, of), dict(zip(parts.constants, constants, strict=True))
    if declaration.shape is Shape.ANY_LENGTH:
        return Enclosure(values, (symbols[0], point), bits)
    return Enclosure(values | dict(zip(symbols, point, strict=True)), None, bits)
