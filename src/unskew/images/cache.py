"""Decoding many images, either once into a memory-mapped cache file or as a stream of batches."""

import hashlib
import mmap
import os
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from unskew import feedback, files
from unskew.errors import UnskewError, listing
from unskew.images.decoding import NO_SUCH_FILE, read_with_shape
from unskew.images.items import Items
from unskew.images.levels import ValueRange, display_range, needed_range
from unskew.images.sources import ImageArray, ImageFiles, ImageSource

FORMAT = 3  # increase this whenever a change makes any file decode to different pixels
CHECK_SIZE = 32
_BATCH_BYTES = 32 * 2**20
_RESIDENT_BYTES = 128 * 2**20
_MAX_THREADS = 16
_SAMPLE_SIZE = 64
_GRAY_TOLERANCE = 3  # JPEG compression leaves this much colour in a gray image
_CHECKED = ("digests", "thumbnails", "sides", "ranges")  # the arrays of an `ImageCheck`

Read = Callable[[int, int], NDArray[np.uint8]]  # returns a row's pixels at a size

Images = TypeVar("Images", bound=ImageSource)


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
    """What reading every image once has shown. The arrays have one entry per row."""

    problems: list[str]  # a message for each unreadable image, in row order
    digests: NDArray[np.bytes_]  # of the pixels at `CHECK_SIZE`, and empty for an unreadable image
    thumbnails: NDArray[np.uint8]  # gray, at `CHECK_SIZE`
    sides: NDArray[np.float64]  # of a square with the original's area
    ranges: NDArray[np.float64]  # the black and white that an image of no stated depth needs, and NaN for others

    @classmethod
    def empty(cls, count: int) -> Self:
        thumbnails = np.zeros((count, CHECK_SIZE, CHECK_SIZE), dtype=np.uint8)
        return cls([], np.zeros(count, dtype="S16"), thumbnails, np.zeros(count), np.full((count, 2), np.nan))


def decode(images: ImageSource, size: int) -> Pixels:
    """Decode every image, unless the cache has them. A single error names all the files that cannot be read."""
    if not len(images):
        raise UnskewError("There are no images to read.")
    if isinstance(images, Items):
        return StreamedPixels(images, size)
    return Pixels(images, size, files.cache_entry(_entry(images, size), lambda folder: _build(folder, images, size)))


def cached(images: ImageSource, size: int) -> Pixels | None:
    """Return the decoded images if the cache has them."""
    if isinstance(images, Items):
        return None
    entry = _entry(images, size)
    return Pixels(images, size, entry) if files.is_intact(entry) else None


def stream(
    images: ImageSource, size: int, batch_size: int, skipped: dict[int, str] | None = None
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
    """Yield batches of row indices and their pixels, without caching them.

    If `skipped` is given, unreadable images are left out and recorded in it by row. Otherwise one error names them all.
    """
    problems = {} if skipped is None else skipped
    for rows, batch, failures in _batches(images, size, batch_size, images.read):
        problems |= failures
        readable = ~np.isin(rows, list(failures))
        if readable.any() and (skipped is not None or not problems):
            yield (rows[readable], batch[readable]) if failures else (rows, batch)
    if problems and (skipped is None or len(problems) == len(images)):
        raise UnskewError(describe_problems(list(problems.values()), len(images)))


def check_images(images: ImageSource) -> ImageCheck:
    """Read every image at a small size, and report the unreadable ones instead of raising an error."""
    check = ImageCheck.empty(len(images))
    _load_array(images)
    with feedback.track("Checking images", len(images)) as advance:
        read = partial(_read_and_record, images, check)
        for rows, batch, failures in _batches(images, CHECK_SIZE, _batch_size(CHECK_SIZE), read):
            check.digests[rows] = _digests(batch)
            check.digests[list(failures)] = b""
            gray = Image.fromarray(batch.reshape(-1, CHECK_SIZE, 3)).convert("L")
            check.thumbnails[rows] = np.asarray(gray).reshape(batch.shape[:3])
            check.problems.extend(failures.values())
            advance(len(rows))
    return check


def check_images_once(images: ImageSource) -> ImageCheck:
    """Like `check_images`, but cached. Only the images that failed are read again, since a new decoder may fix them."""

    def save(folder: Path) -> None:
        check = check_images(images)
        for name in _CHECKED:
            np.save(folder / f"{name}.npy", getattr(check, name))

    if isinstance(images, Items):
        return check_images(images)
    if isinstance(images, ImageFiles):
        images = replace(images, value_range=None)  # the check is what finds the range
    entry = files.cache_entry(files.cache_folder("checks") / files.digest(FORMAT, _CHECKED, images.fingerprint()), save)
    arrays = {name: np.load(entry / f"{name}.npy") for name in _CHECKED}
    failed = np.flatnonzero(arrays["digests"] == b"")
    if not len(failed):
        return ImageCheck([], **arrays)
    retried = check_images(images.take(failed))
    for name, array in arrays.items():
        array[failed] = getattr(retried, name)
    return ImageCheck(retried.problems, **arrays)


def _read_and_record(images: ImageSource, check: ImageCheck, row: int, size: int) -> NDArray[np.uint8]:
    """Read an image, and record its side and its range in `check`."""

    def choose_range(values: NDArray[Any]) -> ValueRange:
        check.ranges[row] = needed_range(values) or np.nan
        return display_range(values)

    if isinstance(images, ImageFiles):  # with `draft`, a JPEG and its lossless copy would get different digests
        pixels, (height, width) = read_with_shape(images.paths[row], size, choose_range, draft=False)
    else:
        pixels, (height, width) = images.read(row, size), images.shape(row)
    check.sides[row] = (height * width) ** 0.5
    return pixels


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
    images: ImageSource, size: int, batch_size: int, read: Read
) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8], dict[int, str]]]:
    """Yield row indices, their pixels, and an error message for each row that could not be read."""
    _load_array(images)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, _MAX_THREADS) if isinstance(images, ImageFiles) else 1
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(images), batch_size):
            rows = np.arange(start, min(start + batch_size, len(images)))
            batch = np.zeros((len(rows), size, size, 3), dtype=np.uint8)
            with warnings.catch_warnings(action="ignore"):  # decoders warn about metadata that we do not use
                futures = [pool.submit(_fill, batch[i::threads], read, rows[i::threads]) for i in range(threads)]
                failures = dict(sorted(failure for future in futures for failure in future.result()))
            yield rows, batch, failures


