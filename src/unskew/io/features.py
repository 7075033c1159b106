"""Reading the feature vectors of --features, and matching them to the rows of a table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.alignment import column_names, is_default, order_error, row_order
from unskew.data.cells import as_text, normalize_cells, to_numbers
from unskew.data.features import FeatureRows, as_matrix
from unskew.errors import UnskewError
from unskew.io.tables import Table, path_or_frame

# Columns of a run's splits.csv: each row's index in the features, and how many rows the features had.
FEATURE_ROW = "feature_row"
FEATURE_ROW_COUNT = "feature_row_count"
FEATURE_INDEX = "feature_index"  # each row's entry in the index of a DataFrame of features, unless that only counts


def load_features(source: object, name: str | None = None) -> NDArray[np.float32]:
    """Return a .npy file, array, DataFrame or tensor as a finite N×D matrix. Errors call it `name`."""
    name = name or _name_of(source)
    return FeatureRows.of(_as_matrix(source, name)).checked(name).load()


def features_of(table: Table, source: object) -> FeatureRows:
    """Match each remaining row of a filtered table to its features. Only those features have to be finite."""
    name = _name_of(source)
    matrix = _as_matrix(source, name)
    if not isinstance(source, pd.DataFrame):
        rows = _rows_by_position(table, len(matrix), name)
        return FeatureRows(matrix, rows, tuple(column_names(source))).checked(name)
    row_names = pd.Index(normalize_cells(as_text(pd.Series(source.index.to_flat_index()))))
    rows = _rows_by_index(table, source.index, row_names, name)
    columns = tuple(column_names(source))
    return FeatureRows(matrix, rows, columns, None if is_default(source.index) else row_names).checked(name)


def _name_of(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The feature array"


def _as_matrix(source: Any, name: str) -> NDArray[Any]:
    if isinstance(source, str | os.PathLike):
        return as_matrix(_map_file(Path(source).expanduser()), name)
    return as_matrix(path_or_frame(source) if isinstance(source, Mapping) else source, name)


def _map_file(path: Path) -> NDArray[Any]:
    if not path.is_file():
        raise UnskewError(f"There is no file {path}. Give --features a .npy file.")
    try:
        # This call never unpickles. Copy-on-write leaves the file as it is, and gives torch a writable array.
        return np.lib.format.open_memmap(path, mode="c")
    except (OSError, ValueError) as error:
        raise UnskewError(
            f"{path} is not a .npy file of numbers ({error}). Write it with numpy.save(path, array.astype('float32'))."
        ) from error


def _rows_by_index(table: Table, index: pd.Index, row_names: pd.Index, name: str) -> NDArray[np.intp]:
    """Return each row's position in a DataFrame of features, whose `index` is `row_names` as text."""
    if FEATURE_INDEX in table.cells and is_default(index):
        rows = _rows_by_position(table, len(index), name)
        keys = table.cells[FEATURE_INDEX]
        if keys.is_unique and keys.isin(row_names).all() and (row_names[rows] != keys.to_numpy()).any():
            raise order_error("the features", "those that the run was trained on")
        return rows
    if column := _key_column(table, index, row_names):
        keys = table.cells[column]
        if (absent := ~keys.isin(row_names)).any():
            raise UnskewError(
                f'{table.locate(absent)}: "{keys[absent].iloc[0]}" in {column} is not in the index of the features. '
                "Give every row its features, or call .to_numpy() on them to pair the rows by position."
            )
        if row_names.is_unique:
            return row_names.get_indexer(pd.Index(keys))
        rows = _rows_by_position(table, len(index), name)
        if (row_names[rows] != keys.to_numpy()).any():
            raise order_error("the features", table.name)
        return rows
    rows = _rows_by_position(table, len(index), name)
    reference = table.frame_index
    if reference is None or FEATURE_ROW in table.cells:
        reference = pd.RangeIndex(len(index))
    order = row_order(index, reference, "the features", table.name)
    return rows if order is None else order[rows]


def _key_column(table: Table, index: pd.Index, row_names: pd.Index) -> str | None:
    """Return the column whose values the features are indexed by: one of the index's name, or one with its texts."""
    if FEATURE_INDEX in table.cells:
        return FEATURE_INDEX
    if index.name is not None and (column := table.find(str(index.name))):
        return column
    if pd.api.types.is_integer_dtype(index) or index.equals(table.frame_index):
        return None
    return next((str(header) for header, cells in table.cells.items() if cells.isin(row_names).mean() > 0.5), None)


def _rows_by_position(table: Table, count: int, name: str) -> NDArray[np.intp]:
    """Return each row's index in a matrix of `count` rows."""
    if FEATURE_ROW in table.cells and FEATURE_ROW_COUNT in table.cells:
        saved, counts = to_numbers(table.cells[FEATURE_ROW]), to_numbers(table.cells[FEATURE_ROW_COUNT])
        if (counts == count).all() and np.isin(saved, np.arange(count)).all():
            return saved.astype(np.intp)
        if count != len(table.data_lines):
            raise UnskewError(
                f"{name} has {count:,} rows, which does not fit the {FEATURE_ROW} and {FEATURE_ROW_COUNT} columns of "
                f"{table.name}. Give --features the file that its run used, which had {counts[0]:,.0f} rows."
            )
    if count == len(table.data_lines):
        return table.data_lines.get_indexer(table.cells.index)
    if count == len(table.all_lines):
        feedback.warn(
            f"{name} has {count:,} rows, and {table.name} has as many only if its blank rows and repeated headers "
            "count. The features of those rows are skipped: check that the features were made with them."
        )
        return table.all_lines.get_indexer(table.cells.index)
    raise UnskewError(
        f"{name} has {count:,} rows, and {table.name} has {len(table.data_lines):,}. --features needs one row per "
        "row of the table, in the same order, before --where, --map or --limit leave any out."
    )
