"""Conjunctions, rewritten as products of indicators, and cases, rewritten as calls of `where`."""

from __future__ import annotations

import ast
from functools import reduce

EQUALITIES = {"Eq": ast.Eq, "Ne": ast.NotEq}
"""How sympy prints `==` and `!=`."""


def conjuncts(node: ast.expr) -> list[ast.expr]:
    """Return the conditions that `node` joins, or nothing if it is not a conjunction."""
    match node:
        case ast.BoolOp(op=ast.And(), values=values):
            return values
        case ast.BinOp(op=ast.BitAnd(), left=left, right=right):
            return [left, right]
        case ast.BinOp(left, ast.Mult(), right) if is_condition(right) and is_condition(left):
            return [left, right]
        case ast.Compare(left=left, ops=ops, comparators=others) if len(ops) > 1:
            links = zip([left, *others], ops, others, strict=False)
            return [ast.Compare(a, [op], [b]) for a, op, b in links]
    return []


def is_condition(node: ast.expr) -> bool:
    """Whether a node is true or false."""
    called = node.func.id if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) else ""
    return isinstance(node, ast.Compare) or called in EQUALITIES or bool(conjuncts(node))


def product(factors: list[ast.expr]) -> ast.expr:
    """Return the tree of a product of one or more factors."""
    return reduce(lambda left, right: ast.BinOp(left, ast.Mult(), right), factors)


def cases(arguments: list[ast.expr]) -> ast.expr | None:
    """Write sympy's `Piecewise((a, c), (b, True))` as `where(c, a, b)`, or None if it is not so."""
    result: ast.expr | None = None
    for argument in reversed(arguments):
        match argument:
            case ast.Tuple(elts=[value, ast.Constant(value=True)]):
                result = value
            case ast.Tuple(elts=[value, condition]) if result and is_condition(condition):
                result = ast.Call(ast.Name("where"), [condition, value, result], [])
            case _:
                return None
    return result
