"""`unskew scan`: rank the possible shortcuts before training."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from unskew.commands.options import DataArgument, Features, PathLike, ScanOptions
from unskew.data.attributes import OTHER
from unskew.data.cells import normalize
from unskew.data.checks import near_duplicates
from unskew.data.dataset import Data
from unskew.data.grouping import Grouping
from unskew.data.labels import evident_positive
from unskew.data.settings import DataSettings
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.diagnosis.ranking import EncodedColumn, FoldedRows, encode, rank_columns, reason_to_skip, standard_cells
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import CachedImages
from unskew.errors import UnskewError, listing, quoted
from unskew.experiments.workspace import default_folder
from unskew.feedback import collect_warnings, note, warn
from unskew.images.cache import Pixels, check_images, decode, sample_rows, typical_size
from unskew.io.attributes import NUMBER
from unskew.io.properties import Measurements, as_cells, dicom_tags, measure_images
from unskew.io.saving import splits_frame
from unskew.io.shaping import SHAPED_BY
from unskew.io.tables import write_table
from unskew.metrics.groups import Indices
from unskew.metrics.independence import expected_counts
from unskew.reports.saving import write_record
from unskew.results import NearDuplicate, Scan, ShortcutCandidate
from unskew.runs import layout
from unskew.runs.artifacts import MAX_EXAMPLE_SIZE
from unskew.runs.earlier_run import with_splits_of
from unskew.runs.initial_model import named_model
from unskew.runs.provenance import TRAINING_LIBRARIES, command_line, summarise, versions
from unskew.runs.record import Example, ScanRecord, ValueEvidence
from unskew.runs.run_data import save_features
from unskew.runs.writing import check_free, publishing, working_in
from unskew.settings import ScanSettings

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


@out_of_memory_as_error("Use --limit, another --device, or a machine with more memory.")
def scan(
    data: DataArgument,
    *,
    unit: str | None = None,
    features: Features | None = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
    **options: Unpack[ScanOptions],
) -> Scan:
    """Rank the columns, image properties and DICOM tags that a model could use as shortcuts.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of classes, or a benchmark's name.
        unit: The column that names the patient or other source of each row.
        features: An N×D array or `.npy` file to use instead of an encoder's features, with one row per table row.
        model: The frozen encoder: its name, its folder, or an earlier run.
        out: The run folder to create. The default is a new one under `runs/`.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The candidates with the highest risk first, the skipped columns, near-duplicates across splits, and the
        `compare` command to run next.

    Example:
        >>> found = unskew.scan("scans.csv", unit="patient")
        >>> {one.name: one.flagged for one in found.candidates}["hospital"]
        True
    """
    main: dict[str, object] = {"unit": unit, "features": features, "model": model, "out": out}
    settings = ScanSettings.parse({"data": data, **main, **options})
    if settings.feature_source is not None and (settings.model or settings.image_size):
        flag = "--model" if settings.model else "--image-size"
        raise UnskewError(f"{flag} is for images, and --features replaces them. Leave it out.")
    if settings.out:
        check_free(settings.out.expanduser(), overwrite=settings.overwrite)
    with collect_warnings() as warnings:
        dataset = with_splits_of(settings.model, open_data(settings, keep_leaks=True))
        rows = rows_to_scan(dataset, settings.data_seed)
        inputs, pixels, encoder = _features(dataset, rows, settings)
        dataset, measurements = with_measurements(dataset)
        columns, folded = ScannedColumns.of(dataset, rows, settings), _folded(dataset, rows, settings.data_seed)
        candidates = [columns.with_flags(one) for one in rank_columns(columns.cells, columns.encoded, inputs, folded)]
        copies = near_duplicates(dataset) if measurements else {}
        duplicates = list(copies.values())
        _warn(candidates, duplicates, dataset)
    folder = settings.out.expanduser() if settings.out else default_folder(settings.data, "scan")
    results = Scan(
        candidates=candidates,
        skipped=columns.skipped,
        duplicates=duplicates,
        has_images=measurements is not None,
        n=len(rows),
        units=len(np.unique(folded.units)) if (dataset.rows["unit"] != "").any() else None,
        compare_flags=_compare_flags(candidates, dataset, settings, folder),
        folder=folder,
        warnings=warnings,
    )
    with working_in(folder, {"the command": "scan"}, overwrite=settings.overwrite), publishing(folder) as staged:
        write_table(splits_frame(dataset), staged / layout.SPLITS)
        if settings.features is None:
            save_features(staged, dataset)
        shown = None if settings.no_images else measurements
        evidence, pictures = save_evidence(staged, dataset, rows, columns, candidates, list(copies), shown)
        record = ScanRecord(
            command_line=command_line("scan", [settings.data], settings, folder),
            settings=settings.model_dump(mode="json") | encoder,
            versions=versions(TRAINING_LIBRARIES),
            data=summarise(dataset, pixels, Grouping(dataset, min_group_of(settings)).sizes()),
            results=results,
            evidence=evidence,
            copies=pictures,
        )
        write_record(staged, record)
    return results


def _model_name(settings: ScanSettings) -> str | None:
    benchmark = BENCHMARKS.get(settings.data)
    return settings.model or (benchmark.model if benchmark else None)


def _features(
    dataset: Data, rows: Indices, settings: ScanSettings
) -> tuple[NDArray[np.float32], Pixels | None, dict[str, object]]:
    """Return the rows' features, all decoded images, and the settings that were filled in. `compare` reuses both."""
    if dataset.features is not None:
        return dataset.features[rows], None, {"model": "features"}
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": settings.precision}))
    own_size = partial(typical_size, dataset.images.take(dataset.where("train")))
    model = named_model(_model_name(settings), settings.image_size, settings.data_seed, own_size)
    model.encoder.check_size()
    if not model.has_weights:
        warn(f"{model.name} has random weights. It detects colour and texture, and may miss what a trained model sees.")
    pixels = decode(dataset.images, model.encoder.image_size)
    features = extract_features(model.encoder, CachedImages(pixels), hardware, torch.from_numpy(rows))
    used = {"model": model.name, "image_size": pixels.size, "device": str(hardware.device)}
    return features.numpy(), pixels, used | {"precision": hardware.precision}


