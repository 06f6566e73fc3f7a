"""One record for each function that a formula may call.

A record names no library that is slow to import. Its rules are given the library when they run.
"""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

Rule = str | Callable[..., Any]
"""The name of a library's function, or a function of the library and then the arguments."""

# exp of anything larger is taken to be 0 or ∞, since its exponent alone would fill the memory.
WIDEST_EXPONENT = 2**4096


@dataclass(frozen=True)
class Function:
    """All that is known of a function. Its machine code is its namesake in `compiler/special`.

    Attributes:
        arity: The numbers of arguments that it may take.
        aliases: Other spellings that a formula may use.
        sympy: How sympy writes it, if not as its namesake. None gives it a class of its own.
        definition: What the compiler writes in its place, in sympy's functions and primitives.
        numpy: Its value in numpy or scipy.special, if not numpy's namesake or the definition.
        mpmath: Its value in an mpmath context, to full precision.
        domain: The ends of its first argument's range.
        monotone: Whether it is monotone in each argument where all are positive, which is enough
            to enclose it. Otherwise `intervals.py` has a rule, or encloses the definition.
        growing: Whether its exact value at a whole number takes work that grows with the number.
    """

    name: str
    arity: tuple[int, ...] = (1,)
    aliases: tuple[str, ...] = ()
    sympy: Rule | None = ""
    definition: Callable[..., Any] | None = None
    numpy: Rule = ""
    mpmath: Rule = ""
    domain: tuple[float, float] | None = None
    monotone: bool = False
    growing: bool = False

    def on_arrays(self, *arguments: Any) -> Any:
        """Return its plain value on float64 arrays, which is NaN where it has none."""
        rule = self.numpy or (self.name if hasattr(np, self.name) else self.definition)
        return applied(rule or self.name, _ARRAYS, *arguments)


def applied(rule: Rule, library: Any, *arguments: Any) -> Any:
    """Return a rule's value in a library."""
    if isinstance(rule, str):
        return getattr(library, rule)(*arguments)
    return rule(library, *arguments)


def bounded(name: str) -> Callable[[Any, Any], Any]:
    """Return the rule for an mpmath function whose work grows with the size of its argument."""
    return lambda mp, x: getattr(mp, name)(x if abs(x) < WIDEST_EXPONENT else mp.sign(x) * mp.inf)


class _Arrays:
    """numpy, and behind it scipy.special, which is slow to import and seldom needed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np if hasattr(np, name) else importlib.import_module("scipy.special"), name)


_ARRAYS = _Arrays()
_MOST_TERMS = 20_000
_POSITIVE = (0, math.inf)


def _by_gammas(f: Any, n: Any, k: Any) -> Any:
    return f.gamma(n + 1) / (f.gamma(k + 1) * f.gamma(n - k + 1))


def _binomial(sp: Any, n: Any, k: Any) -> Any:
    # At an irrational n, sympy would multiply out a polynomial of degree k.
    return _by_gammas(sp, n, k) if n.is_number and not n.is_Rational else sp.binomial(n, k)


def _logit(f: Any, x: Any) -> Any:
    part, whole = x.as_numer_denom()
    return f.log(part) - f.log(whole - part) if whole.is_positive else f.log(x) - f.log(1 - x)


def _hyp1f1(f: Any, a: Any, b: Any, x: Any) -> Any:
    """Return NaN far past overflow, where scipy's time grows with x, unless it is a polynomial."""
    endless = (x > 1e6) & (x > 2 * b) & ((a > 0) | (a != np.floor(a)))
    return f.hyp1f1(a, b, np.where(endless, np.nan, x))


def wright_bessel(mp: Any, a: Any, b: Any, x: Any) -> Any:
    """Return Σₖ xᵏ/(k!·Γ(a·k + b)) in an mpmath context, for a > 0 and b, x ≥ 0."""
    if not (a > 0 and b >= 0 and x >= 0):
        return mp.nan
    power, total = mp.one, mp.rgamma(b)
    for k in range(1, _MOST_TERMS):
        power *= x / k
        total += (term := power * mp.rgamma(a * k + b))
        if term <= mp.eps * total:
            return total
    raise ArithmeticError


