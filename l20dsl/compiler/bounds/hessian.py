"""Bounds on the largest eigenvalue of ∇²φ. Each is a proof, and comes with its reason.

Some routes use that φ is the log-normaliser of h and T, so the family must have passed its check.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal

from l20dsl.compiler.bounds.certificate import certify_unbounded
from l20dsl.compiler.bounds.curvature import Curvature
from l20dsl.compiler.bounds.enclosure import Enclosure, Undefined
from l20dsl.compiler.bounds.intervals import arithmetic, lower, upper
from l20dsl.compiler.bounds.spread import squared_diameter
from l20dsl.compiler.bounds.suprema import Box, Curve, branch_and_bound
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.spelling import product, total
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape

_SLACK = 0.5
_WORK = 240  # splits of a box, times its number of sides


@dataclass(frozen=True)
class Bound:
    """`value` ≥ λmax(∇²φ) if the status is "proven". Otherwise it is inf.

    "unbounded" means that the Hessian is proven to exceed every float at some θ.
    """

    value: float
    status: Literal["proven", "unbounded", "unknown"]
    reason: str


@lru_cache(maxsize=256)
def hessian_bound(
    declaration: Declaration, constants: tuple[float, ...], box: Box | None = None
) -> Bound:
    """Bound the Hessian on the whole domain, or on the part of it that is inside `box`.

    For an any-length family, a box with one side stands for that range at every length.
    """
    whole = box is None
    box = box or ((-math.inf, math.inf),) * len(declaration.T)
    every_length = declaration.shape is Shape.ANY_LENGTH and len(box) == 1
    box = _clip(declaration, constants, box)

    diameter = math.inf
    if declaration.h is not None:
        diameter = squared_diameter(declaration, constants, None if every_length else len(box))
    popoviciu = _proven(
        upper(arithmetic().mpf(diameter) / 4),
        f"Popoviciu's inequality: the Hessian is the covariance of T, whose squared diameter is "
        f"at most {diameter:.6g}",
    )
    # On two points the inequality is tight. On more, calculus may do better for a scalar family.
    improvable = declaration.shape is Shape.SCALAR and diameter > 1
    if popoviciu and ((whole and not improvable) or declaration.phi is None):
        return popoviciu
    if declaration.phi is None:
        return _unknown("phi has no closed form, and T is not proven to be bounded")
    try:
        found = _from_phi(Curvature(declaration, constants), box, diameter, every_length)
    except Undefined as undefined:
        found = _unknown(f"interval arithmetic cannot enclose {undefined.part}")
    return popoviciu if popoviciu and popoviciu.value <= found.value else found


def _proven(value: float, reason: str) -> Bound | None:
    return Bound(max(value, 0.0), "proven", reason) if value < math.inf else None


def _unknown(reason: str) -> Bound:
    return Bound(math.inf, "unknown", reason)


def _from_phi(curvature: Curvature, box: Box, diameter: float, every_length: bool) -> Bound:
    if not curvature.smooth:
        return _unknown("phi may have a kink, where its Hessian does not exist")
    if curvature.constant and (found := _proven(curvature.above(box), "the Hessian is constant")):
        return found
    if every_length and curvature.separable is None:
        return _unbounded(curvature, box * 2) or _unknown(
            "no bound is proven for every length; pass lo and hi with an entry for each component"
        )
    if not every_length and curvature.in_domain(box) is False:
        raise DeclarationError(
            f"the box {box} is outside the domain of {curvature.declaration.name}"
        )
    if diameter == curvature.above(box) == math.inf and (found := _unbounded(curvature, box)):
        return found
    finite = all(math.isfinite(hi - lo) for lo, hi in box)
    if curvature.separable is not None and (every_length or not finite):
        found = _by_calculus(curvature, box)
        if found or every_length:
            return found or _unknown("calculus finds no finite bound on phi''")
    return _by_subdivision(curvature, box, diameter) or _unknown(
        "interval arithmetic finds no finite bound" + ("" if finite else "; try a finite box")
    )


def _unbounded(curvature: Curvature, box: Box) -> Bound | None:
    where = certify_unbounded(curvature, box)
    return (
        Bound(math.inf, "unbounded", f"the Hessian passes every float {where}") if where else None
    )


def _by_calculus(curvature: Curvature, box: Box) -> Bound | None:
    parts = formulas(curvature.declaration)
    values = dict(zip(parts.constants, curvature.constants, strict=True))
    curve = Curve(curvature.separable, parts.theta[0], values)
    value = curve.supremum(min(lo for lo, _ in box), max(hi for _, hi in box))
    return _proven(value, "calculus on the monotone pieces of phi'', and intervals between them")


def _by_subdivision(curvature: Curvature, box: Box, diameter: float) -> Bound | None:
    routes: dict[str, Callable[[Box], float]] = {
        "interval arithmetic": lambda piece: min(
            curvature.above(piece), curvature.above_once_factored(piece)
        )
    }
    if diameter < math.inf:
        routes["density ratios"] = partial(
            curvature.above_by_density_ratio, squared_diameter=diameter
        )
    if curvature.declaration.h is not None:
        routes["the convexity of Laplace transforms"] = curvature.above_by_corners
    used = set()

    def above(piece: Box, enough: float) -> float:
        if curvature.in_domain(piece) is False:
            return -math.inf
        best = math.inf
        for name, route in routes.items():
            if (value := route(piece)) < best:
                best = value
                used.add(name)
            if best <= enough:
                break
        return best

    def at(point: list[float]) -> float:
        value = curvature.above(point) if curvature.in_domain(point) else math.inf
        return value if value < math.inf else -math.inf

    value = branch_and_bound(box, above, at, _SLACK, _WORK // len(box))
    methods = " and ".join(name for name in routes if name in used)
    return _proven(value, f"{methods}, on pieces of the box and rounded outwards")


def _clip(declaration: Declaration, constants: Sequence[float], box: Box) -> Box:
    """Shrink a box to the inequalities of the domain that are linear in one component of θ."""
    parts = formulas(declaration)
    enclose = Enclosure(dict(zip(parts.constants, constants, strict=True)))
    sides = list(box)
    for margin in parts.margins:
        variables = [theta for theta in parts.theta if margin.has(theta)]
        if len(variables) != 1 or margin.has(total, product):
            continue
        (theta,) = variables
        if not margin.is_polynomial(theta) or (slope := margin.diff(theta)).has(theta):
            continue
        try:
            rate = enclose(slope)
            root = -enclose(margin.subs(theta, 0)) / rate
        except Undefined:
            continue
        every = declaration.shape is Shape.ANY_LENGTH
        for j in range(len(sides)) if every else [parts.theta.index(theta)]:
            lo, hi = sides[j]
            sides[j] = (
                max(lo, lower(root)) if rate.a > 0 else lo,
                min(hi, upper(root)) if rate.b < 0 else hi,
            )
    if any(lo > hi for lo, hi in sides):
        raise DeclarationError(f"the box {box} is outside the domain of {declaration.name}")
    return tuple(sides)
