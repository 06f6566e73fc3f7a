"""The last resort: run a program in mpmath, at whatever precision its error bound asks for."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import mpmath
import numpy as np

from l20dsl.compiler.interpreter import Operations, interpret
from l20dsl.compiler.program import Program
from l20dsl.dtypes import Floats

# The last is enough for a fourth-order cancellation at 1e-300.
_PRECISIONS = (128, 384, 1280, 5120)
_ACCURATE_BITS = 50
# exp of anything larger is taken to be 0 or ∞, since its exponent alone would fill the memory.
_WIDEST_EXPONENT = 2**4096
_IGNORE_NAN = ("choose", "times", "finite_or_zero", "greater", "at_least", "equal")
_NUDGES = (2.0**-80, 2.0**-160)


def evaluate_precisely(program: Program, inputs: Mapping[str, Floats]) -> Floats:
    """Return the "value" of a checked program for one observation, whose inputs are (rows,).

    Where the formula is 0/0, this is its limit as one of the inputs is approached.
    """
    value = _converged(program, inputs, next(iter(inputs)), 0.0)
    if value is not None:
        return value
    for moved, side in itertools.product(inputs, (1, -1)):
        far, near = (_converged(program, inputs, moved, side * nudge) for nudge in _NUDGES)
        if far is not None and near is not None:
            shrinking, settled = np.abs(near) < 1e-6 * np.abs(far), np.isclose(near, far, 1e-10, 0)
            return np.where(shrinking, 0.0, np.where(settled, near, np.copysign(np.inf, near)))
    return np.array([np.nan])


def _converged(
    program: Program, inputs: Mapping[str, Floats], moved: str, nudge: float
) -> Floats | None:
    for bits in _PRECISIONS:
        mp, operations = _arithmetic(bits)
        exact = {
            name: np.array([mp.mpf(x) for x in row], object)[:, None]
            for name, row in inputs.items()
        }
        # Unequal steps leave a singular set such as θ₁ = θ₂.
        exact[moved][:, 0] += [mp.sqrt(2 + row) * nudge for row in range(len(exact[moved]))]
        results = interpret(program, exact, operations)
        values, errors = results["value"].ravel(), results["error"].ravel()
        floor = mp.ldexp(1, -1074)
        allowed = (mp.ldexp(abs(value) + floor, bits - _ACCURATE_BITS) for value in values)
        if all(mp.isfinite(v) for v in values) and all(map(operator.le, errors, allowed)):
            return np.array([float(value) for value in values])
    return None


@cache
def _arithmetic(bits: int) -> tuple[Any, Operations]:
    """Return a private context, so that no other thread or library sees its precision change."""
    mp = mpmath.MPContext()
    mp.prec = bits

    def real(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        """Give NaN where there is no real value, which a branch that is not taken may hold."""

        def apply(*arguments: Any) -> Any:
            if name not in _IGNORE_NAN and any(map(mp.isnan, arguments)):
                return mp.nan
            try:
                value = function(*arguments)
            except (ArithmeticError, ValueError, mpmath.libmp.NoConvergence):
                return mp.nan
            return mp.nan if isinstance(value, mp.mpc) else mp.mpf(value)

        return lambda *arguments: np.frompyfunc(apply, len(arguments), 1)(*arguments)

    named = {"pi": +mp.pi, "E": +mp.e, "EulerGamma": +mp.euler}
    named |= {"precision": mp.ldexp(1, -bits), "underflow": mp.zero}
    operations = {name: real(name, function) for name, function in definitions(mp).items()}
    return mp, operations | {"number": lambda text: named[text] if text in named else mp.mpf(text)}


def definitions(mp: Any) -> dict[str, Callable[..., Any]]:
    """Return every operation on the numbers of an mpmath context, to its full precision."""

    def bounded(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda x: function(x if abs(x) < _WIDEST_EXPONENT else mp.sign(x) * mp.inf)

    def cancelling(function: Callable[[Any], Any], at_zero: Any) -> Callable[[Any], Any]:
        def apply(x: Any) -> Any:
            if not x or mp.mag(x) < -2 * mp.prec:
                return at_zero + (x / 2 if not at_zero else 0)
            with mp.extraprec(10 + 3 * max(0, -mp.mag(x))):
                return function(x)

        return apply

    def stirling(x: Any) -> Any:
        with mp.extraprec(20 + 2 * min(abs(mp.mag(x)), 4096)):
            return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2

    def log1mexp(x: Any) -> Any:
        return mp.log(-expm1(x)) if x > -1 else mp.log1p(-exp(x))

    def log_hyp0f1(b: Any, s: Any) -> Any:
        return mp.log1p(s / b * mp.hyp1f2(1, 2, b + 1, s)) if s < 1 else mp.log(mp.hyp0f1(b, s))

    def periodic(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda x: function(x) if abs(x) < _WIDEST_EXPONENT else mp.nan

    exp, expm1, ndtr = bounded(mp.exp), bounded(mp.expm1), bounded(mp.ncdf)
    same = "sqrt sign floor log log1p asin acos atan atan2 asinh acosh atanh digamma"
    return {
        **{name: getattr(mp, name) for name in same.split()},
        **{name: bounded(getattr(mp, name)) for name in ("sinh", "cosh", "tanh", "erf", "gamma")},
        **{name: periodic(getattr(mp, name)) for name in ("sin", "cos", "tan")},
        "add": operator.add,
        "subtract": operator.sub,
        "multiply": operator.mul,
        "divide": operator.truediv,
        "negative": operator.neg,
        "power": lambda x, k: x**k if abs(k) < _WIDEST_EXPONENT else exp(k * mp.log(x)),
        "abs": abs,
        "maximum": max,
        "greater": operator.gt,
        "at_least": operator.ge,
        "equal": operator.eq,
        "choose": lambda flag, if_set, if_clear: if_set if flag else if_clear,
        "times": lambda a, b: a * b if a else a,
        "finite_or_zero": lambda x: x if mp.isfinite(x) else 0,
        "exp": exp,
        "expm1": expm1,
        "log_abs": lambda x: mp.log(abs(x)),
        "softplus": lambda x: max(x, 0) + mp.log1p(exp(-abs(x))),
        "sigmoid": lambda x: 1 / (1 + exp(-x)),
        "log1mexp": log1mexp,
        "odds": lambda x: 1 / expm1(-x),
        "log_exprel": cancelling(lambda x: max(x, 0) + mp.log(-expm1(-abs(x)) / abs(x)), 0),
        "exprel_slope": cancelling(lambda x: -1 / expm1(-x) - 1 / x, 0.5),
        "exprel_bend": cancelling(lambda x: x**-2 + 1 / (expm1(x) * expm1(-x)), mp.mpf(1) / 12),
        "log_gumbel": lambda x: log1mexp(-exp(x)),
        "gumbel_slope": lambda x: exp(x) / expm1(exp(x)),
        "ndtr": ndtr,
        "log_ndtr": lambda x: mp.log1p(-ndtr(-x)) if x > 0 else mp.log(ndtr(x)),
        "mills": lambda x: exp(-x * x / 2) / (mp.sqrt(2 * mp.pi) * ndtr(x)),
        "loggamma": lambda x: mp.re(mp.loggamma(x)),
        "stirling": stirling,
        "trigamma": lambda x: mp.psi(1, x),
        "polygamma": mp.psi,
        "log_hyp0f1": log_hyp0f1,
        "hyp0f1_slope": lambda b, s: mp.hyp0f1(b + 1, s) / (b * mp.hyp0f1(b, s)),
    }
