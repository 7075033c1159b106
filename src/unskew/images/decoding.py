"""Decoding an image file to 8-bit RGB, and resizing it.

Pillow alone would clip, truncate or invert images of more than 8 bits per sample, and fails on some metadata. Such a
file is rewritten in memory without it.
"""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.TiffImagePlugin import ImageFileDirectory_v2, TiffImageFile

from unskew.errors import UnskewError
from unskew.images.dicom import DICOM_SUFFIXES, dicom_shape, is_dicom, read_dicom
from unskew.images.levels import ChooseRange, depth_of, display_range, is_upscaled, to_8_bits

T = TypeVar("T")

IMAGE_SUFFIXES = DICOM_SUFFIXES | frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
MAX_PIXELS = 80_000_000
MAX_SIDE = 1_000_000  # Pillow's resizing needs memory in proportion to the longer side
NO_SUCH_FILE = "there is no such file"
_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 10**6} million pixels; shrink it or cut it into tiles"
# By default Pillow tries every format that it knows, and runs external programs for some of them.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")
_MAX_STRIPPED_BYTES = 2**30
# By EXIF orientation. ImageOps.exif_transpose is not used because it also rewrites the EXIF block, which can fail.
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow keeps only the high byte of a 16-bit colour sample. Given the opposite byte order, it keeps the low byte.
_OPPOSITE_ORDER = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _PLANAR, _PREMULTIPLIED = 0, 1, 2, (1,)  # values of TIFF tags

_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"sBIT", b"IDAT", b"IEND")
# The TIFF tags that give the size, depth, orientation, compression and position of the samples.
TIFF_PIXEL_TAGS = {*range(256, 260), 262, 266, 273, 274, 277, 278, 279, 281, 284, 292, 293, 317, 320}
TIFF_PIXEL_TAGS |= {*range(322, 326), 338, 339, 347, 530}


def read_image(path: str | Path, size: int, choose_range: ChooseRange = display_range) -> NDArray[np.uint8]:
    """Return the image as size×size×3 RGB. Raise `UnskewError`, naming the file, if it cannot be read."""
    return read_with_shape(path, size, choose_range, draft=True)[0]


def read_with_shape(
    path: str | Path, size: int, choose_range: ChooseRange, *, draft: bool
) -> tuple[NDArray[np.uint8], tuple[int, int]]:
    """Also return the height and width before resizing. With `draft`, a large JPEG decodes faster and smaller."""

    def read(image: ImageFile, contents: Callable[[], bytes]) -> Image.Image:
        if draft and min(image.size) >= 4 * size:
            image.draft(None, (2 * size, 2 * size))
        pixels = read_deep(image, contents, choose_range) if is_deep(image) else _load(image)
        orientation = _orientation(image)
        return pixels.transpose(_TRANSPOSES[orientation]) if orientation else pixels

    with _errors_naming(path):
        if is_dicom(path):
            _check_size(*dicom_shape(path))
            image = Image.fromarray(read_dicom(path, choose_range))
        else:
            image = _with_pillow(Path(path), read)
        return _to_square_rgb(image, size), (image.height, image.width)


def image_shape(path: str | Path) -> tuple[int, int]:
    """Return the height and width of the upright image."""
    return image_header(path)[:2]


def image_header(path: str | Path) -> tuple[int, int, str]:
    """Return the height and width of the upright image, and the format of the file's contents."""

    def read(image: ImageFile, _: object) -> tuple[int, int, str]:
        height, width = image.size if _orientation(image) >= 5 else image.size[::-1]
        return height, width, "JPEG" if image.format == "MPO" else str(image.format)

    with _errors_naming(path):
        return (*_check_size(*dicom_shape(path)), "DICOM") if is_dicom(path) else _with_pillow(Path(path), read)


