"""Readers for table formats. Each returns text cells, indexed by line number, and any images that the table holds."""

import csv
import gzip
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unskew import feedback, files
from unskew.data.cells import TEXT, as_text
from unskew.errors import UnskewError, import_extra

_MIN_IMAGE_BYTES = 65  # shorter values are text, ids or hashes
_BATCH_ROWS = 64
_NAMES = "names.json"

MAX_ROWS = 20_000_000
MAX_LIST = 100  # values in one cell
_SAVE_AS_UTF8 = 'Save it as UTF-8: in Excel, choose Save As and then "CSV UTF-8".'
_DELIMITERS = ",;\t|"
_HEAD_LINES = 100  # lines that are searched for the delimiter and the header
_CHUNK_ROWS = 100_000  # rows that are held as Python strings at one time


@dataclass(frozen=True)
class EmbeddedImages:
    """A column of encoded images, as in Hugging Face's files. Each cell is bytes, or a dict of `bytes` and `path`."""

    read: Callable[[], Iterable[Any]]
    fingerprint: Callable[[], str]

    def extract(self) -> tuple[Path, list[str]]:
        """Return a folder of the cache, and each row's file in it, or "" for a row that holds no bytes."""
        folder = files.cache_entry(files.cache_folder("extracted") / self.fingerprint(), self._write)
        return folder.resolve(), json.loads((folder / _NAMES).read_bytes())

    def _write(self, folder: Path) -> None:
        names: list[str] = []
        written: dict[str, str] = {}  # rows with the same bytes and name share a file
        for row, cell in enumerate(self.read()):
            contents, key = _contents(cell), _digest(cell)
            if contents and key not in written:
                name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", image_name(cell))[-1])[-60:]
                written[key] = f"{row}-{name}" if name else str(row)
                (folder / written[key]).write_bytes(contents)
            names.append(written.get(key, ""))
        (folder / _NAMES).write_text(json.dumps(names), encoding="utf-8")


def is_image(cell: Any) -> bool:
    if isinstance(cell, dict):
        return "bytes" in cell
    return isinstance(cell, bytes) and len(cell) >= _MIN_IMAGE_BYTES


def image_name(cell: Any) -> str:
    """Return the path that is stored with an image, or ""."""
    return (cell.get("path") or "") if isinstance(cell, dict) else ""


def in_series(column: pd.Series) -> EmbeddedImages:
    return EmbeddedImages(lambda: column, lambda: files.digest(*map(_digest, column)))


def in_parquet(path: Path, column: str) -> EmbeddedImages:
    from pyarrow import parquet

    def read() -> Iterator[Any]:
        with parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=[column]):
                yield from batch.column(0).to_pylist()

    status = path.stat()
    version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return EmbeddedImages(read, lambda: files.digest(str(path.resolve()), column, version))


def _contents(cell: Any) -> bytes:
    contents = cell.get("bytes") if isinstance(cell, dict) else cell
    return contents if isinstance(contents, bytes) else b""


def _digest(cell: Any) -> str:
    return files.digest(_contents(cell), image_name(cell))


@dataclass(frozen=True)
class Contents:
    """A table's text cells, its columns of images, and the columns of long lists that were left out."""

    cells: pd.DataFrame
    images: dict[str, EmbeddedImages] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)


def read_delimited(path: Path) -> Contents:
    """Read a CSV or TSV file, which may be gzipped."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as raw:
            lines = 0
            while block := raw.read(2**22):
                if (nul := block.find(b"\0")) >= 0:  # pandas would silently cut the cell short there
                    line = lines + block.count(b"\n", 0, nul) + 1
                    raise UnskewError(
                        f"{path} is not UTF-8 text, or is damaged: line {line} has a NUL character. {_SAVE_AS_UTF8}"
                    )
                lines += block.count(b"\n")
                check_row_count(lines - 1, str(path))
        with opener(path, "rt", encoding="utf-8-sig") as text:
            head = list(islice(text, _HEAD_LINES))
            delimiter = max(_DELIMITERS, key=lambda delimiter: _delimiter_score(_records(head, delimiter)))
            records = _records(head, delimiter)
            header = _find_header(records, path)
            text.seek(0)
            chunks = pd.read_csv(
                text,
                sep=delimiter,
                header=None,
                names=range(max(map(len, records)) + 1),  # the extra column reveals lines with too many cells
                dtype=TEXT,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                chunksize=_CHUNK_ROWS,
            )
            grid = pd.concat(chunks, ignore_index=True)
    except UnicodeError:
        raise UnskewError(f"{path} is not UTF-8 text. {_SAVE_AS_UTF8}") from None
    except (pd.errors.ParserError, csv.Error) as error:
        raise UnskewError(_describe_parser_error(error, path)) from error
    grid.index = _line_numbers(grid)
    return _rows_below_header(grid, header, path, width=len(records[header]))


def read_workbook(path: Path) -> Contents:
    """Read the first sheet of an Excel workbook that holds a table."""
    import_extra("openpyxl", extra="excel", needed_for=f"Reading {path}")
    with pd.ExcelFile(path, engine="openpyxl") as workbook:
        sheet, grid = _first_table(workbook)
        if len(workbook.sheet_names) > 1:
            feedback.note(f'{path} has several sheets. Reading "{sheet}". To read another, move it to the front.')
    grid = pd.DataFrame({index: as_text(column) for index, column in grid.items()})
    grid.index = pd.RangeIndex(1, len(grid) + 1)
    return _rows_below_header(
        grid, _find_header(grid.head(_HEAD_LINES).to_numpy().tolist(), path), path, width=grid.shape[1]
    )


def read_parquet(path: Path) -> Contents:
    """Read a Parquet file. Of its columns of images, only the names are read, and of its long lists nothing."""
    from pyarrow import parquet, types

    with parquet.ParquetFile(path) as file:
        check_row_count(file.metadata.num_rows, str(path))
        plain, columns, images, unread = [], {}, {}, []
        for column in (column for column in file.schema_arrow if not column.name.startswith("__index_level_")):
            name, first = column.name, None
            if types.is_nested(column.type) or "binary" in str(column.type):
                batches = (batch.column(0).drop_null() for batch in file.iter_batches(64, columns=[name]))
                first = next((values[0].as_py() for values in batches if len(values)), None)
            if is_image(first):
                images[name] = in_parquet(path, name)
                has_names = isinstance(first, dict) and "path" in first
                cells = (
                    file.read([f"{name}.path"]).column(0).to_pylist() if has_names else [b""] * file.metadata.num_rows
                )
                columns[name] = _image_names(pd.Series(cells, dtype=object))
            elif _is_vector(first):
                unread.append(name)
            else:
                plain.append(name)
        frame = file.read(plain).to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Contents(_text_cells(pd.concat([frame, pd.DataFrame(columns)], axis=1)), images, unread)


def read_frame(frame: pd.DataFrame) -> Contents:
    """Convert a DataFrame to text. A named index becomes a column."""
    check_row_count(len(frame), "The table")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = (frame.reset_index(named) if named else frame).reset_index(drop=True)
    images, unread = {}, []
    for name, column in list(frame.items()):
        first = column[column.first_valid_index()] if column.dtype == object and column.notna().any() else None
        if is_image(first):
            images[str(name)] = in_series(column)
            frame[name] = _image_names(column)
        elif _is_vector(first):
            unread.append(str(name))
            del frame[name]
    return Contents(_text_cells(frame), images, unread)


def _image_names(column: pd.Series) -> pd.Series:
    """Return the paths that are stored with images, or else their row numbers."""
    return pd.Series([image_name(cell) or str(row) for row, cell in enumerate(column)])


def _is_vector(cell: Any) -> bool:
    """Return whether a cell is too long a list to be a row's findings, as an embedding is."""
    return isinstance(cell, list | np.ndarray) and (cell.size if isinstance(cell, np.ndarray) else len(cell)) > MAX_LIST


