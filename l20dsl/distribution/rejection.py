"""Draws from a density on a line, by rejection under a step function made for each row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from l20dsl.distribution.lines import Line, batches, ceilings, grid, log_sum
from l20dsl.dtypes import Floats, Ints
from l20dsl.errors import DataError

_LEAST_ACCEPTANCE = 0.25
_MOST_NODES = 4096
_MOST_ROUNDS = 2000
_BLURRED = 1e14  # a log-density this large is rounded by 2%
_MOST_MARGIN = 3.0  # beside a jump, the slope carried across a cell never shrinks


class _Envelope(NamedTuple):
    """Cells between `edges`, in v or in whole numbers, with a log-density's ceiling on each."""

    edges: Floats
    ceilings: Floats
    log_mass: Floats


def draw(line: Line, nodes: int, rng: np.random.Generator) -> Floats:
    """Return one draw for each row of `line`, starting from grids of `nodes` nodes."""
    result = np.empty(len(line.lo))
    for rows in batches(np.arange(len(result)), nodes):
        window = line.window(rows, nodes)
        if (lost := window.diverges | (np.abs(window.heights.max(axis=1)) > _BLURRED)).any():
            raise DataError(
                f"cannot draw for row {rows[lost.argmax()]}: floats cannot resolve its density"
            )
        pending = [(np.arange(len(rows)), nodes)]
        while pending:
            some, size = pending.pop()
            edges = grid(window.start[some], window.stop[some], size)
            if line.discrete:
                edges = _whole_edges(line.position(rows[some], edges)[0])
                hi = line.hi[rows[some], None]
                heights = np.where(edges > hi, -np.inf, line.at(rows[some], np.minimum(edges, hi)))
            else:
                heights = window.heights if size == nodes else line.heights(rows[some], edges)[1]
            envelope, acceptance = _cover(edges, heights, line.discrete)
            coarse = (acceptance < _LEAST_ACCEPTANCE) & (size < _MOST_NODES)
            pending += [(part, 2 * size - 1) for part in batches(some[coarse], 2 * size)]
            ready = rows[some[~coarse]]
            result[ready] = _reject(line, ready, _Envelope(*(a[~coarse] for a in envelope)), rng)
    return result


def choose(log_mass: Floats, rng: np.random.Generator) -> Ints:
    """Pick a column for each row, with chances in proportion to exp(log_mass)."""
    cumulative = np.exp(log_mass - log_mass.max(axis=1, keepdims=True)).cumsum(axis=1)
    return (cumulative > rng.random((len(cumulative), 1)) * cumulative[:, -1:]).argmax(axis=1)


def _whole_edges(y: Floats) -> Floats:
    """Push repeated whole numbers apart, and add an edge past the last."""
    steps = np.arange(y.shape[1] + 1)
    return np.maximum.accumulate(np.hstack([y, y[:, -1:]]) - steps, axis=1) + steps


def _cover(edges: Floats, heights: Floats, discrete: bool) -> tuple[_Envelope, Floats]:
    """Return a step function above the density, and a cautious guess at its acceptance rate."""
    widths = np.diff(edges, axis=1)
    bounds = [
        np.minimum(heights[:, :-1], heights[:, 1:]),
        ceilings(heights, _MOST_MARGIN),
        ceilings(heights),
    ]
    if discrete:
        bounds = [np.where(widths == 1, heights[:, :-1], bound) for bound in bounds]
    log_widths = np.log(widths) if discrete else 0.0
    floor, ceiling, roof = bounds
    acceptance = np.exp(log_sum(floor + log_widths) - log_sum(roof + log_widths))
    return _Envelope(edges, ceiling, ceiling + log_widths), acceptance


def _reject(line: Line, rows: Ints, envelope: _Envelope, rng: np.random.Generator) -> Floats:
    result = np.empty(len(rows))
    waiting = np.arange(len(rows))
    for _ in range(_MOST_ROUNDS):
        if not len(waiting):
            return result
        cell = choose(envelope.log_mass[waiting], rng)
        left, right = envelope.edges[waiting, cell], envelope.edges[waiting, cell + 1]
        offset = (right - left) * rng.random(len(waiting))
        if line.discrete:
            y = (left + np.floor(offset))[:, None]
            height = line.at(rows[waiting], y)
        else:
            y, height = line.heights(rows[waiting], (left + offset)[:, None])
        accepted = (
            rng.exponential(size=len(waiting)) >= envelope.ceilings[waiting, cell] - height[:, 0]
        )
        result[waiting[accepted]] = y[accepted, 0]
        waiting = waiting[~accepted]
    raise DataError(f"cannot draw for row {rows[waiting[0]]}: its density is too sharp for floats")
