"""Finding resized or re-compressed copies of an image in different splits, in N log N time."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from unskew.data.dataset import SPLITS
from unskew.data.properties import Measurements

_BLURS = (0.7, 1.4)  # in thumbnail pixels. Finer detail is lost in copies, and coarser detail is shared by all X-rays
_SOFTNESS = 3  # in gray levels. Stronger edges, such as a frame that all images share, count little more than this
_TOLERANCE = 0.06  # one minus the least correlation of copies. `benchmarks/duplicates.py` says how it was chosen
_ISOLATED_TOLERANCE = 0.45  # the same for a small image that is uncorrelated with all others
_SMALL, _SAMPLE = 128, 512  # in pixels, and in images
_FULL_COVERAGE = 0.75  # images with detail in a smaller share of their pixels must match more closely
_MIN_COVERAGE = 0.03
_TABLES, _BITS, _NEIGHBOURS = 48, 32, 2
_CHUNK = 4096
_BIT_COUNTS = np.unpackbits(np.arange(2**16, dtype=np.uint16).view(np.uint8)).reshape(-1, 16).sum(1, dtype=np.uint8)


@dataclass(frozen=True)
class CopyPair:
    """Two rows with nearly the same image. `row` is in the earlier of train, validation and test."""

    row: int
    other: int
    similarity: float


def near_duplicates(measurements: Measurements, splits: NDArray[np.str_]) -> list[CopyPair]:
    """Pair each image with its closest copy in each other split. Nearly blank images are never paired."""
    details, coverage = _details(measurements.thumbnails)
    rows = {split: np.flatnonzero((splits == split) & (coverage >= _MIN_COVERAGE)) for split in SPLITS}
    hashes = _hashes(details)
    tolerance = _tolerances(details, coverage, measurements.properties["image.size"].to_numpy() < _SMALL)
    found: dict[tuple[int, int], float] = {}
    for own, other in permutations([split for split in SPLITS if len(rows[split])], 2):
        matches = rows[other][_nearest(hashes[rows[own]], hashes[rows[other]])]
        for part in _chunks(len(matches)):
            first, second = (rows[own][part], matches[part])[:: 1 if SPLITS.index(own) < SPLITS.index(other) else -1]
            similarity = np.einsum("ij,ij->i", details[first].astype(np.float32), details[second].astype(np.float32))
            close = 1 - similarity <= np.maximum(tolerance[first], tolerance[second])
            pairs = zip(first[close].tolist(), second[close].tolist(), strict=True)
            found |= dict(zip(pairs, similarity[close].clip(max=1).tolist(), strict=True))
    return [CopyPair(row, copy, similarity) for (row, copy), similarity in sorted(found.items())]


def _details(thumbnails: NDArray[np.uint8]) -> tuple[NDArray[np.float16], NDArray[np.float64]]:
    """Return each image's band-pass detail as a unit vector, and the share of its pixels that have any detail."""
    details, coverage = np.empty((len(thumbnails), thumbnails[0].size), dtype=np.float16), np.empty(len(thumbnails))
    for part in _chunks(len(thumbnails)):
        fine, coarse = (gaussian_filter(thumbnails[part].astype(np.float32), (0, blur, blur)) for blur in _BLURS)
        band = (fine - coarse).reshape(len(fine), -1)
        coverage[part] = (np.abs(band) > 0.5).mean(axis=1)
        band /= np.abs(band) + _SOFTNESS
        details[part] = band / np.linalg.norm(band, axis=1, keepdims=True).clip(min=1e-6)
    return details, coverage


def _tolerances(
    details: NDArray[np.float16], coverage: NDArray[np.float64], small: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return how far a copy of each image may be.

    Resizing and compression change a small image more, so it gets a wider tolerance if it is unlike a sample of others.
    """
    sample = details[np.random.default_rng(0).permutation(len(details))[:_SAMPLE]].astype(np.float32)
    rank = min(3, len(sample) - 1)  # the nearest ones may be the image itself and its copies
    distances = (1 - details[part].astype(np.float32) @ sample.T for part in _chunks(len(details)))
    isolation = np.concatenate([np.partition(part, rank)[:, rank] for part in distances]).clip(max=1)
    share = np.minimum(coverage / _FULL_COVERAGE, 1)
    return np.maximum(_TOLERANCE * share**2, _ISOLATED_TOLERANCE * share * isolation**2 * small)


def _hashes(details: NDArray[np.float16]) -> NDArray[np.uint32]:
    """Return one code per image and table. Each bit says on which side of a random hyperplane the image lies."""
    planes = np.random.default_rng(0).standard_normal((details.shape[1], _TABLES * _BITS), dtype=np.float32)
    centre = details.mean(axis=0, dtype=np.float32)
    bits = [np.packbits((details[part] - centre) @ planes > 0, axis=1) for part in _chunks(len(details))]
    return np.concatenate(bits).view(np.uint32)


def _nearest(queries: NDArray[np.uint32], references: NDArray[np.uint32]) -> NDArray[np.intp]:
    """Return the reference with the fewest differing bits, among each query's neighbours in every sorted table."""
    best, fewest = np.zeros(len(queries), dtype=np.intp), np.full(len(queries), _TABLES * _BITS + 1)
    for table in range(_TABLES):
        order = references[:, table].argsort(kind="stable")
        positions = np.searchsorted(references[order, table], queries[:, table])
        for offset in range(-_NEIGHBOURS, _NEIGHBOURS):
            neighbours = order.take(positions + offset, mode="clip")
            differing = _BIT_COUNTS[(queries ^ references[neighbours]).view(np.uint16)].sum(axis=1, dtype=np.intp)
            best, fewest = np.where(differing < fewest, neighbours, best), np.minimum(differing, fewest)
    return best


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]
