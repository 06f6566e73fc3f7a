"""Formulas evaluated with numpy, straight from their text, with nothing to compile or derive.

Integrators probe a density at y = 1e±250, so logarithms are taken inside a formula: log(y!) is
a log-gamma and log(1 + eʸ) never overflows. Since none of this shares code with the compiler, it
is also what a declared φ is checked against.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy

from l20dsl.language.parser import tree
from l20dsl.language.vocabulary import ARITHMETIC, NUMBERS

_COMPARISONS = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}

# scipy loads `special` on first access, so only formulas that need it pay for the import.
_DIRECT: Mapping[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Min": np.minimum,
    "Max": np.maximum,
    "ceiling": np.ceil,
    "cot": lambda x: 1 / np.tan(x),
    "sec": lambda x: 1 / np.cos(x),
    "csc": lambda x: 1 / np.sin(x),
    "coth": lambda x: 1 / np.tanh(x),
    "erf": lambda x: scipy.special.erf(x),
    "loggamma": lambda x: scipy.special.gammaln(x),
    "digamma": lambda x: scipy.special.digamma(x),
    "trigamma": lambda x: scipy.special.polygamma(1, x),
    "polygamma": lambda n, x: scipy.special.polygamma(n, x),
}


def _log_cosh(x: Any) -> Any:
    return np.abs(x) + np.log1p(np.exp(-2 * np.abs(x))) - np.log(2)


def _log_sinh(x: Any) -> Any:
    return np.abs(x) + np.log(-np.expm1(-2 * np.abs(x))) - np.log(2)


def _log_gamma(x: Any) -> tuple[Any, Any]:
    return scipy.special.gammaln(x), 1.0 if np.all(x > 0) else scipy.special.gammasgn(x)


def _log_besseli(order: Any, x: Any) -> tuple[Any, Any]:
    """Use Debye's expansion where scipy's scaled value underflows, or is NaN as it is past 1e9."""
    scaled = scipy.special.ive(order, x)
    size, nu = np.abs(x), np.abs(order)
    root = np.hypot(nu, size)
    debye = root + nu * np.log(size / (nu + root)) - np.log(2 * np.pi * root) / 2
    debye += np.log1p((3 - 5 * (nu / root) ** 2) / (24 * root))
    lost = ~(np.abs(scaled) > 1e-290) & (x > 0)
    return np.where(lost, debye, np.log(np.abs(scaled)) + size), np.where(lost, 1, np.sign(scaled))


_LOGARITHMIC: Mapping[str, Callable[..., tuple[Any, Any]]] = {
    "exp": lambda x: (x, 1.0),
    "expm1": lambda x: (np.maximum(x, 0) + np.log(-np.expm1(-np.abs(x))), np.sign(x)),
    "cosh": lambda x: (_log_cosh(x), 1.0),
    "sech": lambda x: (-_log_cosh(x), 1.0),
    "sinh": lambda x: (_log_sinh(x), np.sign(x)),
    "csch": lambda x: (-_log_sinh(x), np.sign(x)),
    "erfc": lambda x: (scipy.special.log_ndtr(-np.sqrt(2) * x) + np.log(2), 1.0),
    "gamma": _log_gamma,
    "factorial": lambda x: _log_gamma(x + 1),
    "beta": lambda a, b: (scipy.special.betaln(a, b), 1.0),
    "binomial": lambda n, k: (-np.log1p(n) - scipy.special.betaln(n - k + 1, k + 1), 1.0),
    "besseli": _log_besseli,
}
_ROOTS = {"sqrt": 1 / 2, "cbrt": 1 / 3}
_BASES = {"log": np.e, "log2": 2.0, "log10": 10.0}


class Evaluator:
    """Evaluates formulas at one set of values, which broadcast against each other.

    In an any-length family, `components` is the array of y, θ or η. Its first axis runs over the
    components, and the other values lack that axis.
    """

    def __init__(self, values: Mapping[str, Any], components: Any = None) -> None:
        self.values, self.components = values, components
        self._values: dict[ast.expr, Any] = {}
        self._logs: dict[ast.expr, tuple[Any, Any]] = {}

    def value(self, text: str) -> Any:
        """Return a formula's value: NaN where it is undefined, and 0 or 1 for a comparison."""
        with np.errstate(all="ignore"):
            return self._value(tree(text))

    def log(self, text: str) -> Any:
        """Return the logarithm of a formula's value, even where that value would overflow."""
        with np.errstate(all="ignore"):
            return self._real_log(tree(text))

    def margin(self, text: str) -> Any:
        """Return by how much an inequality holds: negative where it does not."""
        match tree(text):
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                with np.errstate(all="ignore"):
                    excess = self._value(left) - self._value(right)
                return excess if isinstance(op, ast.Gt | ast.GtE) else -excess
        raise TypeError(f"{text} is not an inequality")

    def _value(self, node: ast.expr) -> Any:
        if node not in self._values:
            self._values[node] = self._compute(node)
        return self._values[node]

    def _log(self, node: ast.expr) -> tuple[Any, Any]:
        """Return log|x| and the sign of x."""
        if node not in self._logs:
            self._logs[node] = self._compute_log(node)
        return self._logs[node]

    def _real_log(self, node: ast.expr) -> Any:
        size, sign = self._log(node)
        return size if np.all(sign >= 0) else np.where(sign >= 0, size, np.nan)

    def _compute(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return np.float64(number)
            case ast.Name(id=name):
                return self.values[name] if name in self.values else np.float64(NUMBERS[name])
            case ast.UnaryOp(op=op, operand=operand):
                return ARITHMETIC[type(op)](self._value(operand))
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                return _times(self._value(left), self._value(right))
            case ast.BinOp(left=left, op=op, right=right):
                return ARITHMETIC[type(op)](self._value(left), self._value(right))
            case ast.Compare(left=left, ops=[op], comparators=[right]):
                return 1.0 * _COMPARISONS[type(op)](self._value(left), self._value(right))
            case ast.Call(func=ast.Name(id="total"), args=[term]):
                return self._each(self._value(term)).sum(axis=0)
            case ast.Call(func=ast.Name(id="log"), args=[argument, base]):
                return self._real_log(argument) / self._real_log(base)
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _BASES:
                return self._real_log(argument) / np.log(_BASES[name])
            case ast.Call(func=ast.Name(id=name), args=arguments):
                if function := _DIRECT.get(name) or getattr(np, name, None):
                    return function(*map(self._value, arguments))
        size, sign = self._log(node)
        return sign * np.exp(size)

    def _compute_log(self, node: ast.expr) -> tuple[Any, Any]:
        match node:
            case ast.UnaryOp(op=op, operand=operand):
                size, sign = self._log(operand)
                return size, ARITHMETIC[type(op)](sign)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                (a, sign_a), (b, sign_b) = self._log(left), self._log(right)
                sign = _times(sign_a, sign_b)
                return a + b if np.all(sign) else np.where(sign == 0, -np.inf, a + b), sign
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                (a, sign_a), (b, sign_b) = self._log(left), self._log(right)
                return a - b, sign_a * np.where(sign_b == 0, 1.0, sign_b)
            case ast.BinOp(left=left, op=ast.Pow(), right=right):
                return self._log_power(left, self._value(right))
            case ast.BinOp(left=left, op=op, right=right):
                return self._log_sum(node, left, 1.0 if isinstance(op, ast.Add) else -1.0, right)
            case ast.Call(func=ast.Name(id="product"), args=[factor]):
                size, sign = self._log(factor)
                return self._each(size).sum(axis=0), self._each(sign).prod(axis=0)
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _ROOTS:
                return self._log_power(argument, _ROOTS[name])
            case ast.Call(func=ast.Name(id=name), args=arguments) if name in _LOGARITHMIC:
                return _LOGARITHMIC[name](*map(self._value, arguments))
        return _split(self._value(node))

    def _log_power(self, base: ast.expr, exponent: Any) -> tuple[Any, Any]:
        size, sign = self._log(base)
        return _times(exponent, size), 1.0 if np.all(sign > 0) else sign ** np.abs(exponent)

    def _log_sum(
        self, node: ast.expr, left: ast.expr, direction: float, right: ast.expr
    ) -> tuple[Any, Any]:
        """Take the plain sum, and redo it from logarithms where it overflowed or cancelled."""
        plain = self._value(node)
        size, sign = _split(plain)
        sound = np.isfinite(size) & (np.abs(plain) > 1e-4 * np.abs(self._value(left)))
        if np.all(sound):
            return size, sign
        (a, sign_a), (b, sign_b) = self._log(left), self._log(right)
        sign_b = direction * sign_b
        gap = -np.abs(a - b)
        change = np.where(sign_a == sign_b, np.log1p(np.exp(gap)), np.log(-np.expm1(gap)))
        sound = sound | np.isnan(gap)
        return (
            np.where(sound, size, np.maximum(a, b) + change),
            np.where(sound, sign, np.where(a >= b, sign_a, sign_b)),
        )

    def _each(self, term: Any) -> Any:
        return np.broadcast_arrays(term, self.components)[0]


def _split(value: Any) -> tuple[Any, Any]:
    return (np.log(value), 1.0) if np.all(value > 0) else (np.log(np.abs(value)), np.sign(value))


def _times(a: Any, b: Any) -> Any:
    """Multiply so that zero wins, as it must in y·log(y) and (y > 0)·log(y) at y = 0."""
    result = a * b
    return np.where((a == 0) | (b == 0), 0.0, result) if np.isnan(result).any() else result
