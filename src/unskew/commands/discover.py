"""`unskew discover`."""

from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from unskew.commands.options import DiscoverOptions, Features, ModelArgument, PathLike
from unskew.data.dataset import Data
from unskew.data.labels import evident_positive
from unskew.datasets.opening import open_rows
from unskew.diagnosis import discover as diagnosis
from unskew.diagnosis.examples import Pictures
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, warn
from unskew.images.cache import Pixels
from unskew.io.saving import splits_frame
from unskew.reports.saving import results_of, save_run
from unskew.results import Discovery
from unskew.runs import layout
from unskew.runs.encoding import word_model
from unskew.runs.examined import examined_model, examined_run
from unskew.runs.initial_model import classifiers_for
from unskew.runs.provenance import (
    inputs_fingerprint,
    record_fields,
    summarise,
)
from unskew.runs.reading import Run, is_object, is_users_own, open_run
from unskew.runs.record import DataSummary, DiscoverRecord, MultiLabelRecord, Record, SupervisedRecord
from unskew.runs.run_data import as_given_to, path_only
from unskew.runs.writing import output_folder
from unskew.settings import DiscoverSettings, InspectSettings


@out_of_memory_as_error("Use another --device, or a machine with more memory.")
def discover(
    run: ModelArgument,
    data: Data | None = None,
    *,
    features: Features | None = None,
    out: PathLike | None = None,
    **options: Unpack[DiscoverOptions],
) -> Discovery:
    """Find slices of a class on which a model fails, without attribute labels.

    Args:
        run: A run of `train`, `compare` or `audit` (its folder or its result). With `data`, it may also be a fitted
            estimator, your own `nn.Module`, or a function from a batch of inputs to scores.
        data: Rows that the model was not trained on. The default is the run's own held-out rows.
        features: Feature vectors for an audit's table, or the run's own if they were an array or their file has moved.
        out: The run folder to create. The default is a new one under `runs/`, and none for objects in memory.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The slices, with the confirmed ones first, and their accuracies on rows that did not propose them.

    Example:
        >>> unskew.discover("runs/scans", out="runs/slices").source.name
        'scans'
    """
    settings = DiscoverSettings.parse({"features": path_only(features), "out": out, **options})
    source = None if is_users_own(run) else open_run(run)
    if not isinstance(data, Data) and (data is not None or source is None):
        raise UnskewError("Give discover rows that the model was not trained on, as data=unskew.Data(X, y).")
    source_folder = source.folder if source else None
    is_in_memory = is_object(run) or data is not None
    name = f"{source_folder.resolve().name}-slices" if source_folder and not is_in_memory else None
    folder = output_folder(settings.out, name, overwrite=settings.overwrite, source=source_folder)
    precision = settings.precision or (_precision_of(source.record) if source and data is None else "32")
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": precision}))
    with collect_warnings() as warnings:
        if data is None:
            assert source is not None
            examined = examined_run(source, settings, settings.features or features, hardware)
        else:
            data = as_given_to(source, open_rows(InspectSettings.parse({"data": data})))
            examined = examined_model(classifiers_for(run, data), data, settings, hardware)
        words = word_model(settings, examined.data, hardware)
        discovered = diagnosis.discover(examined, hardware, settings.seed, words)
        summary = source.record.data if source and data is None else summarise(examined.data, None, {})
        if data is None and _inputs_have_changed(summary, examined.data, discovered.pixels):
            warn(
                "Some inputs have changed since the run was made, so its model may never have been evaluated on these."
            )
    results = Discovery(
        slices=[found.result for found, _ in discovered.slices],
        source=source_folder,
        fitting_rows=discovered.fitting_rows,
        confirming_rows=discovered.confirming_rows,
        errors=discovered.errors,
        searched=examined.kind,
        described=settings.describe,
        folder=folder,
        warnings=warnings,
    )
    dataset, pictures, flags = examined.data, Pictures(), []
    files = _tables(dataset, discovered.names(len(dataset)))
    if source and folder and not is_in_memory:
        features_file = settings.features or (source.record.settings.get("features") if features is None else None)
        if features_file is None and dataset.feature_rows is not None:  # so that a command can name them
            files[layout.FEATURES], features_file = dataset.feature_rows.matrix, folder / layout.FEATURES
        flags = _compare_flags(dataset, settings, source.record.settings, features_file)
    arguments = None if is_in_memory else [str(source_folder)]
    record = DiscoverRecord(
        **record_fields("discover", arguments, settings, folder, device=str(hardware.device)),
        data=summary.model_copy(update={"skipped": [*summary.skipped, *dataset.skipped]}),
        results=results,
        compare_flags=flags,
        pictures={} if settings.no_images else discovered.pictures(pictures),
    )
    finished = Run(folder, record, files, pictures)
    save_run(finished, overwrite=settings.overwrite)
    return results_of(finished)


def _inputs_have_changed(summary: DataSummary, data: Data, pixels: Pixels | None) -> bool:
    return not data.is_in_memory and summary.image_fingerprint not in (None, inputs_fingerprint(data, pixels))


def _precision_of(record: Record) -> str | None:
    """Return "32" if the run made its predictions in float32, because bf16 would give its model other errors."""
    if isinstance(record, MultiLabelRecord):
        record = next(iter(record.findings.values()))
    if not isinstance(record, SupervisedRecord):
        return None
    used_bf16 = record.frozen and record.settings["precision"] == "bf16" and not record.settings["sensitivity"]
    return None if used_bf16 else "32"


def _compare_flags(
    dataset: Data, settings: DiscoverSettings, examined: dict[str, Any], features: PathLike | None
) -> list[str]:
    """Return the flags with which `compare` reads the run's splits.csv as the examined run read its data."""
    positive = dataset.positive or examined.get("positive")
    flags = {
        "--folds": examined.get("folds"),
        "--positive": None if positive == evident_positive(dataset.classes) else positive,
        "--root": (settings.root or examined.get("root")) if dataset.root is None else None,  # for generated images
    }
    if dataset.feature_rows is not None:
        flags["--features"] = features
    elif examined.get("effort") == "best" and not examined["weights"]:
        flags["--effort"] = "best"
    else:
        flags |= {"--model": settings.model or examined.get("model"), "--image-size": examined.get("image_size")}
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]


def _trainable_splits(splits: pd.Series) -> pd.Series:
    """Return splits that `compare` can train on. An audit's table may have only validation rows and test rows."""
    if splits.isin(["train", ""]).any():
        return splits
    return splits.replace("validation", "train") if splits.nunique() > 1 else splits.mask(splits != "", "")


def _tables(dataset: Data, slices: pd.Series) -> dict[str, Any]:
    rows = dataset.rows.assign(split=_trainable_splits(dataset.rows["split"]))
    sliced = replace(dataset, rows=rows, attributes=slices.to_frame("slice"))
    return {layout.SLICES: pd.DataFrame({"path": rows["path"], "slice": slices}), layout.SPLITS: splits_frame(sliced)}
