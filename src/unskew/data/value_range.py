"""Choosing one black and white for all images of a data set that have more than 8 bits and state no depth."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.cache import check_images_once
from unskew.data.levels import ValueRange
from unskew.data.sources import ImageFiles, ImageSource

Images = TypeVar("Images", bound=ImageSource)


def common_range(images: ImageSource, deciding: NDArray[np.bool_] | None = None) -> ValueRange | None:
    """Return the range that holds every image that needs one, or None if no image does.

    Only the `deciding` rows count, unless none of them needs a range.
    """
    if not isinstance(images, ImageFiles):
        return None
    ranges = check_images_once(images).ranges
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
    return replace(images, value_range=value_range) if isinstance(images, ImageFiles) else images
