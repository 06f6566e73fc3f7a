"""Turn the engine's answer into fits in the user's own terms."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm import newton
from l20dsl.engine.problem import Answer, Block, Estimate, Solution, Subset
from l20dsl.engine.swap.search import Swap
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import ConvergenceWarning, SeparationWarning
from l20dsl.results.deferred import Deferred
from l20dsl.results.fit import Fit
from l20dsl.results.selection import RunnerUp, Selection
from l20dsl.results.uncertainty import Uncertainty, uncertainty
from l20dsl.selection.regression import Layout, Regression

_RUNNERS_UP = 5


@dataclass(eq=False)
class Reporter:
    """Reports on the answers of one search."""

    regression: Regression
    layouts: tuple[Layout, ...]
    working: WorkingSet
    clock: Clock
    seed: int

    @cached_property
    def search(self) -> Swap:
        """The swap search, from which every solver starts."""
        return Swap(self.working, self.clock, self.seed)

    def fits(
        self, answer: Answer, solver: str, rule: str, searched: bool = True
    ) -> tuple[Fit, ...]:
        """Return a fit for each observed family. They share one `Selection`."""
        problem, solution = self.working.problem, answer.solution
        unknown = (np.nan,) * len(solution.support)
        selection = Selection(
            chosen=self.regression.group_names(solution.support),
            candidates=len(problem.groups),
            n=problem.predictors.total,
            solver=solver,
            rule=rule,
            objective=solution.objective + answer.charge,
            gap=answer.gap,
            stopped=answer.stopped,
            history=answer.history,
            notes=answer.notes,
            worth=Deferred(None if answer.shrunken else partial(self._worth, solution), unknown),
            runners_up=Deferred(
                None if solver == "l21" else partial(self._runners_up, solution), ()
            ),
            step=answer.step,
        )
        columns = problem.columns(solution.support)
        return tuple([self._fit(b, answer, columns, selection) for b in range(len(self.layouts))])

    def _fit(self, b: int, answer: Answer, columns: Ints, selection: Selection) -> Fit:
        problem, solution = self.working.problem, answer.solution
        layout, family = self.layouts[b], self.regression.observed[b].family
        block, estimate, predictors = problem.blocks[b], solution.estimates[b], problem.predictors
        q, m, s = estimate.coef.shape
        order = columns.argsort()
        free = s * m
        if not block.everywhere:
            entering = block.entering(s)
            order = order[np.count_nonzero(entering, axis=0)[order + problem.intercept] > 0]
            free = int(entering.sum())
        if m > 1:
            free -= len(block.null_space) * int(block.sliding(s).sum())
        rows, intercept = predictors.in_own_units(columns, estimate.coef.reshape(q * m, s), order)
        return Fit(
            family=family,
            layout=layout,
            names=self.regression.names,
            p=predictors.p,
            support=columns[order],
            rows=rows,
            intercept=intercept,
            constants=_constants(block, estimate, family.declaration.constant_names, layout),
            logliks=np.array(estimate.logliks),
            parameters=q * (free + len(block.unknown)),
            troubles=_troubles(estimate, layout),
            selection=selection,
            uncertainty=Deferred(partial(self._uncertainty, b, answer, order)),
        )

    def _uncertainty(self, b: int, answer: Answer, order: Ints) -> Uncertainty:
        problem, solution = self.working.problem, answer.solution
        A, support = self.working.matrix(solution.support), problem.columns(solution.support)[order]
        to_raw = np.zeros((1 + len(order), len(A)))
        to_raw[1 + np.arange(len(order)), order + problem.intercept] = (
            1 / problem.predictors.scale[support]
        )
        if problem.intercept:
            to_raw[0] = -problem.predictors.centre[support] @ to_raw[1:]
            to_raw[0, 0] = 1
        if answer.shrunken:
            to_raw[:] = np.nan  # a standard error would hide the bias of the shrinkage
        quasi = self.regression.observed[b].family.declaration.h is None
        return uncertainty(problem, problem.blocks[b], solution.estimates[b], A, to_raw, quasi)

    def _worth(self, solution: Solution) -> tuple[float, ...]:
        refitter, support = self.search.refitter, solution.support
        self.working.hold(support)
        full = refitter.finish(refitter.fit(support, solution))
        without = (refitter.fit(support[:i] + support[i + 1 :], full) for i in range(len(support)))
        return tuple(full.loglik - refitter.finish(other).loglik for other in without)

    def _runners_up(self, solution: Solution) -> tuple[RunnerUp, ...]:
        def describe(support: Subset, behind: float) -> RunnerUp:
            columns = sorted(self.working.problem.columns(support).tolist())
            return RunnerUp(self.regression.group_names(support), tuple(columns), behind)

        others = self.search.runners_up(solution, _RUNNERS_UP)
        return tuple(describe(other.support, other.merit - solution.merit) for other in others)


def _constants(
    block: Block, estimate: Estimate, names: tuple[str, ...], layout: Layout
) -> dict[str, Floats]:
    values = {
        name: estimate.constants[:, place, 0].copy()
        for place, name in enumerate(names)
        if name not in layout.per_row
    }
    if block.scaled and block.kernel.dispersion:
        place, power = block.kernel.dispersion
        values[names[place]] *= estimate.scale ** (-1 / power)
    return values


def _troubles(estimate: Estimate, layout: Layout) -> dict[str, tuple[str, ...]]:
    status = estimate.status
    if not any(status.tolist() + estimate.edge.tolist()):
        return {}
    kinds = {
        "separated": status == newton.SEPARATED,
        "at_boundary": (status == newton.BOUNDARY) | estimate.edge,
        "stalled": status >= newton.STALLED,
    }
    return {
        kind: tuple(layout.names[r] for r in np.flatnonzero(mask))
        for kind, mask in kinds.items()
        if mask.any()
    }


def warn(fits: Iterable[Fit]) -> None:
    """Warn once of separation, and once of fits that did not converge."""
    separated: dict[str, None] = {}
    reasons: dict[str, None] = {}
    for fit in fits:
        separated |= dict.fromkeys(fit.troubles.get("separated", ()))
        if fit.selection.stopped:
            reasons[fit.selection.stopped] = None
        for name in fit.troubles.get("stalled", ()):
            reasons[f"Newton's method reached its iteration limit or stalled on {name}"] = None
    if separated:
        _warn(
            f"the likelihood of {', '.join(separated)} has no finite maximiser (separation), "
            "so a weak ridge holds the coefficients and they have no standard errors",
            SeparationWarning,
        )
    if reasons:
        _warn(f"the fit did not converge: {'; '.join(reasons)}", ConvergenceWarning)


def _warn(message: str, category: type[Warning]) -> None:
    """Attribute the warning to the first caller outside l20dsl."""
    package, frame, level = str(Path(__file__).parents[1]), sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
