"""Formulas as text: checked against a list of names, and never evaluated as Python.

Python's own parser supplies the tree. Only arithmetic, comparisons and calls of the functions in
`FUNCTIONS` survive validation, so later stages need to know no other kind of node.
"""

from __future__ import annotations

import ast
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.conditions import EQUALITIES, cases, conjuncts, is_condition, product
from l20dsl.language.functions import ALIASES, FUNCTIONS
from l20dsl.language.vocabulary import (
    ARITHMETIC,
    COMPARISONS,
    MAX_DEPTH,
    MAX_LENGTH,
    MAX_NUMBER,
    MAX_ORDER,
    MAX_POLYNOMIAL,
    NUMBERS,
)

_INEQUALITIES = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_CHAINS: Mapping[type, int] = {ast.Add: 1, ast.Sub: 1, ast.Mult: 2, ast.Div: 2, ast.Pow: 0}
_LAMBDA = re.compile(r"\blambda\b")
_LAMBDA_STAND_IN = "__lambda"
# Python would warn of a keyword run into a number, or of an escape, before we could refuse it.
_DEPRECATED = re.compile(r"\b\d[\w.]{0,200}?(and|else|for|i[fns]|not|or)|\\")
_FORBIDDEN = re.compile(r"__\w*|[^\w\s.,+\-*/^()<>=!&]")


@dataclass(frozen=True)
class Formula:
    """A validated formula.

    `text` is its canonical spelling, `symbols` are the variables and constants in it, and `free`
    are those that occur outside every `total` and `product`.
    """

    text: str
    symbols: frozenset[str]
    free: frozenset[str]
    reduces: bool


def parse(
    source: object, part: str, symbols: Collection[str], aliases: Mapping[str, str] | None = None
) -> Formula:
    """Validate text, a number or a sympy expression, in which only `symbols` may vary.

    `part` names the formula in errors, and `aliases` maps other spellings to symbols.
    """
    return _Validator(part, symbols, aliases or {}).formula(_tree(_as_text(source, part), part))


def parse_inequalities(
    source: object, part: str, symbols: Collection[str], aliases: Mapping[str, str] | None = None
) -> list[Formula]:
    """Validate a condition, splitting `a < b < c` and `a > b and c > d` into inequalities."""
    pending = [_tree(_as_text(source, part), part)]
    formulas = []
    while pending:
        node = pending.pop()
        if parts := conjuncts(node):
            pending += reversed(parts)
        elif isinstance(node, ast.Compare) and isinstance(node.ops[0], _INEQUALITIES):
            formulas.append(_Validator(part, symbols, aliases or {}).formula(node))
        else:
            raise DeclarationError(f'{part}: expected an inequality, such as "theta > 0"')
    return formulas


@lru_cache(maxsize=1024)
def tree(text: str) -> ast.expr:
    """Return the shared tree of a `Formula`'s text. Every comparison in it has one operator."""
    node = _tree(text, "formula")
    for child in ast.walk(node):
        if isinstance(child, ast.Name) and child.id == _LAMBDA_STAND_IN:
            child.id = "lambda"
    return node


def _as_text(source: object, part: str) -> str:
    if isinstance(source, str):
        return source
    if isinstance(source, int) and abs(source) > MAX_NUMBER:
        raise DeclarationError(f"{part}: a number is beyond {MAX_NUMBER:g}")
    if isinstance(source, Real) or hasattr(source, "free_symbols"):
        return str(source)
    raise DeclarationError(
        f"{part}: a formula is text or a sympy expression, not {type(source).__name__}"
    )


