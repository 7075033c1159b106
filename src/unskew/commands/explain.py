"""`unskew explain`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch

from unskew.commands.options import ExplainOptions, ModelArgument, PathLike
from unskew.data.attributes import with_automatic_groups, with_one_spelling
from unskew.data.dataset import Data
from unskew.data.settings import USER_MIN_GROUP
from unskew.diagnosis import explain as diagnosis
from unskew.diagnosis.examples import Pictures
from unskew.diagnosis.predicting import unseen_rows
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError, quoted
from unskew.feedback import collect_warnings, note, warn
from unskew.images.cache import with_range
from unskew.io.attributes import INFERRED_AS, safe_name
from unskew.io.listing import find_images, is_table
from unskew.io.memory import tidied
from unskew.io.tables import Table, read_table
from unskew.io.units import read_units
from unskew.metrics.groups import MISSING
from unskew.models.encoder import Classifier
from unskew.options import as_list
from unskew.reports.saving import results_of, save_run
from unskew.results import ExplainedKind, Explanation
from unskew.runs import layout
from unskew.runs.initial_model import check_fit, classifiers_for
from unskew.runs.migrations import warn_of_missing_baseline
from unskew.runs.models import classifiers_of
from unskew.runs.provenance import record_fields, summarise
from unskew.runs.reading import Run, is_object, is_users_own, open_run
from unskew.runs.record import ExplainRecord, MultiLabelRecord
from unskew.runs.run_data import as_given_to, open_run_data
from unskew.runs.writing import output_folder
from unskew.settings import ExplainSettings


@out_of_memory_as_error("Use another --device, or a machine with more memory.")
def explain(
    run: ModelArgument, images: Any = None, *, out: PathLike | None = None, **options: Unpack[ExplainOptions]
) -> Explanation:
    """Draw heatmaps of where a model finds its evidence. For a comparison, those are its baseline and its remedy.

    Args:
        run: A run of `train` or `compare` (its folder or its result), a fitted estimator, your own `nn.Module`, or a
            function from a batch of inputs to scores.
        images: A `Data` or its inputs alone, a folder, a table (a path or a DataFrame) or one image. The default is the
            run's validation rows.
        out: The run folder to create. The default is a new one under `runs/`, and none for objects in memory.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        For each model, the mean heatmap of each class and of each group, with its peak.

    Example:
        >>> sick = unskew.explain("runs/scans", out="runs/heatmaps").models["erm"].classes["sick"]
        >>> len(sick.mean_map), len(sick.peak)
        (16, 2)
    """
    settings = ExplainSettings.parse({"out": out, **options})
    source = None if is_users_own(run) else open_run(run)
    if not isinstance(images, str | os.PathLike | pd.DataFrame | Mapping | Data | None):
        images = Data(images)
    source_folder = source.folder if source else None
    is_in_memory = is_object(run) or isinstance(images, Data)
    name = f"{source_folder.resolve().name}-heatmaps" if source_folder and not is_in_memory else None
    folder = output_folder(settings.out, name, overwrite=settings.overwrite, source=source_folder)
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": "32"}))

    with collect_warnings() as warnings:
        models = _models(source) if source else {}
        data, population, kind = _rows(images, source, settings)
        if not data.has_images:
            raise UnskewError("Heatmaps need images, and these inputs have no pixels to point at.")
        models = check_fit(models, data) if source else classifiers_for(run, data)
        explained = diagnosis.explain(
            models,
            data,
            hardware,
            population=population,
            limit=settings.limit,
            seed=settings.seed,
            skips_unreadable=settings.skip_unreadable,
        )
    results = Explanation(
        models={name: explained.mean_maps(name) for name in models},
        recommended=dict(source.record.results).get("recommended") if source else None,
        source=source_folder,
        rows=kind,
        n=len(explained.sample),
        available=explained.available,
        tilings=explained.tilings,
        explains="label" if explained.is_labelled else "prediction",
        folder=folder,
        warnings=warnings,
    )
    pictures, shows_images = Pictures(), not settings.no_images
    arguments = None if is_in_memory else [str(source_folder)]
    if arguments and images is not None:  # the page shows the command, and an image's name may identify someone
        arguments.append(os.fspath(images) if shows_images and isinstance(images, str | os.PathLike) else "IMAGES")
    summary = source.record.data if source else summarise(data, None, {})
    record = ExplainRecord(
        **record_fields("explain", arguments, settings, folder, device=str(hardware.device)),
        data=summary.model_copy(update={"skipped": list(explained.sample.skipped)}),
        results=results,
        images=explained.single_images(pictures) if shows_images else [],
        mean_images=explained.mean_images(pictures) if shows_images else [],
    )
    finished = Run(folder, record, {layout.HEATMAPS: explained.arrays()} if shows_images else {}, pictures)
    save_run(finished, overwrite=settings.overwrite)
    return results_of(finished)


def _models(run: Run) -> dict[str, Classifier]:
    """Return the run's models by method, with the baseline first."""
    models = classifiers_of(run)
    names = list(models)
    baseline, saved = models[names[0]], models[names[-1]]
    if saved.encoder.architecture.takes_vectors:
        raise UnskewError(
            f"{run.name} was trained on feature vectors, so its model has no pixels to point at. "
            "Train on the images, without --features, and explain that run."
        )
    warn_of_missing_baseline(run.record, names[-1])
    if len(models) > 1 and baseline.encoder is saved.encoder and torch.equal(baseline.head.weight, saved.head.weight):
        warn(f"{names[1]} differs from {names[0]} only in its threshold, which a heatmap cannot show.")
    return models


