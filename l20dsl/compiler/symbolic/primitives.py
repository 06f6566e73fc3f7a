"""sympy's classes for the operations of a program.

A class's name is that of its operation. One that is not written out here, such as `softplus`, is
made from its record in `l20dsl.compiler.operations` when it is first asked for.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import sympy as sp

from l20dsl.compiler.operations import INTERNAL, Operation
from l20dsl.compiler.symbolic.components import Total
from l20dsl.errors import DeclarationError


class Primitive(sp.Function):
    """A real function. `bend` is +1 if it is convex and −1 if it is concave."""

    is_real = True
    bend: ClassVar[int] = 0
    record: ClassVar[Operation] = Operation("")

    def partial(self, index: int) -> sp.Expr | None:
        """Return the derivative in one argument, or None if it is not known."""
        slope = self.record.slope
        return slope(LIBRARY, *self.args) if slope and index == len(self.args) - 1 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        partial = self.partial(argindex - 1)
        if partial is None:
            raise DeclarationError(f"the derivative of {self} is not covered")
        return partial


class Flat(Primitive):
    """A function that is differentiated as if it were a constant."""

    def partial(self, index: int) -> sp.Expr:
        return sp.S.Zero


class Differentiated(Primitive):
    """The derivative, in the arguments at `places`, of an operation that finds its own."""

    places: ClassVar[tuple[int, ...]] = ()

    def partial(self, index: int) -> sp.Expr | None:
        if len(self.places) == 2:
            return None
        return _made(self.record.name, *sorted((*self.places, index)))(*self.args)


class _ThroughZero(Primitive):
    """A function with the sign of its argument."""

    @classmethod
    def eval(cls, x: sp.Expr) -> sp.Expr | None:
        return x if x == 0 else None

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive

    def _eval_is_negative(self) -> bool | None:
        return self.args[0].is_negative


class expm1(_ThroughZero):
    """eˣ − 1."""

    bend = 1

    def partial(self, index: int) -> sp.Expr:
        return sp.exp(self.args[0])


class log1p(_ThroughZero):
    """log(1 + x)."""

    bend = -1

    def partial(self, index: int) -> sp.Expr:
        return 1 / (1 + self.args[0])


class ndtr(Primitive):
    """Φ(x), the standard normal distribution function."""

    is_positive = True

    def partial(self, index: int) -> sp.Expr:
        return sp.exp(-(self.args[0] ** 2) / 2) / sp.sqrt(2 * sp.pi)


class times(Primitive):
    """a·b, but 0 wherever a is 0, even if b is not finite."""

    def partial(self, index: int) -> sp.Expr:
        return self.args[1 - index]


class choose(Primitive):
    """a where a condition is 1, and b where it is 0. The other need not be finite."""

    @classmethod
    def eval(cls, condition: sp.Expr, a: sp.Expr, b: sp.Expr) -> sp.Expr | None:
        if a == b or condition.is_Number:
            return b if condition == 0 else a
        return None

    def mapped(self, function: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
        """Apply a function to each branch."""
        return choose(self.args[0], *map(function, self.args[1:]))

    def _eval_derivative(self, x: sp.Symbol) -> sp.Expr:
        return self.mapped(lambda branch: branch.diff(x))

    def _eval_is_positive(self) -> bool | None:
        return all(branch.is_positive for branch in self.args[1:]) or None

    def _eval_is_negative(self) -> bool | None:
        return all(branch.is_negative for branch in self.args[1:]) or None

    def _eval_is_nonnegative(self) -> bool | None:
        return all(branch.is_nonnegative for branch in self.args[1:]) or None


class held(Flat):
    """x itself, kept whole so that sympy does not turn exp(η − log y) back into exp(η)/y."""


class finite_or_zero(Primitive):
    """x where it is finite, and 0 elsewhere."""


class maximum(Primitive):
    """The larger of a and b."""

    def partial(self, index: int) -> sp.Expr:
        a, b = self.args
        return at_least(b, a) if index else greater(a, b)


class peak(Flat):
    """The largest argument, used as a shift that cancels out of a log of a sum."""


class Indicator(Flat):
    """1 where a comparison of a with b holds, and 0 elsewhere."""

    is_nonnegative = True


class greater(Indicator):
    """a > b."""


class at_least(Indicator):
    """a ≥ b."""


class equal(Indicator):
    """a = b."""


def __getattr__(name: str) -> Any:
    if name not in INTERNAL:
        raise AttributeError(name)
    return globals().setdefault(name, _made(name))


@cache
def _made(name: str, *places: int) -> Any:
    record = INTERNAL[name]
    parent = Differentiated if record.dual else Flat if record.flat else Primitive
    facts: dict[str, Any] = {"record": record, "places": places, "__module__": __name__}
    if not places:
        facts["bend"] = record.bend
        facts |= {1: {"is_positive": True}, -1: {"is_negative": True}}.get(record.sign, {})
    return sp.FunctionClass(name + "".join(f"_d{place + 1}" for place in places), (parent,), facts)


class _SymbolicFunctions:
    """What a record's symbolic rules may call: the primitives, `Total`, and sympy's functions."""

    Total = Total

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.modules[__name__], name, None) or getattr(sp, name)


LIBRARY = _SymbolicFunctions()
