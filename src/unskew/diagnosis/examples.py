"""Choosing example images that differ from each other."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from unskew.data.copies import similarity
from unskew.diagnosis.measurements import Box
from unskew.errors import UnskewError
from unskew.images.cache import CHECK_SIZE
from unskew.images.sources import ImageSource
from unskew.metrics.groups import Indices

MAX_SIZE = 256
MAX_CANDIDATES = 100
MAX_SIMILARITY = 0.8  # of two examples. It is below that of copies, because leaving out a lookalike costs nothing
OUTLINE = (255, 140, 0)


def units_first(rows: Indices, units: Indices) -> Indices:
    """Reorder rows so that every unit comes once before any comes twice, and otherwise keep their order."""
    repeat = pd.Series(rows).groupby(units[rows]).cumcount().to_numpy()
    return rows[np.argsort(repeat, kind="stable")]


def distinct_images(images: ImageSource, rows: Iterable[int], count: int) -> dict[int, Image.Image]:
    """Return the first `count` readable images of these rows, leaving out near-copies of earlier ones."""
    chosen: dict[int, Image.Image] = {}
    thumbnails = np.empty((0, CHECK_SIZE, CHECK_SIZE), dtype=np.uint8)
    for row in islice(rows, MAX_CANDIDATES):
        try:
            image = Image.fromarray(images.read(row, min(MAX_SIZE, *images.shape(row))))
        except UnskewError:  # the image files of a table with features need not exist
            continue
        thumbnail = np.asarray(image.convert("L").resize((CHECK_SIZE, CHECK_SIZE)))[None]
        is_identical = (thumbnails == thumbnail).all(axis=(1, 2))  # blank images have no detail to be similar in
        if not (is_identical | (similarity(thumbnails, thumbnail) > MAX_SIMILARITY)).any():
            chosen[row] = image
            thumbnails = np.concatenate([thumbnails, thumbnail])
        if len(chosen) == count:
            break
    return chosen


def outlined(image: Image.Image, box: Box) -> Image.Image:
    """Return the image at full size, with a line just outside the box."""
    image = image.resize((MAX_SIZE, MAX_SIZE), Image.Resampling.BICUBIC)
    left, top, right, bottom = (round(edge * MAX_SIZE) for edge in box)
    ImageDraw.Draw(image).rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=OUTLINE, width=2)
    return image
