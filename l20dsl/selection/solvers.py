"""Run the solver that the options name."""

from __future__ import annotations

import math
from dataclasses import replace

from l20dsl.engine.solution import Answer, Solution
from l20dsl.engine.swap.path import every_size
from l20dsl.engine.swap.search import Swap
from l20dsl.selection import proximal, size
from l20dsl.selection.options import PROXIMAL, Options
from l20dsl.selection.proximal import Penalties
from l20dsl.selection.report import Reporter


def answer(reporter: Reporter, options: Options) -> Answer:
    """Solve the reporter's problem at the size that the options set."""
    if options.solver in PROXIMAL:
        return _tempered(reporter.search, proximal.answer(reporter, options))
    search = _search(reporter, options)
    if options.penalty is not None:
        return _settled(reporter, options, _by_penalty(search, options.penalty), None)
    if options.k is not None:
        k = min(options.k, len(search.problem.groups))
        return _settled(reporter, options, search.solve(k), k)
    solution = size.by_error_rate(search, reporter.regression.sampling.in_use, options)
    return _settled(reporter, options, solution, len(solution.support))


def answers(
    reporter: Reporter, options: Options, k_max: int, penalties: Penalties = None
) -> tuple[list[Answer], Penalties]:
    """Solve the reporter's problem at each size from 0 to k_max.

    A solver that needs a penalty follows the given ones, or finds its own, and returns them too.
    """
    if options.solver in PROXIMAL:
        found, penalties = proximal.answers(reporter, options, k_max, penalties)
        return [_tempered(reporter.search, answer) for answer in found], penalties
    search = _search(reporter, options)
    fits = every_size(search, k_max)
    return [_settled(reporter, options, found, k) for k, found in enumerate(fits)], None


def _search(reporter: Reporter, options: Options) -> Swap:
    reporter.search.effort.scale = options.effort
    return reporter.search


def _by_penalty(search: Swap, penalty: float) -> Solution:
    """Walk to the best size. If care is cheap or needed, search it and its neighbours in full."""
    best, searched = size.by_penalty(search, penalty), set[int]()
    effort = search.effort
    while (effort.small and (search.proposer.exact or effort.correlated)) or effort.distrusts(best):
        k, origin = len(best.support), len(search.origin.support)
        sizes = (
            set(range(max(k - 1, origin), min(k + 2, len(search.problem.groups)) + 1)) - searched
        )
        if not sizes or search.clock.expired():
            break
        searched |= sizes
        fits = (best, *map(search.solve, sorted(sizes)))
        best = min(fits, key=lambda fit: fit.merit + penalty * len(fit.support))
    return best


def _settled(reporter: Reporter, options: Options, solution: Solution, k: int | None) -> Answer:
    """Finish what the swap search found for at most k groups, or else for the penalty."""
    search = reporter.search
    solution = search.refitter.finish(solution)
    if options.solver == "exact":
        from l20dsl.engine.exact import prove

        return _tempered(search, prove(search, solution, k, options.penalty or 0.0))
    charge = (options.penalty or 0.0) * len(solution.support)
    gap = 0.0 if k is not None and search.is_proven(solution, k) else math.inf
    return _tempered(search, Answer(solution, charge, search.clock.reason, gap))


def _tempered(search: Swap, answer: Answer) -> Answer:
    """Give a separated answer the prior that makes its predictions usable, and note what is out."""
    if search.refitter.unbounded:
        note = "columns that single out a few rows, on which the likelihood would have no bound"
        answer = replace(answer, notes=answer.notes | {"left out": note})
    if answer.shrunken or not answer.solution.held:
        return answer
    solution = search.refitter.tempered(answer.solution)
    return replace(
        answer, solution=solution, gap=answer.gap + solution.objective - answer.solution.objective
    )
