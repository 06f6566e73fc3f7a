"""Saddlepoint approximations to the tails of a useless column's score."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.jit import compiled

_BINS = 8  # to a unit of asinh(x/rms), which keeps the extremes apart and 99.7% of the variance


@compiled
def quadratic_form_quantile(eigenvalues: Floats, copies: int, z: float) -> float:
    """Return the quantile of Σ λᵢ·χ²(copies) whose normal score is z.

    This inverts the saddlepoint approximation r* = r + log(v/r)/r, by bisection on
    u = log(1 − 2s·max λ), where s is the saddlepoint of the cumulant function.
    """
    largest = eigenvalues[-1]
    lo, hi, x = -20.0, 21.0, 0.0
    for _ in range(36 if largest > 0 else 0):
        u = (lo + hi) / 2
        s = -math.expm1(u) / (2 * largest)
        cumulant = x = variance = 0.0
        for value in eigenvalues:
            tilted = value / (1 - 2 * s * value)
            cumulant -= copies / 2 * math.log1p(-2 * s * value)
            x, variance = x + copies * tilted, variance + 2 * copies * tilted**2
        r = math.copysign(math.sqrt(2 * abs(s * x - cumulant)), s)
        if r + math.log(s * math.sqrt(variance) / r) / r > z:
            lo = u
        else:
            hi = u
    return x


def spectrum(covariance: Floats) -> Floats:
    """Return a symmetric matrix's eigenvalues, ascending, from its lower triangle."""
    return np.asarray(np.linalg.eigvalsh(covariance) if len(covariance) else [0], np.float64)


def totals(labels: Ints, values: Floats) -> Floats:
    """Return the sum of the values that have each label."""
    return np.asarray(np.bincount(labels, values), np.float64)


class Sample(NamedTuple):
    """Values, and how many times each occurs."""

    values: Floats
    counts: Floats

    @property
    def square(self) -> float:
        """The mean square."""
        return float(self.values**2 @ self.counts / self.counts.sum())

    def binned(self) -> Sample:
        """Return about a hundred values at most, by merging neighbours."""
        bins = np.rint(_BINS * np.arcsinh(self.values / math.sqrt(self.square))).astype(np.int64)
        bins -= bins.min()
        counts, sums = (totals(bins, self.counts * x) for x in (1, self.values))
        return Sample(sums[counts > 0] / counts[counts > 0], counts[counts > 0])


def resampled_score(parts: Sequence[tuple[Sample, Sample]], observed: float) -> float:
    """Return the normal score of P(Σ cᵢ·e*ᵢ ≥ observed), for a positive `observed`.

    Each part is a sample of c, and one of e. Every c gets its own draw e* from the centred e of its
    part, so the sum has the cumulant function K(t) = Σᵢ log mean exp(t·cᵢ·e). The score is r*
    at the root of K′(t) = observed, held between Chernoff's bound and the normal approximation.
    """
    tables = []
    for c, (e, counts) in parts:
        centred = Sample(e - e @ counts / counts.sum(), counts)
        if c.square * centred.square > 0:
            c, (e, counts) = c.binned(), centred.binned()
            tables.append((c.counts, np.outer(c.values, e), counts / counts.sum()))
    if not tables:
        return math.inf

    def cumulants(t: float) -> Floats:
        total = np.zeros(3)
        for counts, products, chances in tables:
            top = products.max(axis=1)
            below = products - top[:, None]
            tilted = np.exp(t * below) * chances
            mass = tilted.sum(axis=1)
            first, second = ((tilted * below**j).sum(axis=1) / mass for j in (1, 2))
            total += np.array([t * top + np.log(mass), top + first, second - first**2]) @ counts
        return total

    spread = math.sqrt(cumulants(0.0)[2])
    lo, hi, t = 0.0, math.inf, observed / spread**2
    for _ in range(30):
        cumulant, mean, variance = cumulants(t).tolist()
        r, v = math.sqrt(2 * abs(t * observed - cumulant)), t * math.sqrt(abs(variance))
        if abs(mean - observed) * t <= 1e-3 * v or r > 40:
            break
        lo, hi = (t, hi) if mean < observed else (lo, t)
        newton = t + (observed - mean) / max(variance, 1e-300)
        t = newton if lo < newton < min(hi, 4 * t) else min((lo + hi) / 2, 4 * t)
    score = r + math.log(max(v, 1 / math.sqrt(2 * math.pi)) / r) / r if r > 1 else r
    return min(score, observed / spread)
