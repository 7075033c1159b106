"""Scanning a data set for the columns and image properties that a model could use as shortcuts."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.attributes import OTHER, is_mostly_blank
from unskew.data.cells import normalize
from unskew.data.checks import near_duplicates
from unskew.data.dataset import ONLY_LABEL, Data
from unskew.data.multi_label import for_finding
from unskew.data.settings import DataSettings
from unskew.datasets.catalog import BENCHMARKS
from unskew.diagnosis.columns import EncodedColumn, encode, merge_same, reason_to_skip, standard_cells
from unskew.diagnosis.examples import Pictures
from unskew.diagnosis.ranking import FoldedRows, ranked, score_columns
from unskew.errors import listing, quoted
from unskew.feedback import note, warn
from unskew.images.cache import check_images, sample_rows
from unskew.images.sources import ImageArray
from unskew.io.attributes import ANSWERED_BY, NUMBER
from unskew.io.properties import Measurements, as_cells, dicom_tags, measure_images
from unskew.io.saving import splits_frame
from unskew.io.shaping import SHAPED_BY
from unskew.metrics.groups import Indices
from unskew.metrics.independence import expected_counts
from unskew.results import Example, NearDuplicate, ShortcutCandidate, ValueEvidence

MAX_ROWS = 50_000

SHOWN_CANDIDATES, PICTURES_PER_VALUE, SHOWN_COPIES = 3, 6, 4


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
    if not dataset.has_images:
        if dataset.is_in_memory:
            return dataset, None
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
        # These are the records of an earlier run.
        bookkeeping = {
            SHAPED_BY,
            *(prefix + name for prefix in (NUMBER, ANSWERED_BY) for name in dataset.others.columns),
        }
        others = [name for name in dataset.others.columns if name not in bookkeeping]
        attributes = dataset.attributes.assign(**{name: as_cells(pd.Series(n)) for name, n in dataset.numbers.items()})
        cells = dataset.others[others].assign(**attributes)[list(dict.fromkeys([*attributes.columns, *others]))]
        cells = cells.iloc[rows].reset_index(drop=True)
        units = dataset.rows["unit"].iloc[rows].reset_index(drop=True)
        roles = dict.fromkeys([dataset.label_column, *dataset.finding_sources], "is the label")
        roles |= {settings.image: "holds the image paths"}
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
        if is_mostly_blank(self.cells[candidate.name]):  # it was scored as a value, and training would infer it
            maps += ["--map", f"{header}:blank=unstated"]
        return candidate.model_copy(update={"flags": ["--attribute", header, *maps]})


@dataclass(frozen=True)
class Scanned:
    data: Data  # with the measured properties among its other columns
    rows: Indices
    columns: ScannedColumns
    candidates: list[ShortcutCandidate]
    copies: dict[tuple[int, int], NearDuplicate]
    measurements: Measurements | None
    units: int | None

    def evidence(self, pictures: Pictures, *, with_images: bool) -> dict[str, list[ValueEvidence]]:
        """Count the first flagged candidates' rows by value and class, and keep images of their extreme values."""
        is_readable = np.zeros(len(self.rows), dtype=bool)
        if self.measurements and with_images:
            is_readable = self.measurements.properties["image.brightness"].notna().to_numpy()[self.rows]
        evidence = {}
        for candidate in [candidate for candidate in self.candidates if candidate.flagged][:SHOWN_CANDIDATES]:
            data = for_finding(self.data, candidate.finding) if candidate.finding else self.data
            scanned, column = data.rows.iloc[self.rows].reset_index(drop=True), self.columns.encoded[candidate.name]
            scanned = scanned.assign(label=scanned["label"].mask(scanned["split"] == "masked"))
            counts, examples = _counts(column, scanned["label"]), {}
            for value in _most_different(counts):
                shown = _varied(scanned[(column.values == value) & is_readable & scanned["label"].notna()])
                examples[value] = [_example(pictures, data, self.rows[row]) for row in shown]
            evidence[candidate.name] = [
                ValueEvidence(value=value, counts=by_class, examples=examples.get(str(value), []))
                for value, by_class in counts.to_dict("index").items()
            ]
        return evidence

    def copy_examples(self, pictures: Pictures) -> list[Example]:
        """Keep the images of the first near-duplicates, two by two."""
        return [_example(pictures, self.data, row) for pair in list(self.copies)[:SHOWN_COPIES] for row in pair]


