"""A family at given η and constants: one distribution for each of n rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from l20dsl.compiler.functions import Cumulant, evaluate
from l20dsl.dtypes import Bools, Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.combinators import Event, Modelling
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.supports import Support

_LARGEST = 1e300


@dataclass(frozen=True)
class Member:
    """η is (m, n), and the constants are (c, n) or (c, 1).

    `level`, `weight`, `centre`, `statistics` and `over` are for a root, whose log-density is its
    level plus its weight.
    """

    declaration: Declaration
    eta: Floats
    constants: Floats

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.eta.shape[1]

    @cached_property
    def root(self) -> Member:
        """The member of the family that is under all the combinators."""
        declaration, root = self.declaration, self.declaration.root
        if declaration is root:
            return self
        if set(root.constant_names) <= set(declaration.constant_names):
            constants = self.constants[: len(root.constants)]
        else:  # some are modelled
            constants = self._run("root_constants")
        return Member(root, self.eta[: len(self.eta) - declaration.width + root.width], constants)

    @property
    def is_root(self) -> bool:
        """Whether y has the root's distribution, since no combinator has changed it."""
        return all(isinstance(step, Modelling | Event) for step in self.declaration.combinators)

    @property
    def supports(self) -> tuple[Support, ...]:
        """The support of each column of y."""
        repeats = len(self.eta) if self.declaration.shape is Shape.ANY_LENGTH else 1
        return self.declaration.supports * repeats

    @property
    def named(self) -> dict[str, Floats]:
        """The constants by name, each (n,). On `tallies` they may end with each row's "total"."""
        each = np.broadcast_to(self.constants, (len(self.constants), self.n))
        return dict(zip((*self.declaration.constant_names, "total"), each, strict=False))

    @cached_property
    def theta(self) -> Floats:
        """The root's θ. A link may overflow where the distribution has long reached its limit."""
        root = self.root
        theta = Cumulant(root.declaration).theta(root.eta, root.constants)
        return np.clip(theta, -_LARGEST, _LARGEST)

    def totals(self) -> Floats:
        """Return each row's total on `tallies`, which must have been passed."""
        if "total" not in self.named:
            raise DataError(
                f"{self.declaration.name} is conditional on each row's total, so this needs "
                'constants={"total": ...}'
            )
        return self.named["total"]

    def with_total(self, total: Any) -> Self:
        """Return the member with these totals, if it is on `tallies`."""
        if self.supports[0].kind != "tallies":
            return self
        rows = np.broadcast_arrays(
            *self.constants[: len(self.declaration.constants)], np.atleast_1d(total)
        )
        return replace(self, constants=np.vstack(rows, dtype=np.float64))

    def rows(self, chosen: Any) -> Self:
        """Return some of the rows."""
        constants = self.constants[:, chosen] if self.constants.shape[1] > 1 else self.constants
        return replace(self, eta=self.eta[:, chosen], constants=constants)

    def each(self) -> Iterator[Self]:
        """Yield the rows one by one."""
        return (self.rows([i]) for i in range(self.n))

    def limits(self, support: Support) -> tuple[Floats, Floats]:
        """Return the ends of `support` in each row."""
        lo, hi = (np.broadcast_to(end, self.n) for end in support.limits(self.named))
        return lo, hi

    def margin(self) -> Floats:
        """Return by how much each row is inside the root's domain; it is not if that is ≤ 0."""
        root, declaration = self.root, self.declaration.root
        sound = np.isfinite(self.eta).all(axis=0)
        if declaration.link:
            sound &= ~np.isnan(self.theta).any(axis=0)
        if declaration.partial or (declaration.canonical and not declaration.domain):
            return np.where(sound, 1.0, -np.inf)
        return np.where(sound, np.fmax(root._run("margins").min(axis=0), -np.inf), -np.inf)

    def probability(self, lo: Any, hi: Any) -> Floats:
        """Return P(lo ≤ Y ≤ hi) on a line, which keeps its digits however small it is.

        An end that is infinite in every row is passed as the number ±inf.
        """
        which = "up_to" if np.ndim(lo) == 0 else "from" if np.ndim(hi) == 0 else "between"
        ends = np.array(np.broadcast_arrays(lo, hi, self.eta[0])[:2])
        result = np.exp(np.minimum(self._run(which, range=ends)[0], 0))
        if self.is_root and (lost := np.isnan(result)).any():
            # The level is 0/0 beside a removable singularity, but a ratio of totals is not.
            root = self.root.rows(lost)
            whole = root.limits(root.supports[0])
            part = np.maximum(ends[0, lost], whole[0]), np.minimum(ends[1, lost], whole[1])
            part = (np.ceil(part[0]), np.floor(part[1])) if root.supports[0].discrete else part
            result[lost] = np.exp(root.over("total", *part)[0] - root.over("total", *whole)[0])
        result[(ends[0] == -np.inf) & (ends[1] == np.inf)] = 1.0
        result[(ends[0] == np.inf) | (ends[1] == -np.inf)] = 0.0
        return np.where(np.isnan(ends).any(axis=0), np.nan, result)

    def level(self) -> Floats:
        """Return the part of the log-density that is free of y, (n,)."""
        return self._run("level")[0]

    def weight(self, y: Floats) -> Floats:
        """Return the rest of it at y, (columns, k), where n is 1 or k. NaN counts as −inf."""
        return np.fmax(self._run("weight", y=y)[0], -np.inf)

    def centre(self) -> Floats:
        """Return the y, (1, n), that this η fits best, or NaN where that is not known."""
        centre, score = self._run("centre")
        return np.where(np.abs(score) < 1e-9, centre, np.nan)[None]

    def statistics(self, y: Floats) -> tuple[Floats, Floats]:
        """Return T, (m, k), and log h, (1, k), of an exponential family."""
        T, log_h = (
            evaluate(self.declaration, f, y=y, constants=self.constants) for f in ("T", "log_h")
        )
        return T, log_h

    def over(
        self, which: str, lo: Floats, hi: Floats, x: Any = 0.0, other: Member | None = None
    ) -> Floats:
        """Sum or integrate the weight w from lo to hi, and return rows of results, each (n,).

        They are, for "total", log ∫w and the mean of y, or of (cos y, sin y) on the circle; for
        "deviation", log ∫|y − x|·w; for "quantile", the point with the share x of ∫w below it;
        for "affinity", log ∫√(w·v); and for "log_ratio", log ∫w and the mean of log(w/v). Here v
        is the `other` member's weight.
        """
        theirs = {"other_eta": other.eta, "other_constants": other.constants} if other else {}
        ends = np.array(np.broadcast_arrays(lo, hi, x), np.float64)
        return self._run(which, other.declaration if other else None, range=ends, **theirs)

    def refuse(self, outside: Bools, cause: str = "") -> None:
        """Raise a `DataError` for the first row that is marked as outside the domain."""
        if outside.any():
            row, root = outside.argmax(), self.declaration.root
            limits = ", ".join([*root.domain, *([f"{root.link} link"] if root.link else [])])
            raise DataError(
                f"row {row} has eta = {show(self.eta[:, row])}, which is outside the domain of "
                f"{self.declaration.name}{f' ({limits})' if limits else ''}{cause}"
            )

    def _run(self, which: str, other: Declaration | None = None, **arrays: Floats) -> Floats:
        return evaluate(
            self.declaration, which, other, **arrays, eta=self.eta, constants=self.constants
        )


def require_inside(declaration: Declaration, eta: Floats, constants: Floats) -> Member:
    """Return the member at η, or name the first row that is outside the domain."""
    member = Member(declaration, *(np.ascontiguousarray(a, np.float64) for a in (eta, constants)))
    member.refuse(member.margin() <= 0)
    return member


def require_density(declaration: Declaration, wanted: str) -> None:
    """Refuse a quasi-likelihood or a partial one, naming what was `wanted` of it."""
    if declaration.partial:
        raise DeclarationError(
            f"{declaration.name} is a partial likelihood, with no baseline, so it has no {wanted}"
        )
    if not declaration.has_density:
        how = "without h" if declaration.root.exponential else "by a loss"
        raise DeclarationError(
            f"{declaration.name} is a quasi-likelihood, declared {how}, so it has no {wanted}"
        )


def show(values: Floats) -> str:
    """Write a point for a message: a number, or a tuple of them."""
    numbers = ", ".join(f"{value:.6g}" for value in values)
    return numbers if len(values) == 1 else f"({numbers})"
