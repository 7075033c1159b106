"""A few decoded images that stand in for a whole data set during checks and timings."""

import time

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unskew.data.cache import Pixels, sample_rows, stream
from unskew.data.sources import ImageArray, ImageSource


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
