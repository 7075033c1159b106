"""Copies, and the clusters of rows that must stay in one split because they share a unit or are copies.

Copies are identical, resized or re-compressed images, and repeated features.
"""

import hashlib
import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback, files
from unskew.data.cells import map_distinct
from unskew.images.cache import ImageCheck

Ids = NDArray[np.intp]
NO_COPY = -1

_FORMAT = 1  # increase this whenever a change makes the search find other copies
_BLANK_CONTRAST = 2  # the largest difference of gray levels within a blank image
_BLURS = (0.7, 1.4)  # in thumbnail pixels. Finer detail is lost in copies, and coarser detail is shared by all X-rays
_SOFTNESS = 3  # in gray levels. Stronger edges, such as a frame that all images share, count little more than this
_TOLERANCE = 0.06  # one minus the least correlation of copies. `benchmarks/duplicates.py` says how it was chosen
_ISOLATED_TOLERANCE = 0.45  # the same for a small image that is uncorrelated with all others
_LOOKALIKE_RATIO = 0.2  # a copy is at most this fraction as far away as the images that merely look alike
_SMALL, _SAMPLE = 128, 512  # in pixels, and in images
_FULL_COVERAGE = 0.75  # images with detail in a smaller share of their pixels must match more closely
_MIN_COVERAGE = 0.03
_TABLES, _BITS, _NEIGHBOURS = 48, 32, 2
_HASH_ERROR = 0.04  # of the share of differing bits, which is over three standard errors
_CHUNK = 4096
_CHANCE = 0.001  # a feature row that has an equal by chance more often than this is no copy
_UNSEEN = 0.01  # the count that is assumed for a feature value which no other row has


@dataclass(frozen=True)
class Copies:
    """Two ids per row, equal for identical inputs and for nearly identical ones. `NO_COPY` matches no other row."""

    identical: Ids
    similar: Ids

    @classmethod
    def none(cls, count: int) -> Self:
        return cls(np.full(count, NO_COPY), np.full(count, NO_COPY))

    def take(self, rows: Ids) -> Self:
        return type(self)(self.identical[rows], self.similar[rows])


def image_copies(check: ImageCheck) -> Copies:
    """Find the copies among images, in N log N time and whatever their order. A blank image is nobody's copy."""
    is_blank = np.ptp(check.thumbnails, axis=(1, 2)) <= _BLANK_CONTRAST  # which an unreadable image is too
    rows, copies = np.flatnonzero(~is_blank), Copies.none(len(is_blank))
    if len(rows):
        _, first, image = np.unique(check.digests[rows], return_index=True, return_inverse=True)
        sides = np.full(len(first), np.inf)
        np.minimum.at(sides, image, check.sides[rows])
        copies.identical[rows] = image
        copies.similar[rows] = _similar_ids(check.thumbnails[rows[first]], sides < _SMALL)[image]
    return copies


def image_copies_once(check: ImageCheck) -> Copies:
    """Like `image_copies`, but cached."""

    def save(folder: Path) -> None:
        copies = image_copies(check)
        np.save(folder / "ids.npy", [copies.identical, copies.similar])

    entry = files.cache_folder("copies") / files.digest(_FORMAT, check.digests.tobytes(), check.sides.tobytes())
    return Copies(*np.load(files.cache_entry(entry, save) / "ids.npy"))


def feature_copies(features: NDArray[Any]) -> Copies:
    """Find the rows of an N×D matrix that are repeated, except rows of zeros and rows that may be equal by chance."""
    digests = np.array([hashlib.sha256(row + 0).digest() for row in features], dtype="S16")  # + 0 turns -0.0 into 0.0
    _, first, distinct, counts = np.unique(digests, return_index=True, return_inverse=True, return_counts=True)
    repeated = np.flatnonzero(counts > 1)
    repeated = repeated[features[first[repeated]].any(axis=1) & ~is_too_common(counts[repeated], counts.sum())]
    # The number of rows that would equal a repeated row if the columns were independent, after each further column.
    expected = np.full(len(repeated), float(len(features)))
    for column in features.T:
        if (expected < _CHANCE).all():
            break
        _, value, frequency = np.unique(column[first], return_inverse=True, return_counts=True)
        expected *= (frequency[value[repeated]] - 1 + _UNSEEN) / (len(first) - 1 + _UNSEEN)
    copies = Copies.none(len(features))
    is_copy = np.isin(distinct, repeated[expected < _CHANCE])
    copies.identical[is_copy] = distinct[is_copy]
    return copies


