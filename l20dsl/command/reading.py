"""A file's cells as text, from one call to a library, and the header among them."""

from __future__ import annotations

import argparse
import glob
import gzip
import tempfile
import warnings
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, compress
from pathlib import Path
from typing import Any

import numpy as np

from l20dsl.command.numerals import Stored, is_numeral
from l20dsl.command.sheet import ROW_NAMES, Sheet
from l20dsl.errors import DataError

Row = list[str]
Column = list[str]

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
# With a sample in place of the whole file, a late unclosed quote would drop the rows after it.
_CSV = """
    FROM read_csv($path, header = false, all_varchar = true, null_padding = true, quote = '"',
        comment = '', parallel = false, hive_partitioning = false, sample_size = -1 {})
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
        return Sheet(*_parquet(path), options.decimal)
    if suffix in _WORKBOOKS:
        cells = _workbook(path, options.sheet, {*expected})
    else:
        cells = _delimited(path, options.encoding, options.separator, {*expected})
    return Sheet(*_split(path, cells, {*expected}), options.decimal)


@contextmanager
def _database(path: Path) -> Iterator[Any]:
    """Yield a DuckDB connection that downloads nothing, and name the file in its errors."""
    import duckdb

    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    try:
        with duckdb.connect(config=offline) as connection:  # type: ignore[arg-type]
            yield connection
    except duckdb.Error as error:
        cause = " ".join(str(error).split("\nPossible")[0].split())
        if "sniffing" in cause:
            cause = "its layout is unclear; look for an unclosed quote, or pass --separator"
        raise DataError(f"cannot read {path}: {cause:.300}") from None


@contextmanager
def _decoded(path: Path, encoding: str) -> Iterator[Path]:
    """Yield a copy in UTF-8, since DuckDB knows few encodings and refuses mixed line ends."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy")
        try:
            with opener(path, "rt", encoding=encoding) as text:
                copy.write_text(text.read(), encoding="utf-8")
        except UnicodeError:
            raise DataError(
                f"cannot read {path} as {encoding}; pass its --encoding, such as cp1252 or utf-16"
            ) from None
        except (LookupError, EOFError, zlib.error) as error:
            raise DataError(f"cannot read {path}: {error}") from None
        yield copy


def _delimited(
    path: Path, encoding: str, separator: str | None, expected: set[str]
) -> list[Column]:
    """Return the cells between the given separators, or else between those that DuckDB finds."""

    def read(copy: Path, separator: str | None) -> list[Column]:
        values = {"path": glob.escape(str(copy))} | ({"delim": separator} if separator else {})
        with _database(path) as database:
            query = _CSV.format(", delim = $delim" if separator else "")
            return [[*map(str.strip, cells)] for cells in _fetch(database.execute(query, values))]

    with _decoded(path, encoding) as copy:
        cells = read(copy, "\t" if separator in ("tab", r"\t") else separator)
        if separator or _names_found(cells, expected):
            return cells
        # Where most cells have a decimal comma, DuckDB splits at those, and so loses the names.
        for other in ";\t":
            with suppress(DataError):
                if _names_found(again := read(copy, other), expected):
                    return again
    return cells


def _fetch(result: Any) -> Iterator[Column]:
    """Yield the columns of a result that is all text, with "" for each null."""
    return (np.ma.filled(cells, "").tolist() for cells in result.fetchnumpy().values())


def _names_found(columns: list[Column], expected: set[str]) -> int:
    return len(expected.intersection(chain(*(cells[:_TITLE_ROWS] for cells in columns))))


def _parquet(path: Path) -> tuple[Row, list[Column]]:
    with _database(path) as database:
        table = database.read_parquet(glob.escape(str(path.absolute())), hive_partitioning=False)
        kinds = [str if str(kind) == "VARCHAR" else Stored for kind in table.types]
        columns = zip(kinds, _fetch(table.project("COLUMNS(*)::VARCHAR")), strict=True)
        return table.columns, [[*map(kind, cells)] for kind, cells in columns]


def _workbook(path: Path, sheet: str | None, expected: set[str]) -> list[Column]:
    """Return the cells of the named sheet, or else of the first with the most expected names."""
    import pandas as pd

    wanted = [sheet] if sheet else None
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            frames = pd.read_excel(
                path, wanted, header=None, dtype=object, na_filter=False, engine="openpyxl"
            )
    except Exception as error:  # a damaged workbook fails in zip, in XML or in openpyxl
        raise DataError(f"cannot read {path} as a workbook: {error}") from None
    sheets = (
        [[cell.strip() if isinstance(cell, str) else Stored(cell) for cell in one] for one in sheet]
        for sheet in (frame.to_numpy(na_value="").T.tolist() for frame in frames.values())
    )
    return max(sheets, key=lambda cells: _names_found(cells, expected))


def _split(path: Path, columns: list[Column], expected: set[str]) -> tuple[Row, list[Column]]:
    """Return the header and the columns below it, without titles, empty rows or empty columns."""
    columns = _compact(columns)
    rows = [*map(list, zip(*(cells[: _TITLE_ROWS + 1] for cells in columns), strict=True))]
    matches = [(len(expected.intersection(row)), sum(map(bool, row))) for row in rows[:-1]]
    if matches and max(matches)[0]:
        top = matches.index(max(matches))
    else:
        top = next((i for i in range(len(rows) - 1) if not _is_title(rows[i], rows[i + 1])), 0)
    if len(rows) < top + 2:
        raise DataError(f"{path} needs a row of names, with rows of data below it")
    columns = _compact([cells[top:] for cells in columns])
    names = [cells.pop(0) for cells in columns]
    names[0] = names[0] or ROW_NAMES
    if "" in names:
        j = names.index("")
        i = next(i for i, cell in enumerate(columns[j]) if cell)
        raise DataError(
            f"{path}: row {i + 1} has {columns[j][i]!r:.40} in column {j + 1}, which has no name; "
            "is there a stray separator?"
        )
    return names, columns


def _compact(columns: list[Column]) -> list[Column]:
    """Return the cells without any row or column that is empty."""
    columns = [cells for cells in columns if any(cells)]
    first = columns[0] if columns else []
    filled = [cell or any(cells[i] for cells in columns) for i, cell in enumerate(first)]
    return columns if all(filled) else [list(compress(cells, filled)) for cells in columns]


def _is_title(row: Row, below: Row) -> bool:
    """A title stops short of the last column, and is mostly empty or sits above other words."""
    mostly_empty = 2 * sum(map(bool, row)) <= len(row)
    return not row[-1] and (mostly_empty or not any(map(is_numeral, below)))
