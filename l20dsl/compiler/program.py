"""Straight-line programs: what the symbolic stage hands over, free of sympy.

One program can be compiled by numba, or interpreted on numpy arrays or in mpmath.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from l20dsl.language.vocabulary import NUMBERS

REDUCTIONS = ("total", "largest")
_NAMED = NUMBERS | {"precision": 2.0**-53, "underflow": 1e-292}


@cache
def literal(text: str) -> float:
    """Return the float64 nearest to the text of a "number" step."""
    if "/" not in text:
        return _NAMED.get(text) or float(text)
    numerator, denominator = map(int, text.split("/"))
    if numerator.bit_length() - denominator.bit_length() > 1023:
        return math.inf if numerator > 0 else -math.inf
    return float(Fraction(numerator, denominator))


class Slot(NamedTuple):
    """Row `row + blocks·m` of an array, or the m rows from there if `each`.

    A `uniform` array has one value per row of the array, which all observations share.
    """

    array: str
    row: int = 0
    blocks: int = 0
    each: bool = False
    uniform: bool = False
    label: str = ""

    def rows(self, m: int) -> slice:
        """Return the rows that the slot covers."""
        first = self.row + self.blocks * m
        return slice(first, first + (m if self.each else 1))


@dataclass(frozen=True)
class Routine:
    """A numerical method, named in `backends/linking.py`, applied to an inner program."""

    method: str
    inner: Program
    results: int


Detail = str | Slot | Routine | int | None


class Step(NamedTuple):
    """An operation on the values of earlier steps.

    `detail` is the text of a "number", the slot of an "input", the routine of a "call", or the
    index that "pick" takes from a call's results.
    """

    operation: str
    arguments: tuple[int, ...] = ()
    detail: Detail = None


@dataclass(frozen=True)
class Program:
    """Steps in order, and the slot to which each result is written.

    Compiled, it is `void name(int64 n, int64 m, double *array, …)` over `arrays`.
    """

    name: str
    arrays: tuple[str, ...]
    steps: tuple[Step, ...]
    outputs: tuple[tuple[Slot, int], ...]
    notes: tuple[str, ...] = ()

    @property
    def routines(self) -> tuple[Routine, ...]:
        """The distinct routines that the steps call."""
        return tuple(dict.fromkeys(s.detail for s in self.steps if isinstance(s.detail, Routine)))


@dataclass(frozen=True)
class Guess:
    """Programs for a statistic of y, and for the η at which it has a given mean.

    None stands for the identity.
    """

    statistic: Program | None
    eta: Program | None


@dataclass(frozen=True)
class Evaluation:
    """A kernel's `evaluate`. If it can mark rows as cancelled, `checked` recomputes them."""

    evaluate: Program
    rank: int
    checked: Program | None


@dataclass(frozen=True)
class Plan:
    """All that is derived for a fitting kernel. It has `terms[0] + terms[1]·m` terms."""

    plain: Evaluation
    barrier: Evaluation | None
    prepare_shared: Program
    prepare_by_row: Program
    terms: tuple[int, int]
    guess: Guess | None
    finite_everywhere: bool
    observed: bool
    convex: bool
    quadratic: bool
    dispersion: tuple[int, float] | None
    null_directions: list[list[float]]
