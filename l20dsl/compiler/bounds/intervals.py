"""Interval arithmetic for each function that a formula may call. Results are rounded outwards.

mpmath encloses the elementary functions. The special functions are enclosed through their
monotonicity, from mpmath's values at the two ends, widened far beyond their rounding error.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, partial
from itertools import product
from typing import Any

import mpmath
import sympy as sp
from mpmath import libmp
from mpmath.ctx_iv import MPIntervalContext

from l20dsl.compiler.symbolic.spelling import sympy_class
from l20dsl.language import functions

Interval = Any
"""An mpmath interval. Its ends are `.a` and `.b`."""

BITS = 160
"""The default precision, enough to absorb the cancellation in a naive formula."""

_SPECIAL_BITS = 200
_SPECIAL_SLACK = 2.0**-170
_LARGEST_SPECIAL = 1e30
_LARGEST_PARAMETER = 1e4
_LARGEST_EXPONENT = 2**1500
_LOCK = threading.Lock()


@cache
def arithmetic(bits: int = BITS) -> MPIntervalContext:
    """Return interval arithmetic of a fixed precision, apart from mpmath's global one."""
    context = MPIntervalContext()
    context.prec = bits
    return context


def upper(x: Interval) -> float:
    """Return the least float that is not below the interval."""
    end = x._mpi_[1]
    if end == libmp.fnan:
        return math.inf
    nearest = libmp.to_float(end)
    below = libmp.mpf_lt(libmp.from_float(nearest), end)
    return math.nextafter(nearest, math.inf) if below else nearest


def lower(x: Interval) -> float:
    """Return the greatest float that is not above the interval."""
    return 0.0 - upper(-x)


def hull(*intervals: Interval) -> Interval:
    """Return the least interval that holds them all."""
    return intervals[0].ctx.mpf([min(x.a for x in intervals), max(x.b for x in intervals)])


def holds_integer(x: Interval) -> bool:
    """Return whether the interval may hold a whole number."""
    return not abs(x).b < 2**52 or math.floor(upper(x)) >= lower(x)


def _exp(x: Interval) -> Interval:
    """Exponentiate, without ever writing down the exponent of exp(exp(exp(…)))."""
    iv = x.ctx
    if abs(x).b <= _LARGEST_EXPONENT:
        return iv.exp(x)
    least = 0 if x.a < -_LARGEST_EXPONENT else iv.exp(min(x.a, _LARGEST_EXPONENT)).a
    most = iv.inf if x.b > _LARGEST_EXPONENT else iv.exp(max(x.b, -_LARGEST_EXPONENT)).b
    return iv.mpf([least, most])


def _power(base: Interval, exponent: Interval) -> Interval:
    return base.ctx.sqrt(base) if exponent == 0.5 else _exp(exponent * base.ctx.log(base))


def _periodic(name: str) -> Callable[[Interval], Interval]:
    return lambda x: getattr(x.ctx, name)(x) if abs(x).b < 1e30 else x.ctx.mpf([-1, 1])


_sin, _cos = _periodic("sin"), _periodic("cos")


@cache
def _reals() -> Any:
    context = mpmath.MPContext()
    context.prec = _SPECIAL_BITS
    return context


@lru_cache(maxsize=4096)
def _special_value(rule: functions.Rule, *arguments: Any) -> Any:
    # mpmath raises its context's precision while it works, so threads cannot share one call.
    with _LOCK:
        value = functions.applied(rule, _reals(), *map(_reals().make_mpf, arguments))
    if not hasattr(value, "_mpf_"):
        raise ArithmeticError
    return value._mpf_


def _special(rule: functions.Rule, *points: Interval) -> Interval:
    """Enclose an mpmath function at arguments that are exact."""
    iv = points[-1].ctx
    value = _special_value(rule, *(point._mpi_[0] for point in points))
    return iv.make_mpf((value, value)) * (1 + iv.mpf([-_SPECIAL_SLACK, _SPECIAL_SLACK]))


def _monotone(
    function: Callable[[Interval], Interval], x: Interval, start: float, limits: tuple[Any, Any]
) -> Interval:
    """Enclose a function that is monotone on (start, ∞), given its limits at those two ends."""
    values = []
    for end in x.a, x.b:
        if end <= start:
            values.append(x.ctx.mpf(limits[0]))
        elif abs(end) > _LARGEST_SPECIAL:
            side = 1 if end > 0 else -1
            values += [function(x.ctx.mpf(side * _LARGEST_SPECIAL)), x.ctx.mpf(limits[side > 0])]
        else:
            values.append(function(end))
    return hull(*values)


def _at_corners(rule: functions.Rule, *box: Interval) -> Interval:
    """Enclose a function that is monotone in each argument that is not a single point."""
    wide = any(x.a != x.b for x in box)
    if not all(abs(x).b <= _LARGEST_PARAMETER and not (wide and x.a < 0) for x in box):
        raise ArithmeticError
    return hull(*(_special(rule, *corner) for corner in product(*((x.a, x.b) for x in box))))


def _by_ends(name: str, x: Interval) -> Interval:
    """Enclose one of mpmath's functions that is monotone, and has a value at either end."""
    return hull(_special(name, x.a), _special(name, x.b))


