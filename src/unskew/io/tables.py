"""Reading tables as text with line numbers, and writing CSV files that are safe to open in a spreadsheet."""

import os
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import files
from unskew.data.alignment import in_row_order
from unskew.data.cells import (
    TEXT,
    category,
    escape_formulas,
    map_distinct,
    may_be_thousands,
    normalize,
    normalize_cells,
    to_numbers,
)
from unskew.errors import UnskewError, listing, nearest
from unskew.io import formats
from unskew.io.formats import EmbeddedImages

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]
_READERS = {
    ".parquet": formats.read_parquet,
    ".pq": formats.read_parquet,
    ".xlsx": formats.read_workbook,
    ".xlsm": formats.read_workbook,
}
_OTHER_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".feather", ".pkl", ".zip")


@dataclass(frozen=True)
class Table:
    """Text cells, with "" for a blank. The index of `cells` is each row's line in the file."""

    name: str
    cells: pd.DataFrame
    row_word: str = "line"
    repeated: frozenset[str] = frozenset()  # headers that several columns have
    data_lines: pd.Index = field(default_factory=lambda: pd.Index([]))  # the index of `cells` before any filter
    all_lines: pd.Index = field(default_factory=lambda: pd.Index([]))  # the same, with blank rows and repeated headers
    frame_index: pd.Index | None = None  # of the DataFrame that the table came from, one entry for each of `all_lines`
    images: Mapping[str, EmbeddedImages] = field(default_factory=dict)  # the columns whose cells only name their images
    unread: tuple[str, ...] = ()  # the columns of long lists, such as embeddings

    def __len__(self) -> int:
        return len(self.cells)

    def find(self, name: str) -> str | None:
        """Return the header that matches `name` in any letter case, or None."""
        matches = (
            [name]
            if name in self.cells
            else [header for header in self.cells.columns if normalize(header) == normalize(name)]
        )
        if len(matches) > 1 or self.repeated.intersection(matches):
            raise UnskewError(f'{self.name} has more than one column called "{name}". Rename all but one.')
        return matches[0] if matches else None

    def column(self, name: str, flag: str, rest: str = "") -> str:
        """Like `find`, but raise an error that suggests a value for `flag`. `rest` followed the name in that value."""
        if (match := self.find(name)) is not None:
            return match
        if normalize(name) in map(normalize, self.unread):
            raise UnskewError(
                f"{flag} cannot use {name} in {self.name}, whose cells hold more than {formats.MAX_LIST} values each. "
                "If they are feature vectors, save them as a .npy file and give it to --features."
            )
        names = list(self.cells.columns)
        candidates = (
            [header for header in names if normalize(header) not in ("path", "split", "label")]
            if flag == "--attribute"
            else names
        )
        similar = next(
            (header for header in candidates if name and normalize(name) in normalize(header)), None
        ) or nearest(name, candidates)
        remedy = f"Try {flag} {shlex.quote(similar + rest)}." if similar else f"Name one of them with {flag}."
        raise UnskewError(f'{self.name} has no column "{name}". It has: {listing(names, most=40)}. {remedy}')

    def parse(self, value: str, flag: str, separator: str = ":") -> tuple[str, str]:
        """Split a flag's value into a column name, as typed, and the rest. The name may contain the separator."""
        ends = [len(value), *(index for index in reversed(range(len(value))) if value[index] == separator)]
        end = next((end for end in ends if self.find(value[:end]) is not None), ends[-1])
        self.column(value[:end], flag, value[end:])
        return value[:end].strip(), value[end + 1 :].strip()

    def values(self, column: str) -> pd.Series:
        """Return a column with each value in its standard spelling."""
        return map_distinct(self.cells[column], category)

    def numbers(self, column: str, remedy: str) -> NDArray[np.float64]:
        """Return a column as numbers, with NaN for blanks. In `remedy`, {value} stands for the first bad cell."""
        cells = self.cells[column]
        numbers = to_numbers(cells)
        if (text := (cells != "") & np.isnan(numbers)).any():
            value = cells[text].iloc[0]
            raise UnskewError(
                f'{self.locate(text)}: "{value}" in {column} is not a number. {remedy.replace("{value}", value)}'
            )
        if (unclear := may_be_thousands(cells)).any():
            raise UnskewError(
                f'{self.locate(unclear)}: the comma of "{cells[unclear].iloc[0]}" in {column} may mark decimals or '
                "thousands. Write decimals with a point, and thousands with no mark."
            )
        return numbers

    def locate(self, rows: pd.Series) -> str:
        """Name the file and line of the first row in a mask, and count the others, for a message."""
        more = int(rows.sum()) - 1
        return f"{self.name}, {self.row_word} {rows.idxmax()}" + (f" (and {more:,} more)" if more else "")

    def keep(self, rows: pd.Series | NDArray[np.bool_]) -> Self:
        """Return the table with only the rows in a mask."""
        return self if rows.all() else replace(self, cells=self.cells[rows])

    def with_column(self, name: str, cells: pd.Series) -> Self:
        """Return the table with one column added or replaced."""
        changed = self.cells.copy(deep=False)
        changed[name] = cells
        return replace(self, cells=changed)


