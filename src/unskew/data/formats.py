"""The file formats that hold tables. Each reader returns text cells under their headers, indexed by line."""

import csv
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.cells import TEXT, as_text
from unskew.errors import UnskewError, import_extra

MAX_ROWS = 20_000_000
_DELIMITERS = ",;\t|"
_HEAD = 100  # lines that are searched for the delimiter and the header
_CHUNK = 100_000  # rows that are held as Python strings at one time


def read_delimited(path: Path) -> pd.DataFrame:
    """CSV or TSV, perhaps gzipped."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as raw:
            lines = 0
            while block := raw.read(2**22):
                lines += block.count(b"\n")
                check_row_count(lines - 1, str(path))
        with opener(path, "rt", encoding="utf-8-sig") as text:
            head = list(islice(text, _HEAD))
            if any("\0" in line for line in head):
                raise UnicodeError
            delimiter = max(_DELIMITERS, key=lambda delimiter: _evenness(_records(head, delimiter)))
            records = _records(head, delimiter)
            header = _find_header(records, path)
            text.seek(0)
            chunks = pd.read_csv(
                text,
                sep=delimiter,
                header=None,
                names=range(max(map(len, records)) + 1),  # one spare, which shows a line with too many cells
                dtype=TEXT,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=_CHUNK,
            )
            grid = pd.concat(chunks, ignore_index=True)
    except UnicodeError:
        raise UnskewError(
            f'{path} is not UTF-8 text. Save it as UTF-8: in Excel, choose Save As and then "CSV UTF-8".'
        ) from None
    except (pd.errors.ParserError, csv.Error) as error:
        raise UnskewError(_explain(error, path)) from error
    grid.index = _line_numbers(grid)
    return _under_header(grid, header, path, width=len(records[header]))


def read_workbook(path: Path) -> pd.DataFrame:
    """One sheet of an Excel workbook."""
    import_extra("openpyxl", extra="excel", needed_for=f"Reading {path}")
    with pd.ExcelFile(path, engine="openpyxl") as workbook:
        sheet, grid = _first_table(workbook)
        if len(workbook.sheet_names) > 1:
            feedback.note(f'{path} has several sheets. Reading "{sheet}". To read another, move it to the front.')
    grid = pd.DataFrame({place: as_text(column) for place, column in grid.items()})
    grid.index = pd.RangeIndex(1, len(grid) + 1)
    return _under_header(grid, _find_header(grid.head(_HEAD).to_numpy().tolist(), path), path, width=grid.shape[1])


def read_parquet(path: Path) -> pd.DataFrame:
    """A Parquet file's plain columns. Lists, records and bytes are not cells."""
    from pyarrow import parquet, types

    with parquet.ParquetFile(path) as file:
        check_row_count(file.metadata.num_rows, str(path))
        not_cells = (types.is_nested, types.is_binary, types.is_large_binary, types.is_fixed_size_binary)
        plain = [
            field.name
            for field in file.schema_arrow
            if not any(test(field.type) for test in not_cells) and not field.name.startswith("__index_level_")
        ]
        return read_frame(file.read(plain).to_pandas(ignore_metadata=True, integer_object_nulls=True))


def read_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """A DataFrame, with its index as a column if that has a name."""
    check_row_count(len(frame), "The table")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    cells = pd.DataFrame({place: as_text(frame.iloc[:, place]) for place in range(frame.shape[1])})
    cells.columns = pd.Index([str(name) for name in frame.columns], dtype=TEXT)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return cells


def check_row_count(rows: int, name: str) -> None:
    """Refuse a table beyond the limit."""
    if rows > MAX_ROWS:
        raise UnskewError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Use a sample of it.")


def _first_table(workbook: pd.ExcelFile) -> tuple[str, pd.DataFrame]:
    """The first visible sheet that is more than a cover of one row or column, else the fullest."""
    visible = [sheet.title for sheet in workbook.book.worksheets if sheet.sheet_state == "visible"]
    grids = {}
    for sheet in visible or map(str, workbook.sheet_names):
        grids[sheet] = pd.read_excel(workbook, sheet, header=None, dtype=object, na_filter=False)
        filled = grids[sheet] != ""
        if min(filled.any(axis=0).sum(), filled.any(axis=1).sum()) > 1:
            return sheet, grids[sheet]
    return max(grids.items(), key=lambda item: item[1].size)


def _records(lines: list[str], delimiter: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _evenness(records: list[list[str]]) -> tuple[int, int]:
    """How many lines a delimiter cuts into the same number of cells, and that number."""
    widths = Counter(len(record) for record in records if any(record))
    return max(((lines, width) for width, lines in widths.items() if width > 1 and lines > widths[1]), default=(0, 0))


def _extent(record: Iterable[str]) -> int:
    return max((place + 1 for place, cell in enumerate(record) if cell.strip()), default=0)


def _find_header(records: Sequence[Sequence[str]], path: Path) -> int:
    """The first record that is about as wide as most. A title above it is narrower."""
    extents = [_extent(record) for record in records]
    if not any(extents):
        raise UnskewError(f"{path} is empty. It needs a header, and under it a row for each image.")
    counts = Counter(extent for extent in extents if extent)
    usual = max(counts, key=lambda extent: (counts[extent], -extent))
    needed = max(min(usual, 3), usual - 1)
    wide = [place for place, extent in enumerate(extents) if extent >= needed]
    header = next((place for place in wide if 2 * sum(map(bool, records[place])) >= needed), wide[0])
    if any(extents[:header]):
        title = ", ".join(filter(None, next(record for record in records if _extent(record))))
        feedback.note(f'{path}: skipped "{title}" and took line {header + 1} as the header.')
    return header


def _line_numbers(grid: pd.DataFrame) -> pd.Index:
    breaks = np.zeros(len(grid), dtype=np.int64)
    for _, column in grid.items():
        if column.str.contains("\n", regex=False).any():
            breaks += column.str.count("\n").fillna(0).to_numpy(dtype=np.int64)
    return pd.Index(np.arange(1, len(grid) + 1) + np.cumsum(breaks) - breaks)


def _under_header(grid: pd.DataFrame, header: int, path: Path, *, width: int) -> pd.DataFrame:
    grid = pd.DataFrame({place: as_text(column) for place, column in grid.items()})
    cells = grid.iloc[header + 1 :]
    too_long = (cells.iloc[:, width:] != "").any(axis=1)
    if too_long.any():
        raise UnskewError(_too_many_cells(path, too_long.idxmax()))
    return cells.iloc[:, :width].set_axis(grid.iloc[header, :width].tolist(), axis=1)


def _too_many_cells(path: Path, line: object) -> str:
    return f"{path}, line {line}, has more cells than the header. Put quotes around a value that holds the delimiter."


def _explain(error: Exception, path: Path) -> str:
    if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
        return _too_many_cells(path, found[1])
    if found := re.search(r"EOF inside string starting at row (\d+)", str(error)):
        return f"{path}, line {int(found[1]) + 1}, opens a quote that is never closed. Close it or remove it."
    return f"{path} cannot be read as a table: {error}"
