"""The quadratic model on a working set.

For an active set S and each layer's Gram matrix G, the sweep operator leaves the regression of
every column on S, (G_SS)⁻¹·G_S·, and what is left of each column's variance and gradient. Then the
exact effect of any addition, drop or swap can be read off.

A group is known by the position of its first column in the working set.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.engine.cross_products import gram
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import argmax, axpy, copy, inner, weighted_dot
from l20dsl.engine.swap.condensing import Basis

_GRAM_CELLS = 1 << 21  # the size of the cache of Gram rows
_WHOLE = 4  # columns for each active one, up to which Gram rows cost more than the whole matrix
_RESOLVED = 1e-12  # the least share of a sum of squares that the model can tell from zero
SOUND = 10_000  # magnification of rounding that leaves twelve digits


class Swept(NamedTuple):
    """w columns, L layers, r right-hand sides, and room for `capacity` active columns."""

    # The model.
    values: Floats  # (w, n)
    weights: Floats  # (L, n)
    first: Ints  # (L + 1,)
    width: Ints  # (w,): a group's size at its first column, and 0 elsewhere
    gram: Floats  # (L, a multiple of 3, w): a cache of Gram rows, without the ridge
    three: Floats  # (3, n): room for the columns whose rows are being computed
    ridge: Floats  # (L,)
    initial_band: Floats  # (L, widest group, w): G[j, j + u], ridge included
    initial_score: Floats  # (r, w)
    # The state.
    regression: Floats  # (L, capacity, w)
    inverse: Floats  # (L, capacity, capacity): (G_SS)⁻¹
    band: Floats  # what S leaves of `initial_band`
    score: Floats  # (r, w): minus the gradient
    coef: Floats  # (capacity, r)
    sides: Floats  # (4, r), named below
    lines: Floats  # (5, w), named below
    block: Floats  # (widest group + 1, widest group): room for one group's Gram matrix
    places: Ints  # (4, w + 2), named below
    counts: Ints  # named below
    half_n: float  # half the total weight if variances are estimated, and otherwise 0


RSS, INITIAL_RSS, FLOOR, CHANGE = range(4)
PENALTY, ENTRY_COST, GAIN, RATIO, RECIPROCAL = range(5)  # an entry costs inf if not on offer
COLUMN, SLOT = range(2)  # the column in each active slot, and the reverse
OWNER, CACHED = range(2, 4)  # likewise for the cache's rows, with −1 for none
# INFLATION is the largest variance inflation since a rebuild; COMPUTED counts Gram rows.
SIZE, GROUPS, FIXED, UNPENALISED, INFLATION, COMPUTED, LOADED = range(7)


def allocate(basis: Basis, capacity: int, half_n: float) -> Swept:
    """Return an empty swept model; `load` fills it.

    If the active columns may be a fair share of all, the Gram matrices are formed whole.
    """
    values, width, widest, expansion = basis.values, basis.width, basis.widest, basis.expansion
    w, layers, r = len(values), len(expansion.weights), len(expansion.score)
    places = np.full((4, w + 2), -1)
    if w <= _WHOLE * capacity:
        cache = np.empty((layers, w, w))
        places[OWNER:, :w] = np.arange(w)
        for weights, out in zip(expansion.weights, cache, strict=True):
            gram(values, weights, out)
    else:
        tiles = min(-(-w // 3), max(capacity // 2, _GRAM_CELLS // (3 * layers * w)))
        cache = np.empty((layers, 3 * tiles, w))
    return Swept(
        values,
        expansion.weights,
        expansion.first,
        width,
        cache,
        np.empty((3, values.shape[1])),
        np.zeros(layers),
        np.zeros((layers, widest, w)),
        np.empty((r, w)),
        np.empty((layers, capacity, w)),
        np.empty((layers, capacity, capacity)),
        np.empty((layers, widest, w)),
        np.empty((r, w)),
        np.empty((capacity, r)),
        np.zeros((4, r)),
        np.zeros((5, w)),
        np.empty((widest + 1, widest)),
        places,
        np.zeros(7, np.int64),
        half_n,
    )


def enlarged(t: Swept, capacity: int) -> Swept:
    """Return the same model with more room for active columns, and ask for a rebuild."""
    layers, _, w = t.regression.shape
    t.counts[INFLATION] = SOUND
    return t._replace(
        regression=np.empty((layers, capacity, w)),
        inverse=np.empty((layers, capacity, capacity)),
        coef=np.empty((capacity, len(t.score))),
    )


def set_penalties(t: Swept, groups: list[int], penalties: Floats) -> None:
    """Charge these groups for being active, from the next rebuild on, and ask for one."""
    t.lines[PENALTY, groups], t.counts[INFLATION] = penalties, SOUND


@subroutine
def expect(t: Swept, columns: Ints) -> None:
    """Put these columns first in line for a Gram row."""
    for j in columns:
        t.lines[GAIN, j] = math.inf


@subroutine
def _next_in_line(t: Swept, j: int) -> int:
    """Return a column with no Gram row: the next of j's group, or that of most gain, or −1."""
    cached, gain = t.places[CACHED], t.lines[GAIN]
    if j + 1 < len(gain) and not t.width[j + 1] and cached[j + 1] < 0:
        return j + 1
    waiting = t.lines[RATIO]
    for other in range(len(gain)):
        waiting[other] = gain[other] if cached[other] < 0 and gain[other] >= 0 else -1.0
    best = argmax(waiting)
    return best if waiting[best] >= 0 else -1


