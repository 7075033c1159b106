"""Properties of images, such as their brightness or their DICOM acquisition tags, for use like columns of a table."""

import colorsys
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from unskew import feedback, files
from unskew.data.cells import TEXT, as_text, normalize, normalize_cells
from unskew.errors import UnskewError, did_you_mean, import_extra, listing
from unskew.images import cache
from unskew.images.cache import common_range, with_range
from unskew.images.decoding import image_header
from unskew.images.dicom import is_dicom
from unskew.images.items import Items
from unskew.images.sources import ImageFiles, ImageSource
from unskew.io.tables import Table

IMAGE_COLUMNS = tuple(
    f"image.{name}"
    for name in ("brightness", "contrast", "sharpness", "saturation", "color", "size", "aspect_ratio", "format")
)
_FORMAT = 2  # increase this whenever a definition changes
_SIZE = 224  # the default encoder's size, so that its cache of decoded images is reused
_BATCH_SIZE = 128
_HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")
_GRAY_CHROMA = 3  # of 255. JPEG compression leaves this much colour in a gray image
_MEASURED_NAME = re.compile(r"\s*((?:image|dicom)\.[^:=]*)", re.I)

FindImages = Callable[[Table], ImageSource]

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


@dataclass(frozen=True)
class Measurements:
    """The `IMAGE_COLUMNS` of each image, and a message for each one that could not be read."""

    properties: pd.DataFrame
    problems: list[str]


def image_properties(images: ImageSource) -> pd.DataFrame:
    """Return one row per image, with the `IMAGE_COLUMNS` and the DICOM acquisition tags that the files have.

    `image.color`, `image.format` and the tags are text, and the other columns are numbers. An image that cannot be
    read has "" and NaN. The result is cached.
    """
    return pd.concat([measure_images(images).properties, dicom_tags(images)], axis=1)


def measure_images(images: ImageSource) -> Measurements:
    """Measure every image, unless the cache has the result. Unreadable ones are tried again, and reported."""

    def save(folder: Path) -> None:
        measured = _measure(images)
        measured.properties.to_parquet(folder / "properties.parquet")

    if isinstance(images, Items):
        return _measure(images)
    entry = files.cache_folder("properties") / files.digest(_FORMAT, cache.FORMAT, images.fingerprint())
    files.cache_entry(entry, save)
    properties = pd.read_parquet(entry / "properties.parquet")
    failed = np.flatnonzero(properties["image.brightness"].isna())
    problems = cache.check_images(images.take(failed)).problems if len(failed) else []
    if len(problems) < len(failed):  # a decoder has been installed since
        files.remove(entry)
        return _measure(images)
    return Measurements(properties, problems)


def is_measured(name: str) -> bool:
    """Return whether a flag's value starts with a name such as `image.brightness` or `dicom.Manufacturer`."""
    return _MEASURED_NAME.match(name) is not None


def as_cells(column: pd.Series) -> pd.Series:
    """Return a column of `image_properties` as a table's text."""
    return normalize_cells(as_text(column.astype(object)))


def with_properties(table: Table, flag_values: Iterable[str], find_images: FindImages) -> Table:
    """Add the properties and tags that these values of flags name. A table's own column of that name is kept."""
    typed = [match[1].strip() for match in map(_MEASURED_NAME.match, flag_values) if match]
    names = [_known_name(name, table) for name in typed if table.find(name) is None]
    if not names:
        return table
    try:
        images = find_images(table)
    except UnskewError as error:
        raise UnskewError(f"{names[0]} is measured from the image files. {error}") from error
    columns = dicom_tags(images) if set(names) & set(DICOM_COLUMNS) else pd.DataFrame()
    if set(names) & set(IMAGE_COLUMNS):
        measured = measure_images(with_range(images, common_range(images)))
        columns = pd.concat([measured.properties, columns], axis=1)
        if measured.problems:
            feedback.warn(f"{len(measured.problems):,} images cannot be read, so their measured properties are blank.")
    for name in names:
        if name not in columns:
            others = [column for column in columns if column in DICOM_COLUMNS]
            remedy = f"They have: {listing(others, most=40)}." if others else "Check that they exist and are DICOM."
            raise UnskewError(f"No image of {table.name} has the tag {name}. {remedy}")
        table = table.with_column(name, as_cells(columns[name]).set_axis(table.cells.index))
    return table


def _known_name(typed: str, table: Table) -> str:
    known = {normalize(name): name for name in (*IMAGE_COLUMNS, *DICOM_COLUMNS)} | {"image.colour": "image.color"}
    if normalize(typed) in known:
        return known[normalize(typed)]
    if normalize(typed).startswith("dicom."):
        raise UnskewError(
            f"{typed} is not an acquisition tag. unskew reads no other DICOM tags, because they can identify a "
            f"patient. Use one of: {listing(ACQUISITION_TAGS, most=len(ACQUISITION_TAGS))}."
        )
    raise UnskewError(
        f'"{typed}" is neither a column of {table.name} nor a measured property.{did_you_mean(typed, IMAGE_COLUMNS)} '
        f"The properties are: {listing(IMAGE_COLUMNS)}."
    )


