"""X as the solvers see it: standardised, and without its rows of weight zero."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.designs.interface import Design
from l20dsl.engine.jit import compiled
from l20dsl.engine.linear import dot, weighted_dot
from l20dsl.errors import DataError

_CONSTANT = 1e-14  # a spread this small beside the mean is rounding


@compiled
def _standardise(
    values: Floats,
    columns: Ints,
    weights: Floats,
    total: float,
    centred: bool,
    centre: Floats,
    scale: Floats,
) -> bool:
    """Standardise these columns, the rows of `values`, in place. Returns whether all are finite."""
    finite = True
    for row, j in enumerate(columns):
        x, mean = values[row], 0.0
        # The first round removes a typical value, so that the second finds the mean exactly.
        for round_ in range(2 if centred else 0):
            shift = dot(x, weights) / total if round_ else x[0]
            for i in range(len(x)):
                x[i] -= shift
            mean += shift
        spread = math.sqrt(weighted_dot(x, weights, x) / total)
        finite &= spread < math.inf
        centre[j], scale[j] = mean, spread if spread > _CONSTANT * abs(mean) else math.inf
        factor = 1 / scale[j]
        for i in range(len(x)):
            x[i] *= factor
    return finite


@compiled
def _from_sums(
    sums: Floats,
    weighted: Floats,
    shift: Floats,
    total: float,
    centred: bool,
    centre: Floats,
    scale: Floats,
) -> bool:
    """Find the moments from a scan's last two rows, if finite, and standardise the others."""
    mean, factor = sums[-2], sums[-1]
    finite = True
    for j in range(len(mean)):
        finite &= factor[j] < math.inf
    if not finite:
        return False
    for j in range(len(mean)):
        mean[j] *= centred / total
        centre[j], spread = (
            shift[j] + mean[j],
            math.sqrt(max(factor[j] / total - mean[j] ** 2, 0.0)),
        )
        scale[j] = spread if spread > _CONSTANT * abs(centre[j]) else math.inf
        factor[j] = 1 / scale[j]
    for a in range(len(sums) - 2):
        row, whole = sums[a], 0.0
        for i in range(weighted.shape[1]):
            whole += weighted[a, i]
        for j in range(len(row)):
            row[j] = (row[j] - whole * mean[j]) * factor[j]
    return True


@compiled
def _unstandardise(
    coef: Floats, columns: Ints, order: Ints, centre: Floats, scale: Floats, out: Floats
) -> None:
    first = coef.shape[1] - len(columns)
    for a in range(len(coef)):
        out[-1, a] = coef[a, 0] if first else 0.0
        for i in range(len(order)):
            out[i, a] = coef[a, first + order[i]] / scale[columns[order[i]]]
            out[-1, a] -= centre[columns[order[i]]] * out[i, a]


class Predictors:
    """Columns (x − centre)/scale, with weighted variance 1, on the rows that count.

    Without an intercept, `centre` is 0 and the mean square is 1. A constant column has an infinite
    `scale`, so it reads as zeros. Both are known for a column once it has been gathered, and for
    all after the first pass, which also checks that X is finite.
    """

    def __init__(
        self,
        design: Design,
        weights: Floats,
        rows: Ints | None,
        centred: bool,
        refuse: Callable[[int], object] | None = None,
    ) -> None:
        """`rows` lists the rows in use, if not all are, and `weights` has one entry for each.

        `refuse` is given a column that is not finite, and may raise a better error than ours.
        """
        self.refuse = refuse
        self.design, self.rows, self.centred = design, rows, centred
        self.weights, self.total = weights, float(weights.sum())
        self.n, self.p = len(weights), design.shape[1]
        self.centre, self.scale = np.zeros(self.p), np.empty(self.p)
        self._measured = False

    def detached(self) -> Predictors:
        """Return the weights and moments, with no way back to X."""
        bare = copy.copy(self)
        bare.design = bare.refuse = None  # type: ignore[assignment]
        return bare

    def gather(self, columns: Ints, out: Floats | None = None) -> Floats:
        """Return these columns as rows, (len(columns), n)."""
        out = np.empty((len(columns), self.n)) if out is None else out
        self.design.gather(columns, self.rows, out)
        moments = self.centre, self.scale
        if not _standardise(out, columns, self.weights, self.total, self.centred, *moments):
            self._refuse(columns)
        return out

    def in_own_units(self, columns: Ints, coef: Floats, order: Ints) -> tuple[Floats, Floats]:
        """Return the rows `order` of B and the intercept, from coef (d, s) on these columns."""
        out = np.zeros((len(order) + 1, len(coef)))
        _unstandardise(coef, columns, order, self.centre, self.scale, out)
        return out[:-1], out[-1]

    def correlate(self, *parts: Floats) -> Floats:
        """Return Σᵢ wᵢ·R[:, i]·xᵢ, (d, p), in one pass over X. The parts stack to R, (d, n)."""
        parts = parts if self._measured else (*parts, np.ones((1, self.n)))
        weighted = np.concatenate(parts, out=np.empty((sum(map(len, parts)), self.n)))
        weighted *= self.weights
        if self.rows is not None:
            used, weighted = weighted, np.zeros((len(weighted), self.design.shape[0]))
            for row, values in zip(weighted, used, strict=True):
                row[self.rows] = values
        if not self._measured:
            return self._measure(weighted)
        products = self.design.scan(weighted, self.centre, False)
        products *= 1 / self.scale
        return products

    def measure(self) -> None:
        """Make the first pass, if it has not been made."""
        if not self._measured:
            self.correlate()

    def _measure(self, weighted: Floats) -> Floats:
        """The first pass. The last row of `weighted` holds the weights."""
        first = 0 if self.rows is None else int(self.rows[0])
        shift = self.design.row(first) if self.centred else self.centre
        with np.errstate(invalid="ignore", over="ignore"):
            sums = self.design.scan(weighted, shift, True)
        sums, moments = np.ascontiguousarray(sums), (self.centre, self.scale)
        if not _from_sums(sums, weighted, shift, self.total, self.centred, *moments):
            self._refuse(np.flatnonzero(~np.isfinite(sums[-1]))[:1])
        self._measured = True
        return sums[:-2]

    def _refuse(self, suspects: Ints) -> NoReturn:
        values = np.empty((len(suspects), self.design.shape[0]))
        self.design.gather(suspects, None, values)
        worst = int(np.argmax(np.abs(values).max(axis=1)))
        column = int(suspects[worst])
        if self.refuse:
            self.refuse(column)
        raise DataError(f"column {column} of X holds a number that is not finite, or is too large")
