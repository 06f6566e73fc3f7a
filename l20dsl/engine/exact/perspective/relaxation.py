"""Solve a node's relaxation until the node is decided.

The relaxation is L(b) + Σ (γ/2)·‖bⱼ‖²/zⱼ + λ·zⱼ, where the share zⱼ is 1 for a chosen group and the
shares of the free ones, each in [0, 1], sum to at most the room that is left. It is solved by
proximal gradient steps of Barzilai–Borwein length. Only `dual` has to be right for a proof to be.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.exact.perspective.dual import CHOSEN, FREE, States, dual_bound, group_gains
from l20dsl.engine.exact.perspective.losses import GramLoss, KernelLoss, gram_loss, kernel_loss
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import dot, fill

_MOST_STEPS = 500  # for one node, which is then branched as it is
_ACCURACY = 0.3  # the duality gap, as a share of the distance from the bar, that decides a node
_MEMORY = 0.8  # of earlier values, in the average that a step must stay below


class Perspective(NamedTuple):
    """A relaxation on g groups, whose coefficients are coef[starts[j] : starts[j + 1]]."""

    starts: Ints
    limits: Floats  # see `group_gains`
    ridge: float
    k: int
    penalty: float
    whole: bool  # whether these are all of the node's groups, so that its bounds hold
    step: float  # a fair length for the first step
    cost: float  # multiply-adds of one step
    backtracking: float  # multiply-adds within which a dive takes up its own children


class Buffers(NamedTuple):
    """The node under way, which is the last row of `states` and `coefs`, and its children."""

    states: States
    coefs: Floats
    bounds: Floats
    gradient: Floats
    trial: Floats
    trial_gradient: Floats
    needed: Bools
    gains: Floats
    norms: Floats
    shares: Floats
    top: Floats
    facts: Floats  # named below
    most_steps: float


# The step length; the last point's L − ⟨g, b⟩; the scale of the shares; counts of steps and nodes.
_STEP, _TANGENT, _SCALE, STEPS_TAKEN, NODES = range(5)


def buffers(r: Perspective, rows: int, most_steps: float) -> Buffers:
    """Allocate them, for `rows` nodes."""
    g, size = len(r.starts) - 1, int(r.starts[-1])
    return Buffers(
        np.empty((rows, g), np.int8),
        np.empty((rows, size)),
        np.empty(rows),
        np.zeros(size),
        np.zeros(size),
        np.zeros(size),
        np.empty(size, bool),
        np.zeros(g),
        np.zeros(g),
        np.zeros(g),
        np.empty(min(r.k, g) + 1),
        np.array([r.step, 0.0, 0.0, 0.0, 0.0]),
        most_steps,
    )


@subroutine
def room_left(r: Perspective, state: States) -> int:
    """Return how many more groups may be chosen."""
    room = r.k
    for j in range(len(state)):
        room -= state[j] == CHOSEN
    return room


@subroutine
def _share_out(r: Perspective, x: Buffers, shrinkage: float, room: int) -> None:
    """Set the shares to clip(scale·norm − shrinkage, 0, 1), at the greatest scale that fits.

    Their sum is piecewise linear in the scale, so Newton's method within a bracket soon ends.
    """
    lo, hi = 0.0, math.sqrt(r.ridge / (2 * r.penalty)) if r.penalty else math.inf
    scale = hi if r.penalty else x.facts[_SCALE] if x.facts[_SCALE] else 1.0
    for _ in range(100):
        total = slope = 0.0
        unfilled = False
        for j in range(len(x.norms)):
            share = scale * x.norms[j] - shrinkage
            x.shares[j] = min(max(share, 0.0), 1.0)
            total += x.shares[j]
            slope += x.norms[j] if 0 < share < 1 else 0.0
            unfilled |= (x.norms[j] > 0) & (share < 1)
        if abs(total - room) < 1e-12 * room or (total <= room and (scale == hi or not unfilled)):
            break
        lo, hi = (scale, hi) if total < room else (lo, scale)
        scale += (room - total) / slope
        if not lo < scale < hi:
            scale = (lo + hi) / 2 if hi < math.inf else 8 * lo
    x.facts[_SCALE] = scale


@subroutine
def _proximal_step(r: Perspective, x: Buffers, step: float, room: int) -> float:
    """Set `x.trial` to the proximal step of this length, and return its share of the objective.

    A free group's limits count only where they are 0, which keeps the step in closed form.
    """
    state, coef, limited = x.states[-1], x.coefs[-1], r.limits.shape[1] > 0
    for j in range(len(state)):
        square, live = 0.0, state[j] == CHOSEN or (state[j] == FREE and room > 0)
        for i in range(r.starts[j], r.starts[j + 1]):
            v = coef[i] - step * x.gradient[i] if live else 0.0
            if limited and not r.limits[int(v > 0), i]:
                v = 0.0
            x.trial[i], x.needed[i] = v, live
            square += v * v
        x.norms[j] = math.sqrt(square) if state[j] == FREE else 0.0
    _share_out(r, x, step * r.ridge, room)
    total = 0.0
    for j in range(len(state)):
        share, square = 1.0 if state[j] == CHOSEN else x.shares[j], 0.0
        factor = share / (share + step * r.ridge) if share else 0.0
        for i in range(r.starts[j], r.starts[j + 1]):
            x.trial[i] *= factor
            if limited and state[j] == CHOSEN:
                x.trial[i] = min(max(x.trial[i], r.limits[0, i]), r.limits[1, i])
            square += x.trial[i] ** 2
        if share:
            total += r.ridge / 2 * square / share + r.penalty * share
    return total


@subroutine
def _accept(x: Buffers, moved: bool) -> None:
    """Go to the trial point. The next step's length is ‖Δb‖²/⟨Δb, Δg⟩."""
    coef, distance, curvature = x.coefs[-1], 0.0, 0.0
    for i in range(len(coef)):
        change = x.trial[i] - coef[i]
        distance += change * change
        curvature += change * (x.trial_gradient[i] - x.gradient[i])
        coef[i], x.gradient[i] = x.trial[i], x.trial_gradient[i]
    if moved and distance:
        x.facts[_STEP] = distance / max(curvature, 1e-3 * distance / x.facts[_STEP])


