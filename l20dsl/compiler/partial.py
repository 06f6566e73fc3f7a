"""Cox's partial likelihood with Efron's ties, as a kernel whose rows are coupled by risk sets.

At a time with d deaths of total mass W, let S and D be the sums of mass·e^η over those at risk and
over those deaths. The time adds (W/d)·Σₗ log(S − (l/d)·D) − Σ mass·η to −loglik, for l < d.

A row's loss is the derivative of that total in its own mass: its share of the terms above, plus its
cumulative hazard, less its event. The last two cancel in the total, and make the derivatives of a
row's loss its score residuals. The curvature is the cumulative hazard, which bounds the Hessian.
"""

from __future__ import annotations

import inspect
import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.compiler.backends.linking import CFunction
from l20dsl.compiler.special.elementary import exp, log
from l20dsl.dtypes import Floats

_EVENT, _MASS, _REPEATS = range(3)
# The terms list the rows by time: each row's number, mass and event; and, at the last row of each
# time, W and d. Elsewhere d is −1.
_ROW, _WEIGHT, _DEAD, _DEATHS_MASS, _DEATHS = range(5)
_LARGEST_EXPONENT = 700.0  # keeps the risk of a massless row finite


def constants(event: Floats | None, mass: Floats, repeats: Floats, q: int) -> Floats:
    """Return the kernel's constants, (q, 3, n), from arrays that broadcast to (q, n)."""
    table = np.empty((q, 3, mass.shape[-1]))
    table[:, _EVENT], table[:, _MASS] = 1.0 if event is None else event, mass
    table[:, _REPEATS] = repeats * (mass > 0)
    return table


def baseline(y: Floats, constants: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Return one response's times of death, and Efron's cumulative hazard there at η = 0."""
    times, kernel = y[0], PartialLikelihood()
    deaths = np.unique(times[constants[_EVENT] * constants[_MASS] > 0])
    # A massless, censored row at each such time reads the hazard without changing it.
    probes, centre = np.zeros((3, len(deaths))), eta.mean()
    terms = kernel.prepare(
        np.append(times, deaths)[None, None], np.hstack((constants, probes))[None]
    )
    hazard = kernel.evaluate(np.append(eta - centre, probes[0])[None], terms[0][0])[2]
    return deaths, hazard[0, 0, len(times) :] * math.exp(-centre)


def _evaluate(
    n: int, m: int, eta: Any, terms: Any, loss: Any, gradient: Any, curvature: Any
) -> None:
    # Each time's sums are in units of e^top, the largest e^η at risk, so that none underflows.
    # Until their own values are known, `gradient` holds top, and `loss` the sum over the risk set.
    top = math.inf
    for i in range(n):
        top = min(top, eta[i])
    last = n - 1
    for first in range(n - 1, -1, -1):
        if terms[_WEIGHT * n + first]:
            top = max(top, eta[int(terms[first])])
        if first == 0 or terms[_DEATHS * n + first - 1] >= 0:
            for j in range(first, last + 1):
                gradient[int(terms[j])] = top
            last = first - 1
    for i in range(n):
        curvature[i] = exp(min(eta[i] - gradient[i], _LARGEST_EXPONENT))
    at_risk = 0.0
    for j in range(n - 1, -1, -1):
        i = int(terms[j])
        if gradient[i] > top:
            at_risk *= exp(top - gradient[i])
        top = gradient[i]
        loss[i] = at_risk = at_risk + terms[_WEIGHT * n + j] * curvature[i]
    first, dying, hazard = 0, 0.0, 0.0
    for last in range(n):
        dying += terms[_WEIGHT * n + last] * terms[_DEAD * n + last] * curvature[int(terms[last])]
        count = terms[_DEATHS * n + last]
        if count < 0:
            continue
        i = int(terms[first])
        if gradient[i] < top:
            hazard *= exp(gradient[i] - top)
        level, spared, at_risk, top = 0.0, 0.0, loss[i], gradient[i]
        for gone in range(int(count)):
            left = at_risk - gone / count * dying
            rise = terms[_DEATHS_MASS * n + last] / count / left
            level += log(left) / count
            hazard += rise
            spared += gone / count * rise
        for j in range(first, last + 1):
            i, dead = int(terms[j]), terms[_DEAD * n + j]
            curvature[i] *= hazard - dead * spared
            gradient[i] = curvature[i] - dead
            value = dead * (level + top - eta[i]) + gradient[i]
            loss[i] = value if abs(value) < math.inf else math.inf
        first, dying = last + 1, 0.0


@cache
def _compiled() -> CFunction:
    return CFunction(_evaluate, "partial", 5)


class PartialLikelihood:
    """The `Kernel`. It has no constant to estimate, so `prepare` has no address."""

    rank, dispersion = 0, None
    convex = coupled = fisher = True
    observed = quadratic = False

    @property
    def address(self) -> int:
        """The address of `evaluate` in this process."""
        return _compiled().address

    @property
    def source(self) -> str:
        """The Python text that numba compiles."""
        return inspect.getsource(_evaluate)

    def prepare(self, y: Floats, constants: Floats) -> tuple[Floats, Floats]:
        """Sort each response by time. Returns `terms` (q, 5, n), and a `base` of 0."""
        q, _, n = y.shape
        terms = np.zeros((q, 5, n))
        for own, times, given in zip(terms, y[:, 0], constants, strict=True):
            order = np.argsort(times, kind="stable")
            event, mass, repeats = given[:, order]
            firsts = np.flatnonzero(np.diff(times[order], prepend=-np.inf))
            lasts = np.append(firsts[1:], n) - 1
            own[_ROW], own[_WEIGHT], own[_DEAD], own[_DEATHS] = order, mass, event, -1
            own[_DEATHS_MASS, lasts] = np.add.reduceat(event * mass, firsts)
            own[_DEATHS, lasts] = np.ceil(np.add.reduceat(event * repeats, firsts) * (1 - 1e-12))
        return terms, np.zeros((q, n))

    def evaluate(self, eta: ArrayLike, terms: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """Return the loss (n,), gradient (1, n) and curvature (1, 1, n)."""
        eta, terms = np.ascontiguousarray(eta, float), np.ascontiguousarray(terms, float)
        n = eta.shape[1]
        if eta.shape != (1, n) or terms.shape != (5, n):
            raise ValueError(f"eta {eta.shape} and terms {terms.shape} do not fit this kernel")
        outputs = np.empty(n), np.empty((1, n)), np.empty((1, 1, n))
        _compiled().run(n, 1, eta, terms, *outputs)
        return outputs

    def prepare_address(self, by_row: bool) -> int:
        """Refuse: only the search for unknown constants calls `prepare` by address."""
        raise TypeError("a partial likelihood has no constant to estimate")

    def start(self, y: Floats, constants: Floats, weights: Floats) -> Floats:
        """Return 0 for each response, since a constant η changes nothing."""
        return np.zeros((len(y), 1))

    def null_space(self, m: int) -> Floats:
        """Return no direction: η changes nothing only if it moves in all rows together."""
        return np.empty((0, 1))

    def with_barrier(self) -> None:
        """Return None, as nothing limits η."""
