"""Converting pixel values of more than 8 bits to 8 bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

DEPTHS = (8, 10, 12, 14, 16)
# Black and white of an 8-bit image that was converted to 16 or 12 bits: scaled, shifted, or shifted and then inverted.
UPSCALED_RANGES = ((0, 65535), (0, 4095), (0, 4080), (15, 4095), (0, 65280), (255, 65535))


def to_8_bits(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, and clip the values beyond them."""
    scaled = (values.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def display_range(values: NDArray[Any], depth: int | None = None) -> tuple[float, float]:
    """Return the values to show as black and white. `depth` is the number of bits in use, if the file states it.

    This is the range of the bit depth, not the image's minimum and maximum, because stretching each image would
    change its brightness. Only values that fit no bit depth are stretched.
    """
    if depth is not None and depth > DEPTHS[-1]:
        return 0, 2**depth - 1
    fractional = False
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
        if not values.size or (values.min() >= 0 and values.max() <= 1):
            return 0, 1
        fractional = bool((values % 1).any())
    low, high = float(values.min()), float(values.max())
    if fractional or low < 0 or high >= 2 ** DEPTHS[-1]:
        return low, high
    present = np.zeros(2 ** DEPTHS[-1], dtype=bool)
    present[values.astype(np.uint16, copy=False)] = True
    grays = np.flatnonzero(present)
    for black, white in UPSCALED_RANGES:
        if depth in (None, white.bit_length()) and is_upscaled(grays, black, white):
            return black, white
    return 0, 2 ** (depth or next(bits for bits in DEPTHS if high < 2**bits)) - 1


def is_upscaled(grays: NDArray[Any], black: int, white: int, depth: int = 8) -> bool:
    """Return whether every gray is, up to rounding, one of `2**depth` evenly spaced values from `black` to `white`."""
    step = (white - black) / (2**depth - 1)
    nearest = black + np.round((grays - black) / step).clip(0, 2**depth - 1) * step
    return bool((np.abs(grays - nearest) < 1).all())


def depth_of(maximum: int) -> int | None:
    """Return n if `maximum` is the largest number of n bits, for n of 8 or more."""
    return maximum.bit_length() if maximum >= 255 and maximum & (maximum + 1) == 0 else None
