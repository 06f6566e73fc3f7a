"""The normal distribution function Φ, its logarithm and Φ'/Φ, without branches.

All come from R(x) = Φ(−x)/Φ'(x) on x ≥ 0. The product (x + 4)·R(x) is smooth up to x = ∞ in
t = (x − 4)/(x + 4), so one polynomial covers it.
"""

from __future__ import annotations

import math

import numpy as np

from l20dsl.compiler.special.elementary import exp, log, log1p, polynomial, where
from l20dsl.jit import inlined

_CENTRE = 4.0
_DEGREE = 23
_LOG_SQRT_2PI = math.log(2 * math.pi) / 2


def _slow_ratio(x: float) -> float:
    """R(x), by Laplace's continued fraction where erfc·exp would lose digits."""
    if x < 2:
        return math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) * math.sqrt(math.pi / 2)
    denominator = x
    for k in range(120, 0, -1):
        denominator = x + k / denominator
    return 1 / denominator


def _interpolant() -> tuple[float, ...]:
    t = np.cos(np.pi * (np.arange(_DEGREE + 1) + 0.5) / (_DEGREE + 1))
    values = [(x + _CENTRE) * _slow_ratio(x) for x in (_CENTRE * (1 + t) / (1 - t)).tolist()]
    return tuple(np.linalg.solve(np.vander(t, increasing=True), values).tolist())


_RATIO = _interpolant()


@inlined
def _ratio(x: float) -> float:
    """R(|x|)."""
    w = 1.0 / (abs(x) + _CENTRE)
    return w * polynomial(1.0 - 2.0 * _CENTRE * w, _RATIO)


@inlined
def _density(x: float) -> float:
    return exp(-0.5 * abs(x) * abs(x) - _LOG_SQRT_2PI)


@inlined
def ndtr(x: float) -> float:
    """Φ(x)."""
    tail = _density(x) * _ratio(x)
    return where(x > 0.0, 1.0 - tail, tail)


@inlined
def mills(x: float) -> float:
    """Φ'(x)/Φ(x)."""
    return where(x > 0.0, _density(x) / (1.0 - _density(x) * _ratio(x)), 1.0 / _ratio(x))


@inlined
def log_ndtr(x: float) -> float:
    """log Φ(x)."""
    lower = log(_ratio(x)) - 0.5 * x * x - _LOG_SQRT_2PI
    return where(x > 0.0, log1p(-_density(x) * _ratio(x)), lower)
