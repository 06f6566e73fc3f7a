"""The sweep operator: columns enter and leave the active set, each at O(w·(|S| + r))."""

from __future__ import annotations

import math

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import subroutine
from l20dsl.engine.linear import COLLINEAR, axpy, copy, fill
from l20dsl.engine.swap.gram import (
    CHANGE,
    COLUMN,
    ENTRY_COST,
    FIXED,
    GROUPS,
    INFLATION,
    INITIAL_RSS,
    PENALTY,
    RSS,
    SIZE,
    SLOT,
    SOUND,
    UNPENALISED,
    Swept,
    expect,
    gram_row,
)


@subroutine
def _update_band(band: Floats, factor: float, z: Floats) -> None:
    for u in range(len(band)):
        row, ahead = band[u], z[u:]
        for j in range(len(ahead)):
            row[j] += factor * z[j] * ahead[j]


@subroutine
def _add_column(t: Swept, j: int) -> None:
    s, row = t.counts[SIZE], gram_row(t, j)
    for layer in range(len(t.weights)):
        g, Z, inverse = t.gram[layer, row], t.regression[layer], t.inverse[layer]
        z = Z[s]
        copy(g, z)
        z[j] += t.ridge[layer] if j >= t.counts[UNPENALISED] else 0.0
        for i in range(s):
            axpy(-g[t.places[COLUMN, i]], Z[i], z)
        share = 1 / z[j] if z[j] > COLLINEAR * t.initial_band[layer, 0, j] else 0.0
        inflation = min(t.initial_band[layer, 0, j] * share, SOUND) if share else SOUND
        t.counts[INFLATION] = max(t.counts[INFLATION], int(inflation))
        for c in range(t.first[layer], t.first[layer + 1]):
            b = t.score[c, j] * share
            t.sides[RSS, c] -= b * t.score[c, j]
            axpy(-b, z, t.score[c])
            t.coef[s, c] = b
            for i in range(s):
                t.coef[i, c] -= Z[i, j] * b
        _update_band(t.band[layer], -share, z)
        for i in range(len(z)):
            z[i] *= share
        for i in range(s):
            inverse[s, i] = inverse[i, s] = -Z[i, j] * share
        inverse[s, s] = share
        for i in range(s):
            f = Z[i, j]
            axpy(-f, inverse[s, :s], inverse[i])
            axpy(-f, z, Z[i])
    t.places[COLUMN, s], t.places[SLOT, j], t.counts[SIZE] = j, s, s + 1


@subroutine
def _drop_column(t: Swept, j: int) -> None:
    last, slot = t.counts[SIZE] - 1, t.places[SLOT, j]
    for layer in range(len(t.weights)):
        Z, inverse = t.regression[layer], t.inverse[layer]
        z, h = Z[slot], inverse[slot]
        share = 1 / h[slot] if h[slot] > 0 else 0.0
        for c in range(t.first[layer], t.first[layer + 1]):
            lift = t.coef[slot, c] * share
            t.sides[RSS, c] += lift * t.coef[slot, c]
            axpy(lift, z, t.score[c])
            for i in range(last + 1):
                t.coef[i, c] -= h[i] * lift
        _update_band(t.band[layer], share, z)
        for i in range(last + 1):
            if i != slot:
                axpy(-h[i] * share, z, Z[i])
                axpy(-h[i] * share, h[: last + 1], inverse[i])
        copy(Z[last], z)
        copy(inverse[last, : last + 1], h)
        for i in range(last):
            inverse[i, slot] = inverse[i, last]
    copy(t.coef[last], t.coef[slot])
    moved = t.places[COLUMN, last]
    t.places[COLUMN, slot], t.places[SLOT, moved], t.counts[SIZE] = moved, slot, last


@subroutine
def add(t: Swept, group: int) -> None:
    """Make a group active."""
    for j in range(group, group + t.width[group]):
        _add_column(t, j)
    t.lines[ENTRY_COST, group] = math.inf
    t.counts[GROUPS] += 1


@subroutine
def drop(t: Swept, group: int) -> None:
    """Make a group inactive."""
    for j in range(group, group + t.width[group]):
        _drop_column(t, j)
    t.lines[ENTRY_COST, group] = t.lines[PENALTY, group]
    t.counts[GROUPS] -= 1


@subroutine
def rebuild(t: Swept, groups: Ints) -> None:
    """Start afresh with these groups active, which also clears the drift of earlier updates."""
    t.counts[SIZE], t.counts[GROUPS], t.counts[INFLATION] = 0, 0, 1
    copy(t.sides[INITIAL_RSS], t.sides[RSS])
    for c in range(len(t.score)):
        copy(t.initial_score[c], t.score[c])
    for layer in range(len(t.band)):
        for u in range(t.band.shape[1]):
            copy(t.initial_band[layer, u], t.band[layer, u])
    for j in range(len(t.width)):
        t.lines[ENTRY_COST, j] = t.lines[PENALTY, j] if t.width[j] else math.inf
    fill(t.sides[CHANGE], 0.0)
    expect(t, groups)
    for j in range(t.counts[FIXED]):
        _add_column(t, j)
    for group in groups:
        add(t, group)


@subroutine
def holds(t: Swept, groups: Ints) -> bool:
    """Return whether just these groups are active, with too little drift to need a rebuild."""
    same = t.counts[INFLATION] < SOUND / 10 and t.counts[GROUPS] == len(groups)
    for group in groups:
        same &= t.lines[ENTRY_COST, group] == math.inf
    return same
