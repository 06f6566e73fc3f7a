"""What the engine is asked: responses, groups of columns and a penalty."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from l20dsl.compiler.interface import Kernel
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.linear import product
from l20dsl.engine.predictors import Predictors

Subset = tuple[int, ...]  # the groups in use, ascending
MOST_LAYERS = 32  # past this many responses, a block's quadratic model shares their weights


class Unknown(NamedTuple):
    """A constant to estimate: its place among the kernel's constants, and its open range."""

    place: int
    lo: float
    hi: float
    shared: bool = False  # whether one value serves all the block's responses


@dataclass(frozen=True, eq=False)
class Penalty:
    """What a solver adds to −loglik: (ridge/2)·‖B‖², with B on standardised columns.

    `bounds`, (2, p), holds the least and greatest coefficient of each column, in X's units.
    """

    ridge: float = 0.0
    bounds: Floats | None = None

    def limits(self, problem: Problem, columns: Ints) -> Floats:
        """Return the bounds, (2, s), on the standardised coefficients of a fit on these columns."""
        limits = np.array([[-np.inf], [np.inf]]).repeat(problem.intercept + len(columns), axis=1)
        if self.bounds is not None:
            scale = np.nan_to_num(problem.predictors.scale[columns], posinf=1.0)
            limits[:, int(problem.intercept) :] = self.bounds[:, columns] * scale
        return limits


