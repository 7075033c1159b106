"""Decoding an image file to 8-bit RGB, and resizing it."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from unskew.data.deep import is_deep, raw_mode, read_deep
from unskew.data.dicom import DICOM_SUFFIXES, dicom_shape, is_dicom, read_dicom
from unskew.data.levels import ChooseRange, display_range
from unskew.data.metadata import strip_metadata
from unskew.errors import UnskewError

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
        if _reads_as_dicom(path):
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
        return (*_check_size(*dicom_shape(path)), "DICOM") if _reads_as_dicom(path) else _with_pillow(Path(path), read)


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


def _reads_as_dicom(path: str | Path) -> bool:
    return is_dicom(path) or Path(path).suffix.lower() in DICOM_SUFFIXES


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
