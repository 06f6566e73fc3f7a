"""Data from a known row-sparse model, for any family that can be sampled."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.distribution.layout import lay_out
from l20dsl.distribution.members import Member
from l20dsl.dtypes import Floats, Ints
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.language.combinators import Inflated
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.selection.options import whole_number

_LEVELS = 4
_TOTAL = 20
_SHIFTS = (0, *(sign * size for size in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64) for sign in (1, -1)))


@dataclass(frozen=True, eq=False)
class Draw:
    """A data set and the truth behind it. `family` has the true constants."""

    X: Floats  # (n, p)
    Y: Floats
    coef: Floats  # (p, d)
    intercept: Floats  # (d,)
    support: Ints
    family: Family

    @property
    def eta(self) -> Floats:
        """The true linear predictor, n × d."""
        return self.X[:, self.support] @ self.coef[self.support] + self.intercept


def simulate(
    family: Family,
    *,
    n: int,
    p: int,
    k: int,
    q: int | None = None,
    correlation: float = 0.5,
    signal: float = 1.0,
    intercept: ArrayLike | None = None,
    constants: Mapping[str, Any] | None = None,
    seed: Any = 0,
) -> Draw:
    """Draw normal predictors, k true rows of random place and direction, and the responses.

    Args:
        family: any that has a density.
        n: observations.
        p: predictors, each of variance 1.
        k: true rows.
        q: responses, or components of an any-length family. By default 3; 1 for a fixed vector.
        correlation: between columns i and j it is correlation^|i − j|.
        signal: the norm of each true row.
        intercept: by default 0, or the first of 1, −1, 2, −2, … that puts η well inside the domain.
        constants: true values of those that the family leaves to be estimated. By default each
            is the middle of its range, which for a positive one is 1. An ordered family has 4
            levels, or one more than the cuts given here, and a row of tallies a "total" of 20.
        seed: for numpy's generator. The truth does not depend on n.
    """
    constants = dict(constants or {})
    if family.declaration.ordered and not family.declaration.cuts:
        family = family.with_levels(len(constants) + 1 if constants else _LEVELS)
    if family.sized(columns=3) is not family:  # one response, whose length sets its formulas
        family, q = family.sized(columns=whole_number("q", 3 if q is None else q, 1)), 1
    if family.declaration.correlated:
        family = Family.from_dict(family.to_dict() | {"name": "gaussian", "correlated": False})
    declaration, rng = family.declaration, np.random.default_rng(seed)
    tallied = declaration.supports[0].kind == "tallies"
    totals = {"total": constants.pop("total", _TOTAL)} if tallied else None
    n, p, k = whole_number("n", n, 1), whole_number("p", p, 1), whole_number("k", k, 0)
    several = declaration.elementwise or declaration.shape is Shape.ANY_LENGTH
    q = whole_number("q", (3 if several else 1) if q is None else q, 1)
    if k > p:
        raise ValueError(f"k={k} true rows do not fit among p={p} predictors")
    if not -1 < correlation < 1:
        raise ValueError(f"correlation must be between -1 and 1, not {correlation!r}")
    if not 0 < signal < math.inf:
        raise ValueError(f"signal must be a positive number, not {signal!r}")
    middles = {name: x for name, x in _middles(declaration).items() if name not in family.fixed}
    truth = family.given(**{**middles, **constants})

    q, m = (1, q) if declaration.shape is Shape.ANY_LENGTH else (q, declaration.width)
    support, rows = np.sort(rng.choice(p, k, replace=False)), rng.standard_normal((k, q, m))
    flat = truth.kernel.null_space(m)
    rows = (rows - rows @ flat.T @ flat).reshape(k, q * m)
    coef = np.zeros((p, q * m))
    coef[support] = signal * rows / np.linalg.norm(rows, axis=1, keepdims=True)
    columns = rng.standard_normal((p, n))
    for j in range(1, p):
        columns[j] = correlation * columns[j - 1] + math.sqrt(1 - correlation**2) * columns[j]
    X = np.ascontiguousarray(columns.T)
    eta = X[:, support] @ coef[support]
    shift = true_intercept(_inside(truth, eta) if intercept is None else intercept, q * m)
    return Draw(X, truth.sample(eta + shift, rng, constants=totals), coef, shift, support, truth)


def true_intercept(intercept: ArrayLike, d: int) -> Floats:
    """Return the intercept of each of η's d columns."""
    values = np.asarray(intercept, np.float64)
    if values.shape not in ((), (1,), (d,)) or not np.isfinite(values).all():
        raise DataError(f"intercept must be finite: one number, or one for each of {d} columns")
    return np.full(d, values)


def _middles(declaration: Declaration) -> dict[str, float]:
    """Return an ordinary value of each constant that a fit would estimate."""
    result = {name: span.middle for name, span in declaration.constants}
    for step in declaration.combinators:
        if isinstance(step, Inflated):  # together they must leave some mass
            result |= {c: 1 / (1 + len(step.points)) for c in step.constants if c in result}
    # Ordered levels are about equally likely at η = 0.
    cuts = enumerate(declaration.cuts, 1)
    result |= {name: math.log(j / (len(declaration.cuts) + 1 - j)) for j, name in cuts}
    return {name: x for name, x in result.items() if name not in declaration.required}


def _inside(family: Family, eta: Floats) -> float:
    """Return an intercept that keeps every η at least 1 from the edge of the domain."""
    declaration = family.declaration
    at = lay_out(declaration, family.fixed, eta)

    def fits(shift: float) -> bool:
        return bool((Member(declaration, at.eta + shift, at.constants).margin() > 0).all())

    for shift in _SHIFTS:
        if fits(shift - 1) and fits(shift + 1):
            return shift
    raise DataError(
        f"no common intercept keeps eta inside the domain of {family.name}; "
        "pass intercept= with a value for each component, or lower the signal"
    )
