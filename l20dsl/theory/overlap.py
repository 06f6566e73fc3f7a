"""Distances between any two distributions, by sums and integrals of their densities."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from l20dsl import distribution
from l20dsl.distribution import cubature
from l20dsl.distribution.line import atoms, cells, is_line
from l20dsl.distribution.members import Member, require_density
from l20dsl.dtypes import Floats, Ints
from l20dsl.errors import DeclarationError

_MOST_NODES = 2e7  # over all the rows, which is a few seconds' work
_DRAWS = 1000  # from each distribution of each row


def log_affinity(a: Member, b: Member) -> Floats:
    """Return log ∫√(f·g) for each row. A point with mass in only one of them adds nothing."""
    if not _comparable(a, b):
        return _multivariate(a, b, _affinity_by_rule, _affinity_by_draws)
    total = np.zeros(a.n)
    for p, q, rows, ours, theirs in _pairs(a, b):
        shared = np.sqrt(p * q)
        if ours is not None and a.supports[0].discrete != b.supports[0].discrete:
            continue
        if ours is not None and len(rows):
            f, g = a.root.rows(rows), b.root.rows(rows)
            both = np.maximum(ours[0], theirs[0]), np.minimum(ours[1], theirs[1])
            totals = _log_total(a, rows, ours, p) + _log_total(b, rows, theirs, q)
            shared[rows] *= np.exp(f.over("affinity", *both, other=g)[0] - totals / 2)
        total += shared
    with np.errstate(divide="ignore"):
        return np.log(np.minimum(total, 1))


def relative_entropy(a: Member, b: Member) -> Floats:
    """Return KL(a‖b) for each row, for two members of one family with the same constants."""
    if not _comparable(a, b):
        return _multivariate(a, b, _entropy_by_rule, _entropy_by_draws)
    total = np.zeros(a.n)
    for p, q, rows, span, _ in _pairs(a, b):
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.log(p) - np.log(q)
            if span is not None and len(rows):
                f, g = a.root.rows(rows), b.root.rows(rows)
                own, mean = f.over("log_ratio", span[0], span[1], other=g)
                ratio[rows] += np.where(
                    np.isnan(mean), np.inf, mean - own + _log_total(b, rows, span, q)
                )
            total += np.where(p > 0, p * ratio, 0.0)
    return np.maximum(total, 0)


def _log_total(member: Member, rows: Ints, span: tuple[Floats, Floats], mass: Floats) -> Floats:
    """Return the log of the root's weight over a cell, which a root's own mass there tells."""
    root = member.root.rows(rows)
    return np.log(mass[rows]) - root.level() if member.is_root else root.over("total", *span)[0]


def _comparable(a: Member, b: Member) -> bool:
    """Return whether both are on a line, or raise if they cannot describe the same response."""
    for member in a, b:
        require_density(member.declaration, "distance from another")
    lines = [is_line(member.declaration) for member in (a, b)]
    measures = [[(s.discrete, s.joint and s.kind) for s in m.supports] for m in (a, b)]
    if not all(lines) and measures[0] != measures[1]:
        raise DeclarationError(
            f"{a.declaration.name} and {b.declaration.name} are not densities of the same response"
        )
    return all(lines)


def _pairs(a: Member, b: Member) -> Iterator[tuple]:
    """Yield each cell's two masses, the rows where both have some, and any ranges of those rows."""
    points = np.vstack([atoms(a), atoms(b)])
    ours, theirs = cells(a, points), cells(b, points)
    for j, (p, q) in enumerate(zip(ours.mass, theirs.mass, strict=True)):
        rows = np.flatnonzero((p > 0) & (q > 0))
        spans = [None if j % 2 else (c.lo[j, rows], c.hi[j, rows]) for c in (ours, theirs)]
        yield p, q, rows, *spans


def _multivariate(
    a: Member,
    b: Member,
    by_rule: Callable[[Member, Member], float],
    by_draws: Callable[[Member, Member, np.random.Generator], float],
) -> Floats:
    """Use a product rule where that takes seconds or there is no sampler, and otherwise draws."""
    a, b, rng = a.root, b.root, np.random.default_rng(0)
    nodes, rows = cubature.count_nodes(a), zip(a.each(), b.each(), strict=True)
    drawable = a.declaration.sampler is not None and b.declaration.sampler is not None
    with np.errstate(all="ignore"):
        if nodes <= cubature.MAX_NODES and (nodes * a.n <= _MOST_NODES or not drawable):
            return np.array([by_rule(*pair) for pair in rows])
        return np.array([by_draws(*pair, rng) for pair in rows])


def _log_density(row: Member) -> Callable[[Floats], Floats]:
    level, named = row.level(), row.named

    def at(y: Floats) -> Floats:
        inside = [s.contains(x, named) | s.joint for s, x in zip(row.supports, y, strict=True)]
        return np.where(np.all(inside, axis=0), level + row.weight(y), -np.inf)

    return at


def _affinity_by_rule(a: Member, b: Member) -> float:
    f, g = _log_density(a), _log_density(b)
    return min(np.fmax(cubature.integrate(a, lambda y: (f(y) + g(y)) / 2).log_total, -np.inf), 0.0)


def _entropy_by_rule(a: Member, b: Member) -> float:
    f, g = _log_density(a), _log_density(b)
    y, shares, *_ = cubature.integrate(a, f)
    y = y[:, shares > 0]
    return max(float(shares[shares > 0] @ (f(y) - g(y))), 0.0)


def _log_ratios(a: Member, b: Member, rng: np.random.Generator) -> Floats:
    """Return log(f/g) at draws from f."""
    y = distribution.sample(a.declaration, a.eta.repeat(_DRAWS, axis=1), a.constants, rng)
    return _log_density(a)(y) - _log_density(b)(y)


def _affinity_by_draws(a: Member, b: Member, rng: np.random.Generator) -> float:
    """Under the even mixture, √(f·g) has the bounded ratio 1/cosh(log(f/g)/2)."""
    ratios = np.r_[_log_ratios(a, b, rng), _log_ratios(b, a, rng)]
    return np.log(np.mean(1 / np.cosh(ratios / 2)))


def _entropy_by_draws(a: Member, b: Member, rng: np.random.Generator) -> float:
    """Adding g/f − 1, whose mean is 0, makes every term nonnegative."""
    ratios = _log_ratios(a, b, rng)
    return float(np.mean(ratios + np.expm1(-ratios)))
