"""A family written as mathematics, for notebooks."""

from __future__ import annotations

from collections.abc import Mapping

import sympy as sp
from sympy.printing.latex import LatexPrinter

from l20dsl.compiler.symbolic.formulas import formulas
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
    """Return aligned lines that state the support, h, T, φ, the domain, the link and constants."""
    parts, write = formulas(declaration), _Printer().doprint

    def several(expressions: tuple[sp.Expr, ...]) -> str:
        return write(expressions if len(expressions) > 1 else expressions[0])

    supports = r" \times ".join(text(repr(support)) for support in declaration.supports)
    lines = [f"& {text(declaration.name)}", rf"y &\in {supports}"]
    if parts.h is not None:
        lines.append(f"h(y) &= {write(parts.h)}")
    lines.append(f"T(y) &= {several(parts.T)}")
    phi = (
        r"\log \textstyle\int h(y)\, e^{\theta \cdot T(y)}"
        if parts.phi is None
        else write(parts.phi)
    )
    lines.append(
        rf"\varphi(\theta) &= {phi}" + "".join(rf",\quad {write(r)}" for r in parts.domain)
    )
    if parts.theta_of_eta is not None:
        lines.append(rf"\theta &= {several(parts.theta_of_eta)}")
    elif declaration.link is not None:
        lines.append(f"{text('link')} &= {text(declaration.link)}")
    for symbol, (name, support) in zip(parts.constants, declaration.constants, strict=True):
        relation = f"= {text(str(fixed[name]))}" if name in fixed else rf"\in {text(repr(support))}"
        lines.append(f"{write(symbol)} &{relation}")
    return "$$\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}$$"
