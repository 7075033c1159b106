"""Decoding many images: once into a file that batches are drawn from, or as a stream."""

import hashlib
import mmap
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unskew import feedback, files
from unskew.data.decoding import NO_SUCH_FILE
from unskew.data.sources import ImageArray, ImageSource
from unskew.errors import UnskewError, listing

FORMAT = 2  # raise it whenever a file would decode to other pixels than before
CHECK_SIZE = 32
_BATCH_BYTES = 32 * 2**20
_RESIDENT_BYTES = 128 * 2**20
_MOST_THREADS = 16
_SAMPLE = 64
_GRAY_TOLERANCE = 3  # JPEG leaves this much colour in a gray image


class Pixels:
    """Decoded images, N×size×size×3, mapped from the cache. `digests` has a hash of each one's pixels."""

    def __init__(self, entry: Path, size: int) -> None:
        self.key = entry.name
        self.size = size
        self.digests: NDArray[np.bytes_] = np.fromfile(entry / "digests", dtype="S16")
        with (entry / "pixels").open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._array = np.frombuffer(self._map, dtype=np.uint8).reshape(-1, size, size, 3)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, rows: ArrayLike) -> NDArray[np.uint8]:
        """A fresh n×size×size×3 array."""
        batch = self._array.take(np.asarray(rows, dtype=np.intp), axis=0)
        if self._array.nbytes > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)  # the pages stay in the system's cache, but leave this process
        return batch


@dataclass(frozen=True)
class ImageCheck:
    """A sentence for each image that cannot be read, and a digest a row, which is empty for those images."""

    problems: list[str]
    digests: NDArray[np.bytes_]


def decode(images: ImageSource, size: int) -> Pixels:
    """Decode every image, unless the cache has them. One error names all the files that cannot be read."""
    if not len(images):
        raise UnskewError("There are no images to read.")
    return Pixels(files.build_once(_entry(images, size), lambda scratch: _build(scratch, images, size)), size)


def cached(images: ImageSource, size: int) -> Pixels | None:
    """The decoded images, if the cache has them."""
    entry = _entry(images, size)
    return Pixels(entry, size) if entry.exists() else None


def stream(images: ImageSource, size: int, batch_size: int) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
    """Yield rows and their pixels, caching nothing. After a bad file, go on only to name the other bad ones too."""
    problems: list[str] = []
    for rows, batch, failures in _batches(images, size, batch_size):
        problems += failures.values()
        if not problems:
            yield rows, batch
    if problems:
        raise UnskewError(describe_problems(problems, len(images)))


def check_images(images: ImageSource) -> ImageCheck:
    """Read every image at a small size, and raise for none."""
    problems: list[str] = []
    digests = np.zeros(len(images), dtype="S16")
    _prepare(images)
    with feedback.track("Checking images", len(images)) as advance:
        for rows, batch, failures in _batches(images, CHECK_SIZE, _batch_size(CHECK_SIZE)):
            digests[rows] = _digests(batch)
            digests[list(failures)] = b""
            problems += failures.values()
            advance(len(rows))
    return ImageCheck(problems, digests)


def describe_problems(problems: list[str], total: int) -> str:
    """One message for all the images that cannot be read."""
    if len(problems) == total and all(problem.endswith(NO_SUCH_FILE) for problem in problems):
        remedy = "Give --root the folder where the paths start."
    else:
        remedy = "Replace these files, or leave them out of the data."
    named = listing(problems, most=20, separator="\n  ")
    return f"{len(problems):,} of {total:,} images cannot be read:\n  {named}\n{remedy}"


def typical_size(images: ImageSource) -> int:
    """The median shorter side, over an evenly spaced sample."""
    _prepare(images)
    sides = []
    with warnings.catch_warnings(action="ignore"):
        for row in _spread(len(images)):
            with suppress(UnskewError):  # `decode` names every bad file at once
                sides.append(min(images.shape(row)))
    if not sides:
        raise UnskewError(describe_problems(check_images(images).problems, len(images)))
    return int(np.median(sides))


def is_gray(pixels: Pixels) -> bool:
    """Whether nearly all of an evenly spaced sample has no colour."""
    gray = [(np.ptp(pixels[row], axis=-1) > _GRAY_TOLERANCE).mean() < 0.01 for row in _spread(len(pixels))]
    return bool(np.mean(gray) >= 0.9)


def _entry(images: ImageSource, size: int) -> Path:
    return files.cache_folder("images") / files.digest(FORMAT, images.fingerprint(), size)


def _build(entry: Path, images: ImageSource, size: int) -> None:
    files.require_free_space(entry.parent, len(images) * size * size * 3, f"{len(images):,} images at {size} px")
    _prepare(images)
    entry.mkdir()
    problems: list[str] = []
    with (
        (entry / "pixels").open("wb") as pixels,
        (entry / "digests").open("wb") as digests,
        feedback.track("Reading images", len(images)) as advance,
    ):
        for rows, batch, failures in _batches(images, size, _batch_size(size)):
            problems += failures.values()
            if not problems:
                pixels.write(batch.data)
                digests.write(b"".join(_digests(batch)))
            advance(len(rows))
    if problems:
        raise UnskewError(describe_problems(problems, len(images)))


def _prepare(images: ImageSource) -> None:
    """Make a benchmark's images in this thread, so that its progress shows and its error is not taken for a row's."""
    if isinstance(images, ImageArray):
        images.load()


def _batches(
    images: ImageSource, size: int, batch_size: int
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8], dict[int, str]]]:
    """Yield rows, their pixels, and what is wrong with each row that has none."""
    _prepare(images)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = 1 if isinstance(images, ImageArray) else min(cores, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(images), batch_size):
            rows = np.arange(start, min(start + batch_size, len(images)))
            batch = np.zeros((len(rows), size, size, 3), dtype=np.uint8)
            with warnings.catch_warnings(action="ignore"):  # decoders remark on metadata that we do not use
                shares = [pool.submit(_fill, batch[i::threads], images, rows[i::threads]) for i in range(threads)]
                failures = dict(sorted(failure for share in shares for failure in share.result()))
            yield rows, batch, failures


def _fill(batch: NDArray[np.uint8], images: ImageSource, rows: NDArray[np.intp]) -> list[tuple[int, str]]:
    failures = []
    for place, row in enumerate(rows.tolist()):
        try:
            batch[place] = images.read(row, batch.shape[1])
        except UnskewError as error:
            failures.append((row, str(error)))
    return failures


def _batch_size(size: int) -> int:
    return int(np.clip(_BATCH_BYTES // (size * size * 3), 1, 128))


def _digests(batch: NDArray[np.uint8]) -> list[bytes]:
    return [hashlib.sha256(image).digest()[:16] for image in batch]


def _spread(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _SAMPLE)).astype(int).tolist()