def _measure(images: ImageSource) -> Measurements:
    records: dict[int, tuple[float | str, ...]] = {}
    problems: dict[int, str] = {}
    with feedback.track("Measuring images", len(images)) as advance:
        for rows, batch in _decoded(images, problems):
            for row, pixels in zip(rows.tolist(), batch, strict=True):
                image = Image.fromarray(pixels)
                gray = image.convert("L")
                records[row] = (*_tone(np.asarray(gray)), *_color(image), *_file(images, row))
            advance(len(rows))
    frame = pd.DataFrame(records.values(), index=list(records), columns=IMAGE_COLUMNS).reindex(range(len(images)))
    text = {name: frame[name].astype(TEXT).fillna("") for name in ("image.color", "image.format")}
    return Measurements(frame.round(5).assign(**text), list(problems.values()))


def _decoded(images: ImageSource, problems: dict[int, str]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
    size = _SIZE if isinstance(images, ImageFiles) else min(_SIZE, *images.shape(0))
    pixels = cache.cached(images, size)
    if pixels is None:
        return cache.stream(images, size, _BATCH_SIZE, problems)
    return ((rows, pixels[rows]) for rows in np.array_split(np.arange(len(images)), len(images) // _BATCH_SIZE + 1))


def _tone(gray: NDArray[np.uint8]) -> tuple[float, float, float]:
    """Return the mean and standard deviation of the gray level, and the Laplacian's size relative to the latter."""
    values = gray.astype(np.float32)
    contrast = float(values.std())
    laplacian = values[:-2, 1:-1] + values[2:, 1:-1] + values[1:-1, :-2] + values[1:-1, 2:] - 4 * values[1:-1, 1:-1]
    edges = float(np.linalg.norm(laplacian) / np.sqrt(max(laplacian.size, 1)))
    return float(values.mean()) / 255, contrast / 255, edges / max(contrast, 1)


def _color(image: Image.Image) -> tuple[float, str]:
    """Return the mean difference between a pixel's largest and smallest channel, and the name of the mean colour."""
    channels = np.asarray(image.reduce(max(1, image.width // 56))).reshape(-1, 3).T.astype(np.float32, order="C")
    mean = channels.mean(axis=1)
    name = "gray" if np.ptp(mean) <= _GRAY_CHROMA else _HUES[round(6 * colorsys.rgb_to_hsv(*mean.tolist())[0]) % 6]
    return float(np.ptp(channels, axis=0).mean()) / 255, name


def _file(images: ImageSource, row: int) -> tuple[float, float, str]:
    """Return the side of a square with the original's area, its width over its height, and its file format."""
    with warnings.catch_warnings(action="ignore"):
        height, width, kind = (
            image_header(images.paths[row]) if isinstance(images, ImageFiles) else (*images.shape(row), "")
        )
    return float(round((height * width) ** 0.5)), width / height, kind


def dicom_tags(images: ImageSource) -> pd.DataFrame:
    """Return a text column such as `dicom.Manufacturer` for each tag that some image has. Only headers are read."""
    if not isinstance(images, ImageFiles):
        return pd.DataFrame(index=pd.RangeIndex(len(images)))
    entry = files.cache_folder("properties") / files.digest(ACQUISITION_TAGS, images.fingerprint())
    files.cache_entry(entry, lambda folder: _read_all(images).to_parquet(folder / "tags.parquet"))
    tags = pd.read_parquet(entry / "tags.parquet").astype(TEXT)
    return tags.loc[:, (tags != "").any()]


def _read_all(images: ImageFiles) -> pd.DataFrame:
    rows = [row for row, path in enumerate(images.paths) if is_dicom(path)]
    records = []
    if rows:
        with feedback.track("Reading DICOM tags", len(rows)) as advance, warnings.catch_warnings(action="ignore"):
            for row in rows:
                records.append(_read(images.paths[row]))
                advance(1)
    tags = pd.DataFrame(records, index=rows, columns=DICOM_COLUMNS, dtype=TEXT).reindex(range(len(images))).fillna("")
    return tags.apply(normalize_cells)


def _read(path: str) -> dict[str, str]:
    """Return one file's tags. A damaged tag or file gives blanks, and decoding the file reports the damage."""
    pydicom = import_extra("pydicom", extra="dicom", needed_for="Reading DICOM")
    cells = {}
    with suppress(Exception):
        header = pydicom.dcmread(path, stop_before_pixels=True, force=True, specific_tags=ACQUISITION_TAGS)
        for tag in ACQUISITION_TAGS:
            with suppress(Exception):
                element = header[tag]
                values = list(element.value) if element.VM > 1 else [element.value] * element.VM
                is_number = element.VR in ("DS", "IS", "US")
                text = f"{float(values[0]):.6g}" if is_number else " ".join(str(value).strip() for value in values)
                cells[f"dicom.{tag}"] = text[:_MAX_LENGTH]
    return cells
