"""CIFAR-10 in which each class is correlated with one image corruption (*LA-SSL*, appendix B.1)."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.datasets.cifar10 import CLASSES, SIZE, Cifar10, open_cifar10, read_pixels
from unskew.datasets.corruptions import corrupt, corruptions
from unskew.datasets.frost import find_photographs, read_photograph
from unskew.datasets.published import benchmark_root
from unskew.datasets.synthetic import Variant, correlate, make_splits
from unskew.files import cache_entry, cache_folder, require_free_space

CORRUPTIONS = tuple(corruptions(photographs=[]))  # in the order of the classes that they go with
VALIDATION_SHARE = 0.1
BATCH = 500


def load(settings: DataSettings) -> Data:
    variant = Variant.of(settings)
    root = benchmark_root(settings)
    cifar = open_cifar10(root)
    photographs = find_photographs(root, cifar.files[0].parent)
    splits = make_splits(cifar.classes, cifar.train_rows, VALIDATION_SHARE, variant)
    kinds = correlate(cifar.classes, splits, len(CORRUPTIONS), variant)
    key = variant.key(cifar.files + photographs)
    pixels = partial(_cached_pixels, key, cifar, photographs, kinds, variant)
    attributes = {"corruption": np.take(CORRUPTIONS, kinds)}
    return variant.dataset(splits, np.take(CLASSES, cifar.classes), attributes, key, pixels)


def _cached_pixels(
    key: str, cifar: Cifar10, photographs: list[Path], kinds: NDArray[np.intp], variant: Variant
) -> NDArray[np.uint8]:
    def build(folder: Path) -> None:
        require_free_space(folder.parent, len(kinds) * SIZE * SIZE * 3, variant.name)
        np.save(folder / "pixels.npy", _make_pixels(cifar, photographs, kinds, variant))

    return np.load(cache_entry(cache_folder("benchmarks") / key, build) / "pixels.npy", mmap_mode="r")


def _make_pixels(
    cifar: Cifar10, photographs: list[Path], kinds: NDArray[np.intp], variant: Variant
) -> NDArray[np.uint8]:
    by_name = corruptions([read_photograph(path, SIZE) for path in photographs])
    # The test rows have separate random generators, so that their pixels are the same at every `aligned`.
    parts = dict(zip(("train", "test"), np.split(np.arange(len(kinds)), [cifar.train_rows]), strict=True))
    with feedback.track("Corrupting CIFAR-10", len(kinds)) as advance:
        pixels = read_pixels(cifar)
        for part, part_rows in parts.items():
            for kind, (name, corruption) in enumerate(by_name.items()):
                generator = variant.generator(f"{name} in {part}")
                rows = part_rows[kinds[part_rows] == kind]
                for start in range(0, len(rows), BATCH):
                    batch = rows[start : start + BATCH]
                    pixels[batch] = corrupt(pixels[batch], corruption, generator)
                    advance(len(batch))
    return pixels
