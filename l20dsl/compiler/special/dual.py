"""Hyper-dual numbers, which carry exact derivatives through a series or a continued fraction."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

from numba import extending

from l20dsl.compiler.special import gamma
from l20dsl.jit import compiled

MOST_TERMS = 200_000
"""A sum that needs more gives NaN."""

_NEGLIGIBLE = 2.0**-56


class Parts(NamedTuple):
    """A value, its derivatives along two directions u and v, and its second derivative along both.

    In compiled code these add, subtract, multiply and divide, with one another and with floats.
    """

    value: float
    u: float
    v: float
    uv: float


Dual = Any
"""`Parts`, whose arithmetic a type checker cannot see."""


def _overload(operation: Any, both: Any, left: Any, right: Any) -> None:
    """Give an operator its meaning where both operands, or only the left or right, are dual."""

    def choose(a: Any, b: Any) -> Any:
        first, second = (getattr(kind, "instance_class", None) is Parts for kind in (a, b))
        return {(True, True): both, (True, False): left, (False, True): right}.get((first, second))

    extending.overload(operation, {"error_model": "numpy"}, strict=False)(choose)


_overload(
    operator.add,
    lambda a, b: Parts(a.value + b.value, a.u + b.u, a.v + b.v, a.uv + b.uv),
    lambda a, b: Parts(a.value + b, a.u, a.v, a.uv),
    lambda a, b: Parts(a + b.value, b.u, b.v, b.uv),
)
_overload(
    operator.sub,
    lambda a, b: Parts(a.value - b.value, a.u - b.u, a.v - b.v, a.uv - b.uv),
    lambda a, b: Parts(a.value - b, a.u, a.v, a.uv),
    lambda a, b: Parts(a - b.value, -b.u, -b.v, -b.uv),
)
_overload(
    operator.mul,
    lambda a, b: Parts(
        a.value * b.value,
        a.u * b.value + a.value * b.u,
        a.v * b.value + a.value * b.v,
        a.uv * b.value + a.u * b.v + a.v * b.u + a.value * b.uv,
    ),
    None,
    lambda a, b: Parts(a * b.value, a * b.u, a * b.v, a * b.uv),
)
_overload(operator.truediv, lambda a, b: a * reciprocal(b), None, None)


@compiled
def variable(x: float, place: float, i: float, j: float) -> Dual:
    """Return the argument at a place, where u runs along argument i and v along argument j."""
    return Parts(x, 1.0 * (place == i), 1.0 * (place == j), 0.0)


@compiled
def constant(x: float) -> Dual:
    """Return a number whose derivatives are 0, or NaN if it is."""
    slope = 0.0 if x == x else x
    return Parts(x, slope, slope, slope)


@compiled
def chain(x: Dual, value: float, slope: float, bend: float) -> Dual:
    """Return f(x), given f, f' and f'' at its value."""
    return Parts(value, slope * x.u, slope * x.v, slope * x.uv + bend * x.u * x.v)


@compiled
def is_negligible(term: Dual, total: Dual) -> bool:
    """Whether a term changes no part of a sum."""
    return not (
        abs(term.value) > _NEGLIGIBLE * abs(total.value)
        or abs(term.u) > _NEGLIGIBLE * abs(total.u)
        or abs(term.v) > _NEGLIGIBLE * abs(total.v)
        or abs(term.uv) > _NEGLIGIBLE * abs(total.uv)
    )


@compiled
def reciprocal(x: Dual) -> Dual:
    """1/x."""
    w = 1.0 / x.value
    u, v = x.u * w, x.v * w
    return Parts(w, -u * w, -v * w, (2.0 * u * v - x.uv * w) * w)


@compiled
def log(x: Dual) -> Dual:
    """log |x|."""
    u, v = x.u / x.value, x.v / x.value
    return Parts(math.log(abs(x.value)), u, v, x.uv / x.value - u * v)


@compiled
def log1p(x: Dual) -> Dual:
    """log(1 + x)."""
    rounded = log(x + 1.0)
    return Parts(math.log1p(x.value), rounded.u, rounded.v, rounded.uv)


@compiled
def exp(x: Dual) -> Dual:
    """eˣ."""
    value = math.exp(x.value)
    return chain(x, value, value, value)


@compiled
def log1mexp(x: Dual) -> Dual:
    """log(1 − eˣ), for x < 0."""
    odds = 1.0 / math.expm1(-x.value)
    return chain(x, -math.log1p(odds), -odds, -odds * (1.0 + odds))


@compiled
def softplus(x: Dual) -> Dual:
    """log(1 + eˣ)."""
    small = math.exp(-abs(x.value))
    slope = (1.0 if x.value > 0.0 else small) / (1.0 + small)
    return chain(x, max(x.value, 0.0) + math.log1p(small), slope, small / (1.0 + small) ** 2)


@compiled
def loggamma(x: Dual) -> Dual:
    """log Γ(x), for x > 0."""
    return chain(x, math.lgamma(x.value), gamma.digamma(x.value), gamma.trigamma(x.value))


@compiled
def stirling(x: Dual) -> Dual:
    """log Γ(x) − (x − ½)·log x + x − ½·log 2π."""
    at = x.value
    return chain(x, gamma.stirling(at), gamma.stirling_slope(at), gamma.stirling_bend(at))
