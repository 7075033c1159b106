"""Shared parts of the synthetic benchmarks: seeded splits and attributes, and paths for generated images."""

import hashlib
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unskew.data.dataset import SPLITS, Data
from unskew.data.settings import DataSettings
from unskew.datasets.published import assemble
from unskew.files import digest
from unskew.images.sources import ImageArray

GENERATED_PATH = re.compile(
    r"(?P<name>[\w-]+)/aligned-(?P<aligned>[01]\.0|0\.\d+|\d(?:\.\d+)?e-\d+)/seed-(?P<seed>\d+)/(?P<row>\d{5,9})"
)
# Part of the cache key. Increase it whenever a change alters the generated images.
VERSION = 1


@dataclass(frozen=True)
class Variant:
    """A synthetic benchmark with one value of `--aligned` and one seed."""

    name: str
    aligned: float
    seed: int

    @classmethod
    def of(cls, settings: DataSettings) -> Self:
        assert settings.aligned is not None, "open_data fills in the benchmark's default"
        return cls(settings.data, float(settings.aligned), settings.data_seed)

    def generator(self, purpose: str) -> np.random.Generator:
        """Return a separate generator per purpose, so that changing `aligned` keeps the splits and test rows."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def key(self, sources: Iterable[Path]) -> str:
        """Return a cache key for the images that this variant generates from these files."""
        return f"{self.name}-{digest(VERSION, self.aligned, self.seed, *map(_content_hash, sources))}"

    def dataset(
        self,
        splits: ArrayLike,
        labels: ArrayLike,
        attributes: Mapping[str, ArrayLike],
        key: str,
        load: Callable[[], NDArray[np.uint8]],
    ) -> Data:
        """Return the data set. Each row's path is enough to regenerate its image, and `GENERATED_PATH` parses it."""
        rows = np.arange(np.size(splits))
        paths = [f"{self.name}/aligned-{self.aligned!r}/seed-{self.seed}/{row:05d}" for row in rows]
        images = ImageArray(key, load, rows)
        return assemble(self.name, paths=paths, splits=splits, labels=labels, attributes=attributes, images=images)


def make_splits(classes: NDArray[np.intp], train_rows: int, share: float, variant: Variant) -> NDArray[np.str_]:
    """Return each row's split. A `share` of the first `train_rows` is validation, and all later rows are test."""
    codes = np.full(len(classes), SPLITS.index("test"))
    held = stratified_sample(classes[:train_rows], share, variant.generator("validation"))
    codes[:train_rows] = np.where(held, SPLITS.index("validation"), SPLITS.index("train"))
    return np.array(SPLITS)[codes]


def correlate(classes: NDArray[np.intp], splits: NDArray[np.str_], count: int, variant: Variant) -> NDArray[np.intp]:
    """Give each row one of `count` attribute values: uniformly in test, and mostly matching the class elsewhere."""
    values = classes.copy()
    for split in SPLITS:
        rows = np.flatnonzero(splits == split)
        generator = variant.generator(f"attribute in {split}")
        if split == "test":
            shifts = _shuffled_ranks(classes[rows], generator)
        else:
            shifts = generator.integers(1, count, len(rows)) * stratified_sample(
                classes[rows], 1 - variant.aligned, generator
            )
        values[rows] = (classes[rows] + shifts) % count
    return values


def stratified_sample(classes: NDArray[np.intp], share: float, generator: np.random.Generator) -> NDArray[np.bool_]:
    """Return a mask of round(share·n) random rows, stratified by class."""
    quantiles = (_shuffled_ranks(classes, generator) + 0.5) / np.bincount(classes)[classes]
    order = np.lexsort((generator.random(len(classes)), quantiles))
    picked = np.zeros(len(classes), dtype=bool)
    picked[order[: round(share * len(classes))]] = True
    return picked


def _shuffled_ranks(classes: NDArray[np.intp], generator: np.random.Generator) -> NDArray[np.intp]:
    """Number each class's rows from 0, in random order."""
    ranks = np.empty_like(classes)
    for value in np.unique(classes):
        rows = np.flatnonzero(classes == value)
        ranks[rows] = generator.permutation(len(rows))
    return ranks


def _content_hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
