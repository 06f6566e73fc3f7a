"""The bound for least squares on columns that are far from dependent.

With γ below the least eigenvalue of the Hessian H, ½·bᵀHb is the convex ½·bᵀ(H − γI)b plus a ridge.
Excluding columns only raises that eigenvalue, so nodes inherit γ and renew it now and then.

An estimated variance puts each residual sum of squares through a logarithm. That is concave, so it
lies above its chord across the sums that a node's subsets can have.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.designs.dense import Dense
from l20dsl.engine.exact.framework.goal import MOST_CELLS, Goal, Proposal
from l20dsl.engine.exact.framework.layers import Layer
from l20dsl.engine.exact.framework.queue import Outcome, in_parallel
from l20dsl.engine.exact.perspective.dive import BACKTRACKING, PROPOSED, Node, dive
from l20dsl.engine.exact.perspective.dual import CHOSEN, EXCLUDED
from l20dsl.engine.exact.perspective.losses import GramLoss
from l20dsl.engine.exact.perspective.relaxation import Perspective
from l20dsl.engine.problem import Problem
from l20dsl.engine.threads import cut

_SHARE = 0.99  # of the least eigenvalue, which leaves room for its rounding
_RENEWAL = 0.8  # of the columns that γ was found on, below which it is found again
_MOST_RENEWED = 256  # columns, past which finding it costs more than it saves
_ROUNDING = 1e-13  # of the null model's loss: what a Gram matrix may get wrong
_MOST_ROUNDING = 1e-4  # in the log-likelihood, past which a fit is too nearly exact for this bound
_DEPENDENT = 1e-6  # an eigenvalue too small to rest a proof on
_PRODUCT_WORK = 1 << 33  # multiply-adds of one matrix product, between looks at the clock
_BLOCK = 1 << 21  # cells of a sparse or large X that are gathered at a time


class _Spectrum(NamedTuple):
    """What holds for every subset of some columns."""

    columns: int
    ridge: float
    least_loss: Floats | None  # (d,), if any variance is estimated


def _products(goal: Goal, layer: Layer) -> tuple[Floats, Floats] | None:
    """Return a layer's Gram matrix and its targets' products with all columns, if there is time."""
    problem, clock = goal.problem, goal.clock
    predictors, everything = problem.predictors, tuple(range(len(problem.groups)))
    columns, first = problem.columns(everything), int(problem.intercept)
    if isinstance(predictors.design, Dense) and len(columns) * predictors.n <= MOST_CELLS:
        A = problem.matrix(everything)
        A *= layer.root
        total = np.zeros((len(A), len(A)))
        for rows in cut(predictors.n, 1 + A.size * len(A) // _PRODUCT_WORK):
            if clock.expired():
                return None
            total += A[:, rows] @ A[:, rows].T
        return total, layer.targets @ A.T

    def with_columns(rows: Floats) -> Floats:
        rest = predictors.correlate(rows / predictors.weights)[:, columns]
        return np.column_stack((rows.sum(axis=1), rest))[:, 1 - first :]

    gram, step = (
        [with_columns(layer.root[None] ** 2)[:first]],
        1 + _BLOCK // max(predictors.design.shape),
    )
    for lo in range(0, len(columns), step):
        if clock.expired():
            return None
        gram.append(with_columns(predictors.gather(columns[lo : lo + step]) * layer.root**2))
    return np.vstack(gram), with_columns(layer.targets * layer.root)


class EigenvalueBound:
    """The `Brancher` of exact layers, whose Hessians are scaled to a unit diagonal."""

    def __init__(self, goal: Goal, layers: list[Layer]) -> None:
        """Sets `eigenvalue`, which is 0 if there can be no such bound."""
        problem, self._goal, self.eigenvalue = goal.problem, goal, 0.0
        parts = []
        for layer in layers:
            products = _products(goal, layer)
            part = products and _without_fixed_columns(problem, layer, *products)
            if part is None:
                return
            parts.append(part)
        hessians, scores, null, units = zip(*parts, strict=True)
        self._hessians, self._scores, self._null = (
            np.stack(hessians),
            np.vstack(scores),
            np.hstack(null),
        )
        self._layer = np.repeat(np.arange(len(parts)), [len(part) for part in null])
        self._half_n = np.hstack([layer.half_n for layer in layers])
        self._logged = np.hstack([layer.floor for layer in layers]) > 0
        self._rounding = _ROUNDING * np.hstack([np.square(x.targets).sum(axis=1) for x in layers])
        (d, w), groups = self._scores.shape, problem.groups
        self._starts, self._sizes = d * groups.starts, groups.sizes
        self._limits = goal.limits(groups.columns)[:, :, None] * np.vstack(units).T
        spectrum = self._spectrum(np.arange(w))
        self.root = Node(-math.inf, np.zeros(len(groups), np.int8), np.zeros(w * d), spectrum)
        self.node_bytes = 8 * w * d + 500
        least = self._null if spectrum.least_loss is None else spectrum.least_loss
        resolved = self._rounding < _MOST_ROUNDING * np.where(self._logged, least / self._half_n, 1)
        if spectrum.ridge > _DEPENDENT and resolved.all():
            self.eigenvalue = spectrum.ridge

    def expand(self, nodes: list[Node], bar: float) -> list[Outcome]:
        return in_parallel(lambda node: self._expand(node, bar), nodes, BACKTRACKING / 10)

    def _expand(self, node: Node, bar: float) -> Outcome:
        goal, (d, w) = self._goal, self._scores.shape
        columns, work = np.flatnonzero((node.state != EXCLUDED).repeat(self._sizes)), 0.0
        if 0 < len(columns) < min(_RENEWAL * node.context.columns, _MOST_RENEWED):
            node, work = node._replace(context=self._spectrum(columns)), len(columns) ** 3
        ridge, (slopes, constant) = node.context.ridge, self._chords(node, bar)
        constant += slopes @ (self._null - self._rounding)
        scale = np.sqrt(slopes)
        scores = self._scores * scale[:, None]
        loss = GramLoss(self._hessians, self._layer, scores, ridge, constant, np.empty(w))
        limits = (self._limits * scale).reshape(2, -1) if goal.limited else np.empty((2, 0))
        cost = d * w * (len(columns) / 2 + 100)
        # The chord of a lone response is exact at the bar, but others tighten from node to node.
        backtracking = BACKTRACKING * (d == 1 or not self._logged.any())
        relaxation = Perspective(
            self._starts, limits, ridge, goal.k, goal.penalty, True, 0.5, cost, backtracking
        )
        end = dive(relaxation, loss, node, bar, goal.clock)
        support = tuple(np.flatnonzero(end.last.state == CHOSEN).tolist())
        proposals = [Proposal(support, end.last.bound)] if end.ending == PROPOSED else []
        return Outcome(end.children, proposals, end.nodes, work + end.work)

    def _spectrum(self, columns: Ints) -> _Spectrum:
        ridge = _SHARE * np.linalg.eigvalsh(self._hessians[:, columns[:, None], columns]).min()
        if ridge <= _DEPENDENT or not self._logged.any():
            return _Spectrum(len(columns), float(ridge), None)
        return _Spectrum(len(columns), float(ridge), self._losses(columns) - self._rounding)

    def _losses(self, columns: Ints) -> Floats:
        """Return each target's loss in the fit on these columns."""
        losses = self._null.copy()
        for layer, hessian in enumerate(self._hessians):
            scores = self._scores[self._layer == layer][:, columns].T
            coef = np.linalg.solve(hessian[columns[:, None], columns], scores)
            losses[self._layer == layer] -= (coef * scores).sum(axis=0) / 2
        return losses

    def _chords(self, node: Node, bar: float) -> tuple[Floats, float]:
        """Return u and c such that c + uᵀ·losses bounds every objective that is below `bar`."""
        goal, lo, logged = self._goal, node.context.least_loss, self._logged
        slopes = np.ones(len(logged))
        if lo is None:
            return slopes, goal.constant
        chosen, half_n = node.state == CHOSEN, self._half_n[logged]
        at_lo = half_n * (1 + np.log(lo[logged] / half_n))
        spare = bar - goal.constant - goal.penalty * chosen.sum() - at_lo.sum() - lo[~logged].sum()
        width = spare / half_n  # log(hi/lo)
        if not goal.limited:
            hi = self._losses(np.flatnonzero(chosen.repeat(self._sizes))) + self._rounding
            width = np.minimum(width, np.log(hi[logged] / lo[logged]))
        width = width.clip(1e-12, 100)
        slopes[logged] = half_n * width / (lo[logged] * np.expm1(width))
        return slopes, goal.constant + float(at_lo.sum() - slopes[logged] @ lo[logged])


