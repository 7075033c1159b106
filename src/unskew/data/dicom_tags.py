"""Reading the DICOM tags that describe how an image was acquired. No other tag can be read."""

import warnings
from contextlib import suppress

import pandas as pd

from unskew import feedback, files
from unskew.data.cells import TEXT, normalize_cells
from unskew.data.dicom import DICOM_SUFFIXES, is_dicom
from unskew.data.sources import ImageFiles, ImageSource
from unskew.errors import import_extra

# Names of institutions and stations, serial numbers and descriptions are left out, because they can identify a patient.
ACQUISITION_TAGS = (
    *("Manufacturer", "ManufacturerModelName", "SoftwareVersions", "Modality", "BodyPartExamined", "ViewPosition"),
    *("PatientPosition", "ImageLaterality", "PhotometricInterpretation", "BitsStored", "LossyImageCompression"),
    *("BurnedInAnnotation", "PixelSpacing", "ImagerPixelSpacing", "WindowCenter", "WindowWidth", "KVP", "Exposure"),
    *("ExposureTime", "XRayTubeCurrent", "DistanceSourceToDetector", "DetectorType", "Grid", "FilterType"),
    *("SliceThickness", "ConvolutionKernel", "MagneticFieldStrength", "ScanningSequence", "RepetitionTime"),
    *("EchoTime", "FlipAngle"),
)
DICOM_COLUMNS = tuple(f"dicom.{tag}" for tag in ACQUISITION_TAGS)
_MAX_LENGTH = 64  # the standard's limit for each of these tags


def dicom_tags(images: ImageSource) -> pd.DataFrame:
    """Return a text column such as `dicom.Manufacturer` for each tag that some image has. Only headers are read."""
    if not isinstance(images, ImageFiles):
        return pd.DataFrame(index=pd.RangeIndex(len(images)))
    entry = files.cache_folder("properties") / files.digest(ACQUISITION_TAGS, images.fingerprint())
    files.cache_entry(entry, lambda folder: _read_all(images).to_parquet(folder / "tags.parquet"))
    tags = pd.read_parquet(entry / "tags.parquet").astype(TEXT)
    return tags.loc[:, (tags != "").any()]


def _read_all(images: ImageFiles) -> pd.DataFrame:
    rows = [row for row, path in enumerate(images.paths) if _has_signature_or_suffix(path)]
    records = []
    if rows:
        with feedback.track("Reading DICOM tags", len(rows)) as advance, warnings.catch_warnings(action="ignore"):
            for row in rows:
                records.append(_read(images.paths[row]))
                advance(1)
    tags = pd.DataFrame(records, index=rows, columns=DICOM_COLUMNS, dtype=TEXT).reindex(range(len(images))).fillna("")
    return tags.apply(normalize_cells)


def _has_signature_or_suffix(path: str) -> bool:
    with suppress(OSError, ValueError):
        return is_dicom(path) or path.lower().endswith(tuple(DICOM_SUFFIXES))
    return False


def _read(path: str) -> dict[str, str]:
    """Return one file's tags. A damaged tag or file gives blanks, and decoding the file reports the damage."""
    pydicom = import_extra("pydicom", extra="dicom", needed_for="Reading DICOM")
    found = {}
    with suppress(Exception):
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=ACQUISITION_TAGS)
        for tag in ACQUISITION_TAGS:
            with suppress(Exception):
                element = header[tag]
                values = list(element.value) if element.VM > 1 else [element.value] * element.VM
                is_number = element.VR in ("DS", "IS", "US")
                text = f"{float(values[0]):.6g}" if is_number else " ".join(str(value).strip() for value in values)
                found[f"dicom.{tag}"] = text[:_MAX_LENGTH]
    return found