def path_or_frame(source: TableSource) -> str | pd.DataFrame:
    """Return a path as text, and a DataFrame or a dict of columns as a DataFrame."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, Mapping):
        raise UnskewError(f"A table must be a path, a DataFrame or a dict of columns, not {type(source).__name__}.")
    columns = {name: _column(name, values) for name, values in zip(source, in_row_order(source), strict=True)}
    if len({len(values) for values in columns.values()}) > 1:
        lengths = listing(f"{name} has {len(values):,}" for name, values in columns.items())
        raise UnskewError(f"The table's columns must be equally long, but {lengths}.")
    frame = pd.DataFrame(columns)
    indexes = [values.index for values in source.values() if isinstance(values, pd.Series)]
    return frame.set_axis(indexes[0]) if indexes else frame


def _column(name: str, values: Any) -> pd.Series:
    if hasattr(values, "detach"):  # a torch tensor
        values = values.tolist()
    if isinstance(values, Mapping):  # as DataFrame.to_dict() gives them
        values = list(values.values())
    if not pd.api.types.is_list_like(values, allow_sets=False) or isinstance(values, pd.DataFrame):
        raise UnskewError(f"The table's column {name} must hold one value per row, not one {type(values).__name__}.")
    if isinstance(values, np.ndarray) and values.ndim > 1:
        values = list(values[:, 0] if values.shape[1] == 1 else values)
    return pd.Series(values).reset_index(drop=True)


def read_table(source: TableSource) -> Table:
    """Read CSV, TSV, Parquet, xlsx, a DataFrame or a dict. Drop blank rows, and columns with no header or values."""
    source = path_or_frame(source)
    if isinstance(source, pd.DataFrame):
        return replace(_clean_table("The table", formats.read_frame(source), "row"), frame_index=source.index)
    path = Path(source).expanduser()
    if not path.exists():
        raise UnskewError(f"There is no file {path}.")
    if path.is_dir():
        raise UnskewError(f"{path} is a folder. Give the path of a table: CSV, TSV, Parquet or xlsx.")
    if path.suffix.lower() in _OTHER_FORMATS:
        raise UnskewError(f"{path} is not in a format that unskew reads. Save it as CSV, TSV, Parquet or xlsx.")
    reader = _READERS.get(path.suffix.lower(), formats.read_delimited)
    try:
        contents = reader(path)
    except (UnskewError, MemoryError):
        raise
    except Exception as error:  # each format's library raises its own errors for a damaged file
        raise UnskewError(f"{path} cannot be read as a table: {error}") from error
    return _clean_table(str(path), contents, "line" if reader is formats.read_delimited else "row")


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """Write a UTF-8 CSV file atomically, escaping text that a spreadsheet would run as a formula."""
    with table_writer(path) as append:
        append(frame)


@contextmanager
def table_writer(path: Path) -> Iterator[Callable[[pd.DataFrame], None]]:
    """Yield a function that appends a frame to a file like `write_table`'s. The first frame gives the header."""
    with files.atomic(path) as scratch, scratch.open("w", encoding="utf-8", errors="replace", newline="") as file:

        def append(frame: pd.DataFrame) -> None:
            header = (
                escape_formulas(pd.Series(frame.columns.map(str), dtype=TEXT)).tolist() if file.tell() == 0 else False
            )
            columns = {index: _escaped(frame.iloc[:, index]) for index in range(frame.shape[1])}
            pd.DataFrame(columns).to_csv(file, header=header, index=False, lineterminator="\n")

        yield append


def _escaped(column: pd.Series) -> pd.Series:
    column = column.reset_index(drop=True)
    return column if pd.api.types.is_numeric_dtype(column) else escape_formulas(column.astype(TEXT).fillna(""))


def _clean_table(name: str, contents: formats.Contents, row_word: str) -> Table:
    cells = contents.cells
    headers = normalize_cells(pd.Series(cells.columns, dtype=TEXT).str.strip()).tolist()
    columns: dict[str, pd.Series] = {}
    filled = np.zeros(len(cells), dtype=bool)
    is_header = np.full(len(cells), len(headers) > 1)  # joined files repeat their header
    for index, header in enumerate(headers):
        column = cells.iloc[:, index]
        has_value = (column != "").to_numpy()
        filled |= has_value
        is_header &= (column == header).to_numpy()
        if header or has_value.any():
            columns[header if header and header not in columns else f"{header or 'column'} {index + 1}"] = column
    rows = filled & ~is_header
    if not rows.any():
        raise UnskewError(f"{name} has no rows under its header.")
    normalized = pd.DataFrame(
        {header: normalize_cells(column if rows.all() else column[rows]) for header, column in columns.items()}
    )
    repeated = frozenset(header for header, count in Counter(headers).items() if count > 1)
    table = Table(name, normalized, row_word, repeated, normalized.index, cells.index)
    return replace(table, images=contents.images, unread=tuple(contents.unread))
