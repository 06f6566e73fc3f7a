"""The bound for least squares whose coefficients have signs: the signed fit on all of a node.

On collinear columns it is far above the fit without signs, and it uses few columns, so there are
few to branch on. Limits other than 0 are left to the refit.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from l20dsl.dtypes import Bools, Floats
from l20dsl.engine.exact.framework.goal import Goal, Proposal
from l20dsl.engine.exact.framework.queue import Outcome
from l20dsl.engine.exact.qr.root import Root, profiled
from l20dsl.engine.problem import Subset

_CALL_WORK = 2e5  # what a call of `nnls` costs at least, in multiply-adds


class _Subsets(NamedTuple):
    """The subsets that add some of the `free` groups to the chosen ones."""

    bound: float
    chosen: Subset
    free: Bools


class NonnegativeBound:
    """The `Brancher` of exact layers. A column enters once for each sign that it may take."""

    def __init__(self, goal: Goal, root: Root) -> None:
        problem, groups = goal.problem, goal.problem.groups
        limits = np.hstack(
            (
                goal.limits(groups.columns),
                np.ones((2, int(problem.intercept))),
                goal.limits(problem.kept),
            )
        )
        rising, columns = limits.nonzero()
        self._goal, self._root = goal, root
        self._X = root.X[:, columns] * (2 * rising[:, None] - 1)
        owners = np.repeat(np.arange(len(groups) + 1), [*groups.sizes, problem.fixed])
        self._owners = owners[columns]  # the fixed columns count as one more group
        self.root = _Subsets(-math.inf, (), np.ones(len(groups), bool))
        self.node_bytes = len(groups) + 300

    def expand(self, nodes: list[_Subsets], bar: float) -> list[Outcome]:
        return [self._expand(node, bar) for node in nodes]

    def _expand(self, node: _Subsets, bar: float) -> Outcome:
        """Choose the fit's largest groups one by one. Each leaves a child that excludes it."""
        goal, chosen = self._goal, node.chosen
        free = node.free & (len(chosen) < goal.k)
        value, norms = self._fit(chosen, free)
        used = np.flatnonzero(free & (norms > 0)) if norms[free].any() else np.flatnonzero(free)[:1]
        order = used[np.argsort(-norms[used], kind="stable")][: goal.k - len(chosen)].tolist()
        work = len(self._root.Y) * (_CALL_WORK + 4 * (len(used) + len(chosen)) * self._X[0].size)

        def bound() -> float:
            return max(node.bound, value + goal.penalty * len(chosen))

        children = []
        for group in order:
            free[group] = False
            children.append(_Subsets(bound(), chosen, free.copy()))
            chosen = tuple(sorted((*chosen, group)))
        if order:
            children.append(_Subsets(bound(), chosen, free))
        attained = len(order) == len(used)
        children = [child for child in children if child.bound < bar]
        return Outcome(children, [Proposal(chosen, bound())] * attained, 1, work)

    def _fit(self, chosen: Subset, free: Bools) -> tuple[float, Floats]:
        """Return the objective of the fit on these groups, and each group's squared norm in it."""
        root, held = self._root, np.append(free, True)
        held[list(chosen)] = True
        columns = np.flatnonzero(held[self._owners])
        value, squares = root.constant, np.zeros(len(columns))
        for layer, X in enumerate(self._X):
            for c in range(root.first[layer], root.first[layer + 1]):
                coef, residual = squares, np.linalg.norm(root.Y[c])
                if len(columns):
                    coef, residual = nnls(X[columns].T, root.Y[c], maxiter=100 * len(columns))
                value += profiled(root.tail[c] + residual**2, root.floor[c], root.half_n[c])
                squares += coef**2
        return value, np.bincount(self._owners[columns], squares, len(held))[:-1].astype(float)