def _without_fixed_columns(
    problem: Problem, layer: Layer, gram: Floats, products: Floats
) -> tuple[Floats, Floats, Floats, Floats] | None:
    """Minimise a layer over its fixed columns, unless they are nearly dependent.

    Returns H, s and the null loss of null − sᵀb + ½·bᵀHb, and b's size for a coefficient of 1.
    """
    slopes, rest = np.arange(int(problem.intercept), len(gram)), slice(problem.fixed, None)
    gram[slopes, slopes] += layer.ridge
    empty = np.flatnonzero(gram.diagonal() == 0)
    gram[empty, empty] = 1.0
    norms = np.sqrt(gram.diagonal())
    gram /= norms
    gram /= norms[:, None]
    products, fixed = products / norms, np.flatnonzero(layer.uses)
    values, vectors = np.linalg.eigh(gram[fixed[:, None], fixed])
    if (values < _DEPENDENT**0.5).any():
        return None
    whitening = vectors / np.sqrt(values)
    columns, targets = gram[rest, fixed] @ whitening, products[:, fixed] @ whitening
    return (
        gram[rest, rest] - columns @ columns.T,
        math.sqrt(2) * (products[:, rest] - targets @ columns.T),
        np.square(layer.targets).sum(axis=1) - np.square(targets).sum(axis=1),
        math.sqrt(2) * np.outer(layer.units, norms[rest]),
    )
