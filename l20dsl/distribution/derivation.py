"""The programs that distributions run, each derived from the log-density.

A root family's is a level, which is free of y, plus a log-weight. A ratio of sums or integrals
needs only the weight, so a derived φ is never worked out inside another sum.
"""

from __future__ import annotations

import sympy as sp

from l20dsl.compiler.program import Program, Slot
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.calculus import derivative
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.inversion import invert
from l20dsl.compiler.symbolic.likelihood import likelihood, mixture_of
from l20dsl.compiler.symbolic.links import link
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.compiler.symbolic.summation import Summation
from l20dsl.compiler.symbolic.tails import Range
from l20dsl.compiler.translation import Translator, within_limits
from l20dsl.language.declaration import Declaration, Shape

_CLOSED = sp.Rational(1, 10**300)  # added to a margin that may be 0


def derive(which: str, declaration: Declaration, other: Declaration | None = None) -> Program:
    """Return the program for one of the methods of `Member`."""
    return within_limits(declaration, lambda: _derive(which, declaration, other))


def level_and_weight(root: Declaration) -> tuple[sp.Expr, sp.Expr]:
    """Split the log-density. The weight is −inf outside a support that η moves."""
    derived, y = likelihood(root), formulas(root).y
    level, weight = derived.log_density.as_independent(*y, as_Add=True)
    for limit in derived.limits:
        if limit.margin.has(*y) and root.shape is not Shape.ANY_LENGTH:
            weight = p.choose(p.at_least(limit.margin, 0), weight, -sp.oo)
    return level, weight


def _derive(which: str, declaration: Declaration, other: Declaration | None) -> Program:
    translator, parts = Translator(declaration), formulas(declaration)
    inputs = translator.variables("eta", parts.eta) | translator.constants()
    if which == "level":
        level = level_and_weight(declaration)[0]
        return translator.checked(translator.lowering(inputs), [(Slot("value"), level)])
    lo, hi, x = span = sp.symbols("lo__ hi__ x__", real=True, cls=sp.Dummy)
    inputs |= {symbol: Slot("range", row) for row, symbol in enumerate(span)}
    second = sp.S.Zero
    if other is not None:
        theirs, symbols = Translator(other), formulas(other)
        named = theirs.variables("eta", symbols.eta) | theirs.constants()
        renamed = {s: sp.Dummy(f"other__{s}", **s.assumptions0) for s in named}
        inputs |= {renamed[s]: to._replace(array=f"other_{to.array}") for s, to in named.items()}
        second = level_and_weight(other)[1].xreplace(renamed | {symbols.y[0]: parts.y[0]})
    match which:
        case "margins":
            limits = (g for g in likelihood(declaration).limits if not g.margin.has(*parts.y))
            results = [g.margin + _CLOSED * int(g.closed) for g in limits] or [sp.S.One]
        case "centre":
            results = _centre(declaration)
        case "weight":
            inputs |= translator.variables("y", parts.y)
            results = [level_and_weight(declaration)[1]]
        case "up_to" | "from" | "between":
            ends = -sp.oo if which == "up_to" else lo, sp.oo if which == "from" else hi
            results = [mixture_of(declaration).log_mass(Range(*ends))]
        case _:
            results = _over_range(which, declaration, second, lo, hi, x)
    to = translator.lowering(inputs)
    slots = [Slot("value")] if which == "weight" else translator.slots("value", len(results))
    return to.program(which, (), list(zip(slots, map(to.value, results), strict=True)))


def _centre(root: Declaration) -> list[sp.Expr]:
    """Return the y where the first score vanishes, or else the first parameter; and the score."""
    (y,), score = formulas(root).y, derivative(likelihood(root).loss, formulas(root).eta[0])
    solved = invert(score, y, sp.S.Zero)
    centre = stable(solved.value if solved else link(root).theta[0])
    return [centre, sp.S.Zero if solved else score.xreplace({y: p.held(centre)})]


def _over_range(
    which: str, root: Declaration, other: sp.Expr, *symbols: sp.Symbol
) -> list[sp.Expr]:
    """Return a quantile, or the log of a total followed by the means of some statistics."""
    (y,), (lo, hi, x), support = formulas(root).y, symbols, root.supports[0]
    weight = level_and_weight(root)[1]
    if which == "quantile":
        return [Summation("quantile", y, support.discrete, weight).over(lo, hi, x)]
    weight, statistics = {
        "total": (weight, (sp.cos(y), sp.sin(y)) if support.kind == "circle" else (y,)),
        "deviation": (weight + p.log_abs(y - x), ()),
        "affinity": (weight / 2 + other / 2, ()),
        "log_ratio": (weight, (weight - other,)),
    }[which]
    total = Summation("moments", y, support.discrete, weight, (), statistics).over(lo, hi)
    return [total.func(k, *total.args[1:]) for k in range(1 + len(statistics))]
