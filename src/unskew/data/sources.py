"""Where a data set's pixels come from: files on disk, or an array that a benchmark makes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from unskew.data.decoding import image_shape, read_image, resize
from unskew.files import digest


class ImageSource(Protocol):
    """One image a row."""

    def __len__(self) -> int: ...

    def take(self, rows: NDArray[np.intp]) -> Self:
        """The source of these rows, in this order."""

    def fingerprint(self) -> str:
        """A name that changes whenever an image does."""

    def shape(self, row: int) -> tuple[int, int]:
        """The image's own height and width."""

    def read(self, row: int, size: int) -> NDArray[np.uint8]:
        """The image as size×size×3 RGB. Raises `UnskewError`, naming the file, if it cannot be read."""


@dataclass(frozen=True)
class ImageFiles:
    """Images on disk, by absolute path."""

    paths: NDArray[np.object_]


@dataclass(frozen=True)
class ImageArray:
    """Rows of an N×H×W×3 array. `load` is called only when pixels are needed, and `key` names all that shaped them."""

    key: str
    load: Callable[[], NDArray[np.uint8]]
    rows: NDArray[np.intp]
