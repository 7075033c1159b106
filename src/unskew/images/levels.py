"""Converting pixel values of more than 8 bits to 8 bits."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

ValueRange = tuple[float, float]  # the values that are shown as black and as white
ChooseRange = Callable[[NDArray[Any]], ValueRange]  # given the values of an image that states no depth

DEPTHS = (8, 10, 12, 14, 16)
# Black and white of an 8-bit image that was converted to 16 or 12 bits: scaled, shifted, or shifted and then inverted.
UPSCALED_RANGES = ((0, 65535), (0, 4095), (0, 4080), (15, 4095), (0, 65280), (255, 65535))
_MIN_GRAYS = 5  # fewer values can lie on the steps of such a range by chance


def to_8_bits(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, and clip the values beyond them."""
    scaled = (values.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def display_range(values: NDArray[Any], depth: int | None = None) -> ValueRange:
    """Return the values to show as black and white. `depth` is the number of bits in use, if the file states it.

    This is the range of the bit depth, not the image's minimum and maximum, because stretching each image would
    change its brightness. Only values that fit no bit depth are stretched.
    """
    if depth is not None and depth > DEPTHS[-1]:
        return 0, 2**depth - 1
    return _evident_range(values, depth, min_grays=0) or _enclosing_range(values, depth)


def needed_range(values: NDArray[Any]) -> ValueRange | None:
    """Return the range that a data set needs for an image of no stated depth, or None if its values show their own."""
    return None if _evident_range(values, None, _MIN_GRAYS) else _enclosing_range(values, None)


def range_within(common: ValueRange | None, values: NDArray[Any]) -> ValueRange:
    """Return the data set's `common` range for an image of no stated depth, widened if it would clip the image."""
    if common is None or (needed := needed_range(values)) is None:
        return display_range(values)
    finite = values[np.isfinite(values)]
    return min(common[0], float(finite.min())), common[1] if finite.max() <= common[1] else needed[1]


def _evident_range(values: NDArray[Any], depth: int | None, min_grays: int) -> ValueRange | None:
    """Return the range of floats within 0 to 1, or of an 8-bit image that was converted to more bits."""
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
        if not values.size or (values.min() >= 0 and values.max() <= 1):
            return 0, 1
    if not _fits_a_depth(values):
        return None
    present = np.zeros(2 ** DEPTHS[-1], dtype=bool)
    present[values.astype(np.uint16, copy=False)] = True
    grays = np.flatnonzero(present)
    for black, white in UPSCALED_RANGES:
        if depth in (None, white.bit_length()) and len(grays) >= min_grays and is_upscaled(grays, black, white):
            return black, white
    return None


def _enclosing_range(values: NDArray[Any], depth: int | None) -> ValueRange:
    """Return the range of `depth` or of the fewest bits that hold the values, or else their minimum and maximum."""
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    low, high = float(values.min()), float(values.max())
    if not _fits_a_depth(values):
        return low, high
    return 0, 2 ** (depth or next(bits for bits in DEPTHS if high < 2**bits)) - 1


def _fits_a_depth(values: NDArray[Any]) -> bool:
    is_fractional = values.dtype.kind == "f" and (values % 1).any()
    return not is_fractional and float(values.min()) >= 0 and float(values.max()) < 2 ** DEPTHS[-1]


def is_upscaled(grays: NDArray[Any], black: int, white: int, depth: int = 8) -> bool:
    """Return whether every gray is, up to rounding, one of `2**depth` evenly spaced values from `black` to `white`."""
    step = (white - black) / (2**depth - 1)
    nearest = black + np.round((grays - black) / step).clip(0, 2**depth - 1) * step
    return bool((np.abs(grays - nearest) < 1).all())


def depth_of(maximum: int) -> int | None:
    """Return n if `maximum` is the largest number of n bits, for n of 8 or more."""
    return maximum.bit_length() if maximum >= 255 and maximum & (maximum + 1) == 0 else None
