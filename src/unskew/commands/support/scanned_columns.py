"""The rows and columns of a data set that `scan` scores."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unskew.data.attributes import NUMBER
from unskew.data.cache import check_images, sample_rows
from unskew.data.dataset import Data
from unskew.data.properties import Measurements, as_cells, dicom_tags, measure_images
from unskew.data.saving import splits_frame
from unskew.data.settings import DataSettings
from unskew.data.shaping import SHAPED_BY
from unskew.data.tables import normalize
from unskew.explanations.ranking import EncodedColumn, encode, reason_to_skip, standard_cells
from unskew.feedback import note, warn
from unskew.metrics.groups import Indices
from unskew.results import ShortcutCandidate

MAX_ROWS = 50_000


def rows_to_scan(dataset: Data, seed: int) -> Indices:
    """Return the training and validation rows. Of too many, return a sample that keeps all rows of the rare classes."""
    rows = np.flatnonzero(dataset.rows["split"] != "test")
    if len(rows) <= MAX_ROWS:
        return rows
    note(f"Scanning a sample of {MAX_ROWS:,} of the {len(rows):,} training and validation rows.")
    labels = dataset.rows["label"].iloc[np.random.default_rng(seed).permutation(rows)]
    return np.sort(labels.groupby(labels).cumcount().sort_values(kind="stable").index[:MAX_ROWS])


def with_measurements(dataset: Data) -> tuple[Data, Measurements | None]:
    """Add the image properties and DICOM tags to the other columns. With --features, there may be no images."""
    if dataset.features is not None:
        sample = sample_rows(len(dataset))
        if len(check_images(dataset.images.take(sample)).problems) == len(sample):
            return dataset, None
    measurements = measure_images(dataset.images)
    if measurements.problems:
        warn(f"{len(measurements.problems):,} images cannot be read, so their measured properties are blank.")
    taken = {normalize(name) for name in (*dataset.attributes.columns, *dataset.others.columns)}
    measured = pd.concat([measurements.properties, dicom_tags(dataset.images)], axis=1)
    added = {str(name): as_cells(column) for name, column in measured.items() if normalize(str(name)) not in taken}
    return replace(dataset, others=dataset.others.assign(**added)), measurements


@dataclass(frozen=True)
class ScannedColumns:
    cells: pd.DataFrame  # of the scanned rows
    encoded: dict[str, EncodedColumn]
    skipped: dict[str, str]
    headers: dict[str, str]  # of the columns in splits.csv, which renames one that clashes with its own

    @classmethod
    def of(cls, dataset: Data, rows: Indices, settings: DataSettings) -> "ScannedColumns":
        """Encode every column that can be scored. One that --attribute names is never taken for an identifier."""
        bookkeeping = {SHAPED_BY, *(NUMBER + name for name in dataset.others.columns)}  # of an earlier run
        others = [name for name in dataset.others.columns if name not in bookkeeping]
        attributes = dataset.attributes.assign(**{name: as_cells(pd.Series(n)) for name, n in dataset.numbers.items()})
        cells = dataset.others[others].assign(**attributes)[list(dict.fromkeys([*attributes.columns, *others]))]
        cells = cells.iloc[rows].reset_index(drop=True)
        units = dataset.rows["unit"].iloc[rows].reset_index(drop=True)
        roles = {dataset.label_column: "is the label", settings.image: "holds the image paths"}
        roles = {normalize(name): role for name, role in (roles | {settings.split: "holds the splits"}).items() if name}
        encoded, skipped = {}, {}
        for name in cells.columns:
            cells[name] = standard_cells(cells[name])
            column, asked_for = encode(cells[name]), name in attributes
            if reason := roles.get(normalize(name)) or reason_to_skip(cells[name], column, units, asked_for=asked_for):
                skipped[name] = reason
            else:
                encoded[name] = column
        saved = splits_frame(dataset.take(rows[:1])).columns[-1 - dataset.others.shape[1] : -1]
        return cls(cells, encoded, skipped, dict(zip(dataset.others.columns, saved, strict=True)))

    def with_flags(self, candidate: ShortcutCandidate) -> ShortcutCandidate:
        """Add the command-line words that make a candidate an attribute."""
        header = self.headers.get(candidate.name, candidate.name)
        markers = self.encoded[candidate.name].missing_markers
        maps = [word for marker in markers for word in ("--map", f"{header}:{marker}=blank")]
        return candidate.model_copy(update={"flags": ["--attribute", header, *maps]})
