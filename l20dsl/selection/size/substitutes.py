"""Leave out the groups that may only stand in for a correlated one, which is the true one."""

from __future__ import annotations

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.search import Swap

_RIVALS = 8  # the most correlated groups, which hold nearly all of the chance
_RELATED = 0.1  # the squared correlation below which a swap is no likelier than any other entry
_SAME = 1e-9


def unambiguous(search: Swap, fit: Solution, dispersion: float, share: float) -> Solution:
    """Drop a fit's most doubtful groups, until at most `share` of the rest should be stand-ins.

    Each stand-in leaves part of an effect in the residuals, which makes the likelihood too sure of
    its neighbours. So the ratios are tempered by half the share of stand-ins that they imply.
    """
    if not fit.support:
        return fit
    ratios = np.array([_log_ratios(search, fit, group, dispersion) for group in fit.support])
    doubts = _doubts(ratios / (1 + _doubts(ratios).mean() / 2))
    order = np.argsort(doubts, kind="stable")
    count = np.count_nonzero(doubts[order].cumsum() <= share * np.arange(1, len(order) + 1))
    if count == len(order):
        return fit
    kept = search.refitter.fit(tuple(sorted(fit.support[i] for i in order[:count])), fit)
    return kept if kept.merit < np.inf else fit


def _doubts(log_ratios: Floats) -> Floats:
    """Return the chance that some rival belongs in each group's place."""
    return 1 - 1 / (1 + np.exp(np.minimum(log_ratios, 30)).sum(axis=1))


def _log_ratios(search: Swap, fit: Solution, group: int, dispersion: float) -> Floats:
    """Return the log-likelihood ratios of a group's nearest rivals, each put in its place.

    A rival with more columns is charged as AIC would. An exact copy is no rival.
    """
    problem, groups = search.problem, search.problem.groups
    columns = search.working.matrix((group,))[problem.fixed :]
    squares = np.square(problem.predictors.correlate(columns) / problem.predictors.total)
    related = groups.total(squares.sum(axis=0))
    related[list(fit.support)] = 0
    rest, ratios = [other for other in fit.support if other != group], np.full(_RIVALS, -np.inf)
    responses = len(search.proposer.expansion(fit).score)
    for i, rival in enumerate(np.argsort(-related, kind="stable")[:_RIVALS].tolist()):
        if related[rival] > _RELATED and not search.clock.expired():
            gain = fit.merit - search.refitter.fit(tuple(sorted((*rest, rival))), fit).merit
            if abs(gain) > _SAME * fit.loss:
                wider = responses * (groups.sizes[rival] - groups.sizes[group])
                ratios[i] = gain / dispersion - wider
    return ratios
