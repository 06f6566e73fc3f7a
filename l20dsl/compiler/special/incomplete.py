"""The logarithms of the regularised incomplete gamma and beta functions, and their derivatives.

Each takes the places i and j of two arguments first, and returns (f, ∂ᵢf, ∂ⱼf, ∂ᵢ∂ⱼf). The tail
that is not near 1 is summed, and the other follows from it. x enters by its log or its logit, so
that neither x nor 1 − x is ever rounded to 0.
"""

from __future__ import annotations

import math

import numpy as np

from l20dsl.compiler.special import dual
from l20dsl.compiler.special.dual import MOST_TERMS, Dual, constant, variable
from l20dsl.jit import compiled

_LOG_2PI = math.log(2 * math.pi)
_LARGEST_LOG = 709.0
# From here, the leading terms of log Γ are cancelled by hand.
_LARGE = 10.0
# From here a series near x = a takes hundreds of terms, and a fixed rule is quicker.
_HUGE = 1000.0
_DEPTH = 50.0


def _gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rule on (0, 1), by Golub and Welsch's method: numpy.polynomial is slow to import."""
    k = np.arange(1, count)
    nodes, vectors = np.linalg.eigh(np.diag(k / np.sqrt(4 * k * k - 1), -1))
    return (1 + nodes) / 2, vectors[0] ** 2


_NODES, _WEIGHTS = _gauss_legendre(36)


@compiled
def log_gammainc(i: float, j: float, a: float, t: float) -> Dual:
    """log P(a, eᵗ)."""
    return _gamma_tail(variable(a, 0.0, i, j), variable(t, 1.0, i, j), 0.0)


@compiled
def log_gammaincc(i: float, j: float, a: float, t: float) -> Dual:
    """log Q(a, eᵗ), where Q = 1 − P."""
    return _gamma_tail(variable(a, 0.0, i, j), variable(t, 1.0, i, j), 1.0)


@compiled
def log_betainc(i: float, j: float, a: float, b: float, z: float) -> Dual:
    """log Iₓ(a, b), where z = log(x/(1 − x))."""
    if not (a >= 0.0 and b >= 0.0 and z == z):
        return constant(math.nan)
    if a == 0.0 or b == 0.0 or math.isinf(z):
        return constant(0.0 if a == 0.0 or z == math.inf else -math.inf)
    p, q, logit = variable(a, 0.0, i, j), variable(b, 1.0, i, j), variable(z, 2.0, i, j)
    swap = z > math.log((a + 1.0) / (b + 1.0))
    if swap:
        p, q, logit = q, p, 0.0 - logit
    tail = _lower_beta(p, q, logit)
    return dual.log1mexp(tail) if swap else tail


@compiled
def _gamma_tail(a: Dual, t: Dual, upper: float) -> Dual:
    if not (a.value >= 0.0 and t.value == t.value):
        return constant(math.nan)
    whole = a.value == 0.0 or t.value > _LARGEST_LOG
    if whole or t.value == -math.inf:
        return constant(-math.inf if whole == (upper == 1.0) else 0.0)
    x = dual.exp(t)
    # log(xᵃ·e⁻ˣ/Γ(a + 1))
    w = t - dual.log(a)
    if a.value < _LARGE or abs(w.value) > 1.0:
        scale = a * t - x - dual.loggamma(a + 1.0)
    else:
        excess = math.expm1(w.value)
        deviance = a * dual.chain(w, excess - w.value, excess, excess + 1.0)
        scale = 0.0 - deviance - 0.5 * (dual.log(a) + _LOG_2PI) - dual.stirling(a)
    beyond = x.value > a.value + 1.0
    if a.value > _HUGE and abs(w.value) < 0.5:
        tail = scale + _log_gamma_integral(a, x, 1.0 if beyond else -1.0)
    else:
        tail = scale + (_log_gamma_fraction(a, x) if beyond else _log_gamma_series(a, x))
    return tail if beyond == (upper == 1.0) else dual.log1mexp(tail)


