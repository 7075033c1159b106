"""`unskew pretrain`."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from unskew.commands.settings import PretrainSettings
from unskew.commands.support.artifacts import write_rows
from unskew.commands.support.dry_run import Costs, pretraining_costs
from unskew.commands.support.dynamics import spectrum, speed_curves
from unskew.commands.support.examples import EXAMPLE_COUNT, keep_example
from unskew.commands.support.initial_model import Start, pretraining_start, seeded
from unskew.commands.support.provenance import TRAINING_LIBRARIES, command_line, summarise, versions
from unskew.commands.support.runner import conduct
from unskew.commands.support.workspace import Command, Data, Study, Workspace
from unskew.data.cache import Pixels, decode, is_gray
from unskew.data.dataset import SPLITS, Dataset
from unskew.data.grouping import Grouping
from unskew.data.sample import SampledPixels
from unskew.data.tables import write_table
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.engine.hardware import Hardware
from unskew.engine.loop import fit
from unskew.errors import UnskewError
from unskew.feedback import note, track, warn
from unskew.methods.bench import Runner
from unskew.methods.contrastive import ContrastiveTask, contrastive_defaults
from unskew.metrics.groups import Groups
from unskew.models.storage import describe_model, save_model
from unskew.results import Estimate, Pretraining, SplitSizes
from unskew.runs import layout
from unskew.runs.record import AnyRecord, DataSummary, Example, PretrainRecord


@overload
def pretrain(data: Data, *, dry_run: Literal[True], **options: Any) -> Estimate: ...
@overload
def pretrain(data: Data, **options: Any) -> Pretraining: ...
def pretrain(data: Data, **options: Any) -> Any:
    """Train an encoder without labels. The options are the command's flags, with `_` for `-`."""
    given = PretrainSettings.parse({"data": os.fspath(data), **options})
    return conduct(Command("pretrain", partial(set_up, sampled=True), _prepare, _estimate), given)


def _estimate(given: PretrainSettings, hardware: Hardware) -> Costs:
    return pretraining_costs(make_task(*set_up(given, sampled=True), hardware), hardware)


def _prepare(given: PretrainSettings, folder: Path) -> Study:
    dataset, start, pixels, settings = set_up(given)
    hardware = Hardware.start(given)
    settings = settings.model_copy(update={"precision": hardware.precision})

    def complete(workspace: Workspace, runner: Runner, warnings: list[str]) -> AnyRecord:
        task = make_task(dataset, start, pixels, settings, hardware)
        with track(f"Pretraining on {len(pixels):,} images", settings.epochs * len(task.sampler)) as advance:
            fit(task, task.plan, hardware, workspace.work / "checkpoint.pt", advance)
        values = spectrum(start.encoder, pixels, hardware)
        return workspace.publish(
            lambda staged: _write(staged, workspace, given, dataset, start, task, values, warnings)
        )

    summary, weights = _summary(dataset, pixels, given), start.encoder.fingerprint()
    return Study(Workspace("pretrain", folder, settings, summary, weights, hardware), complete)


