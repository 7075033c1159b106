"""The one rule that brings gray values of more than 8 bits down to 8."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

DEPTHS = (8, 10, 12, 14, 16)
# Black and white of an 8-bit image that was widened to 16 or 12 bits: scaled, shifted, or shifted and then inverted.
WIDENINGS = ((0, 65535), (0, 4095), (0, 4080), (15, 4095), (0, 65280), (255, 65535))


def to_8_bits(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, and clip what lies beyond them."""
    scaled = (values.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def natural_range(values: NDArray[Any], depth: int | None = None) -> tuple[float, float]:
    """The values that stand for black and white. `depth` is the number of bits in use, where the file states it.

    The range of the bit depth in use, not the image's own extremes: stretching each image would change its
    brightness, and make it differ from its 8-bit copy. Only values that belong to no depth are stretched.
    """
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
    for black, white in WIDENINGS:
        if depth in (None, white.bit_length()) and _is_widened(grays, black, white):
            return black, white
    return 0, 2 ** (depth or next(bits for bits in DEPTHS if high < 2**bits)) - 1


def _is_widened(grays: NDArray[np.intp], black: int, white: int) -> bool:
    """Whether every gray is one of 256 evenly spaced from `black` to `white`, rounded either way."""
    step = (white - black) / 255
    nearest = black + np.round((grays - black) / step).clip(0, 255) * step
    return bool((np.abs(grays - nearest) < 1).all())