def _erfc(x: Interval) -> Interval:
    return 2 - _erfc(-x) if x.b < 0 else _monotone(partial(_special, "erfc"), x, -math.inf, (2, 0))


def _loggamma(x: Interval) -> Interval:
    """log Γ falls to −0.12149 at 1.46163…, and rises from there."""
    ends = _monotone(partial(_special, "loggamma"), x, 0, (math.inf, math.inf))
    return (
        hull(ends, x.ctx.mpf(-0.1215)) if x.a < 1.4616321449684 and x.b > 1.4616321449683 else ends
    )


def _gamma(x: Interval) -> Interval:
    if x.a >= 0:
        return _exp(_loggamma(x))
    if not x.b < 1:
        raise ArithmeticError
    return x.ctx.pi / (_sin(x.ctx.pi * x) * _gamma(1 - x))


def _polygamma(order: Interval, x: Interval) -> Interval:
    if order.a != order.b or not holds_integer(order) or not 0 <= order.a <= 100 or x.a < 0:
        raise ArithmeticError
    pole = math.inf if int(order) % 2 else -math.inf
    result = _monotone(
        lambda end: _special("psi", order, end), x, 0, (pole, math.inf if order == 0 else 0)
    )
    # Beside the digamma's root, mpmath's error is absolute.
    return result if order != 0 else result + x.ctx.mpf([-_SPECIAL_SLACK, _SPECIAL_SLACK])


def _besseli(order: Interval, x: Interval) -> Interval:
    """For ν ≥ 0 and x ≥ 0, I(ν, x) rises with x and falls with ν."""
    whole = order.a == order.b and holds_integer(order)
    if not abs(order).b <= 200 or (x.a < 0 and not whole):
        raise ArithmeticError
    if x.a < 0:
        size = _besseli(order, abs(x))
        return size if int(order) % 2 == 0 else -size if x.b <= 0 else hull(-size, size)
    if order.a < 0 and whole:
        return _besseli(-order, x)
    if order.a < -4:
        raise ArithmeticError
    if order.a < 0:
        return _besseli(order + 2, x) + 2 * (order + 1) / x * _besseli(order + 1, x)
    extremes = (partial(_special, "besseli", nu) for nu in (order.a, order.b))
    return hull(*(_monotone(extreme, x, -1, (0, math.inf)) for extreme in extremes))


_MONOTONE = ("asin", "acos", "atan", "asinh", "acosh", "atanh")
# The functions that need reasoning of their own.
_ENCLOSED: Mapping[Any, Callable[..., Interval]] = {
    sp.Pow: _power,
    sp.exp: _exp,
    sp.log: lambda x: x.ctx.log(x),
    sp.Abs: abs,
    sp.sign: lambda x: x.ctx.mpf([(end > 0) - (end < 0) for end in (x.a, x.b)]),
    sp.floor: lambda x: x.ctx.make_mpf(tuple(libmp.mpf_floor(end, 0) for end in x._mpi_)),
    sp.ceiling: lambda x: x.ctx.make_mpf(tuple(libmp.mpf_ceil(end, 0) for end in x._mpi_)),
    sp.Min: lambda *xs: hull(min(x.a for x in xs), min(x.b for x in xs)),
    sp.Max: lambda *xs: hull(max(x.a for x in xs), max(x.b for x in xs)),
    sp.sin: _sin,
    sp.cos: _cos,
    sp.tan: lambda x: _sin(x) / _cos(x),
    sp.sinh: lambda x: (_exp(x) - _exp(-x)) / 2,
    sp.cosh: lambda x: hull(*((_exp(end) + _exp(-end)) / 2 for end in (abs(x).a, abs(x).b))),
    sp.tanh: lambda x: 1 - 2 / (1 + _exp(2 * x)),
    **{getattr(sp, name): partial(_by_ends, name) for name in _MONOTONE},
    sp.erf: lambda x: 1 - _erfc(x),
    sp.erfc: _erfc,
    sp.gamma: _gamma,
    sp.loggamma: _loggamma,
    sp.polygamma: _polygamma,
    sp.besseli: _besseli,
}


class _IntervalFunctions:
    """What a record's definition may call."""

    def __getattr__(self, name: str) -> Callable[..., Interval]:
        if (rule := _ENCLOSED.get(getattr(sp, name, None))) is None:
            raise ArithmeticError(f"{name} has no enclosure")
        return rule


_CLASSES = {record: sympy_class(name) for name, record in functions.FUNCTIONS.items()}

FUNCTIONS: Mapping[Any, Callable[..., Interval]] = {
    **{
        kind: partial(_at_corners, f.mpmath)
        if f.monotone
        else partial(f.definition, _IntervalFunctions())
        for f, kind in _CLASSES.items()
        if f.definition
    },
    **_ENCLOSED,
}
"""The enclosure of each sympy function. It raises an `ArithmeticError` where it knows none."""

DOMAINS = {sp.Pow: (0, math.inf)} | {kind: f.domain for f, kind in _CLASSES.items() if f.domain}
"""The range of the first argument, where that is not all the reals."""