@compiled
def _log_gamma_integral(a: Dual, x: Dual, side: float) -> Dual:
    """log(a·∫exp(a·s − x·(eˢ − 1))ds) over the s of one sign, which is nearly a normal tail."""
    gap, total = a - x, constant(0.0)
    reach = 2.0 * _DEPTH / (abs(gap.value) + math.sqrt(gap.value**2 + 2.0 * _DEPTH * x.value))
    for k in range(len(_NODES)):
        s = side * reach * _NODES[k]
        total = total + _WEIGHTS[k] * dual.exp(s * gap - (math.expm1(s) - s) * x)
    return dual.log(reach * total) + dual.log(a)


@compiled
def _log_gamma_series(a: Dual, x: Dual) -> Dual:
    """log Σₙ xⁿ/((a + 1)…(a + n))."""
    term, total = constant(1.0), constant(0.0)
    for n in range(1, MOST_TERMS):
        term = term * x / (a + float(n))
        total = total + term
        if dual.is_negligible(term, total):
            return dual.log1p(total)
    return constant(math.nan)


@compiled
def _log_gamma_fraction(a: Dual, x: Dual) -> Dual:
    """log(a/(x + 1 − a + 1·(a − 1)/(x + 3 − a + 2·(a − 2)/…))), by Steed's method."""
    first = x - a + 1.0
    ratio, term, total = dual.reciprocal(first), constant(1.0), constant(1.0)
    for k in range(1, MOST_TERMS):
        n = float(k)
        carried = n * (a - n) * ratio
        ratio = dual.reciprocal(first + 2.0 * n + carried)
        term = 0.0 - carried * ratio * term
        total = total + term
        if dual.is_negligible(term, total):
            return dual.log(total) + dual.log(a) - dual.log(first)
    return constant(math.nan)


@compiled
def _lower_beta(a: Dual, b: Dual, z: Dual) -> Dual:
    """log Iₓ(a, b) for x < (a + 1)/(a + b + 2), by Didonato and Morris's continued fraction."""
    log_x, log_y = 0.0 - dual.softplus(0.0 - z), 0.0 - dual.softplus(z)
    x, both = dual.exp(log_x), a + b
    gap = a * dual.exp(log_y) - b * x
    # log(xᵃ·yᵇ/B(a, b)), by Stirling's formula
    scale = _tilt(a, b, log_x, 0.0 - gap) + _tilt(b, a, log_y, gap)
    scale = scale + 0.5 * (dual.log(a) + dual.log(b) - dual.log(both) - _LOG_2PI)
    scale = scale + (dual.stirling(both) - dual.stirling(a) - dual.stirling(b))
    first = a * (gap + 1.0) / (a + 1.0)
    ratio, term, total = dual.reciprocal(first), constant(1.0), constant(1.0)
    for k in range(1, MOST_TERMS):
        n = float(k)
        step = x / (a + (2.0 * n - 1.0))
        lead = n * (b - n) * step
        carried = (a + (n - 1.0)) * (both + (n - 1.0)) * lead * step * ratio
        rest = (a + n) * (gap + 1.0 + n * (2.0 - x)) / (a + (2.0 * n + 1.0))
        ratio = dual.reciprocal(n + lead + rest + carried)
        term = 0.0 - carried * ratio * term
        total = total + term
        if dual.is_negligible(term, total):
            return scale + dual.log(total) - dual.log(first)
    return constant(math.nan)


@compiled
def _tilt(a: Dual, b: Dual, log_x: Dual, excess: Dual) -> Dual:
    """a·log(x/x₀), where x₀ = a/(a + b) and `excess` = (a + b)·(x − x₀)."""
    if abs(excess.value) < 0.5 * a.value:
        return a * dual.log1p(excess / a)
    return a * (log_x + dual.log1p(b / a))