# fmt: off
_RECORDS = (
    # Exponentials, logarithms and roots
    Function("exp", mpmath=bounded("exp")),
    Function("expm1", sympy=lambda sp, x: sp.exp(x) - 1, mpmath=bounded("expm1")),
    Function(
        "log", (1, 2), ("ln",), mpmath="log", domain=_POSITIVE,
        numpy=lambda f, x, *base: f.log(x) / f.log(*base) if base else f.log(x),
    ),
    Function("log1p", sympy=lambda sp, x: sp.log(1 + x), mpmath="log1p"),
    Function("log2", sympy=lambda sp, x: sp.log(x, 2)),
    Function("log10", sympy=lambda sp, x: sp.log(x, 10)),
    Function("sqrt", mpmath="sqrt"),
    Function("cbrt"),
    # Trigonometric and hyperbolic functions
    *(Function(f, mpmath=bounded(f)) for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")),
    Function("cot", definition=lambda f, x: f.cos(x) / f.sin(x)),
    Function("sec", definition=lambda f, x: 1 / f.cos(x)),
    Function("csc", definition=lambda f, x: 1 / f.sin(x)),
    Function("coth", definition=lambda f, x: 1 / f.tanh(x)),
    Function("sech", definition=lambda f, x: 1 / f.cosh(x)),
    Function("csch", definition=lambda f, x: 1 / f.sinh(x)),
    Function("asin", aliases=("arcsin",), mpmath="asin", domain=(-1, 1)),
    Function("acos", aliases=("arccos",), mpmath="acos", domain=(-1, 1)),
    Function("atan", aliases=("arctan",), mpmath="atan"),
    Function("atan2", (2,), ("arctan2",), mpmath="atan2"),
    Function("asinh", aliases=("arcsinh",), mpmath="asinh"),
    Function("acosh", aliases=("arccosh",), mpmath="acosh", domain=(1, math.inf)),
    Function("atanh", aliases=("arctanh",), mpmath="atanh", domain=(-1, 1)),
    # The gamma function and its kin
    Function("gamma", mpmath=bounded("gamma"), growing=True),
    Function(
        "loggamma", aliases=("lgamma", "gammaln"), numpy="gammaln",
        mpmath=lambda mp, x: mp.re(mp.loggamma(x)), domain=_POSITIVE, growing=True,
    ),
    Function("digamma", sympy=lambda sp, x: sp.polygamma(0, x), mpmath="digamma", growing=True),
    Function(
        "trigamma", sympy=lambda sp, x: sp.polygamma(1, x), numpy=lambda f, x: f.polygamma(1, x),
        mpmath=lambda mp, x: mp.psi(1, x), growing=True,
    ),
    Function("polygamma", (2,), mpmath="psi", growing=True),
    Function("factorial", definition=lambda f, x: f.gamma(x + 1), growing=True),
    Function("binomial", (2,), sympy=_binomial, definition=_by_gammas, numpy="binom", growing=True),
    Function(
        "beta", (2,), sympy=lambda sp, a, b: sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b),
        growing=True,
    ),
    # Distribution functions. The incomplete gamma and beta functions are regularised.
    Function("erf", mpmath=bounded("erf")),
    Function("erfc", definition=lambda f, x: 2 * f.ndtr(-f.sqrt(2) * x), numpy="erfc"),
    Function(
        "ndtr", aliases=("Phi", "normcdf", "norm_cdf", "normal_cdf", "ncdf", "pnorm"),
        sympy=lambda sp, x: sp.erfc(-x / sp.sqrt(2)) / 2, mpmath=bounded("ncdf"),
    ),
    Function(
        "gammainc", (2,), sympy=None, numpy="gammainc", monotone=True,
        definition=lambda f, a, x: f.exp(f.log_gammainc(a, f.log(x))),
        mpmath=lambda mp, a, x: mp.gammainc(a, 0, x, regularized=True),
    ),
    Function(
        "gammaincc", (2,), sympy=None, numpy="gammaincc", monotone=True,
        definition=lambda f, a, x: f.exp(f.log_gammaincc(a, f.log(x))),
        mpmath=lambda mp, a, x: mp.gammainc(a, x, regularized=True),
    ),
    Function(
        "betainc", (3,), sympy=None, numpy="betainc", monotone=True,
        definition=lambda f, a, b, x: f.exp(f.log_betainc(a, b, _logit(f, x))),
        mpmath=lambda mp, a, b, x: mp.betainc(a, b, 0, x, regularized=True),
    ),
    Function(
        "betaincc", (3,), sympy=None, numpy="betaincc", monotone=True,
        definition=lambda f, a, b, x: f.exp(f.log_betainc(b, a, -_logit(f, x))),
        mpmath=lambda mp, a, b, x: mp.betainc(b, a, 0, mp.fsub(1, x, exact=True), regularized=True),
    ),
    # Bessel and hypergeometric functions
    Function("besseli", (2,), ("iv",), numpy="iv", growing=True),
    Function(
        "besselk", (2,), ("kv",), numpy="kv", mpmath="besselk", monotone=True, growing=True,
        definition=lambda f, order, x: f.exp(f.log_besselk(order, f.log(x))),
    ),
    Function(
        "hyp1f1", (3,), sympy=None, numpy=_hyp1f1, mpmath="hyp1f1", monotone=True,
        definition=lambda f, *x: f.hyp1f1_sign(*x) * f.exp(f.log_hyp1f1(*x)),
    ),
    Function(
        "wright_bessel", (3,), sympy=None, numpy="wright_bessel", mpmath=wright_bessel,
        definition=lambda f, a, b, x: f.exp(f.log_wright_bessel(a, b, f.log(x))),
    ),
    # Functions with corners or jumps
    Function("Abs", aliases=("abs",), numpy="abs"),
    Function("sign", mpmath="sign"),
    Function("floor", mpmath="floor"),
    Function(
        "ceiling", aliases=("ceil",), numpy="ceil",
        definition=lambda f, x: -f.floor(-x, evaluate=False),
    ),
    Function("Max", (2,), ("max",), definition=lambda f, *x: reduce(f.maximum, x), numpy="maximum"),
    Function(
        "Min", (2,), ("min",), numpy="minimum",
        definition=lambda f, *x: -reduce(f.maximum, [-value for value in x]),
    ),
    Function("where", (3,), sympy=lambda sp, test, a, b: sp.Piecewise((a, test), (b, True))),
    # Over the components of an any-length family
    Function("total", sympy=None, definition=lambda f, x: f.Total(x)),
    Function("product", sympy=None, definition=lambda f, x: f.exp(f.Total(f.log(x)))),
)
# fmt: on

FUNCTIONS: Mapping[str, Function] = {function.name: function for function in _RECORDS}
"""The functions that a formula may call, by their canonical names."""

ALIASES = {alias: function.name for function in _RECORDS for alias in function.aliases}
