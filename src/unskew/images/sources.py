"""Where a data set's pixels come from: files on disk, or an array in memory."""

import hashlib
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from unskew.files import digest
from unskew.images.decoding import image_shape, read_image, resize
from unskew.images.levels import ValueRange, range_within


class ImageSource(Protocol):
    """A sequence of images, one per row."""

    def __len__(self) -> int: ...

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return a source of these rows only, in this order."""

    def fingerprint(self) -> str:
        """Return a hash that changes whenever an image does."""

    def shape(self, row: int) -> tuple[int, int]:
        """Return the image's original height and width."""

    def read(self, row: int, size: int) -> NDArray[np.uint8]:
        """Return the image as size×size×3 RGB. Raise `UnskewError`, naming the file, if it cannot be read."""


@dataclass(frozen=True)
class ImageFiles:
    """Images on disk, by absolute path."""

    paths: NDArray[np.object_]
    value_range: ValueRange | None = None  # for images of over 8 bits that state no depth. None guesses it for each

    def __len__(self) -> int:
        return len(self.paths)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, paths=self.paths[rows])

    def fingerprint(self) -> str:
        state = hashlib.blake2b()
        for path in self.paths:
            state.update(repr((str(path), _size_and_times(path))).encode())
        return digest("files", state.digest(), *(self.value_range or ()))

    def shape(self, row: int) -> tuple[int, int]:
        return image_shape(self.paths[row])

    def read(self, row: int, size: int) -> NDArray[np.uint8]:
        return read_image(self.paths[row], size, partial(range_within, self.value_range))


@dataclass(frozen=True)
class ImageArray:
    """Rows of an N×H×W×3 array. `load` is called only when pixels are needed, and `key` identifies its result."""

    key: str
    load: Callable[[], NDArray[np.uint8]]
    rows: NDArray[np.intp]

    def __post_init__(self) -> None:
        if not isinstance(self.load, _CachedLoader):
            object.__setattr__(self, "load", _CachedLoader(self.load))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, rows=self.rows[rows])

    def fingerprint(self) -> str:
        return digest("array", self.key, self.rows.astype(np.int64).tobytes())

    def shape(self, row: int) -> tuple[int, int]:
        height, width = self.load().shape[1:3]
        return height, width

    def read(self, row: int, size: int) -> NDArray[np.uint8]:
        return resize(self.load()[self.rows[row]], size)


class _CachedLoader:
    """Caches the result of `load`. Unlike `functools.cache`, it makes a second thread wait for the first."""

    def __init__(self, load: Callable[[], NDArray[np.uint8]]) -> None:
        self._load = load
        self._lock = threading.Lock()
        self._array: NDArray[np.uint8] | None = None

    def __call__(self) -> NDArray[np.uint8]:
        with self._lock:
            if self._array is None:
                self._array = self._load()
            return self._array

    def __reduce__(self) -> tuple[type[Self], tuple[object]]:
        return type(self), (self._load,)  # a pickled copy holds no pixels


def _size_and_times(path: str) -> tuple[int, int, int] | None:
    # ctime is included because copying tools can restore mtime, but not ctime.
    try:
        status = os.stat(path)  # noqa: PTH116 (building a million Path objects takes seconds)
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
