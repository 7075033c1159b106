"""`unskew discover`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from unskew.commands.options import DiscoverOptions, Features, PathLike
from unskew.data.dataset import Data
from unskew.data.labels import evident_positive
from unskew.diagnosis.describing import describe
from unskew.diagnosis.error_heatmap import error_heatmap
from unskew.diagnosis.examples import distinct_images, outlined, units_first
from unskew.diagnosis.image_text import ImageTextModel
from unskew.diagnosis.slices import FoundSlice, SearchData, confirming_half, find_slices
from unskew.diagnosis.vocabulary import built_in_vocabulary, read_vocabulary
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings
from unskew.images.cache import check_images, sample_rows
from unskew.io.saving import splits_frame
from unskew.io.tables import write_table
from unskew.metrics.slices import Mask
from unskew.reports.saving import write_record
from unskew.results import Discovery
from unskew.runs import layout
from unskew.runs.examined import open_examined, search_data
from unskew.runs.provenance import TRAINING_LIBRARIES, command_line, versions
from unskew.runs.reading import open_run
from unskew.runs.record import DiscoverRecord, Example, Record, SlicePictures, SupervisedRecord
from unskew.runs.run_data import path_only, save_features
from unskew.runs.writing import check_free, publishing, unused_folder, working_in
from unskew.settings import DiscoverSettings

NO_SLICE = "none"
PICTURES = 8  # of a confirmed slice; others get half as many
JPEG: dict[str, Any] = {"quality": 92, "subsampling": 0}  # PNG files of photographs would make a page of over 10 MB


@out_of_memory_as_error("Use another --device, or a machine with more memory.")
def discover(
    run: PathLike, *, features: Features | None = None, out: PathLike | None = None, **options: Unpack[DiscoverOptions]
) -> Discovery:
    """Find slices of a class on which a run's model fails, without attribute labels.

    Args:
        run: A run folder of `train`, `compare` or `audit`, or their result.
        features: Feature vectors for an audit's table, or the run's own if they were an array or their file has moved.
        out: The run folder to create. The default is a new one under `runs/`.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The slices, with the confirmed ones first, and their accuracies on rows that did not propose them.

    Example:
        >>> unskew.discover("runs/scans", out="runs/slices").source.name
        'scans'
    """
    settings = DiscoverSettings.parse({"features": path_only(features), "out": out, **options})
    source = open_run(run)
    folder = settings.out.expanduser() if settings.out else unused_folder(f"{source.folder.resolve().name}-slices")
    if folder.resolve() == source.folder.resolve():
        raise UnskewError(
            f"--out {folder} is the run that is examined, whose model would be lost. Name another folder."
        )
    check_free(folder, overwrite=settings.overwrite)
    vocabulary = read_vocabulary(settings.words.expanduser()) if settings.words else built_in_vocabulary()
    precision = settings.precision or _precision_of(source.record)
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": precision}))
    with collect_warnings() as warnings:
        examined = open_examined(source, settings, settings.features or features)
        text_model = _text_model(examined.dataset, hardware) if settings.describe else None
        data, model, pixels = search_data(examined, settings, hardware)
        confirming = confirming_half(data, settings.seed)
        fitting = data.searched & ~confirming
        heatmap = error_heatmap(model, pixels, data.rows, fitting, hardware) if model and pixels else None
        found = find_slices(data, confirming, heatmap)
        words = describe(data, found, vocabulary, text_model, settings.seed) if text_model else [[] for _ in found]
    results = Discovery(
        slices=[one.result.model_copy(update={"words": own}) for one, own in zip(found, words, strict=True)],
        source=source.folder,
        fitting_rows=fitting.sum(),
        confirming_rows=confirming.sum(),
        errors=data.rows.wrong[data.searched].sum(),
        searched=examined.kind,
        described=settings.describe,
        folder=folder,
        warnings=warnings,
    )
    summary = source.record.data
    with working_in(folder, {"the command": "discover"}, overwrite=settings.overwrite), publishing(folder) as staged:
        _write_tables(staged, data.dataset, found)
        features_file = settings.features or (source.record.settings.get("features") if features is None else None)
        if features_file is None:
            save_features(staged, data.dataset)
            features_file = folder / layout.FEATURES
        record = DiscoverRecord(
            command_line=command_line("discover", [os.fspath(run)], settings, folder),
            settings=settings.model_dump(mode="json") | {"device": str(hardware.device)},
            versions=versions(TRAINING_LIBRARIES),
            data=summary.model_copy(update={"skipped": [*summary.skipped, *data.dataset.skipped]}),
            results=results,
            compare_flags=_compare_flags(data.dataset, settings, source.record.settings, features_file),
            pictures={}
            if settings.no_images
            else {one.result.id: _pictures(staged, data, one, found) for one in found},
        )
        write_record(staged, record)
    return results


def _precision_of(record: Record) -> str | None:
    """Return "32" if the run made its predictions in float32, because bf16 would give its model other errors."""
    if not isinstance(record, SupervisedRecord):
        return None
    used_bf16 = record.frozen and record.settings["precision"] == "bf16" and not record.settings["sensitivity"]
    return None if used_bf16 else "32"


def _text_model(dataset: Data, hardware: Hardware) -> ImageTextModel:
    """Load the image-text model, once it is clear that a table with features has images too."""
    sample = dataset.images.take(sample_rows(len(dataset)))
    if dataset.feature_rows is not None and (problems := check_images(sample).problems):
        raise UnskewError(
            f"--describe needs the images as well as their features. {problems[0]}. "
            "Give --root the folder where their paths start, or leave --describe out."
        )
    return ImageTextModel(hardware)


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


def _write_tables(folder: Path, dataset: Data, found: list[FoundSlice]) -> None:
    names = pd.Series(NO_SLICE, index=dataset.rows.index)
    for one in found:
        names[one.members] = one.result.id
    write_table(pd.DataFrame({"path": dataset.rows["path"], "slice": names}), folder / layout.SLICES)
    rows = dataset.rows.assign(split=_trainable_splits(dataset.rows["split"]))
    sliced = replace(dataset, rows=rows, attributes=names.to_frame("slice"))
    write_table(splits_frame(sliced), folder / layout.SPLITS)


def _pictures(folder: Path, data: SearchData, one: FoundSlice, found: list[FoundSlice]) -> SlicePictures:
    """Save typical, distinct images of a slice, and of the part of its class that is in no slice."""
    rows = data.rows
    depths, predictions, confidence = one.region.signed_distance(rows), rows.predictions, rows.confidence
    box = one.result.rule and one.result.rule.box

    def typical(selected: Mask) -> list[Example]:
        some = np.flatnonzero(selected & data.searched)
        ranks = pd.Series(depths[some]).rank().to_numpy()
        ordered = units_first(some[np.argsort(np.abs(ranks - (len(some) + 1) / 2), kind="stable")], rows.units)
        count, examples = PICTURES if one.result.confirmed else PICTURES // 2, []
        for row, image in distinct_images(data.dataset.images, ordered.tolist(), count).items():
            example = Example(
                file=f"{one.result.id}-{row}.jpg",
                path=data.dataset.rows["path"].iloc[row],
                label=one.result.label,
                attributes={},
                prediction=data.classes[predictions[row]],
                value=confidence[row],
            )
            (folder / layout.EXAMPLES).mkdir(parents=True, exist_ok=True)
            (outlined(image, box) if box else image).save(folder / layout.EXAMPLES / example.file, **JPEG)
            examples.append(example)
        return examples

    in_any = np.any([other.members for other in found], axis=0)
    return SlicePictures(typical=typical(one.members), rest=typical((rows.labels == one.region.label) & ~in_any))