def is_too_common(rows: Ids, total: int, sources: Ids | None = None) -> NDArray[np.bool_]:
    """Return which sets of rows are too large to be copies: a tenth of all rows, from over 20 `sources` or rows."""
    return (rows > total / 10) & ((rows if sources is None else sources) > 20)


def similarity(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the correlation of the detail in each pair of thumbnails."""
    return _dot(_details(first)[0], _details(second)[0]).clip(max=1)


def connected(count: int, first: Ids, second: Ids) -> Ids:
    """Return an id for each of `count` nodes, which is equal for the nodes that the pairs connect."""
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    return csgraph.connected_components(graph, directed=False)[1].astype(np.intp)


def _similar_ids(thumbnails: NDArray[np.uint8], small: NDArray[np.bool_]) -> Ids:
    """Return an id per image that is equal for copies. Nearly blank images are never paired."""
    details, coverage = _details(thumbnails)
    tolerance = _tolerances(details, coverage, small)
    rows = np.flatnonzero(coverage >= _MIN_COVERAGE)
    first, second = _candidates(details, tolerance, rows)
    close = np.zeros(len(first), dtype=bool)
    for part in _chunks(len(first)):
        distance = 1 - _dot(details[first[part]], details[second[part]])
        close[part] = distance <= np.maximum(tolerance[first[part]], tolerance[second[part]])
    return connected(len(thumbnails), first[close], second[close])


def _details(thumbnails: NDArray[np.uint8]) -> tuple[NDArray[np.float16], NDArray[np.float64]]:
    """Return each image's band-pass detail as a unit vector, and the share of its pixels that have any detail."""
    from scipy.ndimage import gaussian_filter1d

    count, size, _ = thumbnails.shape
    fine, coarse = (gaussian_filter1d(np.eye(size, dtype=np.float32), blur, axis=0) for blur in _BLURS)
    details, coverage = np.empty((count, size * size), dtype=np.float16), np.empty(count)
    for part in _chunks(count):
        gray = thumbnails[part].astype(np.float32)
        band = (fine @ gray @ fine.T - coarse @ gray @ coarse.T).reshape(len(gray), -1)
        coverage[part] = (np.abs(band) > 0.5).mean(axis=1)
        band /= np.abs(band) + _SOFTNESS
        details[part] = band / np.linalg.norm(band, axis=1, keepdims=True).clip(min=1e-6)
    return details, coverage


def _tolerances(
    details: NDArray[np.float16], coverage: NDArray[np.float64], small: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Return how far a copy of each image may be.

    Resizing and compression change a small image more, so it gets a wider tolerance if it is unlike a sample of others.
    An image that resembles a tenth of the sample gets a narrower one.
    """
    sample = details[np.random.default_rng(0).permutation(len(details))[:_SAMPLE]].astype(np.float32)
    ranks = np.minimum([10, max(10, len(sample) // 10)], len(sample) - 1)  # the nearest ones may be its copies
    distances = (1 - details[part].astype(np.float32) @ sample.T for part in _chunks(len(details)))
    isolation, lookalikes = np.concatenate([np.sort(part)[:, ranks] for part in distances]).clip(max=1).T
    weight = np.minimum(coverage / _FULL_COVERAGE, 1) ** 2
    usual = np.minimum(_TOLERANCE * weight, _LOOKALIKE_RATIO * lookalikes)
    return np.maximum(usual, _ISOLATED_TOLERANCE * weight * isolation**2 * small)


def _candidates(details: NDArray[np.float16], tolerance: NDArray[np.float64], rows: Ids) -> tuple[Ids, Ids]:
    """Return the pairs of `rows` that are neighbours in a table of hashes, and that may be within the tolerance."""
    hashes, lengths = _hashes(details)
    words, pairs = hashes.view(np.uint64), []
    for table in hashes.T:
        order = rows[table[rows].argsort(kind="stable")]
        ordered = words[order]
        for offset in range(1, _NEIGHBOURS + 1):
            first, second = order[:-offset], order[offset:]
            differing = np.bitwise_count(ordered[:-offset] ^ ordered[offset:]).sum(axis=1) / (_TABLES * _BITS)
            angle = np.pi * (differing - _HASH_ERROR).clip(min=0)
            # The law of cosines. For unit vectors, half of the squared distance is one minus the correlation.
            squared = lengths[first] ** 2 + lengths[second] ** 2 - 2 * lengths[first] * lengths[second] * np.cos(angle)
            near = squared / 2 <= np.maximum(tolerance[first], tolerance[second])
            pairs.append(np.minimum(first, second)[near] * len(details) + np.maximum(first, second)[near])
    return np.divmod(np.unique(np.concatenate(pairs)), len(details))


def _hashes(details: NDArray[np.float16]) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
    """Return one code per image and table, and each image's distance from the mean image.

    Each bit says on which side of a random hyperplane through the mean the image lies.
    """
    planes = np.random.default_rng(0).standard_normal((details.shape[1], _TABLES * _BITS), dtype=np.float32)
    centre = details.mean(axis=0, dtype=np.float32)
    hashes, lengths = np.empty((len(details), _TABLES), dtype=np.uint32), np.empty(len(details))
    for part in _chunks(len(details)):
        centred = details[part] - centre
        hashes[part] = np.packbits(centred @ planes > 0, axis=1).view(">u4")
        lengths[part] = np.linalg.norm(centred, axis=1)
    return hashes, lengths


def _dot(first: NDArray[np.float16], second: NDArray[np.float16]) -> NDArray[np.float32]:
    return np.einsum("ij,ij->i", first.astype(np.float32), second.astype(np.float32))


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, count, _CHUNK)]


def cluster_ids(units: Ids, paths: pd.Series, copies: Copies) -> Ids:
    """Merge the units that share a path or a copy, unless that would leave too little to split."""
    clusters = _merged(units, _path_ids(paths))
    clusters = _merged_within_limits(clusters, copies.identical, largest_share=1)
    return _merged_within_limits(clusters, copies.similar, largest_share=0.5)


def copy_ids(paths: pd.Series, copies: Copies) -> Ids:
    """Return an id per row that is equal for rows with the same path or input, whatever their units."""
    identical = _merged(_merged(np.arange(len(paths)), _path_ids(paths)), copies.identical)
    return _merged_within_limits(identical, copies.similar, largest_share=0.5)


def _path_ids(paths: pd.Series) -> Ids:
    return np.where(paths == "", NO_COPY, pd.factorize(map_distinct(paths, posixpath.normpath))[0])


def _merged(clusters: Ids, ids: Ids) -> Ids:
    """Merge the clusters that share an id. The result is numbered from 0, in the order of the clusters."""
    owners = clusters[ids != NO_COPY]
    _, first, same = np.unique(ids[ids != NO_COPY], return_index=True, return_inverse=True)
    components = connected(int(clusters.max(initial=0)) + 1, owners, owners[first[same]])
    return pd.factorize(components)[0][clusters]


def _merged_within_limits(clusters: Ids, ids: Ids, largest_share: float) -> Ids:
    """Like `_merged`, but ignore the ids that would make a giant cluster, as those of a placeholder image do."""
    merged = _merged(clusters, ids)
    rows = np.bincount(merged)
    sources = np.bincount(merged[np.unique(clusters, return_index=True)[1]])
    is_giant = is_too_common(rows, len(ids), sources) | ((sources > 1) & (rows > largest_share * len(ids)))
    if not is_giant.any():
        return merged
    feedback.warn(
        "So many rows or units share the same or nearly the same input that they cannot be kept in one split. That "
        "is harmless for a placeholder or for images that merely look alike. If they are copies, results will look "
        "better than they are: remove them."
    )
    return _merged(clusters, np.where(is_giant[merged], NO_COPY, ids))