def _tree(text: str, part: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise DeclarationError(f"{part}: {len(text)} characters are over the limit of {MAX_LENGTH}")
    if found := _FORBIDDEN.search(text):
        raise DeclarationError(f"{part}: {_quote(found[0])} is not allowed in {_quote(text)}")
    # `^` is replaced before parsing, since Python would bind it more loosely than `+`.
    python = _LAMBDA.sub(_LAMBDA_STAND_IN, " ".join(text.split())).replace("^", "**")
    if (node := syntax_tree(python)) is not None:
        return node
    advice = ""
    if re.search(r"!(?!=)", text):
        advice = "; write factorial(y) for y!"
    elif re.search(r"\b\d+\s*[a-df-zA-DF-Z]|\)\s*\w", text):
        advice = "; write every product with *"
    raise DeclarationError(f"{part}: cannot read {_quote(text)}{advice}")


def syntax_tree(text: str) -> ast.expr | None:
    """Return Python's tree of one expression, not yet validated, or None if it is not one."""
    if _DEPRECATED.search(text):
        return None
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def called(function: Callable[..., Any], call: ast.Call, numbers: Mapping[str, float]) -> Any:
    """Apply a function to a call's arguments, or raise a `TypeError` unless they are literals.

    A bare name is text, unless it is among the `numbers`.
    """

    def literal(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return numbers.get(name, name)
            case ast.UnaryOp(ast.USub(), operand):
                return -literal(operand)
            case ast.Tuple(entries):
                return tuple(map(literal, entries))
        raise TypeError

    return function(
        *map(literal, call.args), **{str(k.arg): literal(k.value) for k in call.keywords}
    )


def _quote(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def _spell(node: ast.expr) -> str:
    text = ast.unparse(node).replace(_LAMBDA_STAND_IN, "lambda")
    return text.replace(" ** ", "**").replace(" * ", "*").replace(" / ", "/")


class _Validator:
    """Rebuilds a tree from allowed nodes alone, and notes the symbols that it meets.

    Each visit also returns the node's value if it is plain arithmetic on numbers, so that
    `9**9**9` is refused before anything tries to work it out exactly.
    """

    def __init__(self, part: str, symbols: Collection[str], aliases: Mapping[str, str]) -> None:
        self.part, self.allowed, self.aliases = part, symbols, aliases
        self.symbols: set[str] = set()
        self.free: set[str] = set()
        self.reduces = False
        self.open_reductions = 0
        self.comparing = False
        self.degrees: defaultdict[ast.expr, float] = defaultdict(float)

    def formula(self, node: ast.expr) -> Formula:
        text = _spell(self.outcome(node, 0)[0])
        if len(text) > MAX_LENGTH:
            raise self.error(f"written out, it is over the limit of {MAX_LENGTH} characters")
        return Formula(text, frozenset(self.symbols), frozenset(self.free), self.reduces)

    def error(self, reason: str) -> DeclarationError:
        return DeclarationError(f"{self.part}: {reason}")

    def outcome(self, node: ast.expr, depth: float) -> tuple[ast.expr, float | None]:
        """Visit a formula or a branch of `where`, which may say that a mean does not exist."""
        match node:
            case ast.Name("inf" | "nan" as name) | ast.UnaryOp(ast.USub(), ast.Name("inf" as name)):
                if self.part == "mean" and name not in self.allowed:
                    return node, None
        return self.visit(node, depth)

    def visit(self, node: ast.expr, depth: float) -> tuple[ast.expr, float | None]:
        if depth > MAX_DEPTH:
            raise self.error(f"operations are nested more than {MAX_DEPTH} deep")
        depth += 1
        match node:
            case ast.Name(id=name):
                return self.name("lambda" if name == _LAMBDA_STAND_IN else name)
            case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
                return node, self.number(value, None)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in ARITHMETIC:
                chained = (
                    isinstance(left, ast.BinOp)
                    and _CHAINS[type(op)] == _CHAINS.get(type(left.op)) != 0
                )
                left, a = self.visit(left, depth - 0.8 * chained)
                right, b = self.visit(right, depth)
                node = ast.BinOp(left, op, right)
                if isinstance(op, ast.Pow) and b is not None and abs(b) > MAX_ORDER:
                    raise self.error(f"the exponent in {_quote(_spell(node))} is over {MAX_ORDER}")
                if isinstance(op, ast.Div) and b == 0:
                    raise self.error(f"{_quote(_spell(node))} divides by zero")
                self.note_degree(node, b)
                return node, self.fold(node, ARITHMETIC[type(op)], a, b)
            case ast.UnaryOp(op=op, operand=operand) if type(op) in ARITHMETIC:
                operand, a = self.visit(operand, depth)
                node = self.note_degree(ast.UnaryOp(op, operand))
                return node, self.fold(node, ARITHMETIC[type(op)], a)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self.call(ALIASES.get(name, name), arguments, depth)
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in COMPARISONS:
                # sympy would try to solve the inner comparison, which need not end.
                if self.comparing:
                    raise self.error("a comparison cannot be inside another")
                self.comparing = True
                left, right = self.visit(left, depth)[0], self.visit(right, depth)[0]
                self.comparing = False
                return self.note_degree(ast.Compare(left, [op], [right])), None
            case ast.Attribute(attr=name):
                raise self.error(
                    f"attribute access (.{name}) is not allowed; call functions by name"
                )
            case ast.Tuple():
                raise self.error("a formula is one expression; pass several as a tuple of formulas")
            case ast.Call(func=ast.Name(id=name)):
                raise self.error(f"{name} takes no named arguments")
            case ast.Call():
                raise self.error("only a function can be called; write every product with *")
        if (parts := conjuncts(node)) and all(map(is_condition, parts)):
            return self.visit(product(parts), depth)
        raise self.error(
            "only numbers, names, + - * / **, comparisons and function calls are allowed"
        )

    def name(self, name: str) -> tuple[ast.expr, float | None]:
        name = self.aliases.get(name, name)
        if name in self.allowed:
            self.symbols.add(name)
            if not self.open_reductions:
                self.free.add(name)
            return self.note_degree(ast.Name(name)), None
        if name in NUMBERS:
            return ast.Name(name), NUMBERS[name]
        raise self.error(
            f"unknown symbol {_quote(name)}{_suggestion(name, self.allowed)}; it may use "
            f"{', '.join(self.allowed)}, and any other name must be declared in constants="
        )

    def call(
        self, name: str, arguments: list[ast.expr], depth: float
    ) -> tuple[ast.expr, float | None]:
        if name in EQUALITIES and len(arguments) == 2:
            comparison = ast.Compare(arguments[0], [EQUALITIES[name]()], arguments[1:])
            return self.visit(comparison, depth)
        if name == "Piecewise":
            if (nested := cases(arguments)) is None:
                raise self.error("Piecewise takes (value, condition) pairs, the last with True")
            return self.visit(nested, depth)
        if name not in FUNCTIONS:
            if name in self.allowed:
                raise self.error(f"{name} is not a function; write {name}*(...) for a product")
            raise self.error(
                f"the function {_quote(name)} is not covered{_suggestion(name, FUNCTIONS)}"
            )
        if len(arguments) not in FUNCTIONS[name].arity:
            counts = " or ".join(map(str, FUNCTIONS[name].arity))
            raise self.error(f"{name} takes {counts} argument(s), not {len(arguments)}")
        if name == "where" and not is_condition(arguments[0]):
            raise self.error("where takes a condition, such as y > 0, and then two values")
        reduces = name in ("total", "product")
        self.reduces |= reduces
        self.open_reductions += reduces
        visit = self.outcome if name == "where" else self.visit
        visited = [visit(argument, depth) for argument in arguments]
        self.open_reductions -= reduces
        if FUNCTIONS[name].growing and any(abs(value or 0) > MAX_ORDER for _, value in visited):
            raise self.error(f"a number passed to {name} is over {MAX_ORDER}")
        return self.note_degree(ast.Call(ast.Name(name), [node for node, _ in visited], [])), None

    def note_degree(self, node: ast.expr, exponent: float | None = None) -> ast.expr:
        """Bound a node's degree as a polynomial, since sympy finds a sum's sign from its roots."""
        parts = [self.degrees[c] for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)]
        op = getattr(node, "op", None)
        degree = sum(parts) if isinstance(op, ast.Mult | ast.Div) else max(parts, default=1)
        if isinstance(op, ast.Pow) and exponent is not None:
            degree *= abs(exponent)
        is_sum = isinstance(op, ast.Add | ast.Sub) or isinstance(node, ast.Compare)
        if is_sum and degree > MAX_POLYNOMIAL:
            raise self.error(f"{_quote(_spell(node))} has a degree over {MAX_POLYNOMIAL}")
        self.degrees[node] = degree
        return node

    def fold(self, node: ast.expr, function: Callable, *values: float | None) -> float | None:
        if None in values:
            return None
        try:
            value = function(*values)
        except (OverflowError, ZeroDivisionError):
            value = math.inf
        if isinstance(value, complex):
            raise self.error(f"{_quote(_spell(node))} is not a real number")
        return self.number(value, node)

    def number(self, value: float, node: ast.expr | None) -> float:
        if value != 0 and not 1 / MAX_NUMBER <= abs(value) <= MAX_NUMBER:
            culprit = "a number" if node is None else _quote(_spell(node))
            raise self.error(f"{culprit} is outside the range {1 / MAX_NUMBER:g} to {MAX_NUMBER:g}")
        return float(value)


def _suggestion(name: str, names: Collection[str]) -> str:
    from difflib import get_close_matches

    matches = get_close_matches(name[:80], list(names), n=1, cutoff=0.7)
    return f" (did you mean {matches[0]}?)" if matches else ""
