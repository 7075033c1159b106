"""Choosing example images that differ from each other."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from unskew.data.sources import ImageSource
from unskew.errors import UnskewError
from unskew.explanations.measurements import Box
from unskew.metrics.groups import Indices

MAX_SIZE = 256
MAX_CANDIDATES = 100
MAX_CORRELATION = 0.985  # between the thumbnails of two examples. Resized and recompressed copies exceed it
OUTLINE = (255, 140, 0)


def units_first(rows: Indices, units: Indices) -> Indices:
    """Reorder rows so that every unit comes once before any comes twice, and otherwise keep their order."""
    order = np.argsort(units[rows], kind="stable")
    repeat = np.empty(len(rows), dtype=np.intp)
    repeat[order] = np.arange(len(rows)) - np.searchsorted(units[rows][order], units[rows][order])
    return rows[np.argsort(repeat, kind="stable")]


def distinct_images(images: ImageSource, rows: Iterable[int], count: int) -> dict[int, Image.Image]:
    """Return the first `count` readable images of these rows, leaving out near-copies of earlier ones."""
    chosen: dict[int, Image.Image] = {}
    thumbnails: list[NDArray[np.float64]] = []
    for row in islice(rows, MAX_CANDIDATES):
        try:
            image = Image.fromarray(images.read(row, min(MAX_SIZE, *images.shape(row))))
        except UnskewError:  # the image files of a table with features need not exist
            continue
        thumbnail = np.asarray(image.resize((24, 24), Image.Resampling.BOX), dtype=float).reshape(-1, 3)
        if not any(_is_copy(thumbnail, earlier) for earlier in thumbnails):
            chosen[row] = image
            thumbnails.append(thumbnail)
        if len(chosen) == count:
            break
    return chosen


def outlined(image: Image.Image, box: Box) -> Image.Image:
    """Return the image at full size, with a line just outside the box."""
    image = image.resize((MAX_SIZE, MAX_SIZE), Image.Resampling.BICUBIC)
    left, top, right, bottom = (round(edge * MAX_SIZE) for edge in box)
    ImageDraw.Draw(image).rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=OUTLINE, width=2)
    return image


def _is_copy(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    if np.abs(first - second).max() <= 2:
        return True
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    return bool(np.sum(first * second) > MAX_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second))
