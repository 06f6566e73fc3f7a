"""Search a tableau for the best k groups: grow, prune, swap, and kick out of local optima."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.swap.moves import best_addition, group_effect, objective, resolution
from l20dsl.engine.swap.pivots import add, drop, holds, rebuild
from l20dsl.engine.swap.tableau import (
    COLUMN,
    FIXED,
    GAIN,
    GROUPS,
    PRICE,
    SIZE,
    TOLL,
    Tableau,
)

OVERSHOOT = 2  # groups beyond k to which a kick grows before it prunes


class Board(NamedTuple):
    """The best distinct supports met so far, best first, and the state of the search."""

    values: Floats  # (B,): inf where empty
    supports: Ints  # (B + 2, k + OVERSHOOT): padded with −1; the last two rows are scratch
    keys: Ints  # (B,): a hash of each support
    seen: Ints  # a hash table of the supports that descents have passed through
    state: Floats  # named below
    random: Ints  # (1,)


# After a descent: the least cost of dropping a group; the largest share of a group's cost that a
# substitute recovers; the largest cost of which a third is recovered; the largest R² of a column on
# the active ones, beyond chance, and the mean R². Then the number of kicks since one succeeded.
WEAKEST, RECOVERED, CONTESTED, COLLINEARITY, EXPLAINED, FAILURES, STATE = range(7)
SUBSTITUTE, CORRELATED = 0.75, 0.5  # the levels of RECOVERED and COLLINEARITY that matter


def board(size: int, k: int, seed: int) -> Board:
    """Return an empty board for `size` supports."""
    return Board(
        np.array([math.inf] * size),
        np.empty((size + 2, k + OVERSHOOT), np.int64),
        np.zeros(size, np.int64),
        np.zeros(1021, np.int64),
        np.zeros(STATE),
        np.array([seed]),
    )


@subroutine
def _mix(x: int) -> int:
    """Scramble 64 bits."""
    x = (x + 1) * 0x5851F42D4C957F2D
    x = (x ^ (x >> 29)) * 0x2545F4914F6CDD1D
    return x ^ (x >> 32)


@subroutine
def _below(b: Board, count: int) -> int:
    b.random[0] += 1
    return _mix(b.random[0]) % count


@subroutine
def _members(t: Tableau, out: Ints) -> int:
    """List the active groups in `out`, and return a hash of their set."""
    count = key = 0
    for slot in range(t.counts[FIXED], t.counts[SIZE]):
        j = t.places[COLUMN, slot]
        if t.width[j]:
            out[count], count, key = j, count + 1, key ^ _mix(j)
    for i in range(count, len(out)):
        out[i] = -1
    return key


@subroutine
def _offer(b: Board, support: Ints, key: int, value: float) -> None:
    """Put a support on the board if it is new and good enough."""
    place = len(b.values)
    for i in range(len(b.values) - 1, -1, -1):
        if b.keys[i] == key and b.values[i] < math.inf:
            return
        place = i if value < b.values[i] else place
    for i in range(len(b.values) - 1, place - 1, -1):
        source = support if i == place else b.supports[i - 1]
        b.values[i], b.keys[i] = (value, key) if i == place else (b.values[i - 1], b.keys[i - 1])
        for j in range(len(support)):
            b.supports[i, j] = source[j]


@subroutine
def _resize(t: Tableau, b: Board, k: int) -> None:
    """Add the best group, or drop the cheapest, until k are active or none has anything to add."""
    least, members = resolution(t), b.supports[-1]
    while t.counts[GROUPS] < k:
        group = best_addition(t, -1, least)
        if group < 0:
            break
        add(t, group)
    while t.counts[GROUPS] > k:
        _members(t, members)
        cheapest, lowest = members[0], math.inf
        for group in members[: t.counts[GROUPS]]:
            cost = group_effect(t, group, True) - t.lines[PRICE, group]
            if cost < lowest:
                cheapest, lowest = group, cost
        drop(t, cheapest)


@subroutine
def _descend(t: Tableau, b: Board, swaps: int, slack: float) -> None:
    """Swap each group in turn for its best substitute, until a whole round changes nothing.

    It stops after `swaps` swaps, or at a support seen before. With `slack`, every swap that loses
    less than that share of what it drops goes on the board.
    """
    least, members, count = resolution(t), b.supports[-1], t.counts[GROUPS]
    key, value = _members(t, members), objective(t)
    turn = settled = 0
    while settled < max(count, 1):
        if not settled:
            if b.seen[key % len(b.seen)] == key and not slack:
                return
            b.seen[key % len(b.seen)] = key
            b.state[WEAKEST], b.state[RECOVERED], b.state[CONTESTED] = math.inf, 0.0, 0.0
        if not count:
            return
        i, turn, settled = turn % count, turn + 1, settled + 1
        group = members[i]
        cost = group_effect(t, group, True)
        b.state[WEAKEST] = min(b.state[WEAKEST], cost)
        other = best_addition(t, group, least)
        if other < 0:
            continue
        gain, net = t.lines[GAIN, other], cost - t.lines[PRICE, group]
        if swaps and gain - t.lines[TOLL, other] - net > 100 * least:
            drop(t, group)
            add(t, other)
            members[i], key, value = other, key ^ _mix(group) ^ _mix(other), objective(t)
            swaps, settled = swaps - 1, 0
            continue
        b.state[RECOVERED] = max(b.state[RECOVERED], gain / (cost + least))
        if gain > cost / 3:
            b.state[CONTESTED] = max(b.state[CONTESTED], cost)
        for j in range(len(t.width) if slack else 0):
            rise = net - t.lines[GAIN, j] + t.lines[TOLL, j]
            if value + rise < b.values[-1] and rise < slack * cost and t.lines[GAIN, j] > least:
                members[i] = j
                _offer(b, members, key ^ _mix(group) ^ _mix(j), value + rise)
                members[i] = group


@subroutine
def _record(t: Tableau, b: Board) -> None:
    members = b.supports[-1]
    _offer(b, members, _members(t, members), objective(t))


@subroutine
def _measure_collinearity(t: Tableau, b: Board) -> None:
    left, whole = t.band[0, 0], t.initial_band[0, 0]
    most = total = 0.0
    count = 0
    for j in range(len(left)):
        if t.lines[TOLL, j] < math.inf and whole[j] > 0:
            explained = 1 - left[j] / whole[j]
            most, total, count = max(most, explained), total + explained, count + 1
    for slot in range(t.counts[FIXED], t.counts[SIZE]):
        inflation = t.inverse[0, slot, slot] * whole[t.places[COLUMN, slot]]
        most = max(most, 1 - 1 / inflation)
    chance = min(2 * t.counts[SIZE] / t.values.shape[1], 0.5)
    b.state[COLLINEARITY] = (most - chance) / (1 - chance)
    b.state[EXPLAINED] = total / max(count, 1)


@subroutine
def _kick(t: Tableau, b: Board, k: int) -> None:
    """Drop 2 to k groups of the best support, add one at random, and grow past k."""
    kept = b.supports[-2, :k]
    for i in range(k):
        other = _below(b, i + 1)
        kept[i] = kept[other]
        kept[other] = b.supports[0, i]
    rebuild(t, kept[: _below(b, k - 1)])
    group = _below(b, len(t.width))
    while t.lines[TOLL, group] == math.inf:
        group = _below(b, len(t.width))
    if group_effect(t, group, False) > resolution(t):
        add(t, group)
    _resize(t, b, k + OVERSHOOT)


@compiled
def search(
    t: Tableau, b: Board, start: Ints, k: int, swaps: int, slack: float, kicks: int, patience: int
) -> None:
    """Go from the groups `start` to k groups and descend; or, with `kicks`, from the board's best.

    Kicking stops after `patience` failures in a row. Supports that are found go on the board.
    """
    for _ in range(max(kicks, 1)):
        if kicks and b.state[FAILURES] >= patience:
            break
        if kicks:
            _kick(t, b, k)
        elif not holds(t, start):
            rebuild(t, start)
        _resize(t, b, k)
        _descend(t, b, swaps, slack)
        b.state[FAILURES] += 1
        if kicks and objective(t) < b.values[0]:
            # Updates drift on collinear columns, so an apparent winner is rebuilt first.
            winner = b.supports[-2]
            key = _members(t, winner)
            if key != b.keys[0] and t.counts[GROUPS] == k:
                rebuild(t, winner[:k])
                if objective(t) < b.values[0] - 100 * resolution(t):
                    b.state[FAILURES] = 0
        if not kicks or t.counts[GROUPS] == k:
            _record(t, b)
    if not kicks:
        b.state[FAILURES] = 0
        _measure_collinearity(t, b)
