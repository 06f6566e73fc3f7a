"""A model written as its mathematics."""

from __future__ import annotations

import ast

from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.model import Observation, Specification
from l20dsl.language.parser import tree
from l20dsl.language.terms.predictors import Predictor


def _distribution(observation: Observation, eta: str) -> str:
    family = observation.family
    given = "".join(f", {name} = {value}" for name, value in family.fixed.items())
    return f"{family.name}({eta}{given})"


def _factor(formula: str) -> str:
    """Return a formula with the brackets that it needs as a factor of a product."""
    node = tree(formula)
    is_sum = isinstance(getattr(node, "op", None), ast.Add | ast.Sub | ast.USub)
    return f"({formula})" if is_sum or isinstance(node, ast.Compare) else formula


def _definition(declaration: Declaration) -> list[str]:
    """Return the lines that state a root's density, and how its parameters follow from η."""
    pairs = zip(declaration.theta_names, declaration.theta or declaration.eta_names, strict=True)
    link = ", ".join(f"{theta} = {formula}" for theta, formula in pairs)
    if not declaration.exponential:
        stated = {"log p(y)": declaration.logpdf, "loss": declaration.loss}
        return [*(f"{name} = {formula}" for name, formula in stated.items() if formula), link]
    pairs = zip(declaration.theta_names, declaration.T, strict=True)
    inner = " + ".join(f"{theta}*{_factor(T)}" for theta, T in pairs)
    if declaration.shape is Shape.ANY_LENGTH:
        inner = f"total({inner})"
    h = "" if declaration.h in (None, "1") else f"{_factor(declaration.h)} * "
    return [
        f"p(y) {'is proportional to' if declaration.h is None else '='} {h}exp({inner} - phi)",
        f"phi = {declaration.phi or 'the log-normaliser'}",
        f"{declaration.link}(mean) = eta" if declaration.link else link,
    ]


def _components(observation: Observation) -> list[tuple[str, Predictor]]:
    """Return each predictor with the number of its component, if there are several."""
    several = len(observation.predictors) > 1
    return [(str(a + 1) * several, p) for a, p in enumerate(observation.predictors)]


def as_text(model: Specification) -> str:
    """Return each observation's distribution, density and predictors, in ASCII but for names."""
    lines = []
    for observation in model.observations:
        declaration = observation.family.declaration
        root, details = declaration.root, _definition(declaration.root)
        if declaration.ordered:
            details = [f"P(y <= level j) = F(cut j - eta), by the {declaration.link_text} link"]
        elif declaration.base:
            details = [f"from {root.name}, in which", *(f"    {line}" for line in details)]
        if declaration.width > root.width:
            modelled = declaration.link_text.removeprefix(f"{root.link_text}, ")
            details.append(f"eta ends with {modelled}")
        details += [f"the responses share one {name}" for name in declaration.shared]
        if observation.events:
            details.append(f"right-censored where {', '.join(observation.events)} = 0")
        for a, predictor in _components(observation):
            terms = "" if predictor == Predictor() else f" + {predictor!r}"
            details.append(f"eta{a} = intercept{terms}")
        lines.append(f"{', '.join(observation.columns)} ~ {_distribution(observation, 'eta')}")
        lines += [f"    {line}" for line in details]
    if model.sparse:
        lines.append("The sparse coefficients B share at most k nonzero rows.")
    if model.options:
        lines.append(", ".join(f"{name} = {value!r}" for name, value in model.options))
    return "\n".join(lines)


def as_latex(model: Specification) -> str:
    """Return the same for a notebook, with every name escaped."""
    from l20dsl.compiler.symbolic.latex import text

    lines = []
    for j, observation in enumerate(model.observations, 1):
        family = observation.family
        given = "".join(rf",\ {text(f'{name} = {v}')}" for name, v in family.fixed.items())
        name = family.declaration.root.link
        link = rf",\quad {text(f'{name} link')}" * bool(name)
        link += rf",\quad {text('event ' + ', '.join(observation.events))}" * bool(
            observation.events
        )
        responses = text(", ".join(observation.columns))
        lines.append(rf"{responses} &\sim {text(family.name)}(\eta^{{({j})}}{given}){link}")
        for a, predictor in _components(observation):
            own = f"^{{({j})}}_{{{a}}}"
            parts = [rf"\alpha{own}"]
            parts += [rf"x^\top B{own}"] if predictor.sparse else []
            parts += [rf"[{text(str(predictor.dense))}]\,\gamma{own}"] if predictor.dense else []
            parts += [text(expression.text) for expression in predictor.offsets]
            lines.append(rf"\eta{own} &= {' + '.join(parts)}")
    if sparse := model.sparse:
        lines.append(rf"x &= [{text(str(sparse))}],\quad \lVert B \rVert_{{2,0}} \le k")
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"
