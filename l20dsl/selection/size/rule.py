"""The default size rule: what a group must gain to enter, and which groups' gains to believe."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from l20dsl.data.sampling import Sampling
from l20dsl.dtypes import Floats
from l20dsl.engine.cross_products import gram
from l20dsl.engine.solution import Solution
from l20dsl.engine.swap.search import Swap
from l20dsl.selection.options import Options
from l20dsl.selection.size import entry
from l20dsl.selection.size.tails import quadratic_form_quantile, spectrum

_SPARE_OBSERVATIONS = 3
_NOISE_SHARE = 0.7  # of `fdr`, for unrelated groups; the rest is for stand-ins, and a margin
_SIGN_FLIPS = 32  # they give every column's variance to about a quarter, which is enough to rank
_CANDIDATES = 3  # tested from each ranking


class ErrorRate:
    """The thresholds and tests that hold the options' `alpha`, or their `fdr`, in one search."""

    def __init__(self, search: Swap, sampling: Sampling, options: Options) -> None:
        self._search, self._sampling, self._options = search, sampling, options
        self._components = max(
            b.q if b.correlated else b.m - len(b.null_space) for b in search.problem.blocks
        )
        self._squares, self._distinct = sampling.mass * sampling.weights, 0
        self._spectrum = lru_cache(2)(self._eigenvalues)

    def z(self, k: int) -> float:
        """Return the normal score of the level at which the k-th group is tested.

        It is Bonferroni's for `alpha`, and Benjamini and Hochberg's for `fdr`.
        """
        options = self._options
        rate = options.alpha if options.fdr is None else _NOISE_SHARE * options.fdr * k
        return -NormalDist().inv_cdf(min(rate / len(self._search.problem.groups), 0.499))

    def threshold(self, best: Solution, last: Solution) -> Callable[[int], float]:
        """Return what a group of each size must gain to join `last`, when `best` is the best yet.

        Twice the gain of a useless column is about Σ λᵢ·χ²₁, where the λᵢ are the eigenvalues of
        the scores' covariance against the information. The threshold is its quantile, times
        n/(n − m·(j + 1.5)) for j columns in the model and m free components of η in a response.
        """
        # Rows past the best fit may be noise, whose shrunken residuals must not lower the bar.
        level, spread = self.dispersion(best), self._spectrum(last)
        spread = spread * max(1, level / (spread.mean() + 1e-300))
        n, z = self._sampling.effective, self.z(len(last.support) + 1)
        # An exact fit leaves no residuals to set a bar, and then rounding must not clear it.
        least = 1e-13 * self._search.origin.loss

        def of_size(size: int) -> float:
            quantile = quadratic_form_quantile(spread, size, z)
            return max(quantile / 2 * self._inflation(n, last, size), least)

        return of_size

    def dispersion(self, fit: Solution) -> float:
        """Return the scores' mean variance, as a multiple of what the family expects."""
        return float(self._spectrum(fit).mean()) + 1e-300

    def may_grow(self, fit: Solution) -> bool:
        """Whether distinct observations, by y and the working set, would still be left over."""
        problem, count = self._search.problem, self._used(fit) + 1 + _SPARE_OBSERVATIONS
        rows = 2 * count + 64
        while self._distinct < count:
            tables = [b.y[:, :, :rows].reshape(-1, min(rows, b.y.shape[2])) for b in problem.blocks]
            table = np.concatenate((*tables, self._search.working.values[:, :rows])).T
            self._distinct = len({row.tobytes() for row in table})
            if rows >= problem.predictors.n:
                break
            rows *= 8
        return self._distinct >= count

    def doubted(self, best: Solution, new: Solution, paid: float | None) -> list[int]:
        """Return the groups of `new`, beyond `best`'s, that need tests of their own.

        If each has `paid` some multiple of the pooled threshold, near-normal ones need none.
        """
        given = self._search, self._sampling, new
        groups = (group for group in new.support if group not in best.support)
        return [g for g in groups if paid is None or entry.needs_test(*given, g, paid)]

    def believed(self, best: Solution, new: Solution, paid: float | None = None) -> Solution:
        """Return `new`, less those of its `doubted` groups that fail their own tests."""
        while failed := {
            g for g in self.doubted(best, new, paid) if not self._passes(best, new, g)
        }:
            new, paid = self._without(best, new, failed), None
        return new

    def overlooked(self, best: Solution) -> Solution | None:
        """Return `best` with one more group that passes its tests, though others gain more."""
        for group in dict.fromkeys(self._candidates(best)):
            if group not in best.support and not self._search.clock.expired():
                new = self._search.refitter.fit(tuple(sorted((*best.support, group))), best)
                if len(new.support) > len(best.support) and self._passes(best, new, group):
                    return new
        return None

    def _passes(self, best: Solution, fit: Solution, group: int) -> bool:
        without, z = self._without(best, fit, {group}), self.z(len(fit.support))
        if not fit.merit < without.merit < math.inf:
            return fit.merit < without.merit
        return entry.passes(self._search, self._sampling, fit, without, z)

    def _without(self, best: Solution, fit: Solution, groups: set[int]) -> Solution:
        rest = tuple(group for group in fit.support if group not in groups)
        return best if rest == best.support else self._search.refitter.fit(rest, fit)

    def _candidates(self, fit: Solution) -> Iterator[int]:
        """Yield the groups of highest score, against the pooled variance and the clusters' own."""
        problem, clusters = self._search.problem, self._sampling.clusters
        score = entry.clipped(self._search.proposer.expansion(fit).score, self._sampling.mass)

        def squares(rows: Floats) -> Floats:
            return np.square(problem.predictors.correlate(rows)).sum(axis=0)

        gains = squares(score)
        rankings = [gains / (gains.mean() + 1e-300)]
        if clusters is not None:
            signs = np.random.default_rng(0).choice(
                [-1, 1], (_SIGN_FLIPS, len(score), clusters.max() + 1)
            )
            flipped = np.array([(sign[:, clusters] * score).sum(axis=0) for sign in signs])
            rankings.append(gains / (squares(flipped) / _SIGN_FLIPS + 1e-300))
        for ranking in rankings:
            excess = np.sqrt(problem.groups.total(ranking)) - np.sqrt(problem.groups.sizes)
            yield from np.argsort(-excess, kind="stable")[:_CANDIDATES].tolist()

    def _eigenvalues(self, fit: Solution) -> Floats:
        """Return those of the scores' covariance against the information, as if rows were apart."""
        problem, score = self._search.problem, self._search.proposer.expansion(fit).score
        covariance = gram(score, self._squares)
        if any(block.gaps for block in problem.blocks):
            # A response that is often missing has fewer degrees of freedom than the rest.
            n = self._sampling.effective
            own = (score != 0) @ self._sampling.mass * (n / problem.predictors.total)
            factors = np.sqrt(
                [self._inflation(m, fit, 1) / self._inflation(n, fit, 1) for m in own]
            )
            covariance *= np.outer(factors, factors)
        return spectrum(covariance / problem.predictors.total)

    def _inflation(self, n: float, fit: Solution, size: int) -> float:
        """Return how much the lack of degrees of freedom raises gains, in n observations."""
        m = self._components
        return n / max(n - m * (self._used(fit) + size + 1.5), n / 4 if m > 1 else 1e-9)

    def _used(self, fit: Solution) -> int:
        return fit.estimates[0].coef.shape[2] - self._search.problem.intercept
