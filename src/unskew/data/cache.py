"""Decoding many images, either once into a memory-mapped cache file or as a stream of batches."""

import hashlib
import mmap
import os
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unskew import feedback, files
from unskew.data.decoding import NO_SUCH_FILE
from unskew.data.sources import ImageArray, ImageFiles, ImageSource
from unskew.errors import UnskewError, listing

FORMAT = 3  # increase this whenever a change makes any file decode to different pixels
CHECK_SIZE = 32
_BATCH_BYTES = 32 * 2**20
_RESIDENT_BYTES = 128 * 2**20
_MAX_THREADS = 16
_SAMPLE_SIZE = 64
_GRAY_TOLERANCE = 3  # JPEG compression leaves this much colour in a gray image


class Pixels:
    """Decoded images, N×size×size×3, memory-mapped from the cache. `digests` holds a hash of each image's pixels.

    A pickled copy holds no pixels. It opens the cache entry, or rebuilds it, when it is first indexed.
    """

    def __init__(self, images: ImageSource, size: int, entry: Path) -> None:
        self.images, self.size, self.key = images, size, entry.name
        self.digests: NDArray[np.bytes_] = np.fromfile(entry / "digests", dtype="S16")

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: ArrayLike) -> NDArray[np.uint8]:
        """Return a new n×size×size×3 array."""
        array = np.frombuffer(self._map, dtype=np.uint8).reshape(-1, self.size, self.size, 3)
        batch = array.take(np.asarray(rows, dtype=np.intp), axis=0)
        if array.nbytes > _RESIDENT_BYTES and hasattr(mmap, "MADV_DONTNEED"):
            self._map.madvise(mmap.MADV_DONTNEED)  # frees this process's memory; the system's page cache keeps the data
        return batch

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_map"}

    @cached_property
    def _map(self) -> mmap.mmap:
        entry = files.cache_folder("images") / self.key
        if not files.is_intact(entry):
            rebuilt = decode(self.images, self.size)
            if not np.array_equal(rebuilt.digests, self.digests):
                raise UnskewError("Some images have changed since this run started. Start it again, with --overwrite.")
            entry = entry.with_name(rebuilt.key)
        with (entry / "pixels").open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


@dataclass(frozen=True)
class ImageCheck:
    """A message for each unreadable image, in row order, and a digest per row, which is empty for those images."""

    problems: list[str]
    digests: NDArray[np.bytes_]


def decode(images: ImageSource, size: int) -> Pixels:
    """Decode every image, unless the cache has them. A single error names all the files that cannot be read."""
    if not len(images):
        raise UnskewError("There are no images to read.")
    return Pixels(images, size, files.cache_entry(_entry(images, size), lambda folder: _build(folder, images, size)))


def cached(images: ImageSource, size: int) -> Pixels | None:
    """Return the decoded images if the cache has them."""
    entry = _entry(images, size)
    return Pixels(images, size, entry) if files.is_intact(entry) else None


