"""A product rule over any support of few dimensions, in numpy, for one row at a time.

It serves multivariate responses, and is the check's own rule: it shares no code with the compiled
quadrature. Each axis is mapped to v by a double-exponential change of variable, narrowed to the
window that holds its mass, and integrated there by the trapezoid rule or summed term by term.
Where that takes too many points, v is drawn at random instead.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from l20dsl.distribution.members import Member
from l20dsl.dtypes import Floats, Ints

MAX_NODES = 2**20
"""The most points of a rule, and so the most values of a finite support that are listed."""

# By the number of long axes: the nodes of each while its window is sought, and in the end.
_NODES = {0: (0, 0), 1: (257, 1025), 2: (33, 193), 3: (17, 65)}
_SHORT = 64  # an axis of so few values is listed whole
_CELLS_AT_ONCE = 1 << 16
_PASSES = 8
_DEPTH = 30.0
_DRAWS, _TRUNCATED = 1 << 14, 256  # in each pass of importance sampling
_MODERATE = 2.5  # in v, which is about 200 on the reals and from 0.002 to 400 on a half-line


class Cubature(NamedTuple):
    """Points y, (columns, k), the share of the total at each, and that total's log and error."""

    y: Floats
    shares: Floats
    log_total: float
    error: float


@dataclass(frozen=True)
class _Axis:
    """A range, with the window from `start` to `stop` in v."""

    lo: float
    hi: float
    discrete: bool
    start: float
    stop: float

    @classmethod
    def whole(cls, lo: float, hi: float, discrete: bool) -> _Axis:
        """Reach as far as floats can, which is not far towards an end other than 0."""
        reach = [4.1 if discrete or 0 < abs(end) < math.inf else 6.2 for end in (lo, hi)]
        return cls(lo, hi, discrete, -reach[0], reach[1] - 0.01)

    @property
    def size(self) -> float:
        return self.hi - self.lo + 1 if self.discrete else math.inf

    def at(self, v: Floats) -> tuple[Floats, Floats]:
        """Return x and dx/dv."""
        lo, hi, u = self.lo - self.discrete / 2, self.hi + self.discrete / 2, np.sinh(v)
        if math.isfinite(lo) and math.isfinite(hi):
            gap = (hi - lo) / (1 + np.exp(np.abs(u)))
            x, slope = np.where(u < 0, lo + gap, hi - gap), gap * (1 - gap / (hi - lo))
        elif math.isfinite(lo) or math.isfinite(hi):
            slope = np.exp(u if math.isfinite(lo) else -u)
            x = lo + slope if math.isfinite(lo) else hi - slope
        else:
            x, slope = np.sinh(u), np.cosh(u)
        x = np.clip(np.rint(x), self.lo, self.hi) + 0.0 if self.discrete else x
        return x, slope * np.cosh(v)

    def nodes(self, count: int, most: int) -> tuple[Floats, Floats, Floats | None]:
        """Return points, their log-weights, and their v unless they are every value there is."""
        v = np.linspace(self.start, self.stop, max(count, 2))
        x, slope = self.at(v)
        if self.discrete and x[-1] - x[0] < most:
            x = np.arange(x[0], x[-1] + 1)
            return x, np.zeros_like(x), None
        return x, np.log(slope * (v[1] - v[0])), v


def count_nodes(member: Member) -> float:
    """Return about how many points a rule takes in the largest row, which may be inf."""
    if member.supports[0].kind == "classes":
        return len(member.supports)
    if member.supports[0].kind == "tallies":
        return sum((total + 1) ** (len(member.supports) - 1) for total in set(member.totals()))
    sizes = [axis.size for axis in _axes(member)]
    long = sum(size > _SHORT for size in sizes)
    each = _NODES[long][1] if long in _NODES else math.inf
    return min(math.prod(sizes), math.prod(size if size <= _SHORT else each for size in sizes))


def _states(member: Member, most: int = MAX_NODES) -> Floats | None:
    """Return all the values that any row can take, (columns, k), if there are at most so many."""
    if member.supports[0].kind == "classes":
        return np.eye(len(member.supports))
    if member.supports[0].kind == "tallies":
        return _compositions(member) if count_nodes(member) <= most else None
    axes = _axes(member)
    if math.prod(axis.size for axis in axes) > most:
        return None
    return _grid([np.arange(axis.lo, axis.hi + 1) for axis in axes])


def _compositions(member: Member) -> Floats:
    parts = []
    for total in np.unique(member.totals()):
        first = _grid([np.arange(total + 1)] * (len(member.supports) - 1))
        y = np.vstack([first, total - first.sum(axis=0)])
        parts.append(y[:, y[-1] >= 0])
    return np.hstack(parts)


