"""All that the engine knows of X."""

from __future__ import annotations

from typing import Protocol

from l20dsl.dtypes import Floats, Ints


class Design(Protocol):
    """An n × p matrix that is read in pieces, in float64, and never copied or changed."""

    @property
    def shape(self) -> tuple[int, int]:
        """(n, p)."""

    def row(self, i: int) -> Floats:
        """Return X[i], (p,)."""

    def gather(self, columns: Ints, rows: Ints | None, out: Floats) -> None:
        """Write these columns, at these rows or at all, as the rows of `out`."""

    def scan(self, R: Floats, shift: Floats, squares: bool) -> Floats:
        """Return R·(X − shift), (d, p), for R (d, n), in one pass.

        With `squares` there is one more row, Σᵢ R[−1, i]·(X[i] − shift)². The shift keeps the sums
        accurate for columns far from zero.
        """