def _rows(images: Any, run: Run | None, settings: ExplainSettings) -> tuple[Data, Data | None, ExplainedKind]:
    """Return the rows to explain, the training rows if they are known, and which kind of rows these are."""
    if images is None:
        if run is None:
            raise UnskewError("Give the images to explain as well, as in unskew.explain(model, unskew.Data(X, y)).")
        if settings.image is not None:
            raise UnskewError("--image names a column of IMAGES, which is not given. Leave it out.")
        data, names = open_run_data(run, root=settings.root), run.record.data.attributes
        headers = [safe_name(name) for name in names]
        headers = [INFERRED_AS + header if INFERRED_AS + header in data.others else header for header in headers]
        attributes = data.others[headers].set_axis(names, axis="columns")
        data = replace(data, attributes=attributes.replace("", MISSING))
        train = data.take(data.where("train"))  # test rows are left out, because heatmaps guide decisions
        if data.test_folds is not None:
            return train, None, "folds"
        return data.take(data.where("validation")), train, "validation"
    if not isinstance(images, Data):
        return _files(images, run, settings), None, "given"
    data = as_given_to(run, tidied(images))
    rows, split = unseen_rows(data)
    data = with_automatic_groups(data, USER_MIN_GROUP, deciding=rows)
    return data.take(np.flatnonzero(rows)), None, "validation" if split == "validation" else "given"


def _files(images: Any, run: Run | None, settings: ExplainSettings) -> Data:
    """Return the user's images. Labels come from a table or from a folder per class, and attributes from a table."""
    if run is None:
        raise UnskewError("Your own model needs its images as a Data, such as unskew.Data(paths, labels).")
    record, classes = run.record, run.record.data.classes
    paths, files = find_images(images, image=settings.image, root=settings.root, allow_missing=settings.skip_unreadable)
    rows = pd.DataFrame({"path": paths, "split": "train", "unit": "", "label": ""})
    labels, attributes = rows["path"].map(lambda path: Path(path).parent.name), pd.DataFrame(index=rows.index)
    if is_table(images):
        table = read_table(images)
        labels = _column(table, *as_list(record.settings.get("label") or []), "label", default=labels)
        unit = table.find(record.settings.get("unit") or "unit") or table.find("unit")
        if unit or record.data.has_units:
            names, classes_of_rows = (values.set_axis(table.cells.index) for values in (rows["path"], labels))
            rows["unit"] = read_units(table, unit, names, classes_of_rows).to_numpy()
        groups = [group for split in record.data.splits.values() for group in split.groups]
        for name in record.data.attributes:  # a column of raw numbers does not match the run's ranges, and is left out
            values = _column(table, safe_name(name), default=pd.Series("", index=rows.index))
            if values.isin({group.attributes.get(name) for group in groups}).any():
                attributes[name] = with_one_spelling(values.replace("", MISSING), name)
    unknown = (~labels.isin(classes)).sum()
    if isinstance(record, MultiLabelRecord):
        note("Each map explains the finding that the model thinks most likely.")
    elif not unknown:
        rows["label"] = labels
    elif unknown < len(rows):
        warn(
            f"{unknown:,} of {len(rows):,} images have a label other than {quoted(classes)}, so all labels are "
            "ignored. Correct them, or leave those images out."
        )
    else:
        note(f"No image is labelled as one of {quoted(classes)}, so each map explains the model's prediction.")
    files = with_range(files, run.value_range)
    return Data(name="IMAGES", rows=rows, attributes=attributes, others=rows[[]], images=files, root=None)


def _column(table: Table, *names: str | None, default: pd.Series) -> pd.Series:
    """Return the first of these columns that the table has."""
    found = next(filter(None, map(table.find, filter(None, names))), None)
    return table.cells[found].reset_index(drop=True) if found else default