def listed(root: Member, most: int = MAX_NODES) -> tuple[Floats, Iterator[Floats]] | None:
    """Return a small support's values, and for batches of rows their probabilities, (rows, k)."""
    if (y := _states(root, most)) is None:
        return None
    declaration, k = root.declaration, y.shape[1]
    # With θ·T the work for all rows is one product of matrices.
    linear = declaration.exponential and root.constants.shape[1] == 1
    if linear:
        T, log_h = root.statistics(y)

    def shares(rows: Ints) -> Floats:
        part = root.rows(rows)
        if linear:
            logs = np.fmax(root.theta[:, rows].T @ T + log_h, -np.inf)
        else:
            logs = root.rows(rows.repeat(k)).weight(np.tile(y, len(rows))).reshape(-1, k)
        for support, x in zip(root.supports, y, strict=True):
            if support.constants:
                lo, hi = part.limits(support)
                logs[(x < lo[:, None]) | (x > hi[:, None])] = -np.inf
        if root.supports[0].kind == "tallies":
            logs[part.totals()[:, None] != y.sum(axis=0)] = -np.inf
        mass = np.exp(logs - logs.max(axis=1, keepdims=True))
        return mass / mass.sum(axis=1, keepdims=True)

    batches = min(root.n, 1 + root.n * k // _CELLS_AT_ONCE)
    return y, map(shares, np.array_split(np.arange(root.n), batches))


def typical(member: Member, count: int, rng: np.random.Generator) -> Floats:
    """Return values of ordinary size in the support, (columns, about count)."""
    if (y := _states(member, max(count, _SHORT))) is not None:
        return y
    axes = (replace(axis, start=-2.0, stop=2.0) for axis in _axes(member))
    return _columns(member, np.array([rng.permutation(a.nodes(count, 0)[0]) for a in axes]))[0]


def integrate(
    member: Member, log_weight: Callable[[Floats], Floats], skew: float = 1.0
) -> Cubature:
    """Fit a rule to exp(log_weight) over the support of a member that has one row.

    The error is relative. It counts the rules of twice and four times the step, and the mass at
    the windows' edges, and is inf where the total may diverge. It cannot see a ridge or a break
    that runs along the grid's diagonal, but a rule with another `skew` then disagrees.
    """
    with np.errstate(all="ignore"):
        if (nodes := count_nodes(member)) > MAX_NODES:
            return _by_importance(member, log_weight, np.random.default_rng(int(100 * skew)))
        if (y := _states(member, int(nodes))) is not None:
            return _normalised(y, log_weight(y))
        axes = _axes(member)
        coarse, fine = _NODES[sum(axis.size > _SHORT for axis in axes)]
        for _ in range(_PASSES):
            before, axes = axes, _narrowed(member, axes, coarse, log_weight)
            if all(
                a.stop - a.start > 0.7 * (b.stop - b.start)
                for a, b in zip(axes, before, strict=True)
            ):
                break
        rule, marginals = _apply(member, axes, fine, log_weight, skew)
        error = 0.0
        for axis, (x, v, shares) in zip(axes, marginals, strict=True):
            cut = [v is not None or x[0] > axis.lo, v is not None or x[-1] < axis.hi]
            error += len(x) * (shares[[0, -1]] @ cut) + (0.0 if v is None else _error(shares))
        return rule._replace(error=error if math.isfinite(error + rule.log_total) else math.inf)


def integrate_moderate(
    member: Member, log_weight: Callable[[Floats], Floats], skew: float = 1.0
) -> Cubature:
    """Apply a rule to values of moderate size alone, whose total is a lower bound on the whole."""
    axes = [replace(axis, start=-_MODERATE, stop=_MODERATE) for axis in _axes(member)]
    count = _NODES[sum(axis.size > _SHORT for axis in axes)][1]
    rule, marginals = _apply(member, axes, count, log_weight, skew)
    return rule._replace(error=sum(_error(shares) for _, v, shares in marginals if v is not None))


def _by_importance(
    member: Member, log_weight: Callable[[Floats], Floats], rng: np.random.Generator
) -> Cubature:
    """Draw v from a multivariate t, which each pass fits to the truncated weights of the last.

    The error is the relative standard error, √Σ shares².
    """
    from scipy.stats import multivariate_t

    axes = _axes(member)
    proposal = multivariate_t(np.zeros(len(axes)), df=5)
    for count in *[_DRAWS] * _PASSES, 8 * _DRAWS:
        v = proposal.rvs(count, rng).reshape(count, -1)
        v = v[((v > [a.start for a in axes]) & (v < [a.stop for a in axes])).all(axis=1)]
        x, slopes = np.stack([axis.at(own) for axis, own in zip(axes, v.T, strict=True)], axis=1)
        y, log_jacobian = _columns(member, x)
        logs = log_weight(y) + log_jacobian + np.log(slopes).sum(axis=0) - proposal.logpdf(v)
        rule, cap = _normalised(y, logs - np.log(count)), np.sort(logs)[-_TRUNCATED]
        if not np.isfinite(cap + rule.log_total):
            return rule._replace(error=math.inf)
        weights = np.exp(np.minimum(logs - cap, 0))
        spread = np.cov(v.T, aweights=weights)
        proposal = multivariate_t(np.average(v, 0, weights), spread, df=5, allow_singular=True)
    return rule._replace(error=float(np.linalg.norm(rule.shares)))


def _error(shares: Floats) -> float:
    """Return a trapezoid rule's relative error, from the rules of twice and four times its step."""
    return abs(2 * shares[::2].sum() - 1) + (4 * shares[::4].sum() - 1) ** 2


def _narrowed(
    member: Member, axes: list[_Axis], count: int, log_weight: Callable[[Floats], Floats]
) -> list[_Axis]:
    result = []
    for axis, (_, v, shares) in zip(axes, _apply(member, axes, count, log_weight)[1], strict=True):
        matters = np.flatnonzero(shares > math.exp(-_DEPTH))
        if v is not None and len(matters):
            start, stop = v[np.clip([matters[0] - 1, matters[-1] + 1], 0, len(v) - 1)]
            axis = replace(axis, start=start, stop=stop)
        result.append(axis)
    return result


def _apply(
    member: Member,
    axes: list[_Axis],
    count: int,
    log_weight: Callable[[Floats], Floats],
    skew: float = 1.0,
) -> tuple[Cubature, list[tuple[Floats, Floats | None, Floats]]]:
    """Return the rule with count·skewʲ nodes on long axis j, and each axis's x, v and marginal."""
    nodes = (a.nodes(int(count * skew**j), max(count, _SHORT)) for j, a in enumerate(axes, 1))
    x, weights, v = zip(*nodes, strict=True)
    y, log_jacobian = _columns(member, _grid(x))
    rule = _normalised(y, log_weight(y) + _grid(weights).sum(axis=0) + log_jacobian)
    table = rule.shares.reshape([len(points) for points in x])
    marginals = [np.moveaxis(table, j, 0).reshape(len(x[j]), -1).sum(axis=1) for j in range(len(x))]
    return rule, list(zip(x, v, marginals, strict=True))


def _normalised(y: Floats, log_mass: Floats) -> Cubature:
    log_mass = np.fmax(log_mass, -np.inf)
    mass = np.exp(log_mass - log_mass.max())
    return Cubature(y, mass / mass.sum(), float(log_mass.max() + np.log(mass.sum())), 0.0)


def _grid(axes: list[Floats] | tuple[Floats, ...]) -> Floats:
    return np.reshape(np.meshgrid(*axes, indexing="ij"), (len(axes), -1))


def _axes(member: Member) -> list[_Axis]:
    """A simplex is a stick that is broken again and again, and a sphere has its angles."""
    supports = member.supports
    if supports[0].kind == "simplex":
        return [_Axis.whole(0.0, 1.0, False)] * (len(supports) - 1)
    if supports[0].kind == "sphere":
        tops = [math.pi] * (len(supports) - 2) + [2 * math.pi]
        return [replace(_Axis.whole(0.0, top, False), start=-4.1) for top in tops]
    ends = (member.limits(support) for support in supports)
    pairs = zip(ends, supports, strict=True)
    return [_Axis.whole(lo.min(), hi.max(), support.discrete) for (lo, hi), support in pairs]


def _columns(member: Member, x: Floats) -> tuple[Floats, Floats]:
    """Return y at points of the axes, and the log-Jacobian of that change of variables."""
    kind = member.supports[0].kind
    if kind not in ("simplex", "sphere"):
        return x, np.zeros(1)
    taken, left = (x, 1 - x) if kind == "simplex" else (np.cos(x), np.sin(x))
    sticks = np.vstack([np.ones_like(x[0]), left.cumprod(axis=0)])
    return np.vstack([sticks[:-1] * taken, sticks[-1:]]), np.log(sticks[:-1]).sum(axis=0)