def _folded(dataset: Data, rows: Indices, seed: int) -> FoldedRows:
    """Divide the rows into folds. Rows that share a unit or an image stay together."""
    labels = pd.factorize(dataset.rows["label"].iloc[rows], sort=True)[0]
    return FoldedRows.of(labels, dataset.with_copies().take(rows).clusters(), seed)


def _warn(candidates: list[ShortcutCandidate], duplicates: list[NearDuplicate], dataset: Data) -> None:
    if names := [one.name for one in candidates if one.determines_label and not one.flagged]:
        warn(
            f"The label of every scanned row follows from {quoted(names)}. That is harmless for a column that "
            "restates the label. If it names a source, such as a hospital, no method can tell it from the label: add "
            "rows in which the two disagree."
        )
    if counts := Counter(pair.splits for pair in duplicates):
        places = listing(f"{count:,} between {one} and {other}" for (one, other), count in counts.most_common())
        compares_images = dataset.image_files is not None and dataset.name not in BENCHMARKS
        effect = "train and compare leave out the later one" if compares_images else "results will look too good"
        warn(f"Some images have near-duplicates in another split ({places}), so {effect}.")


def _compare_flags(
    candidates: list[ShortcutCandidate], dataset: Data, settings: ScanSettings, folder: Path
) -> list[str]:
    """Return the flags that `compare` needs beside the run's splits.csv, which already has the rows and the units."""
    flags = next((one.flags for one in candidates if one.flagged and not one.determines_label), [])
    features = settings.features or (None if settings.feature_source is None else folder / layout.FEATURES)
    given = {
        "positive": None if dataset.positive == evident_positive(dataset.classes) else dataset.positive,
        "root": settings.root if dataset.root is None else None,  # generated images are not files
        "features": features,
        "model": _model_name(settings),
    } | {name: getattr(settings, name) for name in ("image_size", "min_group", "device", "precision")}
    return [*flags, *(word for name, value in given.items() if value for word in (settings.flag(name), str(value)))]


def save_evidence(
    folder: Path,
    dataset: Data,
    rows: Indices,
    columns: ScannedColumns,
    candidates: list[ShortcutCandidate],
    copies: list[tuple[int, int]],
    measurements: Measurements | None,
) -> tuple[dict[str, list[ValueEvidence]], list[Example]]:
    """Describe the first flagged candidates and the first pairs of copies. Without `measurements`, save no image."""

    def save(row: int) -> Example:
        size = min(MAX_EXAMPLE_SIZE, max(dataset.images.shape(row)))
        (folder / layout.EXAMPLES).mkdir(exist_ok=True)
        Image.fromarray(dataset.images.read(row, size)).save(folder / layout.EXAMPLES / f"{row}.png")
        path, label, split = dataset.rows[["path", "label", "split"]].iloc[row]
        return Example(file=f"{row}.png", path=path, label=label, attributes={"split": split}, value=0)

    scanned = dataset.rows.iloc[rows].reset_index(drop=True)
    readable = np.zeros(len(dataset), dtype=bool)
    if measurements:
        readable = measurements.properties["image.brightness"].notna().to_numpy()
    evidence = {}
    for name in [one.name for one in candidates if one.flagged][:SHOWN_CANDIDATES]:
        column = columns.encoded[name]
        counts = _counts(column, scanned["label"])
        examples = {
            value: [save(rows[row]) for row in _varied(scanned[(column.values == value) & readable[rows]])]
            for value in _most_different(counts)
        }
        evidence[name] = [
            ValueEvidence(value=value, counts=by_class, examples=examples.get(str(value), []))
            for value, by_class in counts.to_dict("index").items()
        ]
    shown = copies[:SHOWN_COPIES] if measurements else []
    return evidence, [save(row) for pair in shown for row in pair]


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
