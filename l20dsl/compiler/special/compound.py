"""The operations that are built on exp and log."""

from __future__ import annotations

import math

from l20dsl.compiler.special.elementary import exp, expm1, log, log1p, polynomial, where
from l20dsl.compiler.special.gamma import BERNOULLI
from l20dsl.jit import inlined

# log((eˣ − 1)/x) = x/2 + Σ B₂ₖ·x²ᵏ/(2k·(2k)!), which is used where |x| is below the radius.
_EXPREL_RADIUS = 0.5
_EXPREL = tuple(b / (2 * k * math.factorial(2 * k)) for k, b in enumerate(BERNOULLI, start=1))
_EXPREL_SLOPE = tuple(2 * k * c for k, c in enumerate(_EXPREL, start=1))
_EXPREL_BEND = tuple((2 * k - 1) * c for k, c in enumerate(_EXPREL_SLOPE, start=1))


@inlined
def finite_or_zero(x: float) -> float:
    """x if it is finite, and otherwise 0."""
    return where(abs(x) < math.inf, x, 0.0)


@inlined
def maximum(a: float, b: float) -> float:
    """The larger of a and b."""
    return where(a > b, a, b)


@inlined
def times(a: float, b: float) -> float:
    """a·b, but 0 if a is 0."""
    return where(a == 0.0, 0.0, a * b)


@inlined
def softplus(x: float) -> float:
    """log(1 + eˣ)."""
    return where(x > 0.0, x, 0.0) + log1p(exp(-abs(x)))


@inlined
def sigmoid(x: float) -> float:
    """1/(1 + e⁻ˣ). It shares its exponential and its division with sigmoid(−x) once inlined."""
    small = exp(-abs(x))
    return where(x > 0.0, 1.0, small) * (1.0 / (1.0 + small))


@inlined
def odds(x: float) -> float:
    """eˣ/(1 − eˣ), for x < 0."""
    return -exp(x) / expm1(x)


@inlined
def log1mexp(x: float) -> float:
    """log(1 − eˣ) = −log(1 + odds), for x < 0."""
    return where(x < 0.0, -log1p(odds(x)), where(x == 0.0, -math.inf, math.nan))


@inlined
def log_exprel(x: float) -> float:
    """log((eˣ − 1)/x)."""
    size = abs(x)
    far = where(x > 0.0, x, 0.0) + log(-expm1(-size) / size)
    return where(size < _EXPREL_RADIUS, 0.5 * x + x * x * polynomial(x * x, _EXPREL), far)


@inlined
def exprel_slope(x: float) -> float:
    """1/(1 − e⁻ˣ) − 1/x."""
    size = abs(x)
    lower = 1.0 / size - odds(-size)
    far = where(x > 0.0, 1.0 - lower, lower)
    return where(size < _EXPREL_RADIUS, 0.5 + x * polynomial(x * x, _EXPREL_SLOPE), far)


@inlined
def exprel_bend(x: float) -> float:
    """1/x² − eˣ/(eˣ − 1)²."""
    size = abs(x)
    inverse, ratio = 1.0 / size, odds(-size)
    far = inverse * inverse - ratio * (1.0 + ratio)
    return where(size < _EXPREL_RADIUS, polynomial(x * x, _EXPREL_BEND), far)


@inlined
def log_gumbel(x: float) -> float:
    """log(1 − exp(−eˣ))."""
    return where(x < -40.0, x, log1mexp(-exp(x)))


@inlined
def gumbel_slope(x: float) -> float:
    """eˣ/(exp(eˣ) − 1)."""
    rate = exp(x)
    return where(x < -40.0, 1.0, times(odds(-rate), rate))
