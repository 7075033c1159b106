"""Feature vectors that the user supplies in place of images."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True)
class FeatureRows:
    """Some rows of a feature matrix, which may be memory-mapped. Selecting rows copies no features."""

    matrix: NDArray[Any]
    index: NDArray[np.intp]
    columns: tuple[str, ...] = ()  # of the DataFrame that the matrix came from
    row_names: pd.Index | None = None  # that DataFrame's index as text, unless it only counts the rows

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, index=self.index[rows])

    def load(self) -> NDArray[np.float32]:
        """Return the rows as float32, without a copy if they are the whole of a float32 matrix."""
        whole = np.array_equal(self.index, np.arange(len(self.matrix)))
        return np.ascontiguousarray(self.matrix if whole else self.matrix[self.index], dtype=np.float32)
