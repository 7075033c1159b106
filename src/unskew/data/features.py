"""Feature vectors that the user supplies in place of images (--features)."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.cells import to_numbers
from unskew.data.tables import Table
from unskew.errors import UnskewError, quoted

# Columns of a run's splits.csv: each row's index in the features, and how many rows the features had.
FEATURE_ROW = "feature_row"
FEATURE_ROW_COUNT = "feature_row_count"
_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class FeatureRows:
    """Some rows of a feature matrix, which may be memory-mapped. Selecting rows copies no features."""

    matrix: NDArray[Any]
    index: NDArray[np.intp]

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, index=self.index[rows])

    def load(self) -> NDArray[np.float32]:
        """Return the rows as float32, without a copy if they are the whole of a float32 matrix."""
        whole = np.array_equal(self.index, np.arange(len(self.matrix)))
        return np.ascontiguousarray(self.matrix if whole else self.matrix[self.index], dtype=np.float32)


def load_features(source: object, name: str | None = None) -> NDArray[np.float32]:
    """Return a .npy file, array, DataFrame or tensor as a finite N×D matrix. Errors call it `name`."""
    name = name or _name_of(source)
    matrix = _as_matrix(source, name)
    return _finite(FeatureRows(matrix, np.arange(len(matrix))), name).load()


def features_of(table: Table, source: object) -> FeatureRows:
    """Match each remaining row of a filtered table to its features. Only those features have to be finite."""
    name = _name_of(source)
    matrix = _as_matrix(source, name)
    return _finite(FeatureRows(matrix, _row_indices(table, len(matrix), name)), name)


def _name_of(source: object) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else "The feature array"


def _as_matrix(source: Any, name: str) -> NDArray[Any]:
    if isinstance(source, str | os.PathLike):
        source = _map_file(Path(source).expanduser())
    elif isinstance(source, pd.DataFrame):
        if text := [column for column, dtype in source.dtypes.items() if dtype.kind not in "biuf"]:
            raise UnskewError(f"{name} has columns that are not numbers: {quoted(text)}. Drop or encode them.")
        source = source.to_numpy(dtype=np.float32, na_value=np.nan)
    elif hasattr(source, "detach"):  # a torch tensor; NumPy has no bfloat16
        source = source.detach().cpu().to_dense()
        source = (source.float() if source.is_floating_point() else source).numpy()
    elif hasattr(source, "toarray"):  # a SciPy sparse matrix
        source = source.toarray()
    try:
        matrix = np.asarray(source)
    except ValueError as error:
        raise UnskewError(f"{name} has rows of unequal length. Give every row the same number of features.") from error
    if matrix.dtype.kind not in "biuf":
        raise UnskewError(f"{name} holds {matrix.dtype.name} values, not real numbers. Convert it to float32.")
    if matrix.ndim != 2 or not matrix.size:
        raise UnskewError(
            f"{name} has shape {matrix.shape}, and features need the shape (rows, features), with at least one of "
            "each. Reshape or pool it, as in array.reshape(len(array), -1)."
        )
    return matrix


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


def _finite(rows: FeatureRows, name: str) -> FeatureRows:
    chunks = np.array_split(rows.index, len(rows.index) * rows.matrix.shape[1] // _CHUNK_VALUES + 1)
    with np.errstate(over="ignore"):  # a number too large for float32 becomes infinite, and is reported
        finite = [np.isfinite(rows.matrix[chunk].astype(np.float32, copy=False)).all(axis=1) for chunk in chunks]
    if len(bad := rows.index[~np.concatenate(finite)]):
        raise UnskewError(
            f"{name} has NaN or infinite values in {len(bad):,} of its rows, first in row {bad[0]} (counting from 0). "
            "Fill them in, or leave those rows out."
        )
    return rows


def _row_indices(table: Table, count: int, name: str) -> NDArray[np.intp]:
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
