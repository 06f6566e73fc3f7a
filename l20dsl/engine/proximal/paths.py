"""Penalty paths, which start at the least penalty that selects nothing."""

from __future__ import annotations

from collections.abc import Iterator

from l20dsl.engine.proximal.hard import HardDescent
from l20dsl.engine.proximal.rules import GroupLasso, HardThreshold
from l20dsl.engine.proximal.shrinking import ShrinkingDescent
from l20dsl.engine.solution import Answer

_PER_DECADE, _DECADES = 12, 5
_ABOVE = 1 + 1e-9  # keeps rounding from admitting a row at the first penalty
_LEAST_FALL, _MOST_FALL = 0.9, 0.7  # factors from one ℓ2,0 penalty to the next
_SPENT = 1e-6  # a penalty, in log-likelihood, that no longer tells rows apart
_SETTLED = 1e-5  # a gain in log-likelihood, as a share of the whole path's, that ends it


def shrinking_path(
    descent: ShrinkingDescent, kind: type[GroupLasso], k_max: int
) -> Iterator[tuple[float, Answer]]:
    """Yield fits of at most k_max rows, as λ falls geometrically from max ‖∇ⱼl‖.

    The path also ends when it stops gaining. But under a concave penalty or bounds, a fit can rest
    until the next row enters.
    """
    largest = float(descent.steepness(kind.dual).max(initial=0)) * _ABOVE or 1.0
    logliks: list[float] = []
    for i in range(_PER_DECADE * _DECADES + 1):
        rule = kind(largest * 10 ** (-i / _PER_DECADE), descent.curvature)
        answer, point = descent.run(rule), descent.point
        if len(answer.solution.support) > k_max:
            return
        yield rule.penalty, answer
        logliks.append(answer.solution.loglik)
        settled = i and logliks[-1] - logliks[-2] <= _SETTLED * (logliks[-1] - logliks[0])
        moving = point.smooth.limits is None and rule.curve(rule.norms(point))[1].all()
        if answer.stopped or (settled and (moving or not descent.steepness(kind.dual).any())):
            return


def hard_path(descent: HardDescent, k_max: int) -> Iterator[tuple[float, Answer]]:
    """Yield distinct ℓ2,0-PG fits of at most k_max rows.

    Row j enters when λ < t·‖∇ⱼl‖²/2, so each penalty is set just below the largest such gain.
    Among collinear columns a gradient understates the gain, so the fall is limited.
    """

    def largest_gain() -> float:
        return descent.point.long_step * float(descent.steepness(2).max(initial=0)) ** 2 / 2

    penalty, last = max(largest_gain() * _ABOVE, _SPENT), None
    while penalty >= _SPENT:
        answer = descent.run(HardThreshold(penalty))
        support = answer.solution.support
        if len(support) > k_max:
            return
        if support != last:
            yield penalty, answer
        if answer.stopped or not (gain := largest_gain()):
            return
        penalty, last = max(_LEAST_FALL * min(penalty, gain), _MOST_FALL * penalty), support
