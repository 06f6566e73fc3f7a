"""One record for each operation of a program that no formula can call by name.

Most are what stable rewriting produces. Each is accurate over its whole range, and its derivative
is given in a form that does not cancel. `compiler/special` has their formulas and machine code.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from l20dsl.language.functions import FUNCTIONS, WIDEST_EXPONENT, Function, bounded, wright_bessel


@dataclass(frozen=True)
class Operation(Function):
    """A function that the compiler brings in. With no `numpy` rule, arrays use its machine code.

    Attributes:
        slope: Its derivative in the last argument.
        dual: Whether its machine code finds its first two derivatives, in every argument.
        flat: Whether it is differentiated as if it were a constant.
        sign: +1 if it is always positive, and −1 if it is always negative.
        bend: +1 if it is convex, and −1 if it is concave.
        complement: For the logarithm of a probability P, that of 1 − P.
    """

    slope: Callable[..., Any] | None = None
    dual: bool = False
    flat: bool = False
    sign: int = 0
    bend: int = 0
    complement: Callable[..., Any] | None = None


_exp, _expm1, _ndtr = bounded("exp"), bounded("expm1"), bounded("ncdf")


def _cancelling(rule: Callable[[Any, Any], Any], inverse_at_zero: int) -> Callable[[Any, Any], Any]:
    """Add the digits that a formula loses near 0, where it is x/2 or else 1/`inverse_at_zero`."""

    def apply(mp: Any, x: Any) -> Any:
        if not x or mp.mag(x) < -2 * mp.prec:
            return mp.one / inverse_at_zero if inverse_at_zero else x / 2
        with mp.extraprec(10 + 3 * max(0, -mp.mag(x))):
            return rule(mp, x)

    return apply


def _stirling(order: int) -> Callable[[Any, Any], Any]:
    def apply(mp: Any, x: Any) -> Any:
        with mp.extraprec(20 + 2 * min(abs(mp.mag(x)), 4096)):
            if order == 0:
                return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2
            leading = mp.log(x) - 0.5 / x if order == 1 else (1 + 0.5 / x) / x
            return mp.psi(order - 1, x) - leading

    return apply


def _softplus(mp: Any, x: Any) -> Any:
    return max(x, 0) + mp.log1p(_exp(mp, -abs(x)))


def _log1mexp(mp: Any, x: Any) -> Any:
    return mp.log(-_expm1(mp, x)) if x > -1 else mp.log1p(-_exp(mp, x))


def _log_hyp0f1(mp: Any, b: Any, s: Any) -> Any:
    return mp.log1p(s / b * mp.hyp1f2(1, 2, b + 1, s)) if s < 1 else mp.log(mp.hyp0f1(b, s))


def _log_gamma_tail(upper: bool) -> Callable[[Any, Any, Any], Any]:
    def apply(mp: Any, a: Any, t: Any) -> Any:
        if a <= 0:
            return mp.nan if a < 0 else mp.ninf if upper else mp.zero
        x = _exp(mp, t)
        ends = (x, mp.inf) if x > a else (0, x)
        smaller = mp.gammainc(a, *ends, regularized=True)
        return mp.log(smaller) if upper == (x > a) else mp.log1p(-smaller)

    return apply


def _log_betainc(mp: Any, a: Any, b: Any, z: Any) -> Any:
    if a <= 0 or b <= 0:
        return mp.nan if min(a, b) < 0 else mp.ninf if a else mp.zero
    if z > mp.log((a + 1) / (b + 1)):
        return _log1mexp(mp, _log_lower_beta(mp, b, a, -z))
    return _log_lower_beta(mp, a, b, z)


def _log_lower_beta(mp: Any, a: Any, b: Any, z: Any) -> Any:
    log_x, log_y = -_softplus(mp, -z), -_softplus(mp, z)
    scale = mp.loggamma(a + b) - mp.loggamma(a + 1) - mp.loggamma(b)
    return a * log_x + b * log_y + scale + mp.log(mp.hyp2f1(a + b, 1, a + 1, _exp(mp, log_x)))


def _both(name: str, rule: Callable[..., Any], **facts: Any) -> Operation:
    return Operation(name, numpy=rule, mpmath=rule, **facts)


# fmt: off
_RECORDS = (
    # Arithmetic and selection
    _both("add", lambda _, a, b: a + b),
    _both("subtract", lambda _, a, b: a - b),
    _both("negative", lambda _, x: -x),
    _both("multiply", lambda _, a, b: a * b),
    _both("divide", lambda _, a, b: a / b),
    _both("abs", lambda _, x: abs(x)),
    _both("log_abs", lambda f, x: f.log(abs(x)), slope=lambda _, x: 1 / x),
    _both("greater", lambda _, a, b: (a > b) * 1.0),
    _both("at_least", lambda _, a, b: (a >= b) * 1.0),
    _both("equal", lambda _, a, b: (a == b) * 1.0),
    Operation(
        "power", numpy="power",
        mpmath=lambda mp, x, k: x**k if abs(k) < WIDEST_EXPONENT else _exp(mp, k * mp.log(x)),
    ),
    Operation("maximum", numpy="maximum", mpmath=lambda _, a, b: max(a, b)),
    Operation("choose", numpy="where", mpmath=lambda _, flag, a, b: a if flag else b),
    Operation(
        "times", numpy=lambda f, a, b: f.where(a == 0, 0.0, a * b),
        mpmath=lambda _, a, b: a * b if a else a,
    ),
    Operation(
        "finite_or_zero", numpy=lambda f, x: f.where(f.isfinite(x), x, 0.0),
        mpmath=lambda mp, x: x if mp.isfinite(x) else 0,
    ),
    # Exponentials under logarithms
    Operation(
        "softplus", sign=1, bend=1, slope=lambda f, x: f.sigmoid(x), mpmath=_softplus,
        numpy=lambda f, x: f.maximum(x, 0) + f.log1p(f.exp(-abs(x))),
    ),
    Operation(
        "sigmoid", sign=1, slope=lambda f, x: f.sigmoid(x) * f.sigmoid(-x),
        numpy=lambda f, x: f.where(x > 0, 1, small := f.exp(-abs(x))) / (1 + small),
        mpmath=lambda mp, x: 1 / (1 + _exp(mp, -x)),
    ),
    Operation(
        "log1mexp", sign=-1, bend=-1, slope=lambda f, x: -f.odds(x), mpmath=_log1mexp,
        numpy=lambda f, x: f.where(x > -1, f.log(-f.expm1(x)), f.log1p(-f.exp(x))),
    ),
    Operation(
        "odds", sign=1, slope=lambda f, x: f.odds(x) * (1 + f.odds(x)),
        numpy=lambda f, x: f.exp(x) / -f.expm1(x), mpmath=lambda mp, x: 1 / _expm1(mp, -x),
    ),
    Operation(
        "log_exprel", bend=1, slope=lambda f, x: f.exprel_slope(x),
        mpmath=_cancelling(lambda mp, x: max(x, 0) + mp.log(-_expm1(mp, -abs(x)) / abs(x)), 0),
    ),
    Operation(
        "exprel_slope", sign=1, slope=lambda f, x: f.exprel_bend(x),
        mpmath=_cancelling(lambda mp, x: -1 / _expm1(mp, -x) - 1 / x, 2),
    ),
    Operation(
        "exprel_bend", sign=1,
        mpmath=_cancelling(lambda mp, x: x**-2 + 1 / (_expm1(mp, x) * _expm1(mp, -x)), 12),
    ),
    Operation(
        "log_gumbel", sign=-1, bend=-1, slope=lambda f, x: f.gumbel_slope(x),
        mpmath=lambda mp, x: _log1mexp(mp, -_exp(mp, x)),
    ),
    Operation(
        "gumbel_slope", sign=1, mpmath=lambda mp, x: _exp(mp, x) / _expm1(mp, _exp(mp, x)),
        slope=lambda f, x: -f.gumbel_slope(x) * f.exp(x) * f.exprel_slope(f.exp(x)),
    ),
    # The normal distribution
    Operation(
        "log_ndtr", sign=-1, bend=-1, slope=lambda f, x: f.mills(x), numpy="log_ndtr",
        mpmath=lambda mp, x: mp.log1p(-_ndtr(mp, -x)) if x > 0 else mp.log(_ndtr(mp, x)),
        complement=lambda f, x: f.log_ndtr(-x),
    ),
    Operation(
        "mills", sign=1, slope=lambda f, x: -f.mills(x) * (x + f.mills(x)),
        mpmath=lambda mp, x: _exp(mp, -x * x / 2) / (mp.sqrt(2 * mp.pi) * _ndtr(mp, x)),
    ),
    # Gamma, beta, Bessel and hypergeometric functions
    Operation("stirling", slope=lambda f, x: f.stirling_slope(x), mpmath=_stirling(0)),
    Operation("stirling_slope", slope=lambda f, x: f.stirling_bend(x), mpmath=_stirling(1)),
    Operation("stirling_bend", mpmath=_stirling(2)),
    Operation(
        "log_gammainc", sign=-1, dual=True, mpmath=_log_gamma_tail(upper=False),
        complement=lambda f, a, t: f.log_gammaincc(a, t),
    ),
    Operation(
        "log_gammaincc", sign=-1, dual=True, mpmath=_log_gamma_tail(upper=True),
        complement=lambda f, a, t: f.log_gammainc(a, t),
    ),
    Operation(
        "log_betainc", sign=-1, dual=True, mpmath=_log_betainc,
        complement=lambda f, a, b, z: f.log_betainc(b, a, -z),
    ),
    Operation("log_hyp0f1", slope=lambda f, b, s: f.hyp0f1_slope(b, s), mpmath=_log_hyp0f1),
    Operation(
        "hyp0f1_slope", sign=1,
        slope=lambda f, b, s: (own := f.hyp0f1_slope(b, s)) * (f.hyp0f1_slope(b + 1, s) - own),
        mpmath=lambda mp, b, s: mp.hyp0f1(b + 1, s) / (b * mp.hyp0f1(b, s)),
    ),
    Operation("log_besselk", dual=True, mpmath=lambda mp, v, t: mp.log(mp.besselk(v, _exp(mp, t)))),
    Operation("log_hyp1f1", dual=True, mpmath=lambda mp, *x: mp.log(abs(mp.hyp1f1(*x)))),
    Operation(
        "log_wright_bessel", dual=True,
        mpmath=lambda mp, a, b, t: mp.log(wright_bessel(mp, a, b, _exp(mp, t))),
    ),
    Operation("hyp1f1_sign", flat=True, mpmath=lambda mp, *x: mp.sign(mp.hyp1f1(*x))),
)
# fmt: on

INTERNAL: Mapping[str, Operation] = {operation.name: operation for operation in _RECORDS}

COMPUTED: Mapping[str, Function] = {
    name: record
    for name, record in {**FUNCTIONS, **INTERNAL}.items()
    if record.mpmath and not record.definition
}
"""Every operation that a program may hold, apart from its inputs, numbers and reductions."""

DUALS = frozenset(operation.name for operation in _RECORDS if operation.dual)
"""These take two places i and j before their arguments, and give (f, ∂ᵢf, ∂ⱼf, ∂ᵢ∂ⱼf)."""
