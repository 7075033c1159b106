"""Reading DICOM files as a viewer shows them: rescaled, windowed, and inverted where the file says so."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unskew.errors import UnskewError, import_extra
from unskew.images.levels import ChooseRange, ValueRange, depth_of, display_range, to_8_bits

if TYPE_CHECKING:
    from pydicom import Dataset

DICOM_SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})
CT_RANGE = (-1024, 1024)  # Hounsfield units, from air to dense bone


def is_dicom(path: str | Path) -> bool:
    """Return whether a path has a DICOM suffix or, since scanners often give none, is a file with the signature."""
    path = Path(path)
    with suppress(OSError, ValueError):  # decoding the file reports these
        if path.is_file() and path.suffix.lower() not in DICOM_SUFFIXES:
            with path.open("rb") as file:
                return file.read(132)[128:] == b"DICM"
    return path.suffix.lower() in DICOM_SUFFIXES


def dicom_shape(path: str | Path) -> tuple[int, int]:
    """Return the height and width, reading only the header."""
    header = _open(path, stop_before_pixels=True)
    if not header.get("Rows") or not header.get("Columns"):
        raise UnskewError("it is not a DICOM file with an image in it")
    frames = int(_number(header, "NumberOfFrames") or 1)
    if frames > 1:
        raise UnskewError(f"it holds {frames:,} frames; save each frame that you need as a file of its own")
    return int(header.Rows), int(header.Columns)


def read_dicom(path: str | Path, choose_range: ChooseRange) -> NDArray[np.uint8]:
    """Return the image as H×W gray, H×W×3 RGB or H×W×4 RGBA."""
    file = _open(path)
    from pydicom.pixels.processing import apply_color_lut

    stored = _stored_values(file)
    if file.PhotometricInterpretation == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2**file.BitsStored).astype(stored.dtype), file)
        return to_8_bits(apply_color_lut(stored, file), *display_range(palette))
    if stored.ndim == 3:
        return to_8_bits(stored, *_stored_range(stored, file, choose_range))
    _copy_functional_groups(file)
    gray = _gray(stored, file, choose_range)
    # X-ray files state both of these, and mean one inversion (PS3.3, section C.8.11.3).
    inverted = file.PhotometricInterpretation == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE"
    return np.invert(gray) if inverted else gray


def _open(path: str | Path, *, stop_before_pixels: bool = False) -> Dataset:
    pydicom = import_extra("pydicom", extra="dicom", needed_for="Reading DICOM")
    return pydicom.dcmread(path, stop_before_pixels=stop_before_pixels, force=True)


def _stored_values(file: Dataset) -> NDArray[Any]:
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.uid import ImplicitVRLittleEndian, JPEGExtended12Bit

    syntax = file.file_meta.TransferSyntaxUID = file.file_meta.get("TransferSyntaxUID") or ImplicitVRLittleEndian
    # pydicom fails on elements that are present but empty, so give them their defaults or remove them.
    defaults = {"NumberOfFrames": 1, "SamplesPerPixel": 1, "PlanarConfiguration": 0, "PixelRepresentation": 0}
    for keyword, default in (defaults | {"BitsStored": file.get("BitsAllocated")}).items():
        setattr(file, keyword, int(_number(file, keyword) or default))
    for keyword in ("ExtendedOffsetTable", "ExtendedOffsetTableLengths", "FloatPixelData", "DoubleFloatPixelData"):
        if keyword in file and not file.get(keyword):
            delattr(file, keyword)
    decoder = get_decoder(syntax)
    try:
        return file.pixel_array
    except RuntimeError as error:  # no decoder is installed, or every installed one failed
        # Each reads like "pylibjpeg - requires pylibjpeg>=2.0 and pylibjpeg-libjpeg>=2.1".
        options = [" ".join(re.findall(r"([\w-]+)>=", missing)) for missing in decoder.missing_dependencies]
        if syntax == JPEGExtended12Bit:  # pydicom lists GDCM for this, and then refuses to use it for 12 bits
            options = [option for option in options if option != "gdcm"]
        if not options:
            raise
        commands = ", or: ".join(f"pip install {option.replace('gdcm', 'python-gdcm')}" for option in options)
        reason = "the installed decoders fail on it" if decoder.is_available else "no decoder for that is installed"
        raise UnskewError(f'it is compressed as "{syntax.name}", and {reason}; run: {commands}') from error


def _copy_functional_groups(file: Dataset) -> None:
    """Copy an enhanced file's rescale and window to the top level. A frame's own values replace the shared ones."""
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for macro in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for element in _first_item(_first_item(file, groups), macro):
                if not element.is_empty:
                    file.add(element)


def _gray(stored: NDArray[Any], file: Dataset, choose_range: ChooseRange) -> NDArray[np.uint8]:
    slope, intercept = _number(file, "RescaleSlope") or 1.0, _number(file, "RescaleIntercept") or 0.0
    rescaled = _apply_table(stored, file, "ModalityLUTSequence")
    values = rescaled[0] if rescaled else stored.astype(np.float32) * slope + intercept
    with suppress(ValueError):  # a window that is not a number counts as no window
        centre, width = _number(file, "WindowCenter"), _number(file, "WindowWidth")
        if centre is not None and width is not None and width > 0:
            return _window(values, centre, width, file.get("VOILUTFunction"))
    if windowed := _apply_table(values, file, "VOILUTSequence"):
        return to_8_bits(*windowed)
    if file.get("Modality") == "CT":
        return to_8_bits(values, *CT_RANGE)
    if rescaled:
        return to_8_bits(*rescaled)
    return to_8_bits(values, *sorted(end * slope + intercept for end in _stored_range(stored, file, choose_range)))


def _apply_table(values: NDArray[Any], file: Dataset, keyword: str) -> tuple[NDArray[Any], float, float] | None:
    """Return the values mapped by a lookup table, with the table's black and white, or None if there is no table.

    pydicom's own functions compute the index in the type of the entries or of the pixels, where it can overflow.
    """
    table = _first_item(file, keyword)
    if not table.get("LUTDescriptor") or not table.get("LUTData"):
        return None
    (count, first, depth), data = table.LUTDescriptor, table.LUTData
    count = count % 2**16 or 2**16
    if isinstance(data, bytes):
        word = "<u2" if file.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        data = np.frombuffer(data, dtype="u1" if len(data) < 2 * count and depth <= 8 else word)
    entries = np.ravel(data)[:count]
    if first >= 2**15 and (_number(file, "RescaleIntercept") or 0) < 0:  # a negative number, read as unsigned
        first -= 2**16
    mapped = entries[(values.astype(np.float32).round() - first).clip(0, len(entries) - 1).astype(np.intp)]
    # Many tables declare 16 bits and use fewer.
    used = depth if depth < 16 and entries.max() < 2**depth else depth_of(int(entries.max()))
    return (mapped, 0, 2**used - 1) if used else (mapped, *display_range(entries))


def _window(values: NDArray[Any], centre: float, width: float, function: str | None) -> NDArray[np.uint8]:
    """Apply a window as defined in DICOM PS3.3, section C.11.2.1."""
    if function == "SIGMOID":
        return to_8_bits(np.tanh(2 * (values - centre) / width), -1, 1)
    exact = function == "LINEAR_EXACT" or width <= 1
    return to_8_bits(values, centre - width / 2, centre + width / 2 - (0 if exact else 1))


def _stored_range(stored: NDArray[Any], file: Dataset, choose_range: ChooseRange) -> ValueRange:
    depth = file.BitsStored
    if depth in (16, 32) or stored.dtype.kind == "f":  # many writers state the container's size, whatever is in use
        return choose_range(stored)
    return display_range(stored, depth) if stored.dtype.kind == "u" else (-(2 ** (depth - 1)), 2 ** (depth - 1) - 1)


def _first_item(file: Dataset, keyword: str) -> Dataset:
    """Return the first item of a sequence, or an empty item if the sequence is absent or empty."""
    from pydicom import Dataset

    return (file.get(keyword) or [Dataset()])[0]


def _number(file: Dataset, keyword: str) -> float | None:
    """Return an element's first value, or None if it is absent or blank."""
    values = np.ravel(np.array(file.get(keyword), dtype=object))
    text = "" if not len(values) or values[0] is None else str(values[0]).strip()
    return float(text.replace(",", ".")) if text else None
