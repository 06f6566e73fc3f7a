"""What adding, dropping or swapping a group would do to a swept model's objective."""

from __future__ import annotations

import math

from l20dsl.compiler.special.elementary import log
from l20dsl.dtypes import Floats
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import COLLINEAR, argmax, cholesky, dot, fill, solve_lower
from l20dsl.engine.swap.gram import (
    CHANGE,
    COLUMN,
    ENTRY_COST,
    FIXED,
    FLOOR,
    GAIN,
    INITIAL_RSS,
    PENALTY,
    RATIO,
    RECIPROCAL,
    RSS,
    SIZE,
    SLOT,
    Swept,
)
from l20dsl.engine.swap.sweep import add, drop

_FOLD = 16  # ratios of sums of squares that can be multiplied without overflow


@subroutine
def objective(t: Swept) -> float:
    """Return Σ rss/2, or Σ (n/2)·log rss if variances are estimated, plus the groups' penalties."""
    total = 0.0
    for c in range(len(t.score)):
        rss = t.sides[RSS, c]
        total += t.half_n * math.log(max(rss, t.sides[FLOOR, c])) if t.half_n else rss / 2
    for slot in range(t.counts[FIXED], t.counts[SIZE]):
        total += t.lines[PENALTY, t.places[COLUMN, slot]]
    return total


@subroutine
def resolution(t: Swept) -> float:
    """Return the least change in the objective that is not rounding."""
    total = 0.0
    for c in range(len(t.score)):
        total += 1e-13 * t.half_n if t.half_n else 1e-15 * t.sides[INITIAL_RSS, c]
    return total


@subroutine
def group_effect(t: Swept, group: int, active: bool) -> float:
    """Return the cost of dropping an active group, or the gain from adding another.

    Each rss changes by bᵀ·[(G⁻¹)_gg]⁻¹·b, or by sᵀ·(the Schur complement)⁻¹·s.
    """
    size, slots = t.width[group], t.places[SLOT, group:]
    M, x = t.block, t.block[-1, :size]
    for layer in range(len(t.weights)):
        for a in range(size):
            for b in range(a + 1):
                if active:
                    M[a, b] = t.inverse[layer, slots[a], slots[b]]
                else:
                    M[a, b] = t.band[layer, a - b, group + b]
            if not active and M[a, a] <= COLLINEAR * t.initial_band[layer, 0, group + a]:
                M[a, a] = 0.0
        cholesky(M, size, COLLINEAR)
        for c in range(t.first[layer], t.first[layer + 1]):
            for a in range(size):
                x[a] = t.coef[slots[a], c] if active else t.score[c, group + a]
            solve_lower(M, x)
            t.sides[CHANGE, c] = dot(x, x)
    effect, sign = 0.0, 1.0 if active else -1.0
    for c in range(len(t.score)):
        rss, floor, change = t.sides[RSS, c], t.sides[FLOOR, c], t.sides[CHANGE, c]
        if t.half_n:
            effect += sign * t.half_n * math.log(max(rss + sign * change, floor) / max(rss, floor))
        else:
            effect += change / 2
    return effect


@subroutine
def _add_squares(S: Floats, b: Floats, share: float, z: Floats, by: Floats, out: Floats) -> None:
    """out ← out + ½·by·Σ (S[c] + b[c]·share·z)², over S's rows, three at a time."""
    for c in range(0, len(S), 3):
        d, e = min(c + 1, len(S) - 1), min(c + 2, len(S) - 1)
        s0, s1, s2, w1, w2 = S[c], S[d], S[e], 1.0 * (d > c), 1.0 * (e > d)
        l0, l1, l2 = (b[c] * share, b[d] * share, b[e] * share) if share else (0.0, 0.0, 0.0)
        for j in range(len(out)):
            u0, u1, u2 = s0[j] + l0 * z[j], s1[j] + l1 * z[j], s2[j] + l2 * z[j]
            out[j] += 0.5 * by[j] * (u0 * u0 + w1 * u1 * u1 + w2 * u2 * u2)


@subroutine
def _score_columns(t: Swept, slot: int) -> None:
    """lines[GAIN] ← the gain from adding each column, as if the one in `slot` were dropped first.

    With slot = −1 nothing is dropped.
    """
    gain, ratio, reciprocal = t.lines[GAIN], t.lines[RATIO], t.lines[RECIPROCAL]
    fill(gain, 0.0)
    fill(ratio[: len(gain) if t.half_n else 0], 1.0)
    for layer in range(len(t.weights)):
        left, whole = t.band[layer, 0], t.initial_band[layer, 0]
        z, share = left, 0.0
        if slot >= 0 and t.inverse[layer, slot, slot] > 0:
            z, share = t.regression[layer, slot], 1 / t.inverse[layer, slot, slot]
        for j in range(len(gain)):
            variance = left[j] + share * z[j] * z[j]
            reciprocal[j] = 1 / variance if variance > COLLINEAR * whole[j] else 0.0
        lo, hi = t.first[layer], t.first[layer + 1]
        if not t.half_n:
            _add_squares(t.score[lo:hi], t.coef[max(slot, 0), lo:hi], share, z, reciprocal, gain)
            continue
        for c in range(lo, hi):
            score, b = t.score[c], t.coef[slot, c] if share else 0.0
            lift = b * share
            rss, floor = t.sides[RSS, c] + lift * b, t.sides[FLOOR, c]
            unit = 1 / max(rss, floor)
            for j in range(len(gain)):
                u = score[j] + lift * z[j]
                after = rss - u * u * reciprocal[j]
                ratio[j] *= (after if after > floor else floor) * unit
            if c % _FOLD == _FOLD - 1 or c == len(t.score) - 1:
                half_n = t.half_n
                for j in range(len(gain)):
                    gain[j] -= half_n * log(ratio[j])
                    ratio[j] = 1.0


@subroutine
def best_addition(t: Swept, leaving: int, least: float) -> int:
    """Return the group whose gain most exceeds its price, once group `leaving` (if ≥ 0) has left.

    Returns −1 if no gain is over `least`. lines[GAIN] is left holding each group's gain.
    """
    gain, entry_cost = t.lines[GAIN], t.lines[ENTRY_COST]
    if t.block.shape[1] == 1:
        _score_columns(t, t.places[SLOT, leaving] if leaving >= 0 else -1)
    else:
        if leaving >= 0:
            drop(t, leaving)
        for j in range(len(gain)):
            gain[j] = group_effect(t, j, False) if entry_cost[j] < math.inf else 0.0
        if leaving >= 0:
            add(t, leaving)
    net = t.lines[RATIO]
    for j in range(len(gain)):
        net[j] = gain[j] - entry_cost[j] if gain[j] > least else -math.inf
    best = argmax(net)
    return best if net[best] > -math.inf else -1
