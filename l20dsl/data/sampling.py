"""How the observations were sampled: their weights, repeats and clusters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from l20dsl.data.per_row import read_clusters, read_weights
from l20dsl.dtypes import Floats, Ints
from l20dsl.errors import DataError


@dataclass(frozen=True, eq=False)
class Sampling:
    """Row i was observed `repeats[i]` times, each with relative weight `weights[i]`.

    The weights have mean 1 over the observations, and a row of weight 0 has no repeats.
    `clusters` numbers each row's cluster from 0, or is None if the rows are independent.
    """

    weights: Floats
    repeats: Floats
    clusters: Ints | None = None

    @classmethod
    def read(
        cls, n: int, weights: Any = None, repeats: Any = None, clusters: Any = None
    ) -> Sampling:
        """Check the options of these names, for n rows."""
        relative, counts = read_weights(weights, n), read_weights(repeats, n, "repeats")
        return cls._scaled(relative, counts, read_clusters(clusters, n))

    @classmethod
    def _scaled(cls, weights: Floats, repeats: Floats, clusters: Ints | None) -> Sampling:
        repeats = repeats * (weights > 0)
        if not repeats.any():
            raise DataError("no row has both a positive weight and a positive number of repeats")
        weights = weights / weights.max()
        return cls(weights * (repeats.sum() / (weights * repeats).sum()), repeats, clusters)

    @cached_property
    def mass(self) -> Floats:
        """Each row's factor in the log-likelihood."""
        return self.weights * self.repeats

    @cached_property
    def rows(self) -> Ints | None:
        """The rows in use, or None if all are."""
        return None if self.repeats.all() else np.flatnonzero(self.repeats)

    @cached_property
    def in_use(self) -> Sampling:
        """The sampling of `rows` alone, which are the rows that the engine sees."""
        rows, clusters = self.rows, self.clusters
        if rows is None:
            return self
        if clusters is not None:
            clusters = np.unique(clusters[rows], return_inverse=True)[1]
        return Sampling(self.weights[rows], self.repeats[rows], clusters)

    @cached_property
    def simple(self) -> bool:
        """Whether the observations are independent and equally weighted."""
        return self.clusters is None and self.effective > (1 - 1e-9) * self.mass.sum()

    @cached_property
    def effective(self) -> float:
        """Kish's effective number of observations, (Σw)²/Σw². It ignores the clusters."""
        return float(self.mass.sum() ** 2 / (self.mass @ self.weights))

    @cached_property
    def units(self) -> float:
        """The effective number of independent units: of clusters, or else of observations."""
        if self.clusters is None:
            return self.effective
        sizes = np.bincount(self.clusters, self.mass)
        return float(sizes.sum() ** 2 / (sizes @ sizes))

    def restricted(self, counts: Floats) -> Sampling:
        """Return the sampling of a fold that holds each row this many times."""
        if not (self.repeats * counts).any():
            raise DataError("there are too few rows to leave some out")
        return self._scaled(self.weights, self.repeats * counts, self.clusters)

    def contributions(self, scores: Floats) -> Floats:
        """Return U such that U·Uᵀ estimates the covariance of Σᵢ massᵢ·scores[:, i].

        U has a column for each independent unit: a cluster's weighted sum, or else a row.
        """
        if self.clusters is None:
            return scores * (self.weights * np.sqrt(self.repeats))
        return np.array([np.bincount(self.clusters, row * self.mass) for row in scores])
