"""Delimited text, Parquet and Excel files, each read as a `Table` by a library's parser."""

from __future__ import annotations

import csv
import gzip
import io
import warnings
import zlib
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from l20dsl.data.cells import Place
from l20dsl.data.containers import as_table
from l20dsl.data.numerals import GAPS, is_numeral, proven_marks
from l20dsl.data.sheets import (
    ROW_NAMES,
    TITLE_ROWS,
    Sheet,
    Uncalculated,
    below_header,
    find_header,
    names_found,
)
from l20dsl.data.tables import Container, Table, folded
from l20dsl.dtypes import Bools
from l20dsl.errors import DataError
from l20dsl.language.terms.factors import spell

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_EXTENSION = b"ARROW:extension:name"  # marks a column of a type that Arrow does not know yet
_SEPARATORS = ",;\t|"
_HEAD = 1 << 22  # the characters from which the layout of a text file is found
_NO_ROWS = "it needs a row of names, with rows of data below it"


def read_file(
    location: str | Path,
    expected: Collection[str] = (),
    spelt: Collection[str] = (),
    *,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> Table:
    """Return the table in a file, whose header should have the `expected` names.

    The columns that are `spelt` keep the text of their numbers, for use as labels.
    """
    path, suffix = Path(location), Path(location).suffix.lower()
    wanted, labels = {*map(folded, expected)}, {*map(folded, spelt)}
    if not path.exists() or path.is_dir():
        raise DataError(f"{path}: there is no such file")
    try:
        if suffix in _OTHER_SPREADSHEETS:
            raise DataError(f"{suffix} is not read; save the sheet as .xlsx or .csv")
        if sheet and suffix not in _WORKBOOKS:
            raise DataError("it is not a workbook, so it has no --sheet")
        if (separator or encoding != "utf-8") and suffix in _WORKBOOKS + _PARQUET:
            raise DataError("it is not text, so it has no --separator or --encoding")
        if suffix in _PARQUET:
            return _parquet(path, decimal)
        if suffix in _WORKBOOKS:
            return _workbook(path, sheet, wanted, decimal)
        opener: Any = gzip.open if suffix == ".gz" else open
        with opener(path, "rt", encoding=encoding) as text:
            again = text if text.seekable() else io.StringIO(text.read())
            return _delimited(again, separator, decimal, wanted, labels)
    except UnicodeError:
        raise DataError(
            f"cannot read {path} as {encoding}; pass its --encoding, such as cp1252 or utf-16"
        ) from None
    except (ValueError, LookupError, EOFError, csv.Error, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(f"cannot read {path}: {error}") from None


def _parquet(path: Path, decimal: str | None) -> Table:
    import pyarrow.parquet

    with path.open("rb") as file:
        if any(_EXTENSION in (field.metadata or ()) for field in pyarrow.parquet.read_schema(file)):
            # It tells Arrow of periods and intervals, which would otherwise be read as integers.
            import pandas.core.arrays.arrow.extension_types  # noqa: F401
        table = as_table(pyarrow.parquet.ParquetFile(file).read())
    return replace(table, source=Sheet(table.source, decimal, types=True))


class _Head(NamedTuple):
    """The start of a text file, as one separator cuts it."""

    separator: str
    header: list[str]
    rows: list[list[str]]  # below the header
    lines: int  # down to the end of the header


def _heads(lines: list[str], separators: str, expected: set[str]) -> Iterator[_Head]:
    for separator in separators:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # the wrong separator makes one huge cell of a wide row
            cut = [([*map(str.strip, row)], reader.line_num) for row in reader]
            if filled := [(row, line) for row, line in cut if any(row)]:
                rows = [row for row, _ in filled]
                top = find_header(rows, expected)
                yield _Head(separator, rows[top], rows[top + 1 :], filled[top][1])


def _delimited(
    text: TextIO, separator: str | None, decimal: str | None, expected: set[str], spelt: set[str]
) -> Table:
    """Find the layout from the first rows, and let pandas read the columns of numbers as such."""

    def merit(head: _Head) -> tuple[int, float, int]:
        even = sum(len(row) == len(head.header) for row in head.rows) / max(len(head.rows), 1)
        return names_found(head.header, expected), even, len(head.header)

    separator = "\t" if separator in ("tab", r"\t") else separator
    if separator and (len(separator) > 1 or separator in '"\r\n'):
        raise DataError(f"--separator is one character, or tab, not {separator!r}")
    lines = [line.removeprefix("\ufeff") for line in text.readlines(_HEAD)[: 4 * TITLE_ROWS]]
    head = max(_heads(lines, separator or _SEPARATORS, expected), key=merit, default=None)
    if head is None:
        raise DataError(_NO_ROWS)

    columns = list(zip_longest(head.header, *head.rows, fillvalue=""))
    proven = proven_marks(cells[1:] for cells in columns)
    mark = decimal or min(proven, default=".")
    words = [
        j
        for j, (name, *cells) in enumerate(columns)
        if (spelt and folded(name or ROW_NAMES) in spelt)
        or not is_numeral(next((cell for cell in cells if cell and cell not in GAPS), ""))
    ]
    width = _widest(text, head.separator, len(columns))
    if decimal or len(proven) < 2:
        sheet = Sheet(_body(text, head, width, words, mark), decimal, proven)
        if decimal or proven or "," not in sheet.marks:
            return below_header(head.header, sheet)
    # Where both marks may occur, only a column's own cells can say what 1.250 is.
    cells = _body(text, head, width, list(range(width)), mark)
    return below_header(head.header, Sheet(cells, decimal))


def _widest(text: TextIO, separator: str, least: int) -> int:
    """Return the most cells in a line. A spreadsheet may end only some with empty ones."""
    text.seek(0)
    longer = ([line] for line in text if line.count(separator) >= least)
    rows = (next(csv.reader(line, delimiter=separator, skipinitialspace=True)) for line in longer)
    return max(chain([least], map(len, rows)))


def _body(text: TextIO, head: _Head, width: int, words: list[int], mark: str) -> Container:
    """Return the rows below the header that are not empty, with the columns in `words` as text."""
    import pandas as pd

    # Before 3.1, pandas drops the last digits of a number unless it is asked not to.
    old = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
    exact = {"float_precision": "round_trip"} if old else {}

    def read(gaps: Collection[str]) -> tuple[Any, Bools]:
        text.seek(0)
        for _ in range(head.lines):
            text.readline()
        with warnings.catch_warnings(action="ignore"):  # of columns that mix numbers and words
            frame = pd.read_csv(
                text,
                sep=head.separator,
                names=range(width),
                # Padding, which a column ignores, keeps a word such as NA from being a gap.
                converters=dict.fromkeys(words, "{} ".format),
                decimal=mark,
                na_values=["", *gaps],
                keep_default_na=False,
                skipinitialspace=True,
                **exact,
            )
        if frame.empty:
            raise DataError(_NO_ROWS)
        cells, empty = as_table(frame, "").source, np.ones(len(frame), bool)
        for j in np.argsort(~cells.numeric, kind="stable"):
            empty &= cells.column(j, Place("", j)).missing
            if not empty.any():
                break
        return frame, empty

    try:
        frame, empty = read(GAPS)
        if empty.any():  # a row of NA is an observation, and only a row of nothing is not
            frame, empty = read(())
            frame = frame[~empty]
    except pd.errors.ParserError:
        raise DataError("its layout is unclear; look for an unclosed quote") from None
    if frame.empty:
        raise DataError(_NO_ROWS)
    return as_table(frame, "").source


def _workbook(path: Path, name: str | None, expected: set[str], decimal: str | None) -> Table:
    """Read the named sheet, or else the first visible one with the most expected names."""

    def texts(rows: list[list[Any]]) -> list[list[str]]:
        return [["" if v is None else spell(v) for v in row] for row in rows[: TITLE_ROWS + 1]]

    def merit(rows: list[list[Any]]) -> int:
        return max((names_found(row, expected) for row in texts(rows)), default=-1)

    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
            rows = max(_sheets(path, name), key=merit, default=[])
    except DataError:
        raise
    except Exception as error:  # a damaged workbook fails in zip, in XML or in openpyxl
        raise DataError(f"it is not a whole workbook: {error}") from None
    top = find_header(texts(rows), expected)
    if len(rows) < top + 2:
        raise DataError(_NO_ROWS)
    for cell in (cell for cell in rows[top] if isinstance(cell, Uncalculated)):
        raise cell.error()
    columns = {}
    for j, (_, *cells) in enumerate(zip_longest(*rows[top:])):
        plain = {*map(type, cells)} <= {int, float}
        columns[j] = np.array(cells) if plain else np.fromiter(cells, object)
    return below_header(texts(rows)[top], Sheet(as_table(columns).source, decimal))


def _sheets(path: Path, name: str | None) -> Iterator[list[list[Any]]]:
    """Yield the rows that are not empty, of the named sheet or else of each visible one."""
    from openpyxl import load_workbook

    # A workbook gives either its values or its formulas.
    with (
        closing(load_workbook(path, read_only=True, data_only=True)) as values,
        closing(load_workbook(path, read_only=True)) as formulas,
    ):
        if name and name not in values.sheetnames:
            raise DataError(f"it has no sheet called {name!r}, only {', '.join(values.sheetnames)}")
        visible = (sheet.title for sheet in values.worksheets if sheet.sheet_state == "visible")
        for title in [name] if name else visible:
            values[title].reset_dimensions()  # programs other than Excel often state them wrongly
            rows, unsaved = [], set[str]()
            for row in values[title].iter_rows():
                rows.append([_value(cell) for cell in row])
                unsaved.update(cell.coordinate for cell in row if _may_be_uncalculated(cell))
            formulas[title].reset_dimensions()
            for cell in chain.from_iterable(formulas[title].iter_rows()) if unsaved else ():
                if cell.data_type == "f" and cell.coordinate in unsaved:
                    rows[cell.row - 1][cell.column - 1] = Uncalculated(cell.coordinate)
            yield [row for row in rows if any(value is not None for value in row)]


def _value(cell: Any) -> Any:
    """An error such as #N/A is a missing value, which an empty row does not have."""
    if cell.data_type == "e":
        return np.nan
    return cell.value.strip() or None if isinstance(cell.value, str) else cell.value


def _may_be_uncalculated(cell: Any) -> bool:
    """A cell that is in the file without a value. A formula that gave "" has the type of text."""
    return cell.value is None and cell.data_type == "n" and hasattr(cell, "coordinate")
