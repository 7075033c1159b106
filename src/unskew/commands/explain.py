"""`unskew explain`."""

import os
from typing import Unpack

import torch

from unskew.commands.options import DataArgument, ExplainOptions, PathLike
from unskew.commands.report import write_record
from unskew.commands.settings import ExplainSettings
from unskew.commands.support.explained_maps import compute_heatmaps, save_maps, save_mean_images, save_single_images
from unskew.commands.support.explained_rows import given_rows, own_rows
from unskew.commands.support.provenance import TRAINING_LIBRARIES, command_line, versions
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, warn
from unskew.metrics.maps import MIN_UNITS, TILE
from unskew.models.encoder import Classifier
from unskew.results import Explanation
from unskew.runs.baseline import load_baseline
from unskew.runs.initial_model import model_of
from unskew.runs.reading import Run, open_run
from unskew.runs.record import CompareRecord, ExplainRecord, MultiLabelRecord, TrainRecord
from unskew.runs.writing import check_free, publishing, unused_folder, working_in

BUDGET, SMALL_BUDGET = 200, 40  # in tilings, each of which is about 23 forward passes
SMALL_IMAGE = 64


@out_of_memory_as_error("Use another --device, or a machine with more memory.")
def explain(
    run: PathLike, images: DataArgument | None = None, *, out: PathLike | None = None, **options: Unpack[ExplainOptions]
) -> Explanation:
    """Draw heatmaps of where a run's baseline and its recommended model find their evidence.

    Args:
        run: A run folder of `train` or `compare`, or their result.
        images: A folder, a table (a path or a DataFrame) or one image. The default is the run's validation rows.
        out: The run folder to create. The default is a new one under `runs/`.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        For each model, the mean heatmap of each class and of each group, with its peak.

    Example:
        >>> sick = unskew.explain("runs/scans", out="runs/heatmaps").models["erm"].classes["sick"]
        >>> len(sick.mean_map), len(sick.peak)
        (16, 2)
    """
    settings = ExplainSettings.parse({"out": out, **options})
    source = open_run(run)
    record = source.record
    if isinstance(record, MultiLabelRecord):
        raise UnskewError(
            f"{source.folder} has several findings, and explain takes a run with one label per image. "
            "Train on one finding, with --positive or a single --label, and explain that run."
        )
    if not isinstance(record, TrainRecord | CompareRecord):
        raise UnskewError(
            f"{source.folder} is a run of {record.command}, which has no classifier. Give a run of train or compare."
        )
    if record.model.architecture.features:
        raise UnskewError(
            f"{source.folder} was trained on feature vectors, so its model has no pixels to point at. "
            "Train on the images, without --features, and explain that run."
        )
    folder = settings.out.expanduser() if settings.out else unused_folder(f"{source.folder.resolve().name}-heatmaps")
    if folder.resolve() == source.folder.resolve():
        raise UnskewError(f"--out {folder} is the run to explain, whose model would be lost. Name another folder.")
    check_free(folder, overwrite=settings.overwrite)
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": "32"}))

    with collect_warnings() as warnings:
        rows = own_rows(source, settings) if images is None else given_rows(images, record, settings)
        models, budget = _models(source, record), _budget(record, hardware)
        sample = rows.sample(settings.limit or budget, settings.seed)
        tilings = min(max(1, budget // len(sample)), TILE)  # a few images get finer maps
        sample, found, skipped = compute_heatmaps(models, sample, tilings, hardware, settings)
    results = Explanation(
        models={name: one.summary(sample) for name, one in found.items()},
        recommended=record.results.recommended if isinstance(record, CompareRecord) else None,
        source=source.folder,
        rows=sample.kind,
        n=len(sample),
        available=len(rows),
        tilings=tilings,
        explains="label" if "label" in sample.rows else "prediction",
        folder=folder,
        warnings=warnings,
    )
    arguments, pictures = [os.fspath(run)], not settings.no_images
    if images is not None:  # the page shows the command, and an image's name may identify someone
        arguments.append(os.fspath(images) if pictures and isinstance(images, str | os.PathLike) else "IMAGES")
    with working_in(folder, {"the command": "explain"}, overwrite=settings.overwrite), publishing(folder) as staged:
        if pictures:
            save_maps(staged, sample, found)
        explained = ExplainRecord(
            command_line=command_line("explain", arguments, settings, folder),
            settings=settings.model_dump(mode="json") | {"device": str(hardware.device)},
            versions=versions([*TRAINING_LIBRARIES, "captum"]),
            data=record.data.model_copy(update={"skipped": skipped}),
            results=results,
            images=save_single_images(staged, sample, found) if pictures else [],
            mean_images=save_mean_images(staged, sample, found) if pictures else [],
        )
        write_record(staged, explained)
    return results


def _budget(record: TrainRecord | CompareRecord, hardware: Hardware) -> int:
    """Return how many tilings to compute by default, so that a CPU needs minutes with the default encoder."""
    architecture = record.model.architecture
    is_small = architecture.kind in ("mlp", "small-cnn") and architecture.image_size <= SMALL_IMAGE
    if is_small or hardware.device.type != "cpu":
        return BUDGET
    return min(max(SMALL_BUDGET, MIN_UNITS * len(record.data.classes)), BUDGET)


def _models(run: Run, record: TrainRecord | CompareRecord) -> dict[str, Classifier]:
    """Return the run's models by method, with the baseline first."""
    model = model_of(run)
    assert isinstance(model, Classifier)
    name = record.results.method if isinstance(record, TrainRecord) else record.results.recommended
    if record.baseline is None:
        if record.errors_of != name:
            warn(
                f"This run was made before unskew stored the baseline, so {name} is shown without {record.errors_of}. "
                "Run compare again to see both."
            )
        return {name: model}
    baseline = load_baseline(run, record.baseline, model)
    if baseline.encoder is model.encoder and torch.equal(baseline.head.weight, model.head.weight):
        warn(f"{name} differs from {record.baseline.method} only in its threshold, which a heatmap cannot show.")
    return {record.baseline.method: baseline, name: model}