def stream(
    images: ImageSource, size: int, batch_size: int, skipped: dict[int, str] | None = None
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
    """Yield batches of row indices and their pixels, without caching them.

    If `skipped` is given, unreadable images are left out and recorded in it by row. Otherwise one error names them all.
    """
    problems = {} if skipped is None else skipped
    for rows, batch, failures in _batches(images, size, batch_size):
        problems |= failures
        readable = ~np.isin(rows, list(failures))
        if readable.any() and (skipped is not None or not problems):
            yield (rows[readable], batch[readable]) if failures else (rows, batch)
    if problems and (skipped is None or len(problems) == len(images)):
        raise UnskewError(describe_problems(list(problems.values()), len(images)))


def check_images(images: ImageSource) -> ImageCheck:
    """Read every image at a small size, and report the unreadable ones instead of raising an error."""
    problems: list[str] = []
    digests = np.zeros(len(images), dtype="S16")
    if isinstance(images, ImageFiles):
        images = replace(images, draft=False)  # or a JPEG and its lossless copy would get different digests
    _load_array(images)
    with feedback.track("Checking images", len(images)) as advance:
        for rows, batch, failures in _batches(images, CHECK_SIZE, _batch_size(CHECK_SIZE)):
            digests[rows] = _digests(batch)
            digests[list(failures)] = b""
            problems += failures.values()
            advance(len(rows))
    return ImageCheck(problems, digests)


def check_images_once(images: ImageSource) -> ImageCheck:
    """Like `check_images`, but cached. Only the images that failed are read again, since a new decoder may fix them."""
    entry = files.cache_folder("checks") / files.digest(FORMAT, images.fingerprint())
    files.cache_entry(entry, lambda folder: check_images(images).digests.tofile(folder / "digests"))
    digests = np.fromfile(entry / "digests", dtype="S16")
    failed = np.flatnonzero(digests == b"")
    if not len(failed):
        return ImageCheck([], digests)
    retried = check_images(images.take(failed))
    digests[failed] = retried.digests
    return ImageCheck(retried.problems, digests)


def describe_problems(problems: list[str], total: int) -> str:
    """Return one message for all the images that cannot be read."""
    if len(problems) < total:
        remedy = "Replace these files, or leave them out with --skip-unreadable."
    elif all(problem.endswith(NO_SUCH_FILE) for problem in problems):
        remedy = "Give --root the folder where the paths start."
    else:
        remedy = "Replace these files."
    named = listing(problems, most=20, separator="\n  ")
    return f"{len(problems):,} of {total:,} images cannot be read:\n  {named}\n{remedy}"


def typical_size(images: ImageSource) -> int:
    """Return the median length of the shorter side, over an evenly spaced sample of the images."""
    _load_array(images)
    sides = []
    with warnings.catch_warnings(action="ignore"):
        for row in sample_rows(len(images)).tolist():
            with suppress(UnskewError):  # `decode` will name every unreadable file at once
                sides.append(min(images.shape(row)))
    if not sides:
        raise UnskewError(describe_problems(check_images(images).problems, len(images)))
    return int(np.median(sides))


def is_gray(pixels: Pixels) -> bool:
    """Return whether nearly all images in an evenly spaced sample are grayscale."""
    gray = [(np.ptp(pixels[row], axis=-1) > _GRAY_TOLERANCE).mean() < 0.01 for row in sample_rows(len(pixels))]
    return bool(np.mean(gray) >= 0.9)


def sample_rows(count: int) -> NDArray[np.intp]:
    """Return a small, evenly spaced sample of the indices below `count`."""
    return np.linspace(0, count - 1, min(count, _SAMPLE_SIZE)).astype(np.intp)


def _entry(images: ImageSource, size: int) -> Path:
    return files.cache_folder("images") / files.digest(FORMAT, images.fingerprint(), size)


def _build(folder: Path, images: ImageSource, size: int) -> None:
    files.require_free_space(folder.parent, len(images) * size * size * 3, f"{len(images):,} images at {size} px")
    _load_array(images)
    with (
        (folder / "pixels").open("wb") as pixels,
        (folder / "digests").open("wb") as digests,
        feedback.track("Reading images", len(images)) as advance,
    ):
        for rows, batch in stream(images, size, _batch_size(size)):
            pixels.write(batch.data)
            digests.write(b"".join(_digests(batch)))
            advance(len(rows))


def _load_array(images: ImageSource) -> None:
    """Generate a benchmark's images in this thread, so that progress shows and an error is not blamed on one row."""
    if isinstance(images, ImageArray):
        images.load()


def _batches(
    images: ImageSource, size: int, batch_size: int
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8], dict[int, str]]]:
    """Yield row indices, their pixels, and an error message for each row that could not be read."""
    _load_array(images)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = 1 if isinstance(images, ImageArray) else min(cores, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(images), batch_size):
            rows = np.arange(start, min(start + batch_size, len(images)))
            batch = np.zeros((len(rows), size, size, 3), dtype=np.uint8)
            with warnings.catch_warnings(action="ignore"):  # decoders warn about metadata that we do not use
                futures = [pool.submit(_fill, batch[i::threads], images, rows[i::threads]) for i in range(threads)]
                failures = dict(sorted(failure for future in futures for failure in future.result()))
            yield rows, batch, failures


def _fill(batch: NDArray[np.uint8], images: ImageSource, rows: NDArray[np.intp]) -> list[tuple[int, str]]:
    failures = []
    for index, row in enumerate(rows.tolist()):
        try:
            batch[index] = images.read(row, batch.shape[1])
        except UnskewError as error:
            failures.append((row, str(error)))
    return failures


def _batch_size(size: int) -> int:
    return int(np.clip(_BATCH_BYTES // (size * size * 3), 1, 128))


def _digests(batch: NDArray[np.uint8]) -> list[bytes]:
    return [hashlib.sha256(image).digest()[:16] for image in batch]
