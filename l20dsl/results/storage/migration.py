"""The records of earlier formats, brought up to the present one."""

from __future__ import annotations

from l20dsl.results.storage.entries import Entry


def from_version_1(record: Entry) -> None:
    """Add, in place, what version 1 left unsaid. Its weights were repeats, and no cell was missing.

    It has no covariance, and its standard errors stay as they were saved.
    """
    selection = record["selection"]
    n, chosen = selection["n"].number(), selection["chosen"].texts()
    selection.value.update(
        drop_one=selection["worth"].value,
        searched=len(chosen) < selection["candidates"].count(),
        effective=n,
        clusters=None,
        penalised=False,
    )
    record.value.update(fills=None)
    for part in record["fits"].each():
        sizes = [n] * len(part["logliks"].of(list))
        part.value.update(sizes=sizes, fills=None, correlation=None, baselines=[], inference=None)
        part["responses"].of(dict).update(levels=None, event=False, missing="error")
