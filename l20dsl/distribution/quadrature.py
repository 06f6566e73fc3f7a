"""Sums and integrals of a density along a line, each row with a rule of its own."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from l20dsl.distribution.lines import NODES, Line, batches, ceilings, grid, log_sum
from l20dsl.dtypes import Floats, Ints

_FEW_VALUES = 64  # a support this small is summed without a search for its mass
_MOST_TERMS = 1024
_END_TERMS = 128
_BLURRED = 1e13


class Effort(NamedTuple):
    """Start with `nodes` nodes, and double them up to `most` until the error is in tolerance."""

    nodes: int = NODES
    most: int = 2**14
    tolerance: float = 1e-7


class Rule(NamedTuple):
    """Points y, (r, k), and the logarithm of the mass that each stands for, for r `rows`.

    `error` estimates the relative error of the total mass, and is inf where it diverges.
    """

    rows: Ints
    y: Floats
    log_mass: Floats
    error: Floats


def rules(line: Line, effort: Effort) -> Iterator[Rule]:
    """Yield rules that between them cover each row of `line` once."""
    for rows in batches(np.arange(len(line.lo)), effort.nodes):
        yield from (_sums if line.discrete else _trapezoids)(line, rows, effort)


def log_integral(line: Line, effort: Effort) -> Floats:
    """Return the logarithm of each row's total mass."""
    result = np.empty(len(line.lo))
    for rule in rules(line, effort):
        result[rule.rows] = log_sum(rule.log_mass)
    return result


def _trapezoids(line: Line, rows: Ints, effort: Effort) -> Iterator[Rule]:
    """The trapezoid rule in v, which converges geometrically on a smooth density."""
    window = line.window(rows, effort.nodes)
    diverges = window.diverges
    pending = [(np.arange(len(rows)), window.heights)]
    while pending:
        some, heights = pending.pop()
        nodes = heights.shape[1]
        start, stop = window.start[some], window.stop[some]
        step = np.log(np.maximum(stop - start, 1e-300) / (nodes - 1))
        total, top = log_sum(heights), heights.max(axis=1)
        error = np.abs(log_sum(heights[:, ::2]) + np.log(2) - total)
        # A peak that falls between two nodes shows only in its ceiling.
        error = np.where(ceilings(heights).max(axis=1) > top + 50, np.maximum(error, 1), error)
        spill = np.nan_to_num(np.exp(window.edge[some] - total - step))
        noise = 1e-15 * np.abs(top)
        again = (error > effort.tolerance + noise + spill) & ~diverges[some] & (nodes < effort.most)
        if (done := ~again).any():
            y = line.position(rows[some[done]], grid(start[done], stop[done], nodes))[0]
            error = np.where(diverges[some], np.inf, np.nan_to_num(error + spill, nan=1))
            yield Rule(rows[some[done]], y, heights[done] + step[done, None], error[done])
        for part in batches(np.flatnonzero(again), 2 * nodes):
            finer = np.empty((len(part), 2 * nodes - 1))
            midpoints = grid(start[part], stop[part], 2 * nodes - 1)[:, 1::2]
            finer[:, ::2] = heights[part]
            finer[:, 1::2] = line.heights(rows[some[part]], midpoints)[1]
            pending.append((some[part], finer))


def _sums(line: Line, rows: Ints, effort: Effort) -> Iterator[Rule]:
    """Term-by-term sums over each row's window, in groups of similar length."""
    lo, hi, error = line.lo[rows], line.hi[rows], np.zeros(len(rows))
    if (hi - lo).max() >= _FEW_VALUES:
        window = line.window(rows, effort.nodes)
        lo, hi = line.position(rows, np.stack([window.start, window.stop], axis=1))[0].T
        top = window.heights.max(axis=1)
        # Where rounding hides the differences between terms, a long sum would be wasted.
        blurred = (top < -_BLURRED) & (hi - lo > _FEW_VALUES)
        peak = window.start + (window.stop - window.start) * window.heights.argmax(1) / (
            effort.nodes - 1
        )
        lo, hi = np.where(blurred, line.position(rows, peak[:, None])[0].T, [lo, hi])
        error = np.where(
            window.diverges, np.inf, np.nan_to_num(np.exp(window.edge - top)) + blurred
        )
    terms = hi - lo + 1
    sizes = np.where(terms > _MOST_TERMS, 0, np.ceil(np.log2(terms + 1)))
    for size in np.unique(sizes[sizes > 0]):
        for some in batches(np.flatnonzero(sizes == size), 2 ** int(size)):
            y = lo[some, None] + np.arange(terms[some].max())
            inside, y = y <= hi[some, None], np.minimum(y, hi[some, None])
            log_mass = np.where(inside, line.at(rows[some], y), -np.inf)
            yield Rule(rows[some], y, log_mass, error[some])
    if (long := sizes == 0).any():
        yield from _long_sums(line, rows[long], lo[long], hi[long], error[long], effort)


def _long_sums(
    line: Line, rows: Ints, lo: Floats, hi: Floats, error: Floats, effort: Effort
) -> Iterator[Rule]:
    """Sum the terms at both ends, and integrate between them (Euler–Maclaurin).

    Σₖ₌ₐ f(k) = ∫ f from a − ½, plus f′(a − ½)/24. That slope is the difference between the
    last term summed and the next, so it only changes their weights.
    """
    steps = np.arange(_END_TERMS + 1)
    weights = np.log(np.r_[np.ones(_END_TERMS - 1), 23 / 24, 1 / 24])
    cut = _END_TERMS - 0.5
    middle = line.between(rows, lo + cut, hi - cut, discrete=False)
    for rule in rules(middle, effort):
        some = rule.rows
        ends = np.hstack([lo[some, None] + steps, hi[some, None] - steps])
        log_mass = np.hstack([line.at(rows[some], ends) + np.tile(weights, 2), rule.log_mass])
        share = np.exp(log_sum(rule.log_mass) - log_sum(log_mass))
        rough = np.nan_to_num(np.minimum(rule.error, 1) * share)
        yield Rule(rows[some], np.hstack([ends, rule.y]), log_mass, error[some] + rough)
