"""Plan a fitting kernel: what `prepare` does once, and what `evaluate` does for each η."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import sympy as sp

from l20dsl.compiler.derivation import properties
from l20dsl.compiler.derivation.differentiation import SecondOrder, differentiated, with_barrier
from l20dsl.compiler.derivation.likelihood import likelihood
from l20dsl.compiler.derivation.links import factored_statistics, has_affine_link, root
from l20dsl.compiler.derivation.saturation import saturated_eta
from l20dsl.compiler.lowering.rounding import Rounding
from l20dsl.compiler.lowering.steps import Lowering, operands
from l20dsl.compiler.lowering.translation import Translator
from l20dsl.compiler.program import Evaluation, Guess, Plan, Program, Slot
from l20dsl.compiler.symbolic.algebra import size
from l20dsl.compiler.symbolic.components import per_component
from l20dsl.compiler.symbolic.primitives import held
from l20dsl.compiler.symbolic.stable import stable
from l20dsl.compiler.symbolic.summation import moment
from l20dsl.language.declaration import Declaration, Shape

# A row has cancelled if its curvature's error passes 1e-8 of its value plus 1e-14. These are the
# two tolerances in units of float64's precision.
_RELATIVE_TOLERANCE = 9e7
_ABSOLUTE_TOLERANCE = 90
# An expression this small in terms that are stored anyway costs less to compute than to load.
_CHEAP = 4
# The source quotes no formula of more nodes than this, which nobody would read.
_READABLE = 400

_WEIGHT = sp.Dummy("mu", positive=True)


def plan(declaration: Declaration) -> Plan:
    """Derive a family's fitting kernel."""
    translator, plain = Translator(declaration), differentiated(declaration)
    forms = [plain, with_barrier(declaration, _WEIGHT)] if plain.limits else [plain]
    # Any of y and the constants may be read as it is. A first pass shows which terms are read.
    parts = translator.parts
    offered = _slots(translator, [*_hoisted(forms, translator), *parts.y, *parts.constants])
    drafts = [_evaluation(translator, form, offered) for form in forms]
    programs = [program for d in drafts for program in (d.evaluate, d.checked) if program]
    read = {step.detail for program in programs for step in program.steps if not step.arguments}
    slots = _slots(translator, [term for term, slot in offered.items() if slot in read])
    evaluations = [_evaluation(translator, form, slots) for form in forms]
    last = slots.pop(_WEIGHT)
    return Plan(
        plain=evaluations[0],
        barrier=evaluations[1] if plain.limits else None,
        prepare_shared=_prepare(translator, slots, uniform=True),
        prepare_by_row=_prepare(translator, slots, uniform=False),
        terms=(last.row, last.blocks),
        guess=_guess(translator),
        finite_everywhere=not plain.limits and not plain.loss.has(moment, root),
        observed=not declaration.exponential or has_affine_link(declaration),
        convex=properties.is_convex(declaration),
        quadratic=properties.is_quadratic(declaration),
        dispersion=properties.dispersion(declaration),
        null_directions=properties.null_directions(declaration),
    )


def _slots(translator: Translator, terms: Sequence[sp.Expr]) -> dict[sp.Expr, Slot]:
    """Lay out the terms: the single ones, those of each component, and the barrier's weight."""
    several, single = sp.sift(
        dict.fromkeys(term for term in terms if term != _WEIGHT),
        lambda term: translator.any_length and per_component(term),
        binary=True,
    )
    slots = [Slot("terms", row) for row in range(len(single))]
    slots += translator.slots("terms", len(several), len(single))
    labelled = {
        term: slot._replace(label=term.name if term.is_Symbol else f"term__{number}")
        for number, (term, slot) in enumerate(zip(single + several, slots, strict=True), start=1)
    }
    return labelled | {_WEIGHT: Slot("terms", len(single), len(several), label="barrier__weight")}


def _hoisted(forms: Sequence[SecondOrder], translator: Translator) -> list[sp.Expr]:
    """Choose the terms: the largest parts that are free of η, less those that follow cheaply."""
    parts = translator.parts
    variables, data = (*parts.eta, _WEIGHT), (*parts.y, *parts.constants)
    seen: set[sp.Expr] = set()

    def candidates(part: sp.Expr) -> Iterator[sp.Expr]:
        if part in seen or not part.has(*data):
            return
        seen.add(part)
        arithmetic = part.is_Add or part.is_Mul
        if arithmetic and part.could_extract_minus_sign():
            inner = [-part]
        else:
            inner = operands(part, variables) if arithmetic else part.args
        trivial = len(inner) == 1 or any(argument.is_number for argument in inner)
        if part.has(*variables) or isinstance(part, held) or (arithmetic and trivial):
            for argument in inner:
                yield from candidates(argument)
        else:
            yield part

    def follows(part: sp.Expr) -> bool:
        arithmetic = part.is_Add or part.is_Mul or (part.is_Pow and part.exp == 2)
        return part.is_number or part in chosen or (arithmetic and all(map(follows, part.args)))

    expressions = (e for form in forms for e in (*form.entries, *(g.margin for g in form.limits)))
    found = [part for expression in expressions for part in candidates(expression)]
    chosen: list[sp.Expr] = []
    for part in sorted(dict.fromkeys(found), key=size):
        if len(part.args) > _CHEAP or not follows(part):
            chosen.append(part)
    return chosen


