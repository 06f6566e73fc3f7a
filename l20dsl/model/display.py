"""A model written as its mathematics."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from l20dsl.language.declaration import Shape
from l20dsl.language.model import Observation
from l20dsl.language.parser import tree
from l20dsl.language.terms.predictors import Predictor, only_sparse


def _distribution(observation: Observation, eta: str) -> str:
    family = observation.family
    given = "".join(f", {name} = {value}" for name, value in family.fixed.items())
    return f"{family.name}({eta}{given})"


def _factor(formula: str) -> str:
    """Return a formula with the brackets that it needs as a factor of a product."""
    node = tree(formula)
    is_sum = isinstance(getattr(node, "op", None), ast.Add | ast.Sub | ast.USub)
    return f"({formula})" if is_sum or isinstance(node, ast.Compare) else formula


def _density(observation: Observation) -> str:
    declaration = observation.family.declaration
    pairs = zip(declaration.theta_names, declaration.T, strict=True)
    inner = " + ".join(f"{theta}*{_factor(T)}" for theta, T in pairs)
    if declaration.shape is Shape.ANY_LENGTH:
        inner = f"total({inner})"
    h = "" if declaration.h in (None, "1") else f"{_factor(declaration.h)} * "
    return f"p(y) {'∝' if declaration.h is None else '='} {h}exp({inner} - phi)"


def _parameters(observation: Observation) -> list[str]:
    """Return the lines that define φ and say how θ follows from η."""
    declaration = observation.family.declaration
    lines = [f"phi = {declaration.phi or 'the log-normaliser'}"]
    if declaration.link:
        return [*lines, f"{declaration.link}(mean) = eta"]
    pairs = zip(declaration.theta_names, declaration.theta or declaration.eta_names, strict=True)
    return [*lines, ", ".join(f"{theta} = {formula}" for theta, formula in pairs)]


def _components(observation: Observation) -> list[tuple[str, Predictor]]:
    """Return each predictor with the number of its component, if there are several."""
    several = len(observation.predictors) > 1
    return [(str(a + 1) * several, p) for a, p in enumerate(observation.predictors)]


def as_text(observations: Sequence[Observation]) -> str:
    """Return each observation's distribution, density and predictors."""
    lines = []
    for observation in observations:
        lines.append(f"{', '.join(observation.columns)} ~ {_distribution(observation, 'eta')}")
        lines += [f"    {line}" for line in (_density(observation), *_parameters(observation))]
        for a, predictor in _components(observation):
            terms = "" if predictor == Predictor() else f" + {predictor!r}"
            lines.append(f"    eta{a} = intercept{terms}")
    if only_sparse(p for observation in observations for p in observation.predictors):
        lines.append("The sparse coefficients B share few nonzero rows: ‖B‖₂,₀ ≤ k.")
    return "\n".join(lines)


def as_latex(observations: Sequence[Observation]) -> str:
    """Return the same for a notebook, with every name escaped."""
    from l20dsl.compiler.symbolic.latex import text

    lines = []
    for j, observation in enumerate(observations, 1):
        family = observation.family
        given = "".join(rf",\ {text(f'{name} = {v}')}" for name, v in family.fixed.items())
        link = rf",\quad {text(f'{family.declaration.link} link')}" * bool(family.declaration.link)
        responses = text(", ".join(observation.columns))
        lines.append(rf"{responses} &\sim {text(family.name)}(\eta^{{({j})}}{given}){link}")
        for a, predictor in _components(observation):
            own = f"^{{({j})}}_{{{a}}}"
            parts = [rf"\alpha{own}"]
            parts += [rf"x^\top B{own}"] if predictor.sparse else []
            parts += [rf"[{text(str(predictor.dense))}]\,\gamma{own}"] if predictor.dense else []
            parts += [text(expression.text) for expression in predictor.offsets]
            lines.append(rf"\eta{own} &= {' + '.join(parts)}")
    if sparse := only_sparse(p for observation in observations for p in observation.predictors):
        lines.append(rf"x &= [{text(str(sparse))}],\quad \lVert B \rVert_{{2,0}} \le k")
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"
