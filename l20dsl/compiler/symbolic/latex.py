"""A family written as mathematics, for notebooks."""

from __future__ import annotations

from collections.abc import Mapping

import sympy as sp
from sympy.printing.latex import LatexPrinter

from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.language.combinators import Modelling
from l20dsl.language.declaration import Declaration
from l20dsl.language.givens import Given

_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "\n": " ",
    }
)


def text(words: str) -> str:
    """Return LaTeX that shows `words` literally."""
    return rf"\text{{{words.translate(_ESCAPES)}}}"


class _Printer(LatexPrinter):
    def _print_total(self, node: sp.Expr, exp: str | None = None) -> str:
        return self._reduction(r"\sum", node, exp)

    def _print_product(self, node: sp.Expr, exp: str | None = None) -> str:
        return self._reduction(r"\prod", node, exp)

    def _reduction(self, sign: str, node: sp.Expr, exp: str | None) -> str:
        result = rf"\left[{sign} {self._print(node.args[0])}\right]"
        return result if exp is None else f"{result}^{{{exp}}}"


def latex(declaration: Declaration, fixed: Mapping[str, Given]) -> str:
    """Return aligned lines that state the support, the formulas, η and the constants."""
    root = declaration.root
    parts, whole = formulas(root), formulas(declaration)
    names = dict(zip(parts.theta, map(sp.Symbol, root.theta_names), strict=True))

    def write(*expressions: sp.Basic) -> str:
        named = tuple(expression.xreplace(names) for expression in expressions)
        return _Printer().doprint(named if len(named) > 1 else named[0])

    supports = r" \times ".join(text(repr(support)) for support in root.supports)
    lines = [f"& {text(root.name)}", rf"y &\in {supports}"]
    if parts.h is not None:
        lines.append(f"h(y) &= {write(parts.h)}")
    if root.exponential:
        derived = r"\log \textstyle\int h(y)\, e^{\theta \cdot T(y)}"
        lines.append(f"T(y) &= {write(*parts.T)}")
        lines.append(rf"\varphi(\theta) &= {derived if parts.phi is None else write(parts.phi)}")
    elif root.partial:
        lines.append(rf"\lambda(y) &= \lambda_0(y) \cdot {write(*parts.theta)}")
    elif root.has_density:
        lines.append(rf"\log p(y) &= {write(parts.logpdf)}")
    elif parts.logpdf is not None:
        lines.append(f"{text('loss')} &= {write(-parts.logpdf)}")
    lines[-1] += "".join(rf",\quad {write(relation)}" for relation in parts.domain)
    if parts.theta_of_eta is not None:
        theta = r"\theta" if root.exponential else write(*parts.theta)
        lines.append(f"{theta} &= {write(*map(whole.substituted, parts.theta_of_eta))}")
    elif root.link is not None:
        lines.append(f"{text('link')} &= {text(root.link)}")
    steps = (step for step in declaration.combinators if not isinstance(step, Modelling))
    lines += [f"& {text(str(step))}" for step in steps]
    lines += [f"{write(c)} &= {write(value)}" for c, value in reversed([*whole.modelled.items()])]
    for symbol, (name, support) in zip(whole.constants, declaration.constants, strict=True):
        relation = f"= {text(str(fixed[name]))}" if name in fixed else rf"\in {text(repr(support))}"
        lines.append(
            f"{write(symbol)} &{relation}" + text(", shared") * (name in declaration.shared)
        )
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"
