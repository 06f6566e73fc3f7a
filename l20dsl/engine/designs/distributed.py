"""A Dask array, scanned where its chunks live. Only sums and chosen columns travel."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import dask
import numpy as np

from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.designs.dense import scan_tile


def _scan_chunk(chunk: Any, R: Floats, shift: Floats, squares: bool) -> Floats:
    chunk = np.asarray(chunk)
    return scan_tile(chunk, slice(0, len(chunk)), slice(0, len(shift)), R, shift, squares)


def _slices(sizes: tuple[int, ...]) -> list[slice]:
    return [slice(lo, hi) for lo, hi in pairwise(np.cumsum((0, *sizes)))]


class Distributed:
    """The `Design` of a two-dimensional Dask array, on the active Dask scheduler."""

    def __init__(self, X: Any) -> None:
        self._X = X.compute_chunk_sizes() if np.isnan(X.shape).any() else X
        self.shape = (int(self._X.shape[0]), int(self._X.shape[1]))

    def row(self, i: int) -> Floats:
        return np.asarray(self._X[i].compute(), np.float64)

    def gather(self, columns: Ints, rows: Ints | None, out: Floats) -> None:
        if len(columns):
            order = np.argsort(columns)
            part = self._X[:, columns[order]].compute()
            out[order] = (part if rows is None else part[rows]).T

    def scan(self, R: Floats, shift: Floats, squares: bool) -> Floats:
        chunks = self._X.to_delayed()
        bands = [dask.delayed(R[:, rows].copy()) for rows in _slices(self._X.chunks[0])]
        panels = []
        for j, columns in enumerate(_slices(self._X.chunks[1])):
            parts = [
                dask.delayed(_scan_chunk)(chunks[i, j], r, shift[columns], squares)
                for i, r in enumerate(bands)
            ]
            # A fixed tree of sums gives the same answer whichever worker runs each part.
            while len(parts) > 1:
                parts = [dask.delayed(sum)(parts[i : i + 4]) for i in range(0, len(parts), 4)]
            panels.append(parts[0])
        return np.hstack(dask.compute(*panels))
