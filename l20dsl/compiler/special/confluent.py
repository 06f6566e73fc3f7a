"""The logarithms of Bessel's Kᵥ, Wright's function and Kummer's ₁F₁, and their derivatives.

Each takes the places i and j of two arguments first, and returns (f, ∂ᵢf, ∂ⱼf, ∂ᵢ∂ⱼf).
"""

from __future__ import annotations

import math

from l20dsl.compiler.special import dual
from l20dsl.compiler.special.dual import MOST_TERMS, Dual, constant, variable
from l20dsl.jit import compiled

# A term this far below the largest, in logs, is negligible.
_DEPTH = 45.0
_NEWTON_STEPS = 12
# Past this, rounding hides the differences between terms, and Laplace's approximation is as good.
_FARTHEST_PEAK = 1e10
_RESCALE = 2.0**400
# A sum that is this much smaller than its largest term has too few digits left.
_MOST_CANCELLATION = 1e4


@compiled
def log_besselk(i: float, j: float, order: float, t: float) -> Dual:
    """log Kᵥ(x) at x = eᵗ, from Kᵥ(x) = ½∫exp(νs − x·cosh s)ds by the trapezoidal rule.

    The nodes are centred on the peak, where x·sinh s = ν and x·cosh s = r.
    """
    x, nu = math.exp(t), abs(order)
    if x == math.inf or t == -math.inf:
        return constant(-math.copysign(math.inf, t))
    v = math.copysign(1.0, order) * variable(order, 0.0, i, j)
    stretch, r = dual.exp(variable(t, 1.0, i, j) - t), math.hypot(x, nu)
    step, slack = 1.0 / math.sqrt(25.0 + 3.0 * r), x * (x / (r + nu))
    total = constant(1.0)
    for side in step, -step:
        for k in range(1, MOST_TERMS):
            s = k * side
            fall = 2.0 * slack * math.sinh(0.5 * s) ** 2 + nu * math.expm1(s)
            height = s * v - fall * stretch
            if height.value < -_DEPTH:
                break
            total = total + dual.exp(height)
    peak = math.asinh(nu / x) if nu < x else math.log(nu + r) - t
    return peak * v - r * stretch + dual.log(0.5 * step * total)


@compiled
def log_wright_bessel(i: float, j: float, a: float, b: float, t: float) -> Dual:
    """log Σₖ xᵏ/(k!·Γ(a·k + b)) at x = eᵗ, for a > 0 and b ≥ 0, summed outwards from its peak.

    Where the terms are smooth in k, a few to each standard deviation stand for them all.
    """
    if not (a > 0.0 and b >= 0.0 and t < math.inf):
        return constant(math.nan)
    p, q, log_x = variable(a, 0.0, i, j), variable(b, 1.0, i, j), variable(t, 2.0, i, j)
    if t == -math.inf:
        return 0.0 - dual.loggamma(q) if b > 0.0 else constant(-math.inf)
    # Newton's method, from above, for the log of the k at which log k + a·log(a·k + b) = t.
    s = (t - a * math.log(a)) / (1.0 + a)
    for _ in range(_NEWTON_STEPS if b > 0.0 else 0):
        part = a * math.exp(s)
        s -= (s + a * math.log(part + b) - t) / (1.0 + a * part / (part + b))
    peak = math.exp(s) // 1.0
    top, above = _wright_term(peak, p, q, log_x), _wright_term(peak + 1.0, p, q, log_x)
    if not top.value > above.value:
        peak, top = peak + 1.0, above
    spread = math.sqrt(peak / (1.0 + a))
    if peak > _FARTHEST_PEAK:
        return top + math.log(math.sqrt(2.0 * math.pi) * spread)
    stride, rest = max(1.0, 0.4 * spread // 1.0), constant(0.0)
    for side in stride, -stride:
        for n in range(1, MOST_TERMS):
            height = _wright_term(max(peak + n * side, 0.0), p, q, log_x) - top
            if peak + n * side < 0.0 or not height.value > -_DEPTH:
                break
            rest = rest + dual.exp(height)
    return top + dual.log1p(rest) + math.log(stride)


@compiled
def _wright_term(k: float, a: Dual, b: Dual, t: Dual) -> Dual:
    return k * t - dual.loggamma(k * a + b) - math.lgamma(k + 1.0)


@compiled
def log_hyp1f1(i: float, j: float, a: float, b: float, x: float) -> Dual:
    """log |₁F₁(a; b; x)|. It is NaN where the series cancels."""
    return _kummer(variable(a, 0.0, i, j), variable(b, 1.0, i, j), variable(x, 2.0, i, j))[0]


@compiled
def hyp1f1_sign(a: float, b: float, x: float) -> float:
    """The sign of ₁F₁(a; b; x)."""
    if b > 0.0 and (a if x >= 0.0 else b - a) >= 0.0:
        return 1.0
    return _kummer(constant(a), constant(b), constant(x))[1]


@compiled
def _kummer(a: Dual, b: Dual, x: Dual) -> tuple[Dual, float]:
    """Return the log of the size, and the sign. ₁F₁(a; b; x) is eˣ·₁F₁(b − a; b; −x)."""
    negative, c = x.value < 0.0, b - a
    if negative:
        a, c, x = c, a, 0.0 - x
    far = _asymptotic(a, b, c, x)
    if far.value == far.value:
        return (far if negative else far + x), 1.0
    term, total, largest, scale = constant(1.0), constant(1.0), 1.0, 0.0
    for k in range(MOST_TERMS if x.value - b.value < MOST_TERMS else 0):
        n = float(k)
        ratio = (a + n) * x / ((n + 1.0) * (b + n))
        term = term * ratio
        total, largest = total + term, max(largest, abs(term.value))
        if largest > _RESCALE:
            term, total = (1.0 / _RESCALE) * term, (1.0 / _RESCALE) * total
            largest, scale = largest / _RESCALE, scale + math.log(_RESCALE)
        # Until b + n passes x, terms that have fallen can rise again.
        falling = not (b.value + n < x.value or abs(ratio.value) > 1.0)
        if falling and dual.is_negligible(term, total):
            if not largest < _MOST_CANCELLATION * abs(total.value):
                break
            size = dual.log(total) + scale
            return (size - x if negative else size), math.copysign(1.0, total.value)
    return constant(math.nan), math.nan


@compiled
def _asymptotic(a: Dual, b: Dual, c: Dual, x: Dual) -> Dual:
    """log(e⁻ˣ·₁F₁(a; b; x)) for c = b − a, by the expansion in 1/x, or NaN if x is too small."""
    if not (a.value > 0.0 and b.value > 0.0 and x.value > _DEPTH):
        return constant(math.nan)
    # The part that the expansion leaves out, with 1/Γ(c) bounded so that its zeros do not count.
    inverse = -math.lgamma(c.value) if c.value > 1.0 else math.lgamma(2.0 - c.value)
    if math.lgamma(a.value) + inverse + (c.value - a.value) * math.log(x.value) > x.value - _DEPTH:
        return constant(math.nan)
    term, total = constant(1.0), constant(1.0)
    for k in range(MOST_TERMS):
        n = float(k)
        ratio = (c + n) * (n + 1.0 - a) / ((n + 1.0) * x)
        if not abs(ratio.value) < 1.0:
            break
        term = term * ratio
        total = total + term
        if dual.is_negligible(term, total):
            return dual.loggamma(b) - dual.loggamma(a) - c * dual.log(x) + dual.log(total)
    return constant(math.nan)
