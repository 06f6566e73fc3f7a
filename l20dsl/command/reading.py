"""A file's cells as text, from one call to a library, and the header among them."""

from __future__ import annotations

import argparse
import glob
import warnings
from collections.abc import Collection
from itertools import compress
from pathlib import Path
from typing import Any

from l20dsl.command.numerals import is_numeral
from l20dsl.command.sheet import ROW_NAMES, Sheet
from l20dsl.errors import DataError

Row = list[str]

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_CSV = """
    FROM read_csv($path, header = false, all_varchar = true, null_padding = true, quote = '"',
        comment = '', parallel = false, hive_partitioning = false, encoding = $encoding {})
"""
_TITLE_ROWS = 100  # how far down the header is looked for by name


def read_sheet(options: argparse.Namespace, expected: Collection[str]) -> Sheet:
    """Return the table in the file that the options name. Its header should have these names."""
    path, suffix = Path(options.data), Path(options.data).suffix.lower()
    if not path.exists() or path.is_dir():
        raise DataError(f"{path}: there is no such file")
    if suffix in _OTHER_SPREADSHEETS:
        raise DataError(f"{path}: {suffix} is not read; save the sheet as .xlsx or .csv")
    if suffix in _PARQUET:
        names, rows = _query(path, "SELECT COLUMNS(*)::VARCHAR FROM read_parquet($path)")
        return Sheet(
            names, [[cell or "" for cell in row] for row in rows], options.decimal, typed=True
        )
    if suffix in _WORKBOOKS:
        rows = _workbook(path, options.sheet)
    elif separator := options.separator:
        separator = "\t" if separator == "tab" else separator
        query = _CSV.format(", delim = $separator")
        rows = _query(path, query, encoding=options.encoding, separator=separator)[1]
    else:
        rows = _query(path, _CSV.format(""), encoding=options.encoding)[1]
    cells = [[(cell or "").strip() for cell in row] for row in rows]
    return Sheet(*_split(path, cells, {*expected}), options.decimal, typed=suffix in _WORKBOOKS)


def _query(path: Path, query: str, **parameters: str) -> tuple[Row, list[Any]]:
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline) as connection:  # type: ignore[arg-type]
            connection.execute(query, {"path": glob.escape(str(path.absolute())), **parameters})
            return [column[0] for column in connection.description], connection.fetchall()
    except duckdb.Error as error:
        if "encoded" in str(error):
            cause = "it is in another encoding; pass --encoding latin-1 or utf-16, or save as UTF-8"
        elif "sniffing" in str(error):
            cause = (
                "its layout is unclear; look for an unclosed quote or mixed line ends, "
                "or pass --separator"
            )
        else:
            cause = " ".join(str(error).split("\nPossible")[0].split())
        raise DataError(f"cannot read {path}: {cause:.300}") from None


def _workbook(path: Path, sheet: str | None) -> list[Any]:
    import pandas as pd

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            frame = pd.read_excel(
                path, sheet or 0, header=None, dtype=str, na_filter=False, engine="openpyxl"
            )
    except Exception as error:  # a damaged workbook fails in zip, in XML or in openpyxl
        raise DataError(f"cannot read {path} as a workbook: {error}") from None
    return frame.fillna("").to_numpy().tolist()


def _split(path: Path, cells: list[Row], expected: set[str]) -> tuple[Row, list[Row]]:
    """Return the header and the rows below it, without titles, empty rows or empty columns."""
    rows = _compact(cells)
    matches = [(len(expected.intersection(row)), sum(map(bool, row))) for row in rows[:_TITLE_ROWS]]
    if matches and max(matches)[0]:
        top = matches.index(max(matches))
    else:
        top = next((i for i in range(len(rows) - 1) if not _is_title(rows[i], rows[i + 1])), 0)
    if len(rows) < top + 2:
        raise DataError(f"{path} needs a row of names, with rows of data below it")
    names, *body = _compact(rows[top:])
    names[0] = names[0] or ROW_NAMES
    if "" in names:
        j = names.index("")
        i = next(i for i, row in enumerate(body) if row[j])
        raise DataError(
            f"{path}: row {i + 1} has {body[i][j]!r:.40} in column {j + 1}, which has no name; "
            "is there a stray separator?"
        )
    return names, body


def _compact(cells: list[Row]) -> list[Row]:
    """Return the cells without any row or column that is empty."""
    rows = [row for row in cells if any(row)]
    filled = [any(column) for column in zip(*rows, strict=True)]
    return rows if all(filled) else [list(compress(row, filled)) for row in rows]


def _is_title(row: Row, below: Row) -> bool:
    """A title stops short of the last column, and is mostly empty or sits above other words."""
    mostly_empty = 2 * sum(map(bool, row)) <= len(row)
    return not row[-1] and (mostly_empty or not any(map(is_numeral, below)))
