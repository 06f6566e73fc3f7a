"""What a formula may contain: its numbers and operators, and the limits on its size."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Mapping

MAX_LENGTH = 10_000
"""The most characters in one formula."""
MAX_DEPTH = 40
"""The deepest nesting of operations. Each further term of a sum or product counts as a fifth."""
MAX_NUMBER = 1e100
"""The largest magnitude of a number, written out or computed, and the inverse of the smallest."""
MAX_ORDER = 1000
"""The largest numeric exponent, and the largest number passed to a function that is `growing`."""
MAX_POLYNOMIAL = 50
"""The highest degree of a sum or a comparison, as a polynomial in its symbols."""

NUMBERS = {"pi": math.pi, "E": math.e, "EulerGamma": 0.5772156649015329}
"""Names of numbers. A constant of the same name hides one."""

ARITHMETIC: Mapping[type[ast.AST], Callable] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
"""What each arithmetic node of a validated tree computes."""

COMPARISONS: Mapping[type[ast.AST], Callable] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
"""What each comparison computes, on numbers or arrays."""
