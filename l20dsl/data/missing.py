"""What becomes of missing cells: an error that counts them, or rows and responses left out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from l20dsl.data.tables import Table
from l20dsl.dtypes import Bools
from l20dsl.errors import DataError
from l20dsl.language.model import POLICIES

ONLY_FILL = '; only a fit made with missing="fill" can predict without them'
_ADVICE = '; to fit without them pass missing="drop", or missing="fill"'
_LISTED = 100  # columns in a message
_NOTED = 8  # columns in a line of the summary


class Measured(NamedTuple):
    """q responses, and the offsets, constants and events that go with them."""

    Y: Table
    q: int
    companions: Sequence[Table]

    @property
    def absent(self) -> Bools:
        """Where each response, (q, n), lacks any of its columns."""
        (rows, columns), absent = self.Y.missing, np.zeros((self.q, self.Y.n), bool)
        absent[columns * self.q // self.Y.width, rows] = True
        return absent


def _counts(tables: Sequence[Table]) -> dict[str, int]:
    """Return the number of missing cells in each column that has any."""
    return {
        str(table.place(j)): count
        for table in tables
        for j, count in zip(*np.unique(table.missing[1], return_counts=True), strict=True)
    }


def _listing(counts: Mapping[str, int], most: int) -> str:
    parts = [f"{count} in {name}" for name, count in list(counts.items())[:most]]
    if rest := list(counts.values())[most:]:
        parts.append(f"{sum(rest)} in {len(rest)} more column{'s' * (len(rest) > 1)}")
    return ", ".join(parts)


def refuse_missing(*tables: Table, advice: str = _ADVICE) -> None:
    """Raise if any cell is missing. The message names the first, and counts them by column."""
    for table in tables:
        rows, columns = table.missing
        if len(rows):
            first = np.lexsort((columns, rows))[0]
            cell = table.place(columns[first]).cell(rows[first])
            raise DataError(
                f"{cell} is missing (missing cells: {_listing(_counts(tables), _LISTED)}){advice}"
            )


def complete_rows(
    policy: str,
    predictors: Callable[[], Table],
    responses: Sequence[Measured],
    sampling: Sequence[Table],
) -> tuple[Bools | None, dict[str, str]]:
    """Return the rows that stay, or None if all do, and lines for the summary.

    Under "error" the predictors are read only if something else is missing: the first pass of a
    fit finds their missing cells at no cost.
    """
    if not isinstance(policy, str) or policy not in POLICIES:
        raise ValueError(f'missing must be "error", "drop" or "fill", not {policy!r}')
    Ys = [measured.Y for measured in responses]
    others = [*(table for measured in responses for table in measured.companions), *sampling]
    if policy == "error":
        if any(len(table.missing[0]) for table in (*Ys, *others)):
            refuse_missing(predictors(), *Ys, *others)
        return None, {}

    X = predictors()
    lacking, observed = np.zeros(X.n, bool), np.zeros(X.n, bool)
    needed = [X, *sampling] if policy == "drop" else sampling
    for table in needed:
        lacking[table.missing[0]] = True
    for measured in responses:
        present = ~measured.absent
        observed |= present.any(axis=0)
        for table in measured.companions:  # an offset, say, is not needed where its response isn't
            rows, columns = table.missing
            owner = columns * measured.q // table.width
            wanted = present[owner, rows] if table.width > 1 else present[:, rows].any(axis=0)
            lacking[rows[wanted]] = True
    complete = observed & ~lacking
    if not complete.any():
        counts = _listing(_counts([X, *Ys, *others]), _LISTED)
        raise DataError(f"no row is left once missing cells are dropped (missing cells: {counts})")

    notes = {}
    if not complete.all():
        causes = {"lack an input": lacking.sum(), "have no response": (~observed & ~lacking).sum()}
        why = " and ".join(f"{count} {cause}" for cause, count in causes.items() if count)
        notes["rows left out"] = f"{X.n - complete.sum()} of {X.n}: {why}"
    if counts_of := _counts(Ys):
        notes["missing responses"] = f"{_listing(counts_of, _NOTED)}; each is left out"
    if counts_of := _counts(others if policy == "fill" else [X, *others]):
        notes["missing inputs"] = _listing(counts_of, _NOTED)
    if policy == "fill" and (counts_of := _counts([X])):
        notes["cells filled"] = _listing(counts_of, _NOTED)
    return None if complete.all() else complete, notes