def scan(data: Data, rows: Indices, features: NDArray[np.float32], settings: DataSettings) -> Scanned:
    """Rank every column of these rows, whose `features` are given. With findings, each counts where it is riskiest."""
    data, measurements = with_measurements(data)
    columns = ScannedColumns.of(data, rows, settings)
    units = data.with_copies().take(rows).clusters()  # rows that share a unit or an image stay in one fold
    labels = {name: for_finding(data, name) for name in data.findings.columns} or {ONLY_LABEL: data}
    candidates = []
    for finding, labelled in labels.items():
        is_known = (labelled.rows["split"].iloc[rows] != "masked").to_numpy()
        classes = pd.factorize(labelled.rows["label"].iloc[rows[is_known]], sort=True)[0]
        folded = FoldedRows.of(classes, units[is_known], settings.data_seed)
        encoded = {name: column.take(is_known) for name, column in columns.encoded.items()}
        scores = score_columns(columns.cells[is_known], encoded, features[is_known], folded, len(labels))
        candidates += [candidate.model_copy(update={"finding": finding or None}) for candidate in scores]
    named = set(data.attributes.columns)
    candidates = merge_same(ranked(candidates), columns.encoded, kept=named)
    candidates = [columns.with_flags(candidate) for candidate in candidates]
    copies = near_duplicates(data) if measurements else {}
    _warn(candidates, list(copies.values()), data)
    unit_count = len(np.unique(units)) if (data.rows["unit"] != "").any() else None
    return Scanned(data, rows, columns, candidates, copies, measurements, unit_count)


def _example(pictures: Pictures, data: Data, row: int) -> Example:
    return pictures.example(data, row).model_copy(update={"attributes": {"split": data.rows["split"].iloc[row]}})


def _warn(candidates: list[ShortcutCandidate], duplicates: list[NearDuplicate], dataset: Data) -> None:
    if names := [one.name for one in candidates if one.determines_label and not one.flagged]:
        warn(
            f"The label of every scanned row follows from {quoted(names)}. That is harmless for a column that "
            "restates the label. If it names a source, such as a hospital, no method can tell it from the label: add "
            "rows in which the two disagree."
        )
    if counts := Counter(pair.splits for pair in duplicates):
        places = listing(f"{count:,} between {one} and {other}" for (one, other), count in counts.most_common())
        compares_images = (
            dataset.has_images and dataset.name not in BENCHMARKS and not isinstance(dataset.images, ImageArray)
        )
        effect = "train and compare leave out the later one" if compares_images else "results will look too good"
        warn(f"Some images have near-duplicates in another split ({places}), so {effect}.")


def _counts(column: EncodedColumn, labels: pd.Series) -> pd.DataFrame:
    """Count the rows by value and class. Bands come in rising order, and categories with the most common first."""
    counts = pd.crosstab(column.values, labels)
    if column.numbers is None:
        order = -counts.sum(axis=1).mask(counts.index == OTHER, 0)
    else:
        order = pd.Series(column.numbers).groupby(column.values).min()
    return counts.loc[order.sort_values(kind="stable").index]


def _most_different(counts: pd.DataFrame) -> list[str]:
    """Return the values with the largest excess and the largest lack of one class, by Pearson's residuals."""
    expected = expected_counts(counts.to_numpy())
    residuals = (counts - expected) / np.sqrt(expected)
    of_class = residuals[residuals.max().idxmax()]
    return [str(of_class.idxmax()), str(of_class.idxmin())]


def _varied(rows: pd.DataFrame) -> list[int]:
    """Choose a few rows at random, taking the classes in turn and different units first."""
    shuffled = rows.sample(frac=1, random_state=0)
    repeated = shuffled.duplicated(["label", "unit"]) & (shuffled["unit"] != "")
    shuffled = shuffled.loc[repeated.sort_values(kind="stable").index]
    chosen = shuffled.groupby("label").cumcount().sort_values(kind="stable").index[:PICTURES_PER_VALUE]
    return shuffled.loc[chosen].sort_values("label", kind="stable").index.tolist()
