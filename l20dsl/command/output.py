"""What the command writes for other programs: strict JSON, and CSV that is safe to open."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from l20dsl.results.storage.entries import plain

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_json(record: Any) -> str:
    """Return strict JSON. A number that is not finite is the text "nan", "inf" or "-inf"."""
    return json.dumps(plain(record), allow_nan=False, ensure_ascii=False, indent=1) + "\n"


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    risky = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def as_csv(columns: Mapping[str, Sequence[Any]]) -> str:
    """Return columns as CSV, with every digit of each number."""
    rows = [list(map(_inert, row)) for row in (columns, *zip(*columns.values(), strict=True))]
    # Where a spreadsheet splits at semicolons or tabs, unquoted text could start a new cell.
    splits = any(isinstance(v, str) and re.search(r"[;\t\r]", v) for row in rows for v in row)
    buffer = io.StringIO()
    quoting: Any = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    csv.writer(buffer, lineterminator="\n", quoting=quoting).writerows(rows)
    return buffer.getvalue()
