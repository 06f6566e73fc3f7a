"""The degree of separation: how far the true model is from every other one that is no larger."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.compiler.functions import Cumulant
from l20dsl.distribution import require_inside
from l20dsl.distribution.layout import lay_out
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.predictors import Predictors
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.progress import progress
from l20dsl.selection.regression import as_design
from l20dsl.theory.projection import Projection
from l20dsl.theory.simulation import true_intercept

_ENUMERABLE = 2e6  # supports × n × d, which is some seconds' work
_BATCH = 1 << 19  # cells of the columns that are fitted at once
_SUBSTITUTES = 3  # tried for each true row, in a search over swaps

Rival = tuple[int, ...]


@dataclass(frozen=True)
class Separation:
    """The degree of separation, with the wrong support that attains it.

    `exact` says that every support was tried; otherwise `value` is an upper bound. Selection is
    reliable when `value` is a large enough multiple of `scale`, which is log(p)/n.
    """

    value: float
    exact: bool
    scale: float
    rival: Rival

    @property
    def ratio(self) -> float:
        """`value` in units of log(p)/n."""
        return self.value / self.scale if self.scale else math.inf

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        kind = "exact" if self.exact else "upper bound, from single swaps"
        return (
            f"degree of separation {self.value:.4g} ({kind}); log(p)/n = {self.scale:.4g}; "
            f"nearest wrong support {list(self.rival)}"
        )


def degree_of_separation(
    X: Any,
    coef: ArrayLike,
    family: Family,
    *,
    intercept: ArrayLike | None = 0.0,
    exact: bool | None = None,
) -> Separation:
    """Return the least −log(1 − h²)/(n·|A₀ ∖ A|) over fits on supports A ≠ A₀ with |A| ≤ |A₀|.

    h² is between the joint distributions of all n observations, under the fit and under the truth.

    Args:
        X: n × p, as `fit` takes it.
        coef: the true B, p × d. Its nonzero rows are A₀.
        family: one declared by h, T and φ, with all its constants given.
        intercept: the true one. The rival fits have their own, unless this is None.
        exact: whether to try every support. By default that is done if it takes only seconds.
    """
    design = as_design(X)
    (n, p), centred = design.shape, intercept is not None
    B = np.asarray(coef, np.float64)
    if B.ndim not in (1, 2) or len(B) != p or not np.isfinite(B).all():
        raise DataError(f"coef must have a finite row for each of X's {p} columns, not {B.shape}")
    B = B.reshape(p, -1)
    true = np.flatnonzero(B.any(axis=1))
    if not len(true):
        raise DataError("coef has no nonzero row, so there is no other model that is no larger")
    predictors, raw = Predictors(design, np.ones(n), None, centred), np.empty((len(true), n))
    predictors.measure()
    design.gather(true, None, raw)
    eta = raw.T @ B[true] + true_intercept(0 if intercept is None else intercept, B.shape[1])
    projections, count = _projections(family, eta), _count_rivals(p, len(true))
    exact = count * eta.size <= _ENUMERABLE if exact is None else exact
    if exact:
        searches = [_all_rivals(p, true, missed) for missed in range(1, len(true) + 1)]
    else:
        swaps = list(_swaps(predictors, true))
        searches, count = [iter(swaps)], len(swaps)

    best: tuple[float, Rival] = math.inf, ()
    done, size = 0, 1 + _BATCH // (eta.size * (len(true) + 1))
    with progress("degree of separation") as report:
        for missed, rivals in enumerate(searches, 1):
            while batch := list(islice(rivals, size)):
                values = _distances(predictors, projections, np.array(batch, np.int64)) / missed
                best = min(best, (float(values.min()), tuple(sorted(batch[values.argmin()]))))
                done += len(batch)
                report(f"{done:,} of {count:,} supports")
    return Separation(best[0], exact, math.log(p) / n, best[1])


def _distances(predictors: Predictors, projections: list[Projection], supports: Ints) -> Floats:
    """Return the least mean J, summed over the responses, on each of the supports, (S, s)."""
    (count, s), n, centred = supports.shape, predictors.n, predictors.centred
    A = np.ones((count, centred + s, n))
    A[:, int(centred) :] = predictors.gather(supports.ravel()).reshape(count, s, n)
    return np.sum([projection.distances(A, centred) for projection in projections], axis=0)


def _projections(family: Family, eta: Floats) -> list[Projection]:
    """Return the projection of each response, from the true η, n × d."""
    family.declaration.require_exponential("degree of separation")
    family = family.sized(width=eta.shape[1])
    family.check()
    declaration, n = family.declaration, len(eta)
    at = lay_out(declaration, family.fixed, eta)
    require_inside(declaration, at.eta, at.constants)
    q, cumulant = at.eta.shape[1] // n, Cumulant(declaration)
    constants = np.broadcast_to(at.constants, (len(at.constants), n * q))
    return [Projection(cumulant, at.eta[:, r::q], constants[:, r : r + 1]) for r in range(q)]


def _count_rivals(p: int, k: int) -> int:
    return sum(math.comb(k, j) * math.comb(p - k, min(j, p - k)) for j in range(1, k + 1))


def _all_rivals(p: int, true: Ints, missed: int) -> Iterator[Rival]:
    """Yield the largest supports that miss so many true rows; their subsets can be no nearer."""
    others = np.delete(np.arange(p), true).tolist()
    for staying in combinations(true.tolist(), len(true) - missed):
        for entering in combinations(others, min(missed, len(others))):
            yield staying + entering


def _swaps(predictors: Predictors, true: Ints) -> Iterator[Rival]:
    """Yield each true row's best substitutes: those of largest partial correlation with it."""
    A = predictors.gather(true)
    # Row j of the dual basis is the part of column j that the other true columns cannot explain.
    dual = np.linalg.pinv(A).T
    products = predictors.correlate(A)
    unexplained = predictors.n - ((dual @ dual.T @ products) * products).sum(axis=0)
    own = np.square(dual @ dual.T @ products) / (np.square(dual).sum(axis=1)[:, None] + 1e-300)
    partial = own / (own + np.maximum(unexplained, 1e-9 * predictors.n))
    partial[:, true] = -1
    room = min(_SUBSTITUTES, predictors.p - len(true))
    for j, row in enumerate(partial):
        staying = tuple(np.delete(true, j).tolist())
        substitutes = np.argsort(-row, kind="stable")[:room].tolist()
        yield from [(*staying, column) for column in substitutes] or [staying]
