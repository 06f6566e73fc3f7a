"""Running bounds on rounding error, as further steps of a program.

A bound is first order, absolute, and in units of the arithmetic's precision. Inputs are exact.
"""

from __future__ import annotations

import sympy as sp

from l20dsl.compiler.lowering.steps import Lowering
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.calculus import partial
from l20dsl.compiler.symbolic.components import Largest, Total

# Each arithmetic gives these two their values: its precision, and what underflow can lose in it.
_PRECISION = "precision"
_UNDERFLOW = "underflow"
_FUNCTION_ULPS = 4
# The relative condition number of the primitives whose derivative is never formed.
_CONDITION = 4


class Rounding:
    """Adds to a program the steps that bound the error of its expressions."""

    def __init__(self, lowering: Lowering) -> None:
        self._to = lowering
        self._bounds: dict[sp.Expr, int | None] = {}

    def bound(self, expression: sp.Expr) -> int:
        """Return the value that bounds an expression's error."""
        bound = self._bound(expression)
        return self._to.number(0) if bound is None else bound

    def _bound(self, expression: sp.Expr) -> int | None:
        if expression not in self._bounds:
            self._bounds[expression] = None if self._is_exact(expression) else self._new(expression)
        return self._bounds[expression]

    def _is_exact(self, expression: sp.Expr) -> bool:
        """A shift counts as exact because it cancels, and a routine keeps its own tolerance."""
        if expression.is_Rational:
            return expression.q.bit_count() == 1 and abs(expression.p) < 2**53
        if isinstance(expression, p.held):
            return self._is_exact(expression.args[0])
        if expression.is_Mul and expression.args[0] == -1:
            return self._is_exact(-expression)
        return (
            expression in self._to.inputs
            or expression.is_Symbol
            or expression in (sp.oo, -sp.oo)
            or isinstance(expression, p.Flat | Largest | sp.sign | sp.floor)
            or self._to.call(expression) is not None
        )

    def _new(self, expression: sp.Expr) -> int:
        to = self._to
        if expression.is_Atom:
            return self._size(expression)
        if isinstance(expression, p.choose):
            condition, *branches = expression.args
            return to.step("choose", to.value(condition), *map(self.bound, branches))
        if isinstance(expression, Total):
            (summand,) = expression.args
            return to.step("total", self._add(self._size(summand), self._bound(summand)))
        if expression.is_Add:
            sizes = expression.args if len(expression.args) > 2 else (expression,)
            return self._add(*map(self._size, sizes), *map(self._bound, expression.args))
        if expression.is_Mul or isinstance(expression, p.times):
            return self._product(expression)
        own = to.step("multiply", to.number(_FUNCTION_ULPS), self._size(expression))
        inherited = (self._inherited(expression, i) for i in range(len(expression.args)))
        return self._add(own, to.number(_UNDERFLOW), *inherited)

    def _product(self, product: sp.Expr) -> int:
        to = self._to
        first, *others = sorted(product.args, key=lambda f: not isinstance(f, p.Indicator))
        first = product.args[0] if isinstance(product, p.times) else first
        multiply = "times" if isinstance(first, p.Indicator) or not product.is_Mul else "multiply"
        size, bound = self._size(first), self._bound(first)
        for factor in others if product.is_Mul else product.args[1:]:
            carried = bound if bound is None else to.step(multiply, bound, self._reach(factor))
            error = self._bound(factor)
            brought = error if error is None else to.step(multiply, size, error)
            size = to.step(multiply, size, self._size(factor))
            bound = self._add(size, carried, brought)
        return self._add(bound, to.number(_UNDERFLOW))

    def _inherited(self, function: sp.Expr, index: int) -> int | None:
        """Bound what the error in one argument does to a function."""
        to, argument = self._to, function.args[index]
        if (error := self._bound(argument)) is None:
            return None
        if function.is_Pow and index == 0 and function.exp.is_Integer and function.exp > 1:
            reach = to.step("power", self._reach(argument), to.number(function.exp - 1))
            slope = to.step("multiply", to.number(function.exp), reach)
        elif (exact := partial(function, index)) is not None:
            slope = self._size(exact)
        else:
            slope = self._size(_CONDITION * function / (1 + abs(argument)))
        inherited = to.step("multiply", slope, error)
        if isinstance(function, p.odds) or (function.is_Pow and not function.exp.is_positive):
            # First order says nothing once the error could carry the argument to the pole.
            slack = to.step("multiply", to.number(_PRECISION), error)
            clear = to.step("at_least", self._size(argument), self._add(slack, slack))
            return inherited if index else to.step("choose", clear, inherited, to.number("inf"))
        return inherited

    def _reach(self, expression: sp.Expr) -> int:
        """Bound the true size, so that a product of two cancelled values is not taken for 0."""
        if (error := self._bound(expression)) is None:
            return self._size(expression)
        slack = self._to.step("multiply", self._to.number(_PRECISION), error)
        return self._add(self._size(expression), slack)

    def _size(self, expression: sp.Expr) -> int:
        if expression.is_Rational:
            return self._to.number(abs(expression))
        value = self._to.value(expression)
        return value if isinstance(expression, sp.exp) else self._to.step("abs", value)

    def _add(self, *bounds: int | None) -> int:
        return self._to.fold("add", (bound for bound in bounds if bound is not None))
