"""Leave out the groups that may only stand in for a correlated one, which is the true one."""

from __future__ import annotations

import numpy as np

from l20dsl.engine.problem import Solution
from l20dsl.engine.swap.search import Swap

_RIVALS = 8  # the most correlated groups, which hold nearly all of the chance
_RELATED = 0.1  # the squared correlation below which a swap is no likelier than any other entry
_SAME = 1e-9


def unambiguous(search: Swap, fit: Solution, dispersion: float, share: float) -> Solution:
    """Drop a fit's most doubtful groups, until at most `share` of the rest should be stand-ins."""
    doubts = np.array([_doubt(search, fit, group, dispersion) for group in fit.support])
    order = np.argsort(doubts, kind="stable")
    count = np.count_nonzero(doubts[order].cumsum() <= share * np.arange(1, len(order) + 1))
    if count == len(order):
        return fit
    kept = search.refitter.fit(tuple(sorted(fit.support[i] for i in order[:count])), fit)
    return kept if kept.merit < np.inf else fit


def _doubt(search: Swap, fit: Solution, group: int, dispersion: float) -> float:
    """Return the chance that a rival belongs in a group's place, by their likelihood ratios.

    A rival with more columns is charged as AIC would. An exact copy is no rival.
    """
    problem, groups = search.problem, search.problem.groups
    columns = search.working.matrix((group,))[problem.fixed :]
    squares = np.square(problem.predictors.correlate(columns) / problem.predictors.total)
    related = groups.total(squares.sum(axis=0))
    related[list(fit.support)] = 0
    rest, odds = [other for other in fit.support if other != group], 0.0
    responses = len(search.proposer.expansion(fit).score)
    for rival in np.argsort(-related, kind="stable")[:_RIVALS].tolist():
        if related[rival] > _RELATED and not search.clock.expired():
            gain = fit.merit - search.refitter.fit(tuple(sorted((*rest, rival))), fit).merit
            if abs(gain) > _SAME * fit.loss:
                wider = responses * (groups.sizes[rival] - groups.sizes[group])
                odds += np.exp(min(gain / dispersion - wider, 30))
    return odds / (1 + odds)
