"""The one rule that brings gray values of more than 8 bits down to 8."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

DEPTHS = (8, 10, 12, 14, 16)
# The step between neighbouring grays of an 8-bit image that was widened, and the depth that it was widened to.
WIDENINGS = ((257.0, 16), (4095 / 255, 12), (16.0, 12))


def to_8_bits(values: NDArray[Any], black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, and clip what lies beyond them."""
    scaled = (values.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black or 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8)


def natural_range(values: NDArray[Any]) -> tuple[float, float]:
    """The values that stand for black and white, in a file that does not say.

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
    return 0, 2 ** _depth_in_use(values.astype(np.uint16, copy=False), high) - 1


def _depth_in_use(values: NDArray[np.uint16], brightest: float) -> int:
    smallest = next(depth for depth in DEPTHS if brightest < 2**depth)
    wider = [(step, depth) for step, depth in WIDENINGS if depth > smallest]
    if wider:
        present = np.zeros(2**16, dtype=bool)
        present[values] = True
        grays = np.flatnonzero(present)
        for step, depth in wider:
            if (np.abs(grays - np.round(grays / step) * step) < 1).all():
                return depth
    return smallest