def set_up(given: PretrainSettings, *, sampled: bool = False) -> tuple[Dataset, Start, Pixels, PretrainSettings]:
    """The data, the encoder, the training images (or a sample's), and the settings with their defaults filled in."""
    dataset = open_data(given, labelled=False)
    train = dataset.where("train")
    if len(train) < 2:
        raise UnskewError(f"{dataset.name} has one training image, and pretraining tells images apart. Add more.")
    if given.sampler == "conditional" and dataset.attributes.columns.empty:
        raise UnskewError("--sampler conditional draws each batch from one attribute value. Name one with --attribute.")
    if len(train) < len(dataset):
        note(f"Pretraining on the {len(train):,} training images; the other {len(dataset) - len(train):,} stay unseen.")
    if len(train) < len(dataset) and dataset.made_splits:
        note(
            "A run that starts from this one takes its splits, if you give both the same --unit. It warns if any of "
            "its test images was seen here."
        )
    start = pretraining_start(given, dataset)
    start.encoder.check_size()
    pixels = (SampledPixels if sampled else decode)(dataset.images.take(train), start.encoder.image_size)
    benchmark = BENCHMARKS.get(given.data)
    views = given.views or (benchmark and benchmark.views) or ("mimic-cxr" if is_gray(pixels) else "celeba")
    defaults = {"model": start.name, "image_size": pixels.size, "views": views}
    settings = given.model_copy(update=defaults | contrastive_defaults(given, len(train)))
    if settings.sampler == "learning-speed" and (given.warmup_epochs or 0) >= settings.epochs:
        warn(
            f"--warmup-epochs {given.warmup_epochs} fills the whole run, so every draw is uniform. "
            f"Lower it, or raise --epochs from {settings.epochs}."
        )
    return dataset, start, pixels, settings


def make_task(
    dataset: Dataset, start: Start, pixels: Pixels, settings: PretrainSettings, hardware: Hardware
) -> ContrastiveTask:
    values = _attribute_values(dataset) if settings.sampler == "conditional" else None
    with seeded(settings.seed + 1):
        return ContrastiveTask(start.encoder, pixels, settings, hardware, settings.seed, values)


def _attribute_values(dataset: Dataset) -> Tensor:
    train = dataset.take(dataset.where("train"))
    return torch.from_numpy(Groups.of(train.rows["label"], train.attributes, train.classes).subgroup_ids)


def _summary(dataset: Dataset, pixels: Pixels, settings: PretrainSettings) -> DataSummary:
    if dataset.rows["label"].isin(dataset.classes).all():
        splits = Grouping(dataset, min_group_of(settings)).sizes()
    else:
        splits = {split: SplitSizes(n=len(dataset.where(split)), groups=[]) for split in SPLITS}
    return summarise(dataset, pixels, {split: sizes for split, sizes in splits.items() if sizes.n})


def _write(
    staged: Path,
    workspace: Workspace,
    given: PretrainSettings,
    dataset: Dataset,
    start: Start,
    task: ContrastiveTask,
    singular_values: list[float],
    warnings: list[str],
) -> PretrainRecord:
    train, pixels = dataset.take(dataset.where("train")), task.pixels
    speeds = torch.stack(task.speeds).nan_to_num_().numpy()
    save_model(start.encoder, staged / layout.MODEL)
    write_rows(staged, dataset, np.concatenate([pixels.digests, start.seen(pixels.size)]))
    write_table(pd.DataFrame(task.history), staged / layout.HISTORY)
    last = {"path": train.rows["path"], "speed": speeds[-1], "probability": task.probabilities.numpy()}
    write_table(pd.DataFrame(last), staged / layout.SPEEDS)
    np.save(staged / layout.SPEEDS_BY_EPOCH, speeds)

    def examples(order: np.ndarray) -> list[Example]:
        rows = order[: 0 if given.no_images else min(EXAMPLE_COUNT, len(order) // 2)]
        return [keep_example(staged, train, pixels, row, speeds[-1, row]) for row in rows]

    curves, conflict_auroc = speed_curves(train, speeds)
    slowest_first = speeds[-1].argsort(kind="stable")
    return PretrainRecord(
        command_line=command_line("pretrain", [given.data], given, workspace.folder),
        settings=workspace.stored(),
        versions=versions(TRAINING_LIBRARIES),
        data=workspace.data,
        start_fingerprint=workspace.weights,
        model=describe_model(start.encoder),
        results=Pretraining(
            epochs=len(speeds),
            **task.latest(),
            conflict_auroc=conflict_auroc,
            folder=workspace.folder,
            warnings=warnings,
        ),
        curves=curves,
        spectrum=singular_values,
        slowest=examples(slowest_first),
        fastest=examples(slowest_first[::-1]),
    )
