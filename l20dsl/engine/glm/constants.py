"""A family's unknown constants, as further coordinates of Newton's method.

Each is mapped onto the real line. The likelihood's derivatives in them are central differences of
the kernel, so they exist for any formula: for a series, or the shape of an incomplete gamma.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.glm.pointwise import Pointwise, ResponseArrays, pointwise, run_kernel
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import axpy, cholesky, copy, dot, fill, solve_lower, solve_upper
from l20dsl.engine.problem import Block, Unknown
from l20dsl.pointers import invoke

_FAR = 46.0  # e⁴⁶ ≈ 10²⁰ stands for the end of a range
_BEYOND = 20.0  # or so much further than y's square, since a variance has its units
_WIDTH = 3e-4  # of a difference, in one observation's standard errors: both errors are near 1e-8
_ORDINARY = 100.0  # the largest −loglik of one observation for which that width allows
_STRIDE = 2.0  # the longest step, since a point far past the optimum can be costly to evaluate
_FLAT = 1e-8  # the log-likelihood left to gain, below which a constant has reached its range's end


class Unknowns(NamedTuple):
    """A block's u unknown constants, and buffers for one response at a time."""

    prepare: int  # the address of the kernel's function
    y: Floats  # (q, columns, n)
    constants: Floats  # (q, c, n or 1), which follows the line
    places: Ints  # (u,)
    ranges: Floats  # (u, 2)
    far: float  # where the line ends
    state: Floats  # (q, 6, u), named below
    base: Floats  # (q,): the weighted sum of the kernel's base
    rows: Floats  # (2, n): the base at the latest constants, and loss + base at the line
    terms: Floats  # (t, n)
    at: Pointwise
    first: Floats  # (u, n): each observation's derivatives in the constants
    second: Floats  # (u, u, n), on and below the diagonal
    mixed: Floats  # (u, m, n): in a constant and η
    border: Floats  # (2, u, m·s): the Hessian's mixed block C, and H⁻¹·C
    schur: Floats  # (2, u, u): the profile likelihood's Hessian, and its factor


# The point on the line; Newton's step; the profile's slope; the width of differences; how many long
# steps have run outwards; whether the constant has reached the end of its range.
LINE, STEP, SLOPE, WIDTH, RUN, ENDED = range(6)


def unknowns(
    block: Block, unknown: Sequence[Unknown], constants: Floats, terms: Floats, s: int
) -> Unknowns:
    """Allocate the buffers for fits on s columns. The search starts at `constants`."""
    (q, t, n), m, u = terms.shape, block.m, len(unknown)
    state = np.zeros((q, 6, u))
    state[:, LINE] = [[to_line(own[c.place, 0], c) for c in unknown] for own in constants]
    state[:, WIDTH] = _WIDTH
    return Unknowns(
        block.kernel.prepare_address(by_row=constants.shape[2] > 1),
        block.y,
        constants,
        np.array([c.place for c in unknown]),
        np.array([(c.lo, c.hi) for c in unknown], float),
        end_of_line(block),
        state,
        np.zeros(q),
        np.empty((2, n)),
        np.empty((t, n)),
        pointwise(block.kernel.rank, m, n),
        np.empty((u, n)),
        np.zeros((u, u, n)),
        np.empty((u, m, n)),
        np.empty((2, u, m * s)),
        np.empty((2, u, u)),
    )


def end_of_line(block: Block) -> float:
    """Return the distance along the line that stands for the end of a constant's range."""
    sizes = np.abs(block.y).mean(axis=(1, 2)).tolist()
    return max(_FAR, *(2 * abs(math.log(size or 1.0)) + _BEYOND for size in sizes))


@subroutine
def _on_range(u: float, lo: float, hi: float) -> float:
    if lo > -math.inf and hi < math.inf:
        return lo + (hi - lo) / (1 + math.exp(-u))
    if lo > -math.inf:
        return lo + math.exp(u)
    return hi - math.exp(u) if hi < math.inf else math.sinh(u)


def from_line(u: float, unknown: Unknown) -> float:
    """Map the real line onto a constant's range."""
    return _on_range(u, unknown.lo, unknown.hi)


def to_line(value: float, unknown: Unknown) -> float:
    """The inverse of `from_line`."""
    if math.isinf(value):
        return value
    gaps = (value - unknown.lo, unknown.hi - value)
    logs = [math.log(max(gap, 1e-300 if value == gap else 1e-20)) for gap in gaps if gap < math.inf]
    if len(logs) == 2:
        return logs[0] - logs[1]
    return logs[0] if logs else math.asinh(value)


@subroutine
def _set(x: Unknowns, r: int, c: int, shift: float) -> None:
    value = _on_range(x.state[r, LINE, c] + shift, x.ranges[c, 0], x.ranges[c, 1])
    fill(x.constants[r, x.places[c]], value)


@subroutine
def _prepare(x: Unknowns, r: int, terms: Floats) -> None:
    _, columns, n = x.y.shape
    arrays = x.y[r].ctypes, x.constants[r].ctypes, terms.ctypes, x.rows.ctypes
    invoke(x.prepare, n, columns, arrays)


