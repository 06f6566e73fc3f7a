"""The columns of the quadratic model: the working set, with wide groups cut to a few directions.

Sweeping a group of u columns costs u³. But if T holds the residuals and the other columns, every
fit of the model uses the group only along its own coefficients and (XᵀWX)⁻¹·XᵀW·T. So those few
directions stand for it. That is exact for one wide group and one layer; otherwise it is the model
on a subspace, whose gains are real but may fall short.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.cross_products import gram, solved
from l20dsl.engine.linear import product, products
from l20dsl.engine.problem import Problem, Subset
from l20dsl.engine.swap.expansion import Expansion
from l20dsl.engine.threads import spread
from l20dsl.engine.working_set import WorkingSet

_WIDE = 100  # columns of a group, from which its sweeps cost more than a refit
_SHARE = 4  # a wide group's columns for each direction that may stand for it


class Basis(NamedTuple):
    """Rows as in a `WorkingSet`, and an expansion on those of them that are `active`."""

    values: Floats
    width: Ints
    widest: int
    position: dict[int, int]
    group_at: dict[int, int]
    active: Ints
    expansion: Expansion


def condenses(problem: Problem) -> bool:
    """Return whether the kept columns or some group are wide beside the number of responses."""
    widest = max(len(problem.kept), problem.groups.widest)
    return widest >= _WIDE and widest >= _SHARE * sum(b.q * b.m for b in problem.blocks)


def basis(working: WorkingSet, support: Subset, e: Expansion) -> Basis:
    """Return the columns for a model whose expansion is on this support."""
    problem, active = working.problem, np.array(working.rows(support), np.int64)
    if not condenses(problem):
        held = working.values, working.width, working.widest, working.position, working.group_at
        return Basis(*held, active, e)
    coef = np.zeros((len(e.coef), len(working.values)))
    coef[:, active] = e.coef
    edges = [0, int(problem.intercept), *working.position.values(), len(working.values)]
    blocks = list(
        zip(np.split(working.values, edges[1:-1]), np.hsplit(coef, edges[1:-1]), strict=True)
    )
    wide = [len(X) >= max(_WIDE, _SHARE * len(coef)) for X, _ in blocks]
    kept = e.uses[:, edges[1] :]
    wide[1] &= bool((kept == kept[:, :1]).all())

    # The first targets matter most, in case a group has no room for them all.
    others = [product(b, X) if w else X for (X, b), w in zip(blocks, wide, strict=True) if b.any()]
    others += [X for (X, b), w in zip(blocks, wide, strict=True) if not (w or b.any())]
    weights, most = e.weights.mean(axis=0), max(len(X) for X, _ in blocks) // _SHARE
    targets = np.vstack((e.score * problem.predictors.weights, *(X * weights for X in others)))[
        :most
    ]

    def condensed(i: int) -> tuple[Floats, Floats]:
        return _condensed(*blocks[i], weights, e.ridge.mean(), targets) if wide[i] else blocks[i]

    blocks = list(spread(condensed, range(len(blocks)), working.values.size * _WIDE))
    sizes = np.array([len(X) for X, _ in blocks])
    firsts, fixed = (sizes.cumsum() - sizes)[2:], sizes[:2].sum()
    width, position = (
        np.zeros(sizes.sum(), np.int64),
        dict(zip(working.position, firsts.tolist(), strict=True)),
    )
    width[firsts] = sizes[2:]
    rows = (row for g in support for row in range(position[g], position[g] + width[position[g]]))
    active = np.array([*range(fixed), *rows], np.int64)
    coef = np.hstack([b for _, b in blocks]).take(active, axis=1)
    return Basis(
        np.vstack([X for X, _ in blocks]),
        width,
        int(width.max(initial=1)),
        position,
        {row: group for group, row in position.items()},
        active,
        e._replace(coef=coef, uses=e.uses[:, :fixed].copy()),
    )


def _condensed(
    X: Floats, coef: Floats, weights: Floats, ridge: float, targets: Floats
) -> tuple[Floats, Floats]:
    """Return a group's columns and coefficients in orthonormal directions, which keep a ridge."""
    H, ones = gram(X, weights), np.ones(len(weights))
    H.flat[:: len(X) + 1] += ridge
    directions = np.vstack((coef, solved(H, products(targets[: len(X) // _SHARE], ones, X))))
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    _, sizes, axes = np.linalg.svd(directions / (lengths + 1e-300), full_matrices=False)
    axes = axes[: max(np.count_nonzero(sizes > 1e-8), 1)]
    return product(axes, X), coef @ axes.T