def resize(array: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """Resize a whole H×W, H×W×3 or H×W×4 image to size×size×3, bilinearly and without cropping."""
    return array if array.shape == (size, size, 3) else _to_square_rgb(Image.fromarray(array), size)


def _to_square_rgb(image: Image.Image, size: int) -> NDArray[np.uint8]:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    # A gray image is resized before it becomes RGB, which gives the same pixels for a third of the work.
    return np.array(image.resize((size, size), Image.Resampling.BILINEAR).convert("RGB"))


def _load(image: ImageFile) -> Image.Image:
    if image.format == "PNG" and image.mode in ("1", "L") and "transparency" in image.info:
        # Pillow scales samples of 1, 2 or 4 bits to 8 bits, but not the value that stands for "transparent".
        top = {"1": 1, "L;2": 3, "L;4": 15}.get(raw_mode(image), 255)
        image.info["transparency"] = (image.info["transparency"] & top) * 255 // top
    image.load()
    return image


def _orientation(image: ImageFile) -> int:
    """Return the EXIF orientation that still has to be applied, or 0. Pillow itself rotates a TIFF."""
    with suppress(Exception):  # a damaged EXIF block raises errors of many types
        if image.format != "TIFF" and (orientation := image.getexif().get(ExifTags.Base.Orientation)) in _TRANSPOSES:
            return int(orientation)
    return 0


def _with_pillow(path: Path, read: Callable[[ImageFile, Callable[[], bytes]], T]) -> T:
    """Call `read` with the open image and a function that returns its bytes. If that fails, retry without metadata."""
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    try:
        # Given a path, Pillow would memory-map the file, which scrambles an uncompressed TIFF that is rotated.
        with path.open("rb") as file:
            image = Image.open(file, formats=formats)
            _check_size(image.height, image.width)
            return read(image, cache(path.read_bytes))
    except (UnskewError, MemoryError):
        raise
    except Exception:
        with suppress(Exception):  # the first error is the one to report
            if path.stat().st_size <= _MAX_STRIPPED_BYTES:
                data, exif = strip_metadata(path.read_bytes())
                image = Image.open(io.BytesIO(data), formats=formats)
                _check_size(image.height, image.width)
                image.info |= {"exif": exif} if exif else {}
                return read(image, lambda: data)
        raise


def _check_size(height: int, width: int) -> tuple[int, int]:
    if height * width > MAX_PIXELS:
        raise UnskewError(f"it is {width:,}×{height:,}, {_TOO_LARGE}")
    if max(height, width) > MAX_SIDE:
        raise UnskewError(
            f"it is {width:,}×{height:,}, and the limit for a side is {MAX_SIDE:,} pixels; cut it into tiles"
        )
    return height, width


@contextmanager
def _errors_naming(path: str | Path) -> Iterator[None]:
    """Turn any decoding error into an `UnskewError` that names the file."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UnskewError(f"{path}: {NO_SUCH_FILE}") from error
    except IsADirectoryError as error:
        raise UnskewError(f"{path}: it is a folder") from error
    except UnidentifiedImageError as error:
        raise UnskewError(f"{path}: it is damaged, or not an image in a format that unskew reads") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnskewError(f"{path}: it has {_TOO_LARGE}") from error
    except UnskewError as error:
        raise UnskewError(f"{path}: {error}") from error
    except MemoryError:
        raise
    except Exception as error:  # decoders raise errors of every type for a damaged file
        raise UnskewError(f"{path}: it cannot be decoded ({' '.join(str(error).split())})") from error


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


def strip_metadata(data: bytes) -> tuple[bytes, bytes]:
    """Return the file without its metadata and, separately, its EXIF block, which may hold the orientation."""
    if data.startswith(b"\x89PNG"):
        chunks = png_chunks(data)
        exif = next((chunk[8:-4] for chunk in chunks if chunk[4:8] == b"eXIf"), b"")
        return data[:8] + b"".join(chunk for chunk in chunks if chunk[4:8] in _PNG_PIXEL_CHUNKS), exif
    if data.startswith(b"\xff\xd8"):
        return _strip_jpeg(data)
    if data.startswith((b"II", b"MM")):
        return with_tiff_tags(data, _tiff_tags(data)), b""
    # AVIF: the decoder ignores an item of an unknown type, and the orientation is stored outside EXIF.
    return data.replace(b"Exif", b"none", 1) if data[4:8] == b"ftyp" else data, b""


def png_chunks(data: bytes) -> list[bytes]:
    """Split a PNG file into chunks, each with its length, type, body and checksum."""
    chunks, start = [], 8
    while start < len(data):
        end = start + 12 + int.from_bytes(data[start : start + 4])
        chunks.append(data[start:end])
        start = len(data) if chunks[-1][4:8] == b"IEND" else end
    return chunks


def _tiff_tags(data: bytes) -> dict[int, Any]:
    """Return the tags that are needed to decode the first image of a TIFF file."""
    file, tags = io.BytesIO(data), ImageFileDirectory_v2(data[:16] if data[2] == 43 else data[:8])  # 43 is BigTIFF
    file.seek(tags.next)
    tags.load(file)
    return {tag: tags[tag] for tag in TIFF_PIXEL_TAGS if tag in tags}


def with_tiff_tags(data: bytes, tags: dict[int, Any]) -> bytes:
    """Return a TIFF file that has the same samples, described by `tags` alone."""
    order, file, entries = "<" if data.startswith(b"II") else ">", bytearray(data), b""
    for tag, value in sorted(tags.items()):
        values = value if isinstance(value, tuple | bytes) else (value,)
        kind, code = (7, "B") if isinstance(value, bytes) else (4, "I")
        packed = struct.pack(f"{order}{len(values)}{code}", *map(int, values))
        inline = packed if len(packed) <= 4 else struct.pack(f"{order}I", len(file))
        entries += struct.pack(f"{order}HHI4s", tag, kind, len(values), inline)
        file += packed
    file[2:8] = struct.pack(f"{order}HI", 42, len(file))
    return bytes(file + struct.pack(f"{order}H", len(tags)) + entries + bytes(4))


def _strip_jpeg(data: bytes) -> tuple[bytes, bytes]:
    kept, exif, start = data[:2], b"", 2
    while data[start] == 0xFF and (marker := data[start + 1]) != 0xDA:  # 0xDA starts the compressed pixels
        segment = data[start : start + 2 + int.from_bytes(data[start + 2 : start + 4])]
        if segment[4:10] == b"Exif\0\0":
            exif = exif or segment[4:]
        elif not 0xE0 <= marker <= 0xEF or (marker == 0xEE and len(segment) >= 16):  # 0xEE names the colour space
            kept += segment
        start += len(segment)
    return kept + data[start:], exif
