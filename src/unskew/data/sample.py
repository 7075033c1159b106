"""A few decoded images that stand in for a whole data set, where only checks and timings are wanted."""

import time

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unskew.data.cache import Pixels, stream
from unskew.data.sources import ImageArray, ImageSource

SAMPLE_ROWS = 64


class SampledPixels(Pixels):
    """As long as `images`, but its rows repeat an evenly spaced sample of them. Nothing is cached."""

    def __init__(self, images: ImageSource, size: int) -> None:
        self.images, self.size = images, size
        self.sample_size = min(len(images), SAMPLE_ROWS)
        sample = images.take(np.linspace(0, len(images) - 1, self.sample_size).astype(np.intp))
        if isinstance(sample, ImageArray):
            sample.load()  # all at once, so it is no cost of each image
        started = time.perf_counter()
        self._array = np.concatenate([batch for _, batch in stream(sample, size, SAMPLE_ROWS)])
        self.seconds_an_image = (time.perf_counter() - started) / self.sample_size

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: ArrayLike) -> NDArray[np.uint8]:
        return self._array.take(np.asarray(rows, dtype=np.intp), axis=0, mode="wrap")
