"""Iterated local search for the quadratic model's best k groups: grow, prune, swap, perturb."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import compiled, subroutine
from l20dsl.engine.linear import COLLINEAR
from l20dsl.engine.swap.gram import (
    COLUMN,
    ENTRY_COST,
    FIXED,
    GAIN,
    GROUPS,
    PENALTY,
    SIZE,
    Swept,
)
from l20dsl.engine.swap.moves import best_addition, group_effect, objective, resolution
from l20dsl.engine.swap.sweep import add, drop, holds, rebuild

OVERSHOOT = 2  # groups beyond k to which a perturbation grows before it prunes


class ElitePool(NamedTuple):
    """The best distinct supports met so far, best first, and the state of the search."""

    values: Floats  # (B,): inf where empty
    supports: Ints  # (B + 2, k + OVERSHOOT): padded with −1; the last two rows are scratch
    keys: Ints  # (B,): a hash of each support
    seen: Ints  # a hash table of the supports that descents have passed through
    state: Floats  # named below
    random: Ints  # (1,)


# After a descent: the least cost of dropping a group; the largest share of a group's cost that a
# substitute recovers; the largest R² of a column on the active ones, beyond chance; the mean R².
# Then the number of perturbations since one succeeded.
WEAKEST, RECOVERED, COLLINEARITY, EXPLAINED, FAILURES, STATE = range(6)


def elite_pool(size: int, k: int, seed: int) -> ElitePool:
    """Return an empty pool for `size` supports."""
    return ElitePool(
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
def _below(pool: ElitePool, count: int) -> int:
    pool.random[0] += 1
    return _mix(pool.random[0]) % count


@subroutine
def _members(t: Swept, out: Ints) -> int:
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
def _offer(pool: ElitePool, support: Ints, key: int, value: float) -> None:
    """Put a support on the pool if it is new and good enough."""
    place = len(pool.values)
    for i in range(len(pool.values) - 1, -1, -1):
        if pool.keys[i] == key and pool.values[i] < math.inf:
            return
        place = i if value < pool.values[i] else place
    for i in range(len(pool.values) - 1, place - 1, -1):
        source = support if i == place else pool.supports[i - 1]
        pool.values[i], pool.keys[i] = (
            (value, key) if i == place else (pool.values[i - 1], pool.keys[i - 1])
        )
        for j in range(len(support)):
            pool.supports[i, j] = source[j]


@subroutine
def _resize(t: Swept, pool: ElitePool, k: int) -> None:
    """Add the best group, or drop the cheapest, until k are active or none has anything to add."""
    least, members = resolution(t), pool.supports[-1]
    while t.counts[GROUPS] < k:
        group = best_addition(t, -1, least)
        if group < 0:
            break
        add(t, group)
    while t.counts[GROUPS] > k:
        _members(t, members)
        cheapest, lowest = members[0], math.inf
        for group in members[: t.counts[GROUPS]]:
            cost = group_effect(t, group, True) - t.lines[PENALTY, group]
            if cost < lowest:
                cheapest, lowest = group, cost
        drop(t, cheapest)


@subroutine
def _descend(t: Swept, pool: ElitePool, swaps: int, slack: float) -> None:
    """Swap each group in turn for its best substitute, until a whole round changes nothing.

    It stops after `swaps` swaps, or at a support seen before. With `slack`, every swap that loses
    less than that share of what it drops goes on the pool.
    """
    least, members, count = resolution(t), pool.supports[-1], t.counts[GROUPS]
    key, value = _members(t, members), objective(t)
    turn = settled = 0
    while settled < max(count, 1):
        if not settled:
            if pool.seen[key % len(pool.seen)] == key and not slack:
                return
            pool.seen[key % len(pool.seen)] = key
            pool.state[WEAKEST], pool.state[RECOVERED] = math.inf, 0.0
        if not count:
            return
        i, turn, settled = turn % count, turn + 1, settled + 1
        group = members[i]
        cost = group_effect(t, group, True)
        pool.state[WEAKEST] = min(pool.state[WEAKEST], cost)
        other = best_addition(t, group, least)
        if other < 0:
            continue
        gain, net = t.lines[GAIN, other], cost - t.lines[PENALTY, group]
        if swaps and gain - t.lines[ENTRY_COST, other] - net > 100 * least:
            drop(t, group)
            add(t, other)
            members[i], key, value = other, key ^ _mix(group) ^ _mix(other), objective(t)
            swaps, settled = swaps - 1, 0
            continue
        pool.state[RECOVERED] = max(pool.state[RECOVERED], gain / (cost + least))
        for j in range(len(t.width) if slack else 0):
            rise = net - t.lines[GAIN, j] + t.lines[ENTRY_COST, j]
            if value + rise < pool.values[-1] and rise < slack * cost and t.lines[GAIN, j] > least:
                members[i] = j
                _offer(pool, members, key ^ _mix(group) ^ _mix(j), value + rise)
                members[i] = group


@subroutine
def _record(t: Swept, pool: ElitePool) -> None:
    members = pool.supports[-1]
    _offer(pool, members, _members(t, members), objective(t))


@subroutine
def _measure_collinearity(t: Swept, pool: ElitePool) -> None:
    left, whole = t.band[0, 0], t.initial_band[0, 0]
    most = total = 0.0
    count = 0
    for j in range(len(left)):
        if t.lines[ENTRY_COST, j] < math.inf and whole[j] > 0:
            explained = 1 - left[j] / whole[j]
            total, count = total + explained, count + 1
            most = max(most, explained) if explained < 1 - COLLINEAR else most  # not a mere copy
    for slot in range(t.counts[FIXED], t.counts[SIZE]):
        inflation = t.inverse[0, slot, slot] * whole[t.places[COLUMN, slot]]
        most = max(most, 1 - 1 / inflation)
    chance = min(2 * t.counts[SIZE] / t.values.shape[1], 0.5)
    pool.state[COLLINEARITY] = (most - chance) / (1 - chance)
    pool.state[EXPLAINED] = total / max(count, 1)


@subroutine
def _perturb(t: Swept, pool: ElitePool, k: int) -> None:
    """Drop 2 to k groups of the best support, add one at random, and grow past k."""
    kept = pool.supports[-2, :k]
    for i in range(k):
        other = _below(pool, i + 1)
        kept[i] = kept[other]
        kept[other] = pool.supports[0, i]
    rebuild(t, kept[: _below(pool, k - 1)])
    group = _below(pool, len(t.width))
    while t.lines[ENTRY_COST, group] == math.inf:
        group = _below(pool, len(t.width))
    if group_effect(t, group, False) > resolution(t):
        add(t, group)
    _resize(t, pool, k + OVERSHOOT)


@compiled
def search(
    t: Swept,
    pool: ElitePool,
    start: Ints,
    k: int,
    swaps: int,
    slack: float,
    perturbations: int,
    patience: int,
) -> None:
    """Go from the groups `start` to k groups and descend; or else perturb the pool's best.

    Perturbing stops after `patience` failures in a row. Supports that are found join the pool.
    After a descent, lines[GAIN] holds the gain from adding each group.
    """
    for _ in range(max(perturbations, 1)):
        if perturbations and pool.state[FAILURES] >= patience:
            break
        if perturbations:
            _perturb(t, pool, k)
        elif not holds(t, start):
            rebuild(t, start)
        _resize(t, pool, k)
        _descend(t, pool, swaps, slack)
        pool.state[FAILURES] += 1
        if perturbations and objective(t) < pool.values[0]:
            # Updates drift on collinear columns, so an apparent winner is rebuilt first.
            winner = pool.supports[-2]
            key = _members(t, winner)
            if key != pool.keys[0] and t.counts[GROUPS] == k:
                rebuild(t, winner[:k])
                if objective(t) < pool.values[0] - 100 * resolution(t):
                    pool.state[FAILURES] = 0
        if not perturbations or t.counts[GROUPS] == k:
            _record(t, pool)
    if not perturbations:
        pool.state[FAILURES] = 0
        _measure_collinearity(t, pool)
        best_addition(t, -1, 0.0)


@compiled
def enumerate_subsets(t: Swept, pool: ElitePool, prefix: Ints, groups: Ints) -> float:
    """Offer the pool the best completion of every set of `len(prefix)` of the groups.

    Returns the largest variance inflation met, which magnifies the rounding in their objectives.
    """
    depth, members, inflation = len(prefix), pool.supports[-1], 1.0
    for level in range(depth):
        prefix[level] = level
    changed = 0
    while changed >= 0:
        # Only the last group changes in most rounds. Any other change clears the drift too.
        if changed == depth - 1 and changed:
            drop(t, groups[prefix[changed] - 1])
            add(t, groups[prefix[changed]])
        else:
            for level in range(depth):
                members[level] = groups[prefix[level]]
            rebuild(t, members[:depth])
        last, value = best_addition(t, -1, -1.0), objective(t)
        if last >= 0 and value - t.lines[GAIN, last] < pool.values[-1]:
            key = _members(t, members) ^ _mix(last)
            members[depth] = last
            _offer(pool, members, key, value - t.lines[GAIN, last])
        for layer in range(len(t.band)):
            left, whole, cost = t.band[layer, 0], t.initial_band[layer, 0], t.lines[ENTRY_COST]
            for j in range(len(left)):
                ratio = whole[j] / abs(left[j]) if cost[j] < math.inf and whole[j] > 0 else 0.0
                inflation = max(inflation, ratio)
        changed = depth - 1
        while changed >= 0 and prefix[changed] == len(groups) - 1 - depth + changed:
            changed -= 1
        for level in range(changed if changed >= 0 else depth, depth):
            prefix[level] = prefix[level - 1] + 1 if level > changed else prefix[level] + 1
    return inflation
