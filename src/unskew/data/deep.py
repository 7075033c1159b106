"""PNG and TIFF of more than 8 bits a sample, which Pillow alone would clip, cut short or show as a negative."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from unskew.data.levels import natural_range, to_8_bits

_WHITE_IS_ZERO = 0
# Pillow keeps the high byte of a 16-bit colour sample. Told the other byte order, it keeps the low one.
_LOW_BYTES = {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in (("B", "L"), ("L", "B"), ("N", "B" if np.little_endian else "L"))
}
_GRAY_AND_ALPHA = "LA;16B"


def is_deep(image: ImageFile) -> bool:
    """Whether a file that was opened, and not yet loaded, has more than 8 bits a sample."""
    return image.mode.startswith(("I", "F")) or _layout(image) in (*_LOW_BYTES, _GRAY_AND_ALPHA)


def read_deep(image: ImageFile, reopen: Callable[[], AbstractContextManager[ImageFile]]) -> Image.Image:
    """The upright image in 8 bits."""
    layout = _layout(image)
    if layout == _GRAY_AND_ALPHA:
        samples = _upright(image, "RGBA")  # each pixel's four bytes as they lie in the file
        values = samples[..., 0].astype(np.uint16) << 8 | samples[..., 1]
    elif layout in _LOW_BYTES:
        high = _upright(image)[..., :3]
        with reopen() as again:
            values = high.astype(np.uint16) << 8 | _upright(again, _LOW_BYTES[layout])[..., :3]
    else:
        values = _upright(image)
    levels = to_8_bits(values, *natural_range(values))
    negative = image.format == "TIFF" and image.getexif().get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    return Image.fromarray(np.invert(levels) if negative else levels)


def _layout(image: ImageFile) -> str | None:
    """How the samples lie in the file: Pillow's raw mode."""
    if image.format not in ("PNG", "TIFF"):
        return None
    arguments: Any = image.tile[0].args
    return arguments if isinstance(arguments, str) else arguments[0]


def _upright(image: ImageFile, layout: str | None = None) -> NDArray[Any]:
    if layout is not None:
        image.tile = [
            tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
            for tile in image.tile
        ]
    ImageOps.exif_transpose(image, in_place=True)
    return np.asarray(image)