@subroutine
def gram_row(t: Swept, j: int) -> int:
    """Return the row of the cache that holds column j's Gram rows, computing them if need be.

    Three cost little more than one, so those of the two columns next in line come with them.
    """
    owner, cached = t.places[OWNER], t.places[CACHED]
    if cached[j] < 0:
        lo = hi = t.counts[COMPUTED] % t.gram.shape[1]
        t.counts[COMPUTED] += 3
        for row in range(lo, lo + 3):
            cached[owner[row]] = -1  # an empty row clears the spare last entry
            owner[row] = -1
        column = j
        while column >= 0:
            owner[hi], cached[column] = column, hi
            copy(t.values[column], t.three[hi - lo])
            hi += 1
            column = _next_in_line(t, column) if hi < lo + 3 else -1
        for layer in range(len(t.weights)):
            inner(t.three[: hi - lo], t.weights[layer], t.values, t.gram[layer, lo:], False)
    return cached[j]


@compiled
def load(
    t: Swept,
    weights: Floats,
    score: Floats,
    coef: Floats,
    ridge: Floats,
    active: Ints,
    uses: Bools,
    unpenalised: int,
) -> None:
    """Set up the model from an `Expansion` at the columns `active`.

    The least-squares target is G·coef − gradient. The intercept's share is left out, since it is
    always active and may be huge. One that has been used keeps its Gram matrices, at any ridge.
    """
    w, used, whole = len(t.values), t.counts[LOADED], t.places[CACHED, 0] >= 0
    t.counts[LOADED] = 1
    t.counts[FIXED], t.counts[UNPENALISED], t.counts[INFLATION] = uses.shape[1], unpenalised, SOUND
    expect(t, active)
    inner(score, weights, t.values, t.initial_score, False)
    for c in range(len(score)):
        rss = weighted_dot(score[c], weights, score[c])
        t.sides[INITIAL_RSS, c] = rss
        # Only an estimate held at its floor leaves a mean square under 1.
        t.sides[FLOOR, c] = _RESOLVED * rss if rss > t.half_n else 2 * t.half_n
        for i in range(unpenalised, len(active)):
            t.sides[INITIAL_RSS, c] -= coef[c, i] * t.initial_score[c, active[i]]
        for j in range(w):
            t.initial_score[c, j] = -t.initial_score[c, j]
    for i in range(unpenalised, len(active)):
        row = gram_row(t, active[i])
        for layer in range(len(t.weights)):
            for c in range(t.first[layer], t.first[layer + 1]):
                axpy(coef[c, i], t.gram[layer, row], t.initial_score[c])
    for c in range(len(score)):
        for i in range(unpenalised, len(active)):
            t.sides[INITIAL_RSS, c] += coef[c, i] * t.initial_score[c, active[i]]
    for layer in range(0 if used else len(t.weights)):
        stop = 0
        for j in range(w):
            stop = max(stop, j + max(t.width[j], 1))
            for u in range(stop - j):
                t.initial_band[layer, u, j] = (
                    t.gram[layer, j, j + u]
                    if whole
                    else weighted_dot(t.values[j], t.weights[layer], t.values[j + u])
                )
            if j < uses.shape[1] and not uses[layer, j]:
                t.initial_band[layer, 0, j] = math.inf  # so that its pivot is never alive
    for layer in range(len(t.weights)):
        for j in range(unpenalised, w):
            t.initial_band[layer, 0, j] += ridge[layer] - t.ridge[layer]
        t.ridge[layer] = ridge[layer]


@compiled
def read(
    t: Swept, columns: Ints, unit: Floats, null: Floats, scale: Floats, coef: Floats, loss: Floats
) -> bool:
    """Read the fit, coef (r, 1, s) and loss (r,), off a model at the coefficients `null`.

    Returns False unless just these columns are active and rounding is small beside each loss.
    """
    if len(columns) != t.counts[SIZE]:
        return False
    inflation = float(t.counts[INFLATION])
    for i, j in enumerate(columns):
        slot = t.places[SLOT, j]
        if not (0 <= slot < len(columns) and t.places[COLUMN, slot] == j):
            return False
        for layer in range(len(t.weights)):
            inflation = max(inflation, t.inverse[layer, slot, slot] * t.initial_band[layer, 0, j])
        for c in range(len(loss)):
            left_out = null[c, 0, i] if i < t.counts[UNPENALISED] else 0.0
            coef[c, 0, i] = t.coef[slot, c] / unit[c] + left_out
    sound = True
    for c in range(len(loss)):
        loss[c] = t.sides[RSS, c] / (2 * scale[c])
        sound &= inflation * t.sides[INITIAL_RSS, c] < SOUND * t.sides[RSS, c]
    return sound
