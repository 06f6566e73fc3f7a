"""Dive from a node: decide it or branch, and go on with the child that chooses a group."""

from __future__ import annotations

from typing import Any, NamedTuple

from l20dsl.dtypes import Floats
from l20dsl.engine.clock import Clock
from l20dsl.engine.exact.perspective.dual import CHOSEN, EXCLUDED, FREE, States
from l20dsl.engine.exact.perspective.losses import GramLoss, KernelLoss
from l20dsl.engine.exact.perspective.relaxation import (
    NODES,
    STEPS_TAKEN,
    Buffers,
    Perspective,
    buffers,
    room_left,
    solve,
)
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import copy

_DEPTH = 16  # the most children that a dive leaves
BACKTRACKING = 5e6  # multiply-adds that outweigh the cost of passing a node through the queue
_WORK = 1e9  # multiply-adds after which a dive ends, so that the clock is heard
_FEWEST_STEPS = 30  # that a dive is allowed, however dear they are

# How a dive ends: with nothing more to do; with its chosen groups to refit; with a node that is
# ruled out if the groups outside the relaxation allow.
ENDED, PROPOSED, UNPRICED = range(3)


class Node(NamedTuple):
    """The subsets that have every chosen group and no excluded one."""

    bound: float
    state: States  # (g,)
    coef: Floats  # where the descent starts
    context: Any  # what the bound keeps for this node and those under it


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
    most_steps = 0.0 if clock.expired() else max(_WORK / r.cost, _FEWEST_STEPS)
    x = buffers(r, _DEPTH * branching + 2, most_steps)
    x.states[-1], x.coefs[-1], x.bounds[-1] = node.state, node.coef, node.bound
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
def _copy_node(x: Buffers, source: int, target: int) -> None:
    for j in range(x.states.shape[1]):
        x.states[target, j] = x.states[source, j]
    copy(x.coefs[source], x.coefs[target])
    x.bounds[target] = x.bounds[source]


@compiled
def _dive(
    r: Perspective,
    quadratic: GramLoss | None,
    kernels: KernelLoss | None,
    x: Buffers,
    bar: float,
) -> tuple[int, int]:
    """Branch on the free group of the largest norm. Returns the number of children, and the end."""
    node = len(x.states) - 1
    state, depth, count = x.states[node], node - 1, 0
    while True:
        bound = solve(r, quadratic, kernels, x, bar)
        x.facts[NODES] += 1
        room, group, steps = room_left(r, state), -1, x.facts[STEPS_TAKEN]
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
