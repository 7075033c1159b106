"""DICOM files, shown as a viewer shows them: rescaled, windowed, and with bone white."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from unskew.data.levels import natural_range, to_8_bits
from unskew.errors import UnskewError, import_extra

if TYPE_CHECKING:
    from pydicom import Dataset

DICOM_SUFFIXES = frozenset({".dcm", ".dicom", ".ima"})
CT_RANGE = (-1024, 1024)  # Hounsfield units, from air to dense bone


def is_dicom(path: str | Path) -> bool:
    """Whether the file bears DICOM's mark. Scanners often give their files no suffix."""
    with Path(path).open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def dicom_shape(path: str | Path) -> tuple[int, int]:
    """Height and width, from the header alone."""
    header = _open(path, stop_before_pixels=True)
    if not header.get("Rows") or not header.get("Columns"):
        raise UnskewError("it is not a DICOM file with an image in it")
    frames = int(header.get("NumberOfFrames") or 1)
    if frames > 1:
        raise UnskewError(f"it holds {frames:,} frames; save each frame that you need as a file of its own")
    return int(header.Rows), int(header.Columns)


def read_dicom(path: str | Path) -> NDArray[np.uint8]:
    """The image as H×W gray or H×W×3 RGB."""
    file = _open(path)
    from pydicom.pixels.processing import apply_color_lut

    _require_decoder(file)
    stored = file.pixel_array
    if file.PhotometricInterpretation == "PALETTE COLOR":
        colours = apply_color_lut(stored, file)[..., :3]
        return to_8_bits(colours, *natural_range(colours))
    if stored.ndim == 3:
        return to_8_bits(stored, *_stored_range(stored, file))
    gray = _gray(stored, file)
    return np.invert(gray) if file.PhotometricInterpretation == "MONOCHROME1" else gray


def _open(path: str | Path, *, stop_before_pixels: bool = False) -> Dataset:
    pydicom = import_extra("pydicom", extra="dicom", needed_for="Reading DICOM")
    return pydicom.dcmread(path, stop_before_pixels=stop_before_pixels, force=True)


def _require_decoder(file: Dataset) -> None:
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.uid import ImplicitVRLittleEndian

    if "TransferSyntaxUID" not in file.file_meta:
        file.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # the standard's default
    syntax = file.file_meta.TransferSyntaxUID
    if not get_decoder(syntax).is_available:
        raise UnskewError(
            f'it is compressed as "{syntax.name}", and no decoder for that is installed; run: pip install python-gdcm'
        )


def _gray(stored: NDArray[Any], file: Dataset) -> NDArray[np.uint8]:
    from pydicom.pixels.processing import apply_modality_lut, apply_voi

    has_table = bool(file.get("ModalityLUTSequence"))
    slope = _first(file, "RescaleSlope") or 1.0
    intercept = _first(file, "RescaleIntercept") or 0.0
    values = apply_modality_lut(stored, file) if has_table else stored.astype(np.float32) * slope + intercept
    centre, width = _first(file, "WindowCenter"), _first(file, "WindowWidth")
    if centre is not None and width is not None and width > 0:
        return _window(values, centre, width, file.get("VOILUTFunction"))
    if file.get("VOILUTSequence"):
        entries, first, depth = file.VOILUTSequence[0].LUTDescriptor
        # pydicom holds the places in an 8-bit table in 8 bits too, so those past 255 would wrap around.
        file.VOILUTSequence[0].LUTDescriptor = [entries, first, 16]
        return to_8_bits(apply_voi(values.round().astype(np.int32), file), 0, 2**depth - 1)
    if file.get("Modality") == "CT":
        return to_8_bits(values, *CT_RANGE)
    if has_table:
        return to_8_bits(values, *natural_range(values))
    return to_8_bits(values, *sorted(end * slope + intercept for end in _stored_range(stored, file)))


def _window(values: NDArray[Any], centre: float, width: float, function: str | None) -> NDArray[np.uint8]:
    """DICOM PS3.3, section C.11.2.1."""
    if function == "SIGMOID":
        return to_8_bits(np.tanh(2 * (values - centre) / width), -1, 1)
    exact = function == "LINEAR_EXACT" or width <= 1
    return to_8_bits(values, centre - width / 2, centre + width / 2 - (0 if exact else 1))


def _stored_range(stored: NDArray[Any], file: Dataset) -> tuple[float, float]:
    # Many writers put 16 here whatever the scanner gave, so 16 says no more than a 16-bit PNG does.
    depth = file.get("BitsStored") or 16
    return natural_range(stored, depth if depth < 16 and stored.dtype.kind == "u" else None)


def _first(file: Dataset, keyword: str) -> float | None:
    value = file.get(keyword)
    return None if value is None or value == "" else float(np.ravel(value)[0])
