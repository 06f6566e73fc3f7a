"""A file's cells as text, from one call to a library, and the header among them."""

from __future__ import annotations

import argparse
import glob
import warnings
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
    FROM read_csv($path, header = false, all_varchar = true, null_padding = true, skip = 0,
        quote = '"', comment = '', parallel = false, sample_size = 2048, hive_partitioning = false,
        encoding = $encoding {})
"""


def read_sheet(options: argparse.Namespace) -> Sheet:
    """Return the table in the file that the options name."""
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
    return Sheet(*_split(path, cells), options.decimal, typed=suffix in _WORKBOOKS)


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
        else:
            cause = " ".join(str(error).split("\nPossible")[0].split("\nThe search")[0].split())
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


def _split(path: Path, cells: list[Row]) -> tuple[Row, list[Row]]:
    """Return the header and the rows below it, without titles, empty rows or empty columns."""
    rows = [row for row in cells if any(row)]
    filled = [j for j, column in enumerate(zip(*rows, strict=True)) if any(column)]
    if rows and len(filled) < len(rows[0]):
        rows = [[row[j] for j in filled] for row in rows]
    top = next((i for i in range(len(rows) - 1) if not _is_title(rows[i], rows[i + 1])), None)
    if top is None:
        raise DataError(f"{path} needs a row of names, with rows of data below it")
    names, body = [rows[top][0] or ROW_NAMES, *rows[top][1:]], rows[top + 1 :]
    for j, name in enumerate(names):
        if not name and (row := next((i for i, r in enumerate(body, 1) if r[j]), None)):
            raise DataError(
                f"{path}: row {row} has {body[row - 1][j]!r:.40} in column {j + 1}, which has no "
                "name; is there a stray separator?"
            )
    return names, body


def _is_title(row: Row, below: Row) -> bool:
    """A title stops short of the last column, and is mostly empty or sits above other words."""
    mostly_empty = 2 * sum(map(bool, row)) <= len(row)
    return not row[-1] and (mostly_empty or not any(map(is_numeral, below)))