@subroutine
def solve(
    r: Perspective,
    quadratic: GramLoss | None,
    kernels: KernelLoss | None,
    x: Buffers,
    bar: float,
) -> float:
    """Descend until the node is decided. Returns its bound, on the groups of the relaxation."""
    state, room, best = x.states[-1], room_left(r, x.states[-1]), -math.inf
    reference, moved = math.inf, False
    fill(x.gradient, 0.0)
    x.facts[_STEP] = max(x.facts[_STEP], 1e-3 * r.step)  # the last node's may have dwindled
    for _ in range(_MOST_STEPS):
        value = _proximal_step(r, x, x.facts[_STEP] if moved else 0.0, room)
        loss = 0.0
        if quadratic is not None:
            loss = gram_loss(quadratic, x.trial, x.trial_gradient)
        if kernels is not None:
            loss = kernel_loss(kernels, x.trial, x.needed, x.trial_gradient)
        value += loss
        x.facts[STEPS_TAKEN] += 1
        x.facts[_TANGENT] = tangent = loss - dot(x.trial, x.trial_gradient)
        spent = x.facts[STEPS_TAKEN] > x.most_steps
        if not (value <= reference and abs(tangent) < math.inf):
            if spent or not (moved or dot(x.trial, x.trial)):
                break
            if moved:
                x.facts[_STEP] /= 4
            else:
                fill(x.coefs[-1], 0.0)  # the parent's point, less a group, is outside the domain
            continue
        _accept(x, moved)
        reference = value + _MEMORY * (reference - value) if reference < math.inf else value
        group_gains(x.gradient, r.limits, r.starts, r.ridge, x.gains)
        whole, top = r.whole or room == 0, x.top[: min(room, len(state)) + 1]
        bound, fixed = dual_bound(
            tangent, x.gains, state, r.penalty, bar if whole else math.inf, top
        )
        best, moved = max(best, bound), True
        if spent or (whole and best >= bar):
            break
        accuracy = _ACCURACY * max(bar - value, bound - bar) * (room > 0)
        if fixed:
            room, reference = room_left(r, state), math.inf
        elif value - bound <= accuracy + 1e-13 * abs(bar):
            break
    return best
