"""Formulas such as `a + C(b)*bs(c, df=4)`, expanded into terms.

formulaic does the algebra of terms. It would evaluate factors as Python, so it is never shown one:
each is validated here and replaced by a plain name.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.terms.expressions import NAME, Masked, quoted
from l20dsl.language.terms.factors import Factor
from l20dsl.language.terms.limits import MAX_INTERACTION, MAX_TERMS

Term = str | tuple[Factor, ...]
"""A column's name, or a product of factors."""

_OPERATORS = re.compile(r"[-+:*/^()]|\*\*")
_NAME = re.compile(NAME)


def factors_of(term: Term) -> tuple[Factor, ...]:
    """Return a term as a product."""
    return (Factor.of_column(term),) if isinstance(term, str) else term


def term_name(term: Term) -> str:
    """Return what results call a term."""
    return term if isinstance(term, str) else ":".join(factor.name for factor in term)


@lru_cache(maxsize=256)
def expand(source: str) -> tuple[Term, ...]:
    """Return a formula's terms, in the order written."""
    names = [part.strip() for part in source.split("+")]
    if all(_NAME.fullmatch(name) and quoted(name) == name for name in names):
        return tuple(dict.fromkeys(names))

    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    masked = Masked(source)
    parser = DefaultFormulaParser(include_intercept=False)
    try:
        skeleton, factors = _skeleton(masked)
        tree = parser.get_ast(skeleton)
        _check_size(masked, tree)
        terms = [] if tree is None else list(tree.to_terms())
    except DeclarationError:
        raise
    except (FormulaicError, ValueError, TypeError):
        raise masked.error("cannot read it; put odd names in `backticks`") from None
    products = [tuple(factors[f.expr] for f in term.factors if f.expr in factors) for term in terms]
    if any(len(product) > MAX_INTERACTION for product in products):
        raise masked.error(f"a term has more than {MAX_INTERACTION} factors")
    return tuple(
        product[0].column if len(product) == 1 and product[0].column is not None else product
        for product in products
        if product
    )


def _skeleton(masked: Masked) -> tuple[str, dict[str, Factor]]:
    """Return the formula with `f0`, `f1`, … in place of its factors, and those factors."""
    from formulaic.parser.algos import tokenize

    names: dict[Factor, str] = {}
    parts = [""]
    for token in tokenize(masked.text):
        text, kind = token.token, token.kind.value if token.kind else None
        if kind in ("name", "python"):
            parts.append(names.setdefault(Factor.within(masked, text), f"f{len(names)}"))
        elif text == "0" or (text == "1" and parts[-1] == "-"):
            raise masked.error("to drop the intercept, fit with intercept=False")
        elif kind == "value" and parts[-1] in ("**", "^"):
            if text not in map(str, range(1, MAX_INTERACTION + 1)):
                raise masked.error(f"a power is a whole number from 1 to {MAX_INTERACTION}")
            parts.append(text)
        elif text == ".":
            raise masked.error("for all other columns, use l20.rest")
        elif text.strip("%") == "in":
            raise masked.error("%in% is not read; write a:b for a within b, or b/a for b + a:b")
        elif text == "1" or (kind != "value" and _OPERATORS.fullmatch(text)):
            parts.append(text)
        else:
            raise masked.error(
                f"cannot read {text[:40]!r}; put arithmetic inside I(...) and odd names in "
                "`backticks`"
            )
    return " ".join(parts), {name: factor for factor, name in names.items()}


def _check_size(masked: Masked, tree: Any) -> None:
    """Bound the products that expanding the tree would form, before any is formed."""
    nodes = [tree]
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    sizes: dict[int, int] = {}
    for node in reversed(nodes):
        parts = [sizes[id(argument)] for argument in getattr(node, "args", ())]
        match getattr(getattr(node, "operator", None), "symbol", None), parts:
            case "**" | "^", [base, _]:
                if not getattr(node.args[1], "token", "").isdecimal():
                    raise masked.error("a power is a whole number; for x squared write I(x**2)")
                size = base ** int(node.args[1].token)
            case ":", [left, right]:
                size = left * right
            case "*", [left, right]:
                size = left * right + left + right
            case _:
                size = sum(parts) or 1
        if size > MAX_TERMS:
            raise masked.error(f"it expands to more than {MAX_TERMS} terms")
        sizes[id(node)] = size