def _evaluation(
    translator: Translator, derived: SecondOrder, terms: Mapping[sp.Expr, Slot]
) -> Evaluation:
    eta = translator.parts.eta
    variables = (*eta, _WEIGHT)
    to = translator.lowering(translator.variables("eta", eta) | dict(terms), variables)
    curvature = [entry for vector in derived.curvature for entry in vector]
    slopes = [
        *zip(translator.slots("gradient", len(eta)), derived.gradient, strict=True),
        *zip(translator.slots("curvature", len(curvature)), curvature, strict=True),
    ]
    cancels = properties.may_cancel(translator.declaration)
    outputs = [(Slot("loss"), _guarded_loss(translator, to, derived, cancels))]
    outputs += [(slot, to.value(entry)) for slot, entry in slopes]
    notes = _notes({"loss": derived.loss})
    evaluate = to.program(
        "evaluate", ("eta", "terms", "loss", "gradient", "curvature"), outputs, notes
    )
    checked = None
    if cancels:
        slots = [Slot("value"), *translator.slots("value", len(slopes), first=1)]
        values = list(zip(slots, derived.entries, strict=True))
        checked = translator.checked(to, values, derived.limits)
    return Evaluation(evaluate, len(derived.curvature) // 2, checked)


def _guarded_loss(translator: Translator, to: Lowering, derived: SecondOrder, cancels: bool) -> int:
    """Return the loss: +inf outside the limits or past overflow, and NaN where it has cancelled."""

    def over_components(values: Sequence[int]) -> int:
        value = to.fold("add", values)
        return to.step("total", value) if translator.any_length else value

    loss, diagonal = to.value(derived.loss), derived.curvature[0]
    entries = dict.fromkeys(chain(derived.gradient, *derived.curvature))
    # The moments of T are finite wherever φ is, and there may be thousands of them.
    slopes = [to.value(e) for e in entries if not (e.is_Number or isinstance(e, moment))]
    sound = to.step("is_finite", to.step("add", loss, over_components(slopes)) if slopes else loss)
    if cancels:
        rounding = Rounding(to)
        error = over_components([rounding.bound(entry) for entry in diagonal])
        scale = over_components([to.step("abs", to.value(entry)) for entry in diagonal])
        allowed = to.step("multiply", to.number(_RELATIVE_TOLERANCE), scale)
        allowed = to.step("add", allowed, to.number(_ABSOLUTE_TOLERANCE))
        sound = to.step("multiply", sound, to.step("at_least", allowed, error))
    loss = to.step("choose", sound, loss, to.number("nan" if cancels else "inf"))
    inside = translator.inside(to, derived.limits)
    return loss if inside is None else to.step("choose", inside, loss, to.number("inf"))


def _prepare(translator: Translator, terms: Mapping[sp.Expr, Slot], uniform: bool) -> Program:
    base = likelihood(translator.declaration).base
    inputs = translator.variables("y", translator.parts.y) | translator.constants(uniform)
    to = translator.lowering(inputs, translator.parts.y)
    outputs = [(slot, to.value(term)) for term, slot in terms.items()]
    outputs.append((Slot("base"), to.value(base)))
    named = {f"{slot.label}_": term for term, slot in terms.items() if not term.is_Symbol}
    notes = _notes(named | {"base": base})
    return to.program("prepare", ("y", "constants", "terms", "base"), outputs, notes)


def _notes(values: Mapping[str, sp.Expr]) -> list[str]:
    return [f"{name} = {value}" for name, value in values.items() if size(value) <= _READABLE]


def _guess(translator: Translator) -> Guess | None:
    """Match the mean of T, which is the intercept's estimate if the constants are shared."""
    declaration, (y, *_) = translator.declaration, translator.parts.y
    if declaration.shape is not Shape.SCALAR or not declaration.exponential:
        return None
    ((scale, statistic),) = factored_statistics(declaration)
    mean = sp.Dummy("mean", real=True)
    if (eta := saturated_eta(declaration, scale * mean)) is None:
        return None

    def program(value: sp.Expr, x: sp.Symbol) -> Program | None:
        to = translator.lowering({x: Slot("x")} | translator.constants())
        return None if value == x else to.program("guess", (), [(Slot("value"), to.value(value))])

    return Guess(program(stable(statistic), y), program(stable(eta), mean))
