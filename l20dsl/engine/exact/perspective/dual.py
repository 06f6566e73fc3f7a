"""The dual of the perspective relaxation of L(b) + (γ/2)·‖b‖² + λ·(groups in use).

A convex L lies above its tangent at any point a. With g = ∇L(a), every subset therefore has an
objective of at least

    L(a) − ⟨g, a⟩ − Σ (gain − λ), over its groups,

where a group's gain is the greatest −⟨g, b⟩ − (γ/2)·‖b‖² within its limits: ‖g‖²/2γ if it has none.
So the bound holds however far a is from the relaxation's optimum.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import fill

States = NDArray[np.int8]  # one of these for each group
FREE, CHOSEN, EXCLUDED = range(3)


@compiled
def group_gains(gradient: Floats, limits: Floats, starts: Ints, ridge: float, out: Floats) -> None:
    """out ← each group's gain. `limits` is (2, len(gradient)), or (2, 0) if there are none."""
    inverse = 1 / ridge
    for j in range(len(out)):
        gain = 0.0
        for i in range(starts[j], starts[j + 1]):
            b = -gradient[i] * inverse
            if limits.shape[1]:
                b = min(max(b, limits[0, i]), limits[1, i])
            gain -= b * (gradient[i] + ridge / 2 * b)
        out[j] = gain


@subroutine
def _largest(gains: Floats, state: States, penalty: float, top: Floats) -> None:
    """top ← the free groups' largest net gains, in descending order, and none below 0."""
    fill(top, 0.0)
    for j in range(len(state)):
        net, place = gains[j] - penalty, len(top) - 1
        if state[j] == FREE and net > top[place]:
            while place and top[place - 1] < net:
                top[place] = top[place - 1]
                place -= 1
            top[place] = net


@compiled
def dual_bound(
    tangent: float, gains: Floats, state: States, penalty: float, bar: float, top: Floats
) -> tuple[float, bool]:
    """Bound the subsets that add at most len(top) − 1 free groups to the chosen ones.

    `tangent` is L(a) − ⟨g, a⟩. A free group is then excluded if the bound with it reaches `bar`,
    and chosen if the bound without it does. Returns the bound, and whether any was.
    """
    bound, room, paying, total = tangent, len(top) - 1, 0, 0.0
    for j in range(len(state)):
        net = gains[j] - penalty
        if state[j] == CHOSEN:
            bound -= net
        elif state[j] == FREE and net > 0:
            paying, total = paying + 1, total + net
    weakest = waiting = 0.0  # the net gains of the last group with room, and of the first without
    if paying >= room:
        _largest(gains, state, penalty, top)
        total, weakest, waiting = 0.0, top[room - 1] if room else math.inf, top[room]
        for place in range(room):
            total += top[place]
    bound, fixed = bound - total, False
    for j in range(len(state) if bound < bar < math.inf else 0):
        net = gains[j] - penalty
        if state[j] == FREE and bound + max(weakest - net, net - waiting) >= bar:
            state[j], fixed = CHOSEN if room and net > waiting else EXCLUDED, True
    return bound, fixed