@subroutine
def move(x: Unknowns, r: int, y: ResponseArrays, t: float) -> float:
    """Prepare response r's terms at line + t·step, and return its base: +inf if that fails."""
    for c in range(len(x.places)):
        _set(x, r, c, t * x.state[r, STEP, c])
    _prepare(x, r, y.terms)
    x.base[r] = dot(x.rows[0], y.weights)
    return x.base[r] if abs(x.base[r]) < math.inf else math.inf


@subroutine
def _displace(x: Unknowns, r: int, y: ResponseArrays, c: int, d: int, sign: float) -> None:
    """x.at.loss ← the rise in loss + base when constants c and d move by their widths."""
    _set(x, r, c, sign * x.state[r, WIDTH, c])
    _set(x, r, d, sign * x.state[r, WIDTH, d])
    _prepare(x, r, x.terms)
    _set(x, r, c, 0.0)
    _set(x, r, d, 0.0)
    run_kernel(y, x.terms, x.at)
    rise, base, centre = x.at.loss, x.rows[0], x.rows[1]
    for i in range(len(rise)):
        rise[i] = rise[i] + base[i] - centre[i] if y.weights[i] else 0.0


@subroutine
def _difference(x: Unknowns, r: int, y: ResponseArrays, c: int) -> None:
    """Difference constant c, with a width that suits the curvature that it finds."""
    first, second, total = x.first[c], x.second[c, c], 0.0
    # Far from the optimum the likelihood is huge, and so is the rounding that a width must clear.
    for i in range(len(first)):
        total += y.weights[i] * max(1.0, abs(x.rows[1, i]) / _ORDINARY) if y.weights[i] else 0.0
    for attempt in range(8):
        h = x.state[r, WIDTH, c]
        fill(first, 0.0)
        fill(second, 0.0)
        for side in range(2):
            sign = 1.0 - 2.0 * side
            _displace(x, r, y, c, c, sign)
            axpy(sign / (2 * h), x.at.loss, first)
            axpy(1 / (h * h), x.at.loss, second)
            for a in range(len(x.at.eta)):
                fill(x.mixed[c, a, : 0 if side else len(first)], 0.0)
                axpy(sign / (2 * h), x.at.gradient[a], x.mixed[c, a])
        curvature = abs(dot(second, y.weights)) + abs(dot(first, y.weights))
        suited = min(_WIDTH * math.sqrt(total / curvature), 0.5) if curvature < math.inf else 0.0
        if h / 10 < suited < 10 * h or attempt == 7:
            return
        x.state[r, WIDTH, c] = max(suited, h / 100)


@subroutine
def differentiate(x: Unknowns, r: int, y: ResponseArrays, at: Pointwise) -> None:
    """Fill `first`, `second` and `mixed`. `move` and the kernel must just have run, into `at`."""
    copy(x.rows[0], x.rows[1])
    axpy(1.0, at.loss, x.rows[1])
    for a in range(len(at.eta)):
        copy(at.eta[a], x.at.eta[a])
    for c in range(len(x.places)):
        _difference(x, r, y, c)
        for d in range(c):
            both, g, h = x.second[c, d], x.state[r, WIDTH, c], x.state[r, WIDTH, d]
            fill(both, 0.0)
            # Constants that no observation shares, such as distant cuts, have no mixed derivative.
            u, v = x.first[c], x.first[d]
            if dot(u, v) ** 2 > 1e-18 * dot(u, u) * dot(v, v):
                for side in range(2):
                    _displace(x, r, y, c, d, 1.0 - 2.0 * side)
                    axpy(1 / (2 * g * h), x.at.loss, both)
                axpy(-g / (2 * h), x.second[c, c], both)
                axpy(-h / (2 * g), x.second[d, d], both)


@subroutine
def profile_step(state: Floats, schur: Floats, far: float, noise: float) -> float:
    """Set state[STEP] from the profile's slope and Hessian, and return the decrement.

    The Hessian is made positive definite, and large enough to keep each step within a stride.
    Towards an optimum at infinity the objective falls like e^−|u|, so Newton's steps stay near 1.
    After three such steps they lengthen, until nothing is left to gain.
    """
    line, step, slope, run, ended = state[LINE], state[STEP], state[SLOPE], state[RUN], state[ENDED]
    H, L = schur[0], schur[1]
    for c in range(len(line)):
        outward = slope[c] * math.copysign(1.0, line[c]) <= noise
        run[c] = run[c] + 1 if outward and step[c] * line[c] > 0 and abs(step[c]) > 0.4 else 0
        flat = abs(slope[c]) + abs(H[c, c]) < _FLAT + noise
        ended[c] = outward and (flat or abs(line[c]) > far)
        haste = 2.0 if run[c] >= 3 else 1.0
        H[c, c] = max(abs(H[c, c]) / haste**2, abs(slope[c]) / (haste * _STRIDE))
    for attempt in range(16):
        for c in range(len(line)):
            for d in range(c):
                L[c, d] = 0.0 if ended[c] or ended[d] else H[c, d]
            L[c, c] = 1.0 if ended[c] else H[c, c] * (1 + (4.0**attempt - 1) / 1000)
            step[c] = 0.0 if ended[c] else -slope[c]
        dead = cholesky(L, len(line), 1e-9)
        solve_lower(L, step)
        solve_upper(L, step)
        if not dead and dot(step, step) <= len(step) * (2.1 * _STRIDE) ** 2:
            break
    return -dot(slope, step)