def _text_cells(frame: pd.DataFrame) -> pd.DataFrame:
    cells = pd.DataFrame({index: as_text(frame.iloc[:, index]) for index in range(frame.shape[1])})
    cells.columns = pd.Index([str(name) for name in frame.columns], dtype=TEXT)
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return cells


def check_row_count(rows: int, name: str) -> None:
    """Raise an error if a table has too many rows."""
    if rows > MAX_ROWS:
        raise UnskewError(f"{name} has more than the limit of {MAX_ROWS:,} rows. Use a sample of it.")


def _first_table(workbook: pd.ExcelFile) -> tuple[str, pd.DataFrame]:
    """Return the first visible sheet with at least two filled rows and columns, or else the largest sheet."""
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


def _delimiter_score(records: list[list[str]]) -> tuple[int, int]:
    """Return the largest number of records that have the same number of cells, and that number of cells."""
    widths = Counter(len(record) for record in records if any(record))
    return max(((lines, width) for width, lines in widths.items() if width > 1 and lines > widths[1]), default=(0, 0))


def _filled_width(record: Iterable[str]) -> int:
    return max((index + 1 for index, cell in enumerate(record) if cell.strip()), default=0)


def _find_header(records: Sequence[Sequence[str]], path: Path) -> int:
    """Return the index of the first record that is about as wide as most. A title above it is narrower."""
    widths = [_filled_width(record) for record in records]
    if not any(widths):
        raise UnskewError(f"{path} is empty. It needs a header, and then one row per image.")
    counts = Counter(width for width in widths if width)
    usual = max(counts, key=lambda width: (counts[width], -width))
    needed = max(min(usual, 3), usual - 1)
    wide = [index for index, width in enumerate(widths) if width >= needed]
    header = next((index for index in wide if 2 * sum(map(bool, records[index])) >= needed), wide[0])
    if any(widths[:header]):
        title = ", ".join(filter(None, next(record for record in records if _filled_width(record))))
        feedback.note(f'{path}: skipped "{title}" and took line {header + 1} as the header.')
    return header


def _line_numbers(grid: pd.DataFrame) -> pd.Index:
    breaks = np.zeros(len(grid), dtype=np.int64)
    for _, column in grid.items():
        if column.str.contains("\n", regex=False).any():
            breaks += column.str.count("\n").fillna(0).to_numpy(dtype=np.int64)
    return pd.Index(np.arange(1, len(grid) + 1) + np.cumsum(breaks) - breaks)


def _rows_below_header(grid: pd.DataFrame, header: int, path: Path, *, width: int) -> Contents:
    grid = pd.DataFrame({index: as_text(column) for index, column in grid.items()})
    cells = grid.iloc[header + 1 :]
    too_long = (cells.iloc[:, width:] != "").any(axis=1)
    if too_long.any():
        raise UnskewError(_too_many_cells(path, too_long.idxmax()))
    return Contents(cells.iloc[:, :width].set_axis(grid.iloc[header, :width].tolist(), axis=1))


def _too_many_cells(path: Path, line: object) -> str:
    return f"{path}, line {line}, has more cells than the header. Put quotes around a value that holds the delimiter."


def _describe_parser_error(error: Exception, path: Path) -> str:
    if match := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
        return _too_many_cells(path, match[1])
    if match := re.search(r"EOF inside string starting at row (\d+)", str(error)):
        return f"{path}, line {int(match[1]) + 1}, opens a quote that is never closed. Close it or remove it."
    return f"{path} cannot be read as a table: {error}"
