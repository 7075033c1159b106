"""Reading images of more than 8 bits per sample, which Pillow alone would clip, truncate or show as a negative."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import TiffImageFile

from unskew.data.levels import ChooseRange, depth_of, display_range, is_upscaled, to_8_bits
from unskew.data.metadata import TIFF_PIXEL_TAGS, png_chunks, with_tiff_tags

# Pillow keeps only the high byte of a 16-bit colour sample. Given the opposite byte order, it keeps the low byte.
_OPPOSITE_ORDER = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _PLANAR, _PREMULTIPLIED = 0, 1, 2, (1,)  # values of TIFF tags


def is_deep(image: ImageFile) -> bool:
    """Return whether an image that is open, but not yet loaded, has more than 8 bits per sample."""
    if isinstance(image, TiffImageFile):
        return max(image.tag_v2.get(Tag.BitsPerSample, (1,))) > 8
    return image.mode.startswith(("I", "F")) or (image.format == "PNG" and ";16" in raw_mode(image))


def read_deep(image: ImageFile, contents: Callable[[], bytes], choose_range: ChooseRange) -> Image.Image:
    """Convert an image that is not yet loaded to 8 bits, keeping its transparency. `contents` reads the file."""
    stated = image.tag_v2 if isinstance(image, TiffImageFile) else {}
    tags = {tag: stated[tag] for tag in TIFF_PIXEL_TAGS if tag in stated}
    is_scaled_ppm = image.format == "PPM" and image.tile[0].codec_name != "raw" and _decoder_args(image)[1] != 65535
    values = _planes(contents(), tags) if tags.get(Tag.PlanarConfiguration) == _PLANAR else _samples(image, contents)
    alpha = None
    if image.mode == "RGBA":
        values, alpha = values[..., :-1], values[..., -1]
    elif "transparency" in image.info:  # one value that stands for "transparent"
        alpha = (values != image.info["transparency"]).any(axis=-1) * 65535
    elif image.mode == "RGB":
        values = values[..., :3]

    # Pillow has already scaled a PGM file from its stated maximum to 16 bits.
    depth = 16 if is_scaled_ppm else _stated_depth(image, contents, tags, values)
    if image.format == "JPEG2000" and depth:
        values = values >> 16 - depth  # undo Pillow's shift to 16 bits
    black, white = display_range(values, depth) if depth else choose_range(values)
    levels = to_8_bits(values, black, white)
    if tags.get(Tag.PhotometricInterpretation) == _WHITE_IS_ZERO:
        levels = np.invert(levels)
    bands = list(np.moveaxis(levels, -1, 0))
    mode = "L" if len(bands) == 1 else image.mode.removesuffix("A")
    if alpha is not None:
        bands.append(to_8_bits(alpha, 0, white if alpha.max() == white else 65535))  # 12-bit files have 12-bit alpha
        mode += "a" if tags.get(Tag.ExtraSamples) == _PREMULTIPLIED else "A"
    return Image.merge(mode, [Image.fromarray(band) for band in bands])


def _decoder_args(image: ImageFile) -> tuple[Any, ...]:
    """Return the arguments of Pillow's decoder."""
    args = image.tile[0].args
    return args if isinstance(args, tuple) else (args,)


def raw_mode(image: ImageFile) -> str:
    """Return Pillow's name for how a PNG or TIFF file stores its samples, such as `RGB;16B`."""
    return _decoder_args(image)[0]


def _samples(image: ImageFile, contents: Callable[[], bytes]) -> NDArray[Any]:
    """Return the stored values, H×W×C."""
    if len(image.getbands()) == 1:
        return np.asarray(image)[..., None]
    data, mode = contents(), raw_mode(image).replace("RGBa", "RGBA")
    if mode == "LA;16B":
        return _decode_as(data, "RGBA").view(">u2")  # each pixel's four bytes, as stored
    return _decode_as(data, mode).astype(np.uint16) << 8 | _decode_as(data, mode[:-1] + _OPPOSITE_ORDER[mode[-1]])


def _decode_as(data: bytes, mode: str) -> NDArray[np.uint8]:
    with Image.open(io.BytesIO(data), formats=("PNG", "TIFF")) as image:
        image.tile = [
            tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode) for tile in image.tile
        ]
        return np.asarray(image)


def _planes(data: bytes, tags: dict[int, Any]) -> NDArray[Any]:
    """Read a TIFF that stores its channels one after another, by presenting each to Pillow as a gray image."""
    count, planes = tags.get(Tag.SamplesPerPixel, 1), []
    gray = {tag: value for tag, value in tags.items() if tag not in (Tag.ExtraSamples, Tag.PlanarConfiguration)}
    gray |= {tag: tags[tag][:1] for tag in (Tag.BitsPerSample, Tag.SampleFormat, Tag.MaxSampleValue) if tag in tags}
    gray |= {Tag.SamplesPerPixel: 1, Tag.PhotometricInterpretation: _BLACK_IS_ZERO}
    for plane in range(count):
        for tag in {Tag.StripOffsets, Tag.StripByteCounts, Tag.TileOffsets, Tag.TileByteCounts} & tags.keys():
            gray[tag] = tuple(np.split(np.array(tags[tag]), count)[plane])
        with Image.open(io.BytesIO(with_tiff_tags(data, gray)), formats=("TIFF",)) as image:
            planes.append(np.asarray(image))
    return np.dstack(planes)


def _stated_depth(
    image: ImageFile, contents: Callable[[], bytes], tags: dict[int, Any], values: NDArray[Any]
) -> int | None:
    """Return the number of bits in use, if the header says more than that the samples take up 16 bits."""
    if image.format == "JPEG2000":
        depth = (contents().partition(b"\xff\x4f\xff\x51")[2][38] & 0x7F) + 1  # the first component, in the SIZ segment
        return depth if depth < 16 else None
    if image.format == "PNG":
        chunks = png_chunks(contents())
        stated = next((chunk[8] for chunk in chunks if chunk[4:8] == b"sBIT" and 0 < chunk[8] <= 16), None)
        if stated is None:
            return None
        # The standard has such samples scaled or shifted to 16 bits, but some writers leave them as they are.
        grays = np.unique(values)
        conforms = any(is_upscaled(grays, 0, white, stated) for white in (65535, 65536 - 2 ** (16 - stated)))
        return 16 if conforms or grays[-1] >= 2**stated else stated
    stated = depth_of(int(np.max(tags.get(Tag.MaxSampleValue, 0)))) or max(tags.get(Tag.BitsPerSample, (16,)))
    return stated if stated < 16 and values.dtype.kind == "u" and values.max() < 2**stated else None
