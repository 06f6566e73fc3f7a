"""The programs behind a family's φ, link, mean and probabilities, each known by a name.

A root family's log-density is a level, which is free of y, plus a log-weight. A ratio of sums or
integrals needs only the weight, so a derived φ is never worked out inside another sum.
"""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from l20dsl.compiler.derivation import links
from l20dsl.compiler.derivation.differentiation import gradient_of
from l20dsl.compiler.derivation.likelihood import likelihood, mixture_of
from l20dsl.compiler.derivation.normaliser import cumulant, log_h
from l20dsl.compiler.derivation.tails import Range
from l20dsl.compiler.lowering.planning import plan
from l20dsl.compiler.lowering.translation import Translator
from l20dsl.compiler.program import Plan, Program, Slot
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import tidy
from l20dsl.compiler.symbolic.calculus import component_jacobian, derivative
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.inversion import invert
from l20dsl.compiler.symbolic.patience import patiently
from l20dsl.compiler.symbolic.spelling import spelled
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.compiler.symbolic.summation import Summation
from l20dsl.language.declaration import Declaration, Shape

# Several seconds of work, where a family in the catalogue takes about a tenth of one.
_MOST_CALLS = 20_000_000
_CLOSED = sp.Rational(1, 10**300)  # added to a margin that may be 0
_RANGE = _LO, _HI, _X = sp.symbols("lo__ hi__ x__", real=True, cls=sp.Dummy)

_OF_THETA = ("phi", "grad", "hessian", "mean")
_CHECKED = (*_OF_THETA, "theta", "T", "log_h", "root_constants", "level")
_SINGLE = ("phi", "log_h", "level", "weight")  # one number, however many components there are


def derive(
    declaration: Declaration, which: str, other: Declaration | None
) -> Plan | Program | None:
    """Return the "plan" of the fitting kernel, or a quantity's program if it has a formula."""
    return patiently(
        lambda: plan(declaration) if which == "plan" else _program(declaration, which, other),
        _MOST_CALLS,
        f"{declaration.name}: the formulas are too large or too deeply nested to compile",
    )


def level_and_weight(root: Declaration) -> tuple[sp.Expr, sp.Expr]:
    """Split the log-density. The weight is −inf outside a support that η moves."""
    derived, y = likelihood(root), formulas(root).y
    level, weight = derived.log_density.as_independent(*y, as_Add=True)
    for limit in derived.limits:
        if limit.margin.has(*y) and root.shape is not Shape.ANY_LENGTH:
            weight = p.choose(p.at_least(limit.margin, 0), weight, -sp.oo)
    return level, weight


def _program(declaration: Declaration, which: str, other: Declaration | None) -> Program | None:
    """Any program may read "theta", "eta", "y", "constants", "range", and the `other` family's."""
    translator, parts = Translator(declaration), formulas(declaration)
    inputs = translator.constants() | {x: Slot("range", row) for row, x in enumerate(_RANGE)}
    for array in "theta", "eta", "y":
        inputs |= translator.variables(array, getattr(parts, array))
    other_weight = sp.S.Zero
    if other is not None:
        theirs, symbols = Translator(other), formulas(other)
        named = theirs.variables("eta", symbols.eta) | theirs.constants()
        renamed = {s: sp.Dummy(f"other__{s}", **s.assumptions0) for s in named}
        inputs |= {renamed[s]: to._replace(array=f"other_{to.array}") for s, to in named.items()}
        other_weight = level_and_weight(other)[1].xreplace(renamed | {symbols.y[0]: parts.y[0]})
    if not (values := _values(declaration, which, other_weight)):
        return None
    slots = [Slot("value")] if which in _SINGLE else translator.slots("value", len(values))
    to, outputs = translator.lowering(inputs), list(zip(slots, values, strict=True))
    if which not in _CHECKED:
        return to.program(which, (), [(slot, to.value(value)) for slot, value in outputs])
    if which == "theta" and links.link(declaration).conditions:
        return translator.checked(to, outputs, links.limits(declaration))
    return translator.checked(to, outputs, links.domain(declaration) if which in _OF_THETA else ())


