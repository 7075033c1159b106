"""`unskew scan`: rank the possible shortcuts before training."""

from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import torch
from numpy.typing import NDArray

from unskew.commands.options import DataArgument, Features, ModelArgument, PathLike, ScanOptions
from unskew.data.dataset import Data
from unskew.data.grouping import Grouping
from unskew.data.labels import evident_positive
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.diagnosis import scan as diagnosis
from unskew.diagnosis.examples import Pictures
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import as_pictures, source_of
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import CachedImages
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, warn
from unskew.images.cache import Pixels, typical_size
from unskew.io.saving import splits_frame
from unskew.metrics.groups import Indices
from unskew.models.initial import seeded
from unskew.reports.saving import results_of, save_run
from unskew.results import Scan, ShortcutCandidate
from unskew.runs import layout
from unskew.runs.earlier_run import with_splits_of
from unskew.runs.initial_model import given_model, named_model
from unskew.runs.provenance import record_fields, summarise
from unskew.runs.reading import Run, is_object
from unskew.runs.record import ScanRecord
from unskew.runs.run_data import with_attributes_as_columns
from unskew.runs.writing import output_folder
from unskew.settings import ScanSettings


@out_of_memory_as_error("Use --limit, another --device, or a machine with more memory.")
def scan(
    data: DataArgument,
    *,
    unit: str | None = None,
    features: Features | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[ScanOptions],
) -> Scan:
    """Rank the columns, image properties and DICOM tags that a model could use as shortcuts.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of classes, a benchmark or a `Data`.
        unit: The column that names the patient or other source of each row.
        features: An N×D array or `.npy` file to use instead of an encoder's features, with one row per table row.
        model: The frozen encoder: its name, its folder, an earlier run, or your own `nn.Module`.
        out: The run folder to create. The default is a new one under `runs/`, and none for a `Data`.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The candidates with the highest risk first, the skipped columns, near-duplicates across splits, and the
        `compare` command to run next.

    Example:
        >>> found = unskew.scan("scans.csv", unit="patient")
        >>> {one.name: one.flagged for one in found.candidates}["hospital"]
        True
    """
    given = model if is_object(model) else None
    main = {"unit": unit, "features": features, "model": model if given is None else None, "out": out}
    settings = ScanSettings.parse({"data": data, **main, **options})
    if settings.feature_source is not None and (settings.model or settings.image_size):
        flag = "--model" if settings.model else "--image-size"
        raise UnskewError(f"{flag} is for images, and --features replaces them. Leave it out.")
    output_folder(settings.out, None, overwrite=settings.overwrite)
    with collect_warnings() as warnings:
        dataset = with_splits_of(settings.model, open_data(_with_columns(settings), keep_leaks=True))
        rows = diagnosis.rows_to_scan(dataset, settings.data_seed)
        inputs, pixels, filled_in = _features(dataset, rows, settings, given)
        scanned = diagnosis.scan(dataset, rows, inputs, settings)
    dataset, is_data = scanned.data, isinstance(data, Data)
    folder = output_folder(settings.out, settings.run_name("scan"), overwrite=settings.overwrite)
    results = Scan(
        candidates=scanned.candidates,
        skipped=scanned.columns.skipped,
        duplicates=list(scanned.copies.values()),
        has_images=scanned.measurements is not None,
        n=len(rows),
        units=scanned.units,
        compare_flags=_compare_flags(scanned.candidates, dataset, settings, folder) if folder else [],
        is_in_memory=dataset.is_in_memory,
        folder=folder,
        warnings=warnings,
    )
    files: dict[str, Any] = {layout.SPLITS: splits_frame(dataset)}
    if (
        settings.features is None and dataset.feature_rows is not None and not is_data
    ):  # so that a command can name them
        files[layout.FEATURES] = dataset.feature_rows.matrix
    pictures = Pictures()
    record = ScanRecord(
        **record_fields("scan", None if is_data or given else [settings.data], settings, folder, **filled_in),
        data=summarise(dataset, pixels, Grouping(dataset, min_group_of(settings)).sizes()),
        results=results,
        evidence=scanned.evidence(pictures, with_images=not settings.no_images),
        copies=[] if settings.no_images else scanned.copy_examples(pictures),
    )
    finished = Run(folder, record, files, pictures)
    save_run(finished, overwrite=settings.overwrite)
    return results_of(finished)


def _with_columns(settings: ScanSettings) -> ScanSettings:
    """A `Data`'s attributes are candidates, as a table's columns are. Crossing them all would give tiny groups."""
    if not isinstance(settings.frame, Data) or settings.attributes:
        return settings
    given = settings.model_dump(exclude_unset=True)
    return ScanSettings.parse(given | {"data": with_attributes_as_columns(settings.frame)})


def _model_name(settings: ScanSettings) -> str | None:
    benchmark = BENCHMARKS.get(settings.data)
    return settings.model or (benchmark.model if benchmark else None)


def _features(
    dataset: Data, rows: Indices, settings: ScanSettings, given: object
) -> tuple[NDArray[np.float32], Pixels | None, dict[str, object]]:
    """Return the rows' features, all decoded images, and the settings that were filled in. `compare` reuses both."""
    if dataset.features is not None and given is None:
        return dataset.features[rows], None, {"model": "features"}
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": settings.precision}))
    if given is None:
        own_size = partial(typical_size, dataset.images.take(dataset.where("train")))
        model = named_model(_model_name(settings), settings.image_size, settings.data_seed, own_size)
    else:
        model = given_model(given, dataset, settings.image_size)
    model.encoder.check_size()
    if not model.has_weights:
        warn(f"{model.name} has random weights. It detects colour and texture, and may miss what a trained model sees.")
    source = source_of(as_pictures(dataset), model.encoder.architecture)
    with seeded(settings.data_seed):  # a data set may augment its items
        features = extract_features(model.encoder, source, hardware, torch.from_numpy(rows))
    pixels = source.pixels if isinstance(source, CachedImages) and not dataset.is_in_memory else None
    used = {"model": model.name, "image_size": model.encoder.image_size or None, "device": str(hardware.device)}
    return features.numpy(), pixels, used | {"precision": hardware.precision}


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
