"""The swap search at every size up to a limit, each size starting from its neighbours."""

from __future__ import annotations

from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.local_search import WEAKEST
from l20dsl.engine.swap.search import TIE, Swap

_THOROUGH = 0.5  # the least effort at which a small or collinear problem searches each size afresh


def every_size(search: Swap, k_max: int) -> list[Solution]:
    """Return the best fit found on at most k groups, for k = 0, …, k_max."""
    if not search.working.whole:
        _gather(search, k_max)
    fits = [search.best(0)]
    for k in range(1, k_max + 1):
        fits.append(_step(search, k, fits[-1]))
        # Dropping the weakest group may beat the size below, and so on downwards.
        while k > 1 and not {*fits[k - 1].support} <= {*fits[k].support}:
            bar = fits[k - 1].merit - TIE * fits[k].loss
            if fits[k].merit + search.effort.state[WEAKEST] >= bar:
                break
            pruned, k = search.glance(k - 1, fits[k]), k - 1
            if not fits[k + 1].merit <= pruned.merit < bar:
                break
            fits[k] = pruned
    return fits


def _is_thorough(search: Swap) -> bool:
    return search.effort.scale >= _THOROUGH


def _step(search: Swap, k: int, start: Solution) -> Solution:
    """Return one size. It gets a single fit's search where that is cheap, or is needed."""
    effort, afresh = search.effort, _is_thorough(search)
    if not (afresh and (effort.small or effort.collinear)):
        start = search.glance(k, start)
        if not ((afresh and effort.collinear) or effort.distrusts(start)):
            return start
    alone, warm = search.solve(k), search.stride(k, start)
    return search.best(k, warm) if warm.merit < alone.merit - TIE * alone.loss else alone


def _gather(search: Swap, k_max: int) -> None:
    """Fill the working set: pass over X until a pass gains less than one more group would.

    Among many useless groups there is always one a little better than the weakest in use. A light
    search stops once a pass gains no more than better noise in half of the places would.
    """
    top = search.stride(k_max)
    while not search.clock.expired():
        weakest = search.effort.state[WEAKEST]
        if not search.screen(top, k_max, weakest):
            return
        before, top = top, search.stride(k_max, top)
        if before.merit - top.merit <= weakest * (1 if _is_thorough(search) else k_max / 2):
            return
