"""One proximal-gradient step, B⁺ = prox(B − t·∇l(B)), and the choice of its length t."""

from __future__ import annotations

import math

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.proximal.rules import Hard, Rule
from l20dsl.engine.proximal.smooth import Point, SmoothPart

ROUNDING = 1e-13  # of the objective, relative to its size
_SHARE = 0.99  # of 1/L, in the safe step
_TOLERANCE = 1e-8


def objective(point: Point, rule: Rule) -> float:
    """Return F(B) = l(B) + the rule's charge."""
    return point.value + rule.charge(point)


def no_higher(one: Point, other: Point, rule: Rule) -> bool:
    """Test that the first objective is at most the second, to within rounding."""
    bar = objective(other, rule)
    return objective(one, rule) <= bar + ROUNDING * abs(bar)


def safe_step(smooth: SmoothPart, bound: float) -> float:
    """Return 0.99/L, where L = bound·‖X‖₂² + ridge is ∇l's Lipschitz constant on the working set.

    It is 0 if `bound`, which is at least λmax(∇²φ), is infinite.
    """
    if bound == math.inf:
        return 0.0
    each = bound * smooth.squared_norm * smooth.scale + smooth.ridge.max(axis=1)
    return _SHARE / float((each / smooth.metric).max())


def advance(
    point: Point, gradient: Floats, rule: Rule, t: float, bound: float
) -> tuple[Point | None, float]:
    """Step from `point`, halving t until the step descends, or moves nothing and gives None.

    Halving stops at the safe step, and passes it only if rounding or the edge of the domain defeats
    that too. Returns the last t as well.
    """
    while t > 0:
        coef = rule.prox(point.coef - gradient * (t / point.smooth.metric)[:, None], point, t)
        if _is_still(point, coef, rule, t):
            break
        trial = point.smooth.at(coef)
        if _descends(point, trial, rule, t):
            return trial, t
        safe = safe_step(point.smooth, bound)
        t = max(t / 2, safe) if t > safe else t / 2
    return None, t


def _descends(point: Point, trial: Point, rule: Rule, t: float) -> bool:
    """Test F(B⁺) ≤ F(B) − (σ/2)·‖B⁺ − B‖² with σ = 0.01/t, which t ≤ 0.99/L guarantees.

    Acceleration needs more: that l(B⁺) is below the quadratic model that the step minimised.
    """
    change = trial.coef - point.coef
    distance = float(point.smooth.metric @ np.square(change).sum(axis=1)) / (2 * t)
    if isinstance(rule, Hard):
        return objective(trial, rule) <= objective(point, rule) - (1 - _SHARE) * distance
    if distance < 1e4 * ROUNDING * abs(point.value) and trial.value < math.inf:
        # Differences of l are rounding here, but those of its gradient still show the curvature.
        return float(np.vdot(trial.gradient - point.gradient, change)) / 2 <= distance
    return trial.value <= point.value + float(np.vdot(point.gradient, change)) + distance


def _is_still(point: Point, coef: Floats, rule: Rule, t: float) -> bool:
    """Test B⁺ = B: exactly for a hard rule, and for the others to |B⁺ − B|/t ≤ 1e-8·λ."""
    tolerance = 0.0
    if not isinstance(rule, Hard):
        tolerance = _TOLERANCE * rule.penalty * t + 1e-15 * np.abs(coef).max(initial=0)
    return bool(np.abs(coef - point.coef).max(initial=0) <= tolerance)
