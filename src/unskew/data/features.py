"""Feature vectors that the user supplies in place of images."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.errors import UnskewError, quoted
from unskew.images.items import as_numpy

_CHUNK_VALUES = 2**22


@dataclass(frozen=True)
class FeatureRows:
    """Some rows of a feature matrix, which may be memory-mapped. Selecting rows copies no features."""

    matrix: NDArray[Any]
    index: NDArray[np.intp]
    columns: tuple[str, ...] = ()  # of the DataFrame that the matrix came from
    row_names: pd.Index | None = None  # that DataFrame's index as text, unless it only counts the rows
    is_integer_tensor: bool = False  # such as token ids, which a user's module gets as they are

    @classmethod
    def of(cls, matrix: NDArray[Any], columns: tuple[str, ...] = ()) -> Self:
        return cls(matrix, np.arange(len(matrix)), columns)

    def checked(self, name: str) -> Self:
        """Return these rows, or raise an error that calls them `name` if any is not finite."""
        chunks = np.array_split(self.index, len(self.index) * self.matrix.shape[1] // _CHUNK_VALUES + 1)
        with np.errstate(over="ignore"):  # a number too large for float32 becomes infinite, and is reported
            finite = [np.isfinite(self.matrix[chunk].astype(np.float32, copy=False)).all(axis=1) for chunk in chunks]
        if len(bad := self.index[~np.concatenate(finite)]):
            raise UnskewError(
                f"{name} has NaN or infinite values in {len(bad):,} of its rows, first in row {bad[0]} (counting from "
                "0). Fill them in, or leave those rows out."
            )
        return self

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, index=self.index[rows])

    def load(self) -> NDArray[np.float32]:
        """Return the rows as float32, without a copy if they are the whole of a float32 matrix."""
        whole = np.array_equal(self.index, np.arange(len(self.matrix)))
        return np.ascontiguousarray(self.matrix if whole else self.matrix[self.index], dtype=np.float32)


def as_matrix(source: Any, name: str) -> NDArray[Any]:
    """Return an array, a DataFrame or a tensor as an N×D array of numbers. Errors call it `name`."""
    if isinstance(source, pd.DataFrame):
        if text := [column for column, dtype in source.dtypes.items() if dtype.kind not in "biuf"]:
            raise UnskewError(f"{name} has columns that are not numbers: {quoted(text)}. Drop or encode them.")
        source = source.to_numpy(dtype=np.float32, na_value=np.nan)
    elif hasattr(source, "detach"):
        source = as_numpy(source)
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
