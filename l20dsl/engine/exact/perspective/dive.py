"""Solve a node's relaxation until the node is decided, branch, and go on with one child.

The relaxation is L(b) + Σ (γ/2)·‖bⱼ‖²/zⱼ + λ·zⱼ, where the share zⱼ is 1 for a chosen group and the
shares of the free ones, each in [0, 1], sum to at most the room that is left. It is solved by
proximal gradient steps of Barzilai–Borwein length. Only `dual` has to be right for a proof to be.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.clock import Clock
from l20dsl.engine.exact.perspective.dual import (
    CHOSEN,
    EXCLUDED,
    FREE,
    States,
    dual_bound,
    group_gains,
)
from l20dsl.engine.exact.perspective.losses import (
    GramLoss,
    KernelLoss,
    gram_loss,
    kernel_loss,
)
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import copy, dot, fill

_DEPTH = 16  # the most children that a dive leaves
BACKTRACKING = 5e6  # multiply-adds that outweigh the cost of passing a node through the queue
_WORK = 1e9  # multiply-adds after which a dive ends, so that the clock is heard
_FEWEST_STEPS = 30  # that a dive is allowed, however dear they are
_MOST_STEPS = 500  # for one node, which is then branched as it is
_ACCURACY = 0.3  # the duality gap, as a share of the distance from the bar, that decides a node
_MEMORY = 0.8  # of earlier values, in the average that a step must stay below

# How a dive ends: with nothing more to do; with its chosen groups to refit; with a node that is
# ruled out if the groups outside the relaxation allow.
ENDED, PROPOSED, UNPRICED = range(3)


class Node(NamedTuple):
    """The subsets that have every chosen group and no excluded one."""

    bound: float
    state: States  # (g,)
    coef: Floats  # where the descent starts
    context: Any  # what the bound keeps for this node and those under it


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


class _Buffers(NamedTuple):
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
_STEP, _TANGENT, _SCALE, _STEPS_TAKEN, _NODES, _FACTS = range(6)


class Dive(NamedTuple):
    """What a dive leaves."""

    children: list[Node]
    ending: int
    last: Node
    tangent: float  # of `last`, at the loss's last evaluation
    nodes: int
    work: float


def dive(
    r: Perspective,
    loss: GramLoss | KernelLoss,
    node: Node,
    bar: float,
    clock: Clock,
    branching: bool = True,
) -> Dive:
    """Follow the branches that choose a group, and return the others that are still open."""
    g, size, rows = len(node.state), len(node.coef), _DEPTH * branching + 2
    x = _Buffers(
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
        np.zeros(_FACTS),
        0.0 if clock.expired() else max(_WORK / r.cost, _FEWEST_STEPS),
    )
    x.states[-1], x.coefs[-1], x.bounds[-1] = node.state, node.coef, node.bound
    x.facts[_STEP] = r.step
    if isinstance(loss, GramLoss):
        count, ending = _dive(r, loss, None, x, bar)
    else:
        count, ending = _dive(r, None, loss, x, bar)
    _, tangent, _, steps, nodes = x.facts.tolist()
    *children, last = (
        Node(float(x.bounds[i]), x.states[i].copy(), x.coefs[i].copy(), node.context)
        for i in (*range(count), -1)
    )
    return Dive(children, ending, last, tangent, int(nodes), steps * r.cost)


@subroutine
def _room(r: Perspective, state: States) -> int:
    """Return how many more groups may be chosen."""
    room = r.k
    for j in range(len(state)):
        room -= state[j] == CHOSEN
    return room


@subroutine
def _share_out(r: Perspective, x: _Buffers, shrinkage: float, room: int) -> None:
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
def _proximal_step(r: Perspective, x: _Buffers, step: float, room: int) -> float:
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
def _accept(x: _Buffers, moved: bool) -> None:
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
def _solve(
    r: Perspective,
    quadratic: GramLoss | None,
    kernels: KernelLoss | None,
    x: _Buffers,
    bar: float,
) -> float:
    """Descend until the node is decided. Returns its bound, on the groups of the relaxation."""
    state, room, best = x.states[-1], _room(r, x.states[-1]), -math.inf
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
        x.facts[_STEPS_TAKEN] += 1
        x.facts[_TANGENT] = tangent = loss - dot(x.trial, x.trial_gradient)
        spent = x.facts[_STEPS_TAKEN] > x.most_steps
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
        if fixed:
            room, reference = _room(r, state), math.inf
        elif value - bound <= _ACCURACY * max(bar - value, bound - bar) * (room > 0) + 1e-13 * abs(
            bar
        ):
            break
    return best


@subroutine
def _copy_node(x: _Buffers, source: int, target: int) -> None:
    for j in range(x.states.shape[1]):
        x.states[target, j] = x.states[source, j]
    copy(x.coefs[source], x.coefs[target])
    x.bounds[target] = x.bounds[source]


@compiled
def _dive(
    r: Perspective,
    quadratic: GramLoss | None,
    kernels: KernelLoss | None,
    x: _Buffers,
    bar: float,
) -> tuple[int, int]:
    """Branch on the free group of the largest norm. Returns the number of children, and the end."""
    node = len(x.states) - 1
    state, depth, count = x.states[node], node - 1, 0
    while True:
        bound = _solve(r, quadratic, kernels, x, bar)
        x.facts[_NODES] += 1
        room, group, steps = _room(r, state), -1, x.facts[_STEPS_TAKEN]
        for j in range(len(state) if room else 0):
            if state[j] == FREE and (group < 0 or x.norms[j] > x.norms[group]):
                group = j
        if r.whole or room == 0:
            x.bounds[node] = max(x.bounds[node], bound)
            if bound >= bar and count and steps * r.cost < r.backtracking:
                count -= 1
                _copy_node(x, count, node)
                continue
            if bound >= bar or group < 0:
                return count, ENDED if bound >= bar else PROPOSED
        elif bound >= bar or group < 0 or depth == 0:
            return count, UNPRICED
        _copy_node(x, node, count)
        x.states[count, group], count = EXCLUDED, count + 1
        if count == depth or not x.shares[group] or steps > x.most_steps:
            # A relaxation that uses no free group is the fit on the chosen ones.
            _copy_node(x, node, count)
            x.states[count, group] = CHOSEN
            return count + 1, ENDED if x.shares[group] else PROPOSED
        state[group] = CHOSEN
