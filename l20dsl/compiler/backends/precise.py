"""The last resort: run a program in mpmath, at whatever precision its error bound asks for."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import mpmath
import numpy as np

from l20dsl.compiler.backends.interpreter import Operations, interpret
from l20dsl.compiler.operations import COMPUTED, DUALS
from l20dsl.compiler.program import Program
from l20dsl.dtypes import Floats
from l20dsl.language.functions import applied

# The last is enough for a fourth-order cancellation at 1e-300.
_PRECISIONS = (128, 384, 1280, 5120)
_ACCURATE_BITS = 50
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

    def on_arrays(name: str, *arguments: Any) -> Any:
        function, outputs = (_with_derivatives, 4) if name in DUALS else (exactly, 1)
        return np.frompyfunc(partial(function, mp, name), len(arguments), outputs)(*arguments)

    named = {"pi": +mp.pi, "E": +mp.e, "EulerGamma": +mp.euler}
    named |= {"precision": mp.ldexp(1, -bits), "underflow": mp.zero}
    operations = {name: partial(on_arrays, name) for name in COMPUTED}
    return mp, {**operations, "number": lambda text: named[text] if text in named else mp.mpf(text)}


def exactly(mp: Any, name: str, *arguments: Any) -> Any:
    """Return an operation's value in an mpmath context, or NaN where it has no real one."""
    if name not in _IGNORE_NAN and any(map(mp.isnan, arguments)):
        return mp.nan
    try:
        value = applied(COMPUTED[name].mpmath, mp, *arguments)
    except (ArithmeticError, ValueError, mpmath.libmp.NoConvergence):
        return mp.nan
    return mp.nan if isinstance(value, mp.mpc) else mp.mpf(value)


def _with_derivatives(mp: Any, name: str, i: Any, j: Any, *arguments: Any) -> tuple[Any, ...]:
    """Return (f, ∂ᵢf, ∂ⱼf, ∂ᵢ∂ⱼf), by central differences at a higher precision."""
    h = mp.ldexp(1, -mp.prec // 2 - 10)
    steps = [h * (min(abs(x), 1) or 1) for x in arguments]

    def at(along_i: int, along_j: int) -> Any:
        moves = ((along_i * (k == i) + along_j * (k == j)) * step for k, step in enumerate(steps))
        return exactly(mp, name, *map(operator.add, arguments, moves))

    value, u, v = exactly(mp, name, *arguments), steps[int(i)], steps[int(j)]
    if not mp.isfinite(value) or not all(map(mp.isfinite, arguments)):
        return value, *[mp.nan if mp.isnan(value) else mp.zero] * 3
    with mp.extraprec(20 - mp.mag(u * v)):
        a, b, c, d = at(1, 1), at(1, -1), at(-1, 1), at(-1, -1)
        slopes = (a + b - c - d) / (4 * u), (a - b + c - d) / (4 * v)
        return value, *slopes, (a - b - c + d) / (4 * u * v)