def _values(declaration: Declaration, which: str, other_weight: sp.Expr) -> Sequence[sp.Expr]:
    parts = formulas(declaration)
    match which:
        case "phi":
            return [stable(cumulant(declaration))]
        case "grad":
            return _gradient(declaration)
        case "hessian":
            return _hessian(declaration)
        case "mean":
            return _mean(declaration)
        case "theta":
            return [stable(value) for value in links.link(declaration).theta]
        case "T":
            return [stable(spelled(value)) for value in parts.T]
        case "log_h":
            return [log_h(declaration)]
        case "root_constants":
            return [stable(parts.value_of(name)) for name in declaration.root.constant_names]
        case "level" | "weight":
            return [level_and_weight(declaration)[which == "weight"]]
        case "margins":
            limits = (g for g in likelihood(declaration).limits if not g.margin.has(*parts.y))
            return [g.margin + _CLOSED * int(g.closed) for g in limits] or [sp.S.One]
        case "centre":
            return _centre(declaration)
        case "up_to" | "from" | "between":
            ends = -sp.oo if which == "up_to" else _LO, sp.oo if which == "from" else _HI
            return [mixture_of(declaration).log_mass(Range(*ends))]
    return _over_range(declaration, which, other_weight)


def _gradient(declaration: Declaration) -> Sequence[sp.Expr]:
    return gradient_of(declaration, stable(cumulant(declaration)), formulas(declaration).theta)


def _hessian(declaration: Declaration) -> list[sp.Expr]:
    """Return ∇²φ by rows; or at any length its diagonal, and the pairs that give the rest."""
    grad, theta = _gradient(declaration), formulas(declaration).theta
    if declaration.shape is Shape.ANY_LENGTH:
        matrix = component_jacobian(grad[0], theta[0])
        diagonal = tidy(matrix.diagonal + sp.Add(*(u * v for u, v in matrix.pairs)))
        return [diagonal, *(entry for pair in matrix.pairs for entry in pair)]
    indices = range(len(theta))
    return [derivative(grad[min(a, b)], theta[max(a, b)]) for a in indices for b in indices]


def _mean(root: Declaration) -> list[sp.Expr]:
    """Return the declared mean, or (∂φ/∂θ)/c where T holds c·y for each column, or nothing."""
    parts = formulas(root)
    if parts.mean or not root.exponential:
        return [stable(spelled(value)) for value in parts.mean or ()]
    pairs = zip(links.factored_statistics(root), _gradient(root), strict=True)
    means = {statistic: slope / scale for (scale, statistic), slope in pairs}
    plain = not any(support.kind in ("circle", "tallies") for support in root.supports)
    return [means[y] for y in parts.y] if plain and means.keys() >= set(parts.y) else []


def _centre(root: Declaration) -> list[sp.Expr]:
    """Return the y where the first score vanishes, or else the first parameter; and the score."""
    (y,), score = formulas(root).y, derivative(likelihood(root).loss, formulas(root).eta[0])
    solved = invert(score, y, sp.S.Zero)
    centre = stable(solved.value if solved else links.link(root).theta[0])
    return [centre, sp.S.Zero if solved else score.xreplace({y: p.held(centre)})]


def _over_range(root: Declaration, which: str, other: sp.Expr) -> list[sp.Expr]:
    """Return a quantile, or the log of a total followed by the means of some statistics."""
    (y,), support, weight = formulas(root).y, root.supports[0], level_and_weight(root)[1]
    if which == "quantile":
        return [Summation("quantile", y, support.discrete, weight).over(_LO, _HI, _X)]
    weight, statistics = {
        "total": (weight, (sp.cos(y), sp.sin(y)) if support.kind == "circle" else (y,)),
        "deviation": (weight + p.log_abs(y - _X), ()),
        "affinity": (weight / 2 + other / 2, ()),
        "log_ratio": (weight, (weight - other,)),
    }[which]
    total = Summation("moments", y, support.discrete, weight, (), statistics).over(_LO, _HI)
    return [total.func(k, *total.args[1:]) for k in range(1 + len(statistics))]