@dataclass(eq=False)
class Block:
    """q responses that share a kernel, each with m columns of η.

    `enters[a, j]` says whether the problem's j-th fixed column enters component a of η. Its last
    column says so for the groups. `weights` are the problem's, but 0 where a response is missing.
    """

    kernel: Kernel
    y: Floats  # (q, columns, n)
    offset: Floats  # (q or 1, m, n), or (1, m, 0) for none
    constants: Floats  # (q, c, n or 1), with first guesses for the unknown ones
    unknown: tuple[Unknown, ...]
    enters: Bools  # (m, fixed columns + 1)
    weights: Floats = None  # type: ignore[assignment]  # (q or 1, n); `Problem` fills in None
    discrete: bool = False  # whether the likelihood is a probability, and so at most 1
    correlated: bool = False  # whether a fit estimates the correlation of the responses' residuals
    correlation: Floats | None = None  # (q, q): that estimate, for the loss on new rows

    @property
    def q(self) -> int:
        return len(self.y)

    @property
    def m(self) -> int:
        return len(self.enters)

    @cached_property
    def gaps(self) -> bool:
        """Whether some response is missing somewhere."""
        return not self.weights.all()

    @cached_property
    def totals(self) -> Floats:
        """Each response's summed weights, (q,)."""
        return self.weights.sum(axis=1).repeat(self.q // len(self.weights))

    @property
    def shrinkage(self) -> float:
        """The identity's share in a correlation: what three observations a response would lack."""
        return max(0.0, 1 - float(self.totals[0]) / (3 * self.q)) if self.correlated else 0.0

    @property
    def coupled(self) -> bool:
        """Whether the rows' losses depend on one another, as a partial likelihood's do."""
        return self.kernel.coupled

    def weights_of(self, r: int) -> Floats:
        """Return response r's weights, (n,)."""
        return self.weights[r if len(self.weights) > 1 else 0]

    def sums(self, values: Floats) -> Floats:
        """Return each response's weighted sum of `values`, (q, n)."""
        return np.einsum("qn,qn->q", values, self.weights)

    @cached_property
    def everywhere(self) -> bool:
        """Whether every column enters every component."""
        return bool(self.enters.all())

    @cached_property
    def constant_curvature(self) -> bool:
        """Whether each response's curvature is one number, for all rows and all η."""
        return self.kernel.quadratic and self.constants.shape[2] == 1 and not self.gaps

    @cached_property
    def dispersion_only(self) -> bool:
        """Whether the only unknown constant is a dispersion, which has a closed form."""
        dispersion = self.kernel.dispersion
        return (
            len(self.unknown) == 1
            and dispersion is not None
            and self.unknown[0].place == dispersion[0]
            and not (self.unknown[0].shared and self.q > 1)
        )

    @cached_property
    def null_space(self) -> Floats:
        """Orthonormal rows (r, m) along which η never changes the likelihood."""
        return self.kernel.null_space(self.m) if self.m > 1 else np.empty((0, 1))

    def entering(self, s: int) -> Bools:
        """Return which of a fit's s columns enter each component of η, (m, s)."""
        mask = np.empty((self.m, s), bool)
        fixed = self.enters.shape[1] - 1
        mask[:, :fixed], mask[:, fixed:] = self.enters[:, :-1], self.enters[:, -1:]
        return mask

    def sliding(self, s: int) -> Bools:
        """Return the columns whose coefficients can move along the null space, (s,)."""
        if self.everywhere:
            return np.ones(s, bool)
        return self.entering(s)[np.abs(self.null_space).sum(axis=0) > 1e-12].all(axis=0)

    @cached_property
    def pivots(self) -> list[int]:
        """Components of η, one for each direction of the null space, that pin it down."""
        basis, pivots = self.null_space, []
        for _ in range(len(basis)):
            pivots.append(int(np.abs(basis[0]).argmax()))
            basis = basis[1:] - np.outer(basis[1:, pivots[-1]] / basis[0, pivots[-1]], basis[0])
        return pivots

    def eta(self, r: int, coef: Floats, A: Floats) -> Floats:
        """Return response r's linear predictor, (m, n)."""
        return self.part(slice(r, r + 1)).etas(coef[None], A)[0]

    def etas(self, coef: Floats, A: Floats) -> Floats:
        """Return every response's linear predictor, (q, m, n), from coef (q, m, s) on A."""
        eta = product(coef.reshape(self.q * self.m, len(A)), A).reshape(self.q, self.m, -1)
        return eta + self.offset if self.offset.shape[2] else eta

    def part(self, at: slice | Ints) -> Block:
        """Return the block of some of the responses."""
        offset = self.offset[at] if len(self.offset) > 1 else self.offset
        weights = self.weights[at] if len(self.weights) > 1 else self.weights
        return replace(
            self, y=self.y[at], offset=offset, constants=self.constants[at], weights=weights
        )


@dataclass(eq=False)
class Groups:
    """The sets of columns that can be selected. Group g is columns[starts[g] : starts[g + 1]]."""

    columns: Ints
    starts: Ints

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def single(self) -> bool:
        """Whether every group is one column."""
        return len(self.columns) == len(self)

    @cached_property
    def sizes(self) -> Ints:
        return self.starts[1:] - self.starts[:-1]

    @cached_property
    def widest(self) -> int:
        return 1 if self.single else int(self.sizes.max())

    @cached_property
    def typical(self) -> int:
        """The median size."""
        return 1 if self.single else int(np.median(self.sizes))

    @cached_property
    def _in_order(self) -> bool:
        return bool((self.columns == np.arange(len(self.columns))).all())

    def columns_of(self, groups: Subset | Ints) -> Ints:
        """Return the columns of these groups, group by group."""
        index = np.asarray(groups, dtype=np.int64)
        if self.single:
            return self.columns[index]
        sizes = self.sizes[index]
        first = self.starts[index] - (np.cumsum(sizes) - sizes)
        return self.columns[np.repeat(first, sizes) + np.arange(sizes.sum())]

    def total(self, values: Floats) -> Floats:
        """Sum a value for each of X's columns over each group."""
        values = (
            values if self._in_order and len(values) == len(self.columns) else values[self.columns]
        )
        return values if self.single else np.add.reduceat(values, self.starts[:-1])


@dataclass(eq=False)
class Problem:
    """Minimise −loglik, plus a solver's `Penalty`, over B whose nonzero rows lie in few groups.

    A fit's columns are, in order: the intercept if there is one, `kept`, and those of its groups.
    The first two are the fixed columns. Coefficients are those of standardised columns.
    """

    predictors: Predictors
    blocks: tuple[Block, ...]
    kept: Ints
    groups: Groups
    intercept: bool = field(init=False)
    fixed: int = field(init=False)  # the number of fixed columns

    def __post_init__(self) -> None:
        self.intercept = self.predictors.centred
        self.fixed = self.intercept + len(self.kept)
        weights = self.predictors.weights[None]
        self.blocks = tuple(
            replace(b, weights=weights) if b.weights is None else b for b in self.blocks
        )

    def is_quadratic(self, penalty: Penalty) -> bool:
        """Return whether the quadratic model at any solution is the objective, on every support.

        For a lone `dispersion_only` block it is, in the logarithms of the residual sums of squares.
        """
        if penalty.bounds is not None:
            return False
        if any(block.unknown for block in self.blocks):
            block, *others = self.blocks
            return (
                block.dispersion_only
                and block.constant_curvature
                and not (others or penalty.ridge or block.correlated)
            )
        return all(
            b.constant_curvature or (b.kernel.quadratic and b.q <= MOST_LAYERS) for b in self.blocks
        )

    def columns(self, support: Subset) -> Ints:
        """Return X's columns in a fit on this support; the intercept is not among them."""
        columns = self.groups.columns_of(support)
        return np.concatenate((self.kept, columns)) if len(self.kept) else columns

    def matrix(self, support: Subset) -> Floats:
        """Gather all the columns of a fit on this support from X, (s, n)."""
        columns = self.columns(support)
        A = np.ones((self.intercept + len(columns), self.predictors.n))
        if len(columns):
            self.predictors.gather(columns, A[int(self.intercept) :])
        return A
