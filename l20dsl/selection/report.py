"""Turn the engine's answer into a fit in the user's own terms.

What a fit works out later holds the working set's copies of a few columns, and never X.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import numpy as np

from l20dsl.data.responses import Layout
from l20dsl.dtypes import Floats
from l20dsl.engine.clock import Clock
from l20dsl.engine.glm.coefficients import Columns
from l20dsl.engine.glm.refit import Refitter
from l20dsl.engine.problem import Block, Subset
from l20dsl.engine.solution import BOUNDARY, SEPARATED, STALLED, Answer, Estimate, Solution
from l20dsl.engine.swap.search import Swap
from l20dsl.engine.working_set import WorkingSet
from l20dsl.errors import ConvergenceWarning, SeparationWarning
from l20dsl.results.bread import on_limits
from l20dsl.results.deferred import Deferred
from l20dsl.results.fit import Fit
from l20dsl.results.part import Part
from l20dsl.results.sandwich import Fitted
from l20dsl.results.selection import Selection
from l20dsl.results.uncertainty import Units, uncertainty
from l20dsl.selection.alternatives import Alternatives
from l20dsl.selection.options import SHRINKING
from l20dsl.selection.regression import Regression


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
        refitter = Refitter(self.working, self.regression.penalty)
        return Swap(self.working, self.clock, self.seed, refitter)

    def detached(self, supports: Iterable[Subset]) -> Reporter:
        """Return a reporter on fits among these groups, which cannot reach X."""
        self.working.hold(tuple(dict.fromkeys(chain.from_iterable(supports))))
        search, X = self.search.detached()(), replace(self.regression.X, source=None, index=None)  # type: ignore[arg-type]
        regression = replace(self.regression, X=X, refill=None)
        bare = Reporter(regression, self.layouts, search.working, search.clock, self.seed)
        bare.search = search
        return bare

    def parameters(self, solution: Solution) -> int:
        """Count a solution's free parameters."""
        limits = self.search.refitter.limits(solution.support, solution.pinned)
        pairs = zip(self.working.problem.blocks, solution.estimates, strict=True)
        return sum(_parameters(block, estimate, limits) for block, estimate in pairs)

    def fit(
        self,
        answer: Answer,
        solver: str,
        rule: str,
        searched: bool | None = None,
        pooling: bool = False,
    ) -> Fit:
        """Return the fit. Unless `searched`, these observations did not choose its terms.

        By default they did, unless it has every candidate.
        `pooling` guards the errors of rare columns; see `uncertainty`.
        """
        problem, solution, regression = self.working.problem, answer.solution, self.regression
        self.working.hold(solution.support)
        others, sampling = Alternatives.of(self.search, solution), regression.sampling.in_use
        chosen, working = regression.group_names(solution.support), self.working.detached()
        each = (self._part(b, answer, working, pooling) for b in range(len(problem.blocks)))
        parts, inverses = zip(*each, strict=True)
        notes = regression.notes | answer.notes | _shrinkage(problem.blocks)
        selection = Selection(
            chosen=chosen,
            candidates=len(problem.groups),
            searched=len(chosen) < len(problem.groups) if searched is None else searched,
            n=problem.predictors.total,
            effective=sampling.effective,
            clusters=None if sampling.clusters is None else int(sampling.clusters.max()) + 1,
            penalised=bool(answer.shrunken or regression.penalty.ridge),
            solver=solver,
            rule=rule,
            objective=solution.objective + answer.charge,
            gap=answer.gap,
            stopped=answer.stopped,
            history=answer.history,
            notes=notes if answer.shrunken else notes | others.notes(solver not in SHRINKING),
            drop_one=Deferred(
                None if answer.shrunken else partial(others.drop_one, inverses),
                (np.nan,) * len(chosen),
            ),
            runners_up=Deferred(
                None if solver in SHRINKING else partial(others.runners_up, regression.group_names),
                (),
            ),
            step=answer.step,
        )
        return Fit(parts, selection)

    def _part(
        self, b: int, answer: Answer, working: WorkingSet, pooling: bool
    ) -> tuple[Part, Callable[[], Floats]]:
        """Return a block's estimates, and what gives the inverses of its information."""
        problem, regression, layout = working.problem, self.regression, self.layouts[b]
        block, estimate = problem.blocks[b], answer.solution.estimates[b]
        (q, m, s), predictors = estimate.coef.shape, problem.predictors
        responses, columns = regression.observed[b], problem.columns(answer.solution.support)
        declaration, order = responses.likelihood.declaration, columns.argsort()
        order = order[np.logical_or.reduce(block.entering(s))[order + problem.intercept]]
        support, ridge = columns[order], regression.penalty.ridge
        slopes, intercept = predictors.in_own_units(columns, estimate.coef.reshape(q * m, s), order)
        values = estimate.fitted_constants(block)[:, :, 0].T
        constants = {
            name: values[place] - intercept if name in declaration.cuts else values[place]
            for place, name in enumerate(declaration.constant_names)
            if name not in layout.per_row and (name != "event" or not layout.event)
        }
        limits = self.search.refitter.limits(answer.solution.support, answer.solution.pinned)
        own = partial(_columns, working, answer.solution.support, limits)
        fitted = partial(Fitted, declaration, block, estimate, regression.sampling.in_use)
        places = order + problem.intercept
        units = Units(places, predictors.centre[support], predictors.scale[support])
        errors = Deferred(
            lambda: uncertainty(fitted(ridge, own()), units, answer.shrunken, pooling)
        )
        part = Part(
            family=responses.family,
            layout=layout,
            names=regression.names,
            p=predictors.p,
            support=support,
            coef=np.vstack((0 * intercept if declaration.cuts else intercept, slopes)),
            constants=constants,
            logliks=estimate.logliks,
            sizes=block.totals,
            parameters=_parameters(block, estimate, limits),
            troubles=_troubles(estimate, layout),
            fills=None if regression.fills is None else regression.fills[support],
            correlation=estimate.correlation if block.correlated else None,
            baselines=_baselines(block, estimate, own().A) if block.coupled else (),
            deferred=Deferred(lambda: errors.get()[0]),
        )
        return part, lambda: errors.get()[1]


