"""The functions that stable rewriting produces.

Each is accurate over its whole range, and its derivative is given in a form that does not cancel.
A class's name is the name of the operation that computes it in `l20dsl.kernels`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import sympy as sp

from l20dsl.errors import DeclarationError


class Primitive(sp.Function):
    """A real function. `bend` is +1 if it is convex and −1 if it is concave."""

    is_real = True
    bend: ClassVar[int] = 0

    def slope(self, *arguments: sp.Expr) -> sp.Expr | None:
        """Return the derivative in the last argument, or None if φ'' never needs it."""
        return None

    def partial(self, index: int) -> sp.Expr | None:
        """Return the derivative in one argument, or None if it is not known."""
        return self.slope(*self.args) if index == len(self.args) - 1 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        partial = self.partial(argindex - 1)
        if partial is None:
            raise DeclarationError(f"the derivative of {self} is not covered")
        return partial


class Flat(Primitive):
    """A function that is differentiated as if it were a constant."""

    def partial(self, index: int) -> sp.Expr:
        return sp.S.Zero


class expm1(Primitive):
    """eˣ − 1."""

    bend = 1

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return sp.exp(*x)

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive

    def _eval_is_negative(self) -> bool | None:
        return self.args[0].is_negative


class log1p(Primitive):
    """log(1 + x)."""

    bend = -1

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return 1 / (1 + x[0])

    def _eval_is_positive(self) -> bool | None:
        return self.args[0].is_positive


class log_abs(Primitive):
    """log |x|."""

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return 1 / x[0]


class softplus(Primitive):
    """log(1 + eˣ)."""

    is_positive = True
    bend = 1

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return sigmoid(*x)


class sigmoid(Primitive):
    """1/(1 + e⁻ˣ)."""

    is_positive = True

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return self * sigmoid(-x[0])


class log1mexp(Primitive):
    """log(1 − eˣ), for x < 0."""

    is_negative = True
    bend = -1

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return -odds(*x)


class odds(Primitive):
    """eˣ/(1 − eˣ), for x < 0."""

    is_positive = True

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return self * (1 + self)


class log_exprel(Primitive):
    """log((eˣ − 1)/x)."""

    bend = 1

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return exprel_slope(*x)


class exprel_slope(Primitive):
    """1/(1 − e⁻ˣ) − 1/x."""

    is_positive = True

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return exprel_bend(*x)


class exprel_bend(Primitive):
    """1/x² − 1/(2·sinh(x/2))²."""

    is_positive = True


class log_gumbel(Primitive):
    """log(1 − exp(−eˣ))."""

    is_negative = True
    bend = -1

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return gumbel_slope(*x)


class gumbel_slope(Primitive):
    """eˣ/(exp(eˣ) − 1)."""

    is_positive = True

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return -self * sp.exp(*x) * exprel_slope(sp.exp(*x))


class ndtr(Primitive):
    """Φ(x), the standard normal distribution function."""

    is_positive = True

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return sp.exp(-(x[0] ** 2) / 2) / sp.sqrt(2 * sp.pi)


class log_ndtr(Primitive):
    """log Φ(x)."""

    is_negative = True
    bend = -1

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return mills(*x)


class mills(Primitive):
    """Φ'(x)/Φ(x)."""

    is_positive = True

    def slope(self, *x: sp.Expr) -> sp.Expr:
        return -self * (x[0] + self)


class stirling(Primitive):
    """log Γ(x) − (x − ½)·log x + x − ½·log 2π."""


class log_hyp0f1(Primitive):
    """log ₀F₁(; b; s). Unlike log Iᵥ(x), it is smooth in s = x²/4, with b = ν + 1."""

    def slope(self, *arguments: sp.Expr) -> sp.Expr:
        return hyp0f1_slope(*arguments)


class hyp0f1_slope(Primitive):
    """₀F₁(; b + 1; s)/(b·₀F₁(; b; s))."""

    is_positive = True

    def slope(self, *arguments: sp.Expr) -> sp.Expr:
        b, s = arguments
        return self * (hyp0f1_slope(b + 1, s) - self)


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
