"""The last two levels of a least-squares search among single columns, in one sweep."""

from __future__ import annotations

import math

from l20dsl.engine.exact.qr.factors import Factors
from l20dsl.engine.exact.qr.root import profiled
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import dot, fill, inner

_ERROR = 2e-15  # of the sweep's sums, for each of their terms


@subroutine
def best_pair(f: Factors, level: int, i: int) -> float:
    """Return a lower bound on the objective with column i and any one column j < i added.

    With v = ‖x‖², s = x·y and c = xᵢ·xⱼ, the pair gains sᵢ²/vᵢ + (sⱼ − c·sᵢ/vᵢ)²/(vⱼ − c²/vᵢ).
    That cancels as the two columns align, so the most that rounding could hide is added to it.
    """
    total, cross, reciprocal = f.lines[0, :i], f.lines[1, :i], f.lines[2, :i]
    fill(total, f.constant)
    for layer in range(len(f.spent)):
        X, variance, height = f.X[level, layer], f.variance[level, layer], f.height[level, i, layer]
        inner(X[i : i + 1], f.ones[:height], X[:i], f.lines[1:], False)
        share = 1 / variance[i] if variance[i] else 0.0
        for j in range(i):
            left = variance[j] - share * cross[j] * cross[j]
            least = _ERROR * variance[j]
            reciprocal[j] = 1 / (left if left > least else least) if least else 0.0
        for c in range(f.first[layer], f.first[layer + 1]):
            score, y = f.score[level, c], f.Y[level, c]
            floor, half_n = f.floor[c], f.half_n[c]
            before, slope = f.tail[level, c] + dot(y, y), share * score[i]
            loss, doubt = before - slope * score[i], _ERROR * (height + 4) * before
            for j in range(i):
                s = score[j] - slope * cross[j]
                after = loss - (s * s + doubt * variance[j]) * reciprocal[j]
                total[j] += profiled(after if after > 0 else 0.0, floor, half_n)
    lowest = math.inf
    for j in range(i):
        lowest = min(lowest, total[j])
    return lowest