def _columns(working: WorkingSet, support: Subset, limits: Floats | None) -> Columns:
    return Columns(working.matrix(support), working.problem.intercept, limits)


def _parameters(block: Block, estimate: Estimate, limits: Floats | None) -> int:
    """Count the coefficients that can change the likelihood, and the estimated constants."""
    q, _, s = estimate.coef.shape
    count = (block.entering(s) & ~on_limits(estimate.coef, limits)).sum()
    count -= q * len(block.null_space) * block.sliding(s).sum()
    for constant in block.unknown:
        count += 1 if constant.shared else np.isfinite(block.constants[:, constant.place, 0]).sum()
    return int(count) + block.correlated * q * (q - 1) // 2


def _baselines(block: Block, estimate: Estimate, A: Floats) -> tuple[Floats, ...]:
    from l20dsl.compiler.partial import baseline

    etas = block.etas(estimate.coef, A)[:, 0]
    return tuple(map(np.array, map(baseline, block.y, block.constants, etas)))


def _shrinkage(blocks: Iterable[Block]) -> dict[str, str]:
    share = max(block.shrinkage for block in blocks)
    note = f"the correlations are shrunk by {share:.0%}, as there are few rows for each response"
    return {"covariance": note} if share else {}


def _troubles(estimate: Estimate, layout: Layout) -> dict[str, tuple[str, ...]]:
    status = estimate.status
    if not (estimate.troubled or estimate.edge.any()):
        return {}
    kinds = {
        "separated": status == SEPARATED,
        "at_boundary": (status == BOUNDARY) | estimate.edge,
        "stalled": status >= STALLED,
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
        if fit.selection.stopped:
            reasons[fit.selection.stopped] = None
        for part in fit.parts:
            separated |= dict.fromkeys(part.troubles.get("separated", ()))
            for name in part.troubles.get("stalled", ()):
                reasons[f"Newton's method reached its iteration limit or stalled on {name}"] = None
    if separated:
        _warn(
            f"the likelihood of {', '.join(separated)} has no finite maximiser (separation), "
            "so a weak prior (sd 2.5 on standardised columns) holds the coefficients that "
            "diverge, and they have no standard errors",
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
