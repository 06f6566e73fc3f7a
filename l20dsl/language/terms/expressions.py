"""Arithmetic on columns, such as `log(depth/1000)`: parsed and interpreted, never run as Python."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from l20dsl.errors import DeclarationError
from l20dsl.language import parser
from l20dsl.language.functions import FUNCTIONS
from l20dsl.language.vocabulary import ARITHMETIC, COMPARISONS, MAX_LENGTH

ELEMENTWISE = sorted(FUNCTIONS.keys() - {"total", "product"})
"""The functions that an expression may apply to columns."""
NAME = r"[^\W\d][\w.]*"
_ATOM = re.compile(
    rf"""`(?P<ticked>(?:[^`]|``)+)`
    | (?P<text>"[^"]*"|'[^']*')
    | %in% | (?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?
    | (?P<name>{NAME})(?P<use>\s*(?:\(|=(?!=)))?""",
    re.VERBOSE,
)
_MASK = re.compile(r"\bv(\d+)_")
_TRUTHS = ("True", "False")


def quoted(name: str) -> str:
    """Return a column's name as a formula spells it: in backticks, unless it is plain."""
    plain = re.fullmatch(NAME, name) and "__" not in name and name not in _TRUTHS
    return name if plain else f"`{name.replace('`', '``')}`"


class Masked:
    """Formula text with each column's name and each quoted string replaced by `v0_`, `v1_`, ….

    The parsers then see only names of our own making, so a column may be called anything.
    """

    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise DeclarationError(
                f"a formula of {len(source)} characters is over the limit of {MAX_LENGTH}; "
                "give plain columns as a list"
            )
        self.source = source
        self.columns: dict[str, str] = {}
        self.strings: dict[str, str] = {}
        self._masks: dict[str, str] = {}
        self.text = " ".join(_ATOM.sub(self._mask, source).split())
        self._spellings = {mask: spelling for spelling, mask in self._masks.items()}
        if odd := re.search(r"""[`'"#\\@$;~|]""", self.text):
            raise self.error(f"{odd[0]} is not allowed here; put odd names in `backticks`")

    def _mask(self, atom: re.Match[str]) -> str:
        name = atom["name"]
        if name and "__" in name:
            raise self.error(f"{name:.60} is not allowed; put odd names in `backticks`")
        if atom["use"]:
            return atom[0].removeprefix("np.").replace(" ", "")
        if atom["text"]:
            spelling, value, into = atom["text"], atom["text"][1:-1], self.strings
        elif atom["ticked"] or (name and name not in _TRUTHS):
            value = name or atom["ticked"].replace("``", "`")
            spelling, into = quoted(value), self.columns
        else:
            return atom[0]
        mask = self._masks.setdefault(spelling, f"v{len(self._masks)}_")
        into[mask] = value
        return f" {mask} "

    def restore(self, text: str) -> str:
        """Return text with the names and strings put back."""
        return _MASK.sub(lambda mask: self._spellings.get(mask[0], mask[0]), text)

    def error(self, reason: str) -> DeclarationError:
        """Return the error for a fault in this formula."""
        return DeclarationError(f"formula {self.source[:80]!r}: {self.restore(reason)}")


@dataclass(frozen=True)
class Expression:
    """A number for each row. `text` is the canonical spelling, and `column` is set if it is one."""

    text: str
    column: str | None = field(compare=False)
    _tree: ast.expr = field(compare=False, repr=False)
    _columns: Mapping[str, str] = field(compare=False, repr=False)
    _strings: Mapping[str, str] = field(compare=False, repr=False)

    @classmethod
    def of_column(cls, name: str) -> Expression:
        """Return the expression that is just this column."""
        return cls(quoted(name), name, ast.Name("v0_"), {"v0_": name}, {})

    @classmethod
    def within(cls, masked: Masked, text: str) -> Expression:
        """Validate a part of a masked formula. Names are columns, whatever else they could mean."""
        try:
            formula = parser.parse(re.sub(r"\bI\(", "(", text), "", _symbols(text))
        except DeclarationError as error:
            raise masked.error(str(error).removeprefix(": ")) from None
        tree = parser.tree(formula.text)
        columns = {mask: masked.columns[mask] for mask in formula.symbols & masked.columns.keys()}
        strings = {mask: masked.strings[mask] for mask in formula.symbols & masked.strings.keys()}
        if len(columns) + len(strings) < len(formula.symbols):
            raise masked.error("cannot read it")
        column = columns.get(tree.id) if isinstance(tree, ast.Name) else None
        expression = cls(masked.restore(formula.text), column, tree, columns, strings)
        expression._check(tree, masked)
        return expression

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(self._columns.values())

    @property
    def level_tests(self) -> list[tuple[str, str]]:
        """The column and the level of each comparison such as `site == "north"`."""
        return [test[:2] for test in map(self._level_test, ast.walk(self._tree)) if test]

    def value(self, numbers: Callable[[str], Any], is_level: Callable[[str, str], Any]) -> Any:
        """Return its value, given a column's numbers and whether its cells are some level."""

        def of(node: ast.expr) -> Any:
            if test := self._level_test(node):
                name, level, equal = test
                return 1.0 * (is_level(name, level) == equal)
            match node:
                case ast.Name(mask):
                    return numbers(self._columns[mask])
                case ast.Constant(int() | float() as value):
                    return np.float64(value)
                case ast.UnaryOp(op, operand):
                    function, arguments = ARITHMETIC[type(op)], [operand]
                case ast.BinOp(left, op, right):
                    function, arguments = ARITHMETIC[type(op)], [left, right]
                case ast.Compare(left, [comparison], [right]):
                    function, arguments = COMPARISONS[type(comparison)], [left, right]
                case ast.Call(ast.Name(name), arguments):
                    function = FUNCTIONS[name].on_arrays
            return np.asarray(function(*map(of, arguments)), np.float64)

        with np.errstate(all="ignore"):
            return of(self._tree)

    def _level_test(self, node: ast.AST) -> tuple[str, str, bool] | None:
        """Recognise `column == "level"`, and `!=`."""
        match node:
            case ast.Compare(ast.Name(left), [ast.Eq() | ast.NotEq() as op], [ast.Name(right)]):
                if left in self._columns and right in self._strings:
                    return self._columns[left], self._strings[right], isinstance(op, ast.Eq)
        return None

    def _check(self, node: ast.AST, masked: Masked) -> None:
        match node:
            case _ if self._level_test(node):
                return
            case ast.Name(mask) if mask not in self._columns:
                raise masked.error(f"{mask} is not a number; put odd names in `backticks`")
            case ast.Call(ast.Name(name), arguments):
                if name not in ELEMENTWISE:
                    raise masked.error(f"{name} is not covered, since it is not taken row by row")
                children = list(arguments)
            case _:
                children = [c for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)]
        for child in children:
            self._check(child, masked)


def _symbols(text: str) -> list[str]:
    return [mask[0] for mask in _MASK.finditer(text)]
