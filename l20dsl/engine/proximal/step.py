"""One proximal-gradient step, B⁺ = prox(B − t·∇l(B)), and the choice of its length t."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.proximal.rules import Rule, SoftThreshold
from l20dsl.engine.proximal.surface import Point, Surface

SHARE = 0.99  # of 1/L, in the safe step
ROUNDING = 1e-13  # of the objective, relative to its size
_TOLERANCE = 1e-8


class Move(NamedTuple):
    """The outcome of a step: the point reached, or None if it is the point left, and its t."""

    point: Point | None
    t: float


def objective(point: Point, rule: Rule) -> float:
    """Return F(B) = l(B) + the rule's charge."""
    return point.value + rule.charge(point.squares)


def metric(surface: Surface, rule: Rule) -> Floats:
    """Return the weight, (d,), of each column of B in the norms of a step.

    The hard rules measure a response in units of its estimated dispersion, so that they ignore its
    own units. The soft rule's penalty is defined by the plain norm.
    """
    return np.ones(len(surface.scale)) if isinstance(rule, SoftThreshold) else surface.scale


def safe_step(surface: Surface, rule: Rule, bound: float) -> float:
    """Return 0.99/L, where L = bound·‖X‖₂² + ridge is ∇l's Lipschitz constant on the working set.

    It is 0 if `bound`, which is at least λmax(∇²φ), is infinite.
    """
    if bound == math.inf:
        return 0.0
    each = bound * surface.squared_norm * surface.scale + surface.ridge.max(axis=1)
    return SHARE / float((each / metric(surface, rule)).max())


def long_step(point: Point, rule: Rule) -> float:
    """Return 1/(the mean curvature along one standardised column): right for one row alone."""
    surface, blocks = point.surface, point.surface.working.problem.blocks
    units = metric(surface, rule)
    free = sum(block.q * (block.m - len(block.null_space)) for block in blocks)
    curvature = point.curvature / max(free, 1) * float((surface.scale / units).max())
    return 1 / (curvature + float((surface.ridge.T / units).max(initial=0)) + 1e-100)


def steepness(surface: Surface, rule: Rule, slope: Floats) -> Floats:
    """Return ‖∇ⱼl‖² for each of the working set's groups."""
    return surface.working.total(1 / metric(surface, rule) @ np.square(slope))


def threshold(point: Point, z: Floats, rule: Rule, t: float) -> Floats:
    """Return the rule's factor on each group of z, (d, w), which was stepped from `point`."""
    squares = point.surface.working.total(metric(point.surface, rule) @ np.square(z))
    return rule.factors(squares, t, point.active)


def proximal_map(point: Point, slope: Floats, rule: Rule, t: float) -> Floats:
    """Return prox(B − t·slope). The intercept and the kept columns are never thresholded."""
    z = point.coef - slope * (t / metric(point.surface, rule))[:, None]
    return z * point.surface.working.each(threshold(point, z, rule, t), 1.0)


def descends(point: Point, trial: Point, rule: Rule, t: float) -> bool:
    """Test F(B⁺) ≤ F(B) − (σ/2)·‖B⁺ − B‖² with σ = 0.01/t, which t ≤ 0.99/L guarantees.

    Acceleration needs more: that l(B⁺) is below the quadratic model that the step minimised.
    """
    change = trial.coef - point.coef
    distance = float(metric(point.surface, rule) @ np.square(change).sum(axis=1)) / (2 * t)
    if not isinstance(rule, SoftThreshold):
        return objective(trial, rule) <= objective(point, rule) - (1 - SHARE) * distance
    if distance < 1e4 * ROUNDING * abs(point.value) and trial.value < math.inf:
        # Differences of l are rounding here, but those of its slope still show the curvature.
        return float(np.vdot(trial.slope - point.slope, change)) / 2 <= distance
    return trial.value <= point.value + float(np.vdot(point.slope, change)) + distance


def is_still(point: Point, coef: Floats, rule: Rule, t: float) -> bool:
    """Test B⁺ = B: exactly for a hard rule, and for the soft one to |B⁺ − B|/t ≤ 1e-8·λ."""
    tolerance = 0.0
    if isinstance(rule, SoftThreshold):
        tolerance = _TOLERANCE * rule.penalty * t + 1e-15 * np.abs(coef).max(initial=0)
    return bool(np.abs(coef - point.coef).max(initial=0) <= tolerance)


def advance(point: Point, slope: Floats, rule: Rule, t: float, bound: float) -> Move:
    """Step from `point`, halving t until the step descends or moves nothing.

    Halving stops at the safe step, and passes it only if rounding or the edge of the domain defeats
    that too.
    """
    while t > 0 and not is_still(point, coef := proximal_map(point, slope, rule, t), rule, t):
        trial = point.surface.at(coef)
        if descends(point, trial, rule, t):
            return Move(trial, t)
        safe = safe_step(point.surface, rule, bound)
        t = max(t / 2, safe) if t > safe else t / 2
    return Move(None, t)