def _fill(batch: NDArray[np.uint8], read: Read, rows: NDArray[np.intp]) -> list[tuple[int, str]]:
    failures = []
    for index, row in enumerate(rows.tolist()):
        try:
            batch[index] = read(row, batch.shape[1])
        except UnskewError as error:
            failures.append((row, str(error)))
    return failures


def _batch_size(size: int) -> int:
    return int(np.clip(_BATCH_BYTES // (size * size * 3), 1, 128))


def _digests(batch: NDArray[np.uint8]) -> list[bytes]:
    return [hashlib.sha256(image).digest()[:16] for image in batch]


class StreamedPixels(Pixels):
    """Reads its images whenever it is indexed, and writes nothing to disk."""

    def __init__(self, images: ImageSource, size: int) -> None:
        self.images, self.size = images, size

    def __getitem__(self, rows: ArrayLike) -> NDArray[np.uint8]:
        images = self.images.take(np.ravel(rows).astype(np.intp))
        batches = [batch for _, batch in stream(images, self.size, _batch_size(self.size))]
        return np.concatenate(batches).reshape(*np.shape(rows), self.size, self.size, 3)

    @cached_property
    def digests(self) -> NDArray[np.bytes_]:  # type: ignore[override]
        batches = stream(self.images, self.size, _batch_size(self.size))
        return np.array([digest for _, batch in batches for digest in _digests(batch)], dtype="S16")


class SampledPixels(Pixels):
    """Has the length of `images`, but its rows repeat an evenly spaced sample of them. Nothing is cached."""

    def __init__(self, images: ImageSource, size: int) -> None:
        self.images, self.size = images, size
        sample = images.take(sample_rows(len(images)))
        self.sample_size = len(sample)
        if isinstance(sample, ImageArray):
            sample.load()  # a one-off cost, which is kept out of the time per image
        started = time.perf_counter()
        self._sample = np.concatenate([batch for _, batch in stream(sample, size, len(sample))])
        self.seconds_an_image = (time.perf_counter() - started) / len(sample)

    def __getitem__(self, rows: ArrayLike) -> NDArray[np.uint8]:
        return self._sample.take(np.asarray(rows, dtype=np.intp), axis=0, mode="wrap")


def common_range(images: ImageSource, deciding: NDArray[np.bool_] | None = None) -> ValueRange | None:
    """Return the range that holds every image that needs one, or None if no image does.

    Only the `deciding` rows count, unless none of them needs a range.
    """
    if not isinstance(images, ImageFiles | Items):
        return None
    ranges = images.needed_ranges() if isinstance(images, Items) else check_images_once(images).ranges
    counted = ~np.isnan(ranges[:, 0])
    if not counted.any():
        return None
    if deciding is not None and (counted & deciding).any():
        counted &= deciding
    blacks, whites = ranges[counted].T
    black, white = float(blacks.min()), float(whites.max())
    feedback.note(f"Images of over 8 bits that state no depth are read with {black:g} as black and {white:g} as white.")
    if dark := int((whites - black <= (white - black) / 16).sum()):
        feedback.warn(
            f"{dark:,} of {len(whites):,} images that state no depth use a sixteenth or less of the data set's range, "
            f"{black:g} to {white:g}, and look nearly black. If they have fewer bits than the others, convert all "
            "images to one depth."
        )
    return black, white


def with_range(images: Images, value_range: ValueRange | None) -> Images:
    """Return images that are read with this range. With None, each image's range is guessed from its own values."""
    return replace(images, value_range=value_range) if isinstance(images, ImageFiles | Items) else images
