"""From an image file to 8-bit RGB, and the one rule for resizing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from unskew.data.deep import is_deep, read_deep
from unskew.data.dicom import DICOM_SUFFIXES, dicom_shape, is_dicom, read_dicom
from unskew.errors import UnskewError

IMAGE_SUFFIXES = DICOM_SUFFIXES | frozenset(
    {".avif", ".bmp", ".gif", ".jfif", ".jp2", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)
MAX_PIXELS = 80_000_000
NO_SUCH_FILE = "there is no such file"
_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 10**6} million pixels; shrink it or cut it into tiles"
# Left to itself Pillow tries every format that it knows, and hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "JPEG2000", "AVIF")


def read_image(path: str | Path, size: int) -> NDArray[np.uint8]:
    """The image as size×size×3 RGB. Raises `UnskewError`, naming the file, if it cannot be read."""
    with _naming(path):
        if _reads_as_dicom(path):
            _check_size(*dicom_shape(path))
            return resize(read_dicom(path), size)
        with _open(path) as image:
            _check_size(image.height, image.width)
            if is_deep(image):
                return _squeeze(read_deep(image, lambda: _open(path)), size)
            if min(image.size) >= 4 * size:
                image.draft(None, (2 * size, 2 * size))
            ImageOps.exif_transpose(image, in_place=True)
            return _squeeze(_gray_or_rgb(image), size)


def image_shape(path: str | Path) -> tuple[int, int]:
    """The height and width of the upright image."""
    with _naming(path):
        if _reads_as_dicom(path):
            return _check_size(*dicom_shape(path))
        with _open(path) as image:
            height, width = _check_size(image.height, image.width)
            # Pillow itself turns a TIFF's size.
            on_its_side = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (width, height) if on_its_side else (height, width)


def resize(array: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    """Squeeze a whole H×W or H×W×3 image to size×size×3, bilinearly. Nothing is cropped."""
    return array if array.shape == (size, size, 3) else _squeeze(Image.fromarray(array), size)


def _squeeze(image: Image.Image, size: int) -> NDArray[np.uint8]:
    # Gray turns to RGB afterwards: the same pixels, for a third of the work.
    return np.array(image.resize((size, size), Image.Resampling.BILINEAR).convert("RGB"))


def _gray_or_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("L", "RGB"):
        return image
    return (image.convert("RGBA") if image.mode == "P" else image).convert("RGB")


def _reads_as_dicom(path: str | Path) -> bool:
    return is_dicom(path) or Path(path).suffix.lower() in DICOM_SUFFIXES


@contextmanager
def _open(path: str | Path) -> Iterator[ImageFile]:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    # Given a name, Pillow maps the file into memory, which scrambles an uncompressed TIFF that lies on its side.
    with Path(path).open("rb") as file, Image.open(file, formats=formats) as image:
        yield image


def _check_size(height: int, width: int) -> tuple[int, int]:
    if height * width > MAX_PIXELS:
        raise UnskewError(f"it is {width:,}×{height:,}, {_TOO_LARGE}")
    return height, width


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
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
    except Exception as error:  # decoders meet a damaged file with errors of every type
        raise UnskewError(f"{path}: it cannot be decoded ({' '.join(str(error).split())})") from error
