"""`unskew pretrain`."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, Unpack, overload

import numpy as np
import pandas as pd
import torch

from unskew.commands.options import DataArgument, PathLike, PretrainOptions
from unskew.data.dataset import SPLITS, Data
from unskew.data.grouping import Grouping
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.diagnosis.examples import EXAMPLE_COUNT, Pictures
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import ReadImages
from unskew.engine.trainer import Trainer, train
from unskew.errors import UnskewError
from unskew.experiments.dry_run import Costs, pretraining_costs
from unskew.experiments.runner import run_command
from unskew.experiments.workspace import RunStart, Workspace
from unskew.feedback import current_warnings, note, track, warn
from unskew.images.cache import Pixels, SampledPixels, is_gray, typical_size
from unskew.metrics.groups import Groups
from unskew.models.architecture import BUILT_IN
from unskew.models.encoder import Encoder
from unskew.models.initial import InitialModel, seeded
from unskew.models.lookup import find_model, untrained_encoder
from unskew.models.storage import describe_model, save_model
from unskew.pretraining.diagnostics import spectrum, speed_curves
from unskew.pretraining.task import ContrastiveTask, can_grow, contrastive_defaults
from unskew.results import Estimate, Example, Pretraining, SplitSizes
from unskew.runs import layout
from unskew.runs.earlier_run import seen_images
from unskew.runs.initial_model import is_run_name, named_model
from unskew.runs.provenance import summarise
from unskew.runs.reading import Run
from unskew.runs.record import PretrainRecord
from unskew.runs.tables import row_files
from unskew.settings import PretrainSettings

DEFAULT_MODEL = "resnet18"
SMALL_MODEL, SMALL_SIZES = "dct-cnn", range(24, BUILT_IN["dct-cnn"] + 1)
MAX_DEFAULT_SIZE = 96


@overload
def pretrain(data: DataArgument, *, dry_run: Literal[True], **options: object) -> Estimate: ...
@overload
def pretrain(
    data: DataArgument,
    *,
    unit: str | None = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
    **options: Unpack[PretrainOptions],
) -> Pretraining: ...
def pretrain(  # type: ignore[misc]
    data: DataArgument,
    *,
    unit: str | None = None,
    model: PathLike | None = None,
    out: PathLike | None = None,
    **options: Unpack[PretrainOptions],
) -> object:
    """Train an encoder without labels, sampling slowly learned images more often.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of images, a benchmark or a `Data`.
        unit: The column that names the patient or other source of each row.
        model: The encoder's architecture. The default is `dct-cnn` for images of 24 to 48 px, and else `resnet18`.
        out: The run folder to create. The default is a new one under `runs/`, and none for a `Data`.
        **options: The command's other flags, with `_` for `-`. With `dry_run=True`, the result is an estimate.

    Returns:
        The last epoch's metrics. It can be passed as `model` to `train` and `compare`.

    Example:
        >>> unskew.pretrain("scans.csv", unit="patient", model="small-cnn", epochs=2).epochs
        2
    """
    main = {"unit": unit, "model": model, "out": out}
    return run_command("pretrain", prepare, PretrainSettings.parse({"data": data, **main, **options}))


def prepare(given: PretrainSettings, read_images: ReadImages, _: object = None) -> "PretrainingRun":
    """Open the data and the encoder, and fill in the settings that depend on them."""
    dataset, benchmark = open_data(given, labelled=False), BENCHMARKS.get(given.data)
    train = dataset.where("train")
    if not dataset.has_images:
        raise UnskewError("pretrain trains an encoder on images, and this Data holds other inputs.")
    if len(train) < 2:
        raise UnskewError(f"{dataset.name} has one training image, and pretraining needs at least two. Add more.")
    if given.sampler == "conditional" and dataset.attributes.columns.empty:
        raise UnskewError("--sampler conditional draws each batch from one attribute value. Name one with --attribute.")
    if len(train) < len(dataset):
        note(f"Pretraining on the {len(train):,} training images; the other {len(dataset) - len(train):,} stay unseen.")
    if len(train) < len(dataset) and dataset.made_splits:
        note(
            "A run that starts from this one takes its splits, if you give both the same --unit. It warns if any of "
            "its test images was seen here."
        )
    images = dataset.images.take(train)
    size = given.image_size
    if not (size or (given.model and is_run_name(given.model))):
        size = max(4, min(MAX_DEFAULT_SIZE, typical_size(images)))
    name = given.model or (SMALL_MODEL if size in SMALL_SIZES and not given.pretrained else DEFAULT_MODEL)
    model = _initial_model(name, size, given)
    model.encoder.check_size()
    resolution = _resolution(model, given)
    pixels = read_images(images, model.encoder.image_size)
    views = given.views or (benchmark and benchmark.views)
    views = views or ("mimic-cxr" if is_gray(SampledPixels(images, pixels.size)) else "celeba")
    defaults = {"model": name, "image_size": pixels.size, "views": views, "resolution": resolution}
    defaults |= contrastive_defaults(given, len(train), model.encoder.architecture.kind)
    settings = given.model_copy(update=defaults)
    if settings.sampler == "learning-speed" and (given.warmup_epochs or 0) >= settings.epochs:
        warn(
            f"--warmup-epochs {given.warmup_epochs} fills the whole run, so every draw is uniform. "
            f"Lower it, or raise --epochs from {settings.epochs}."
        )
    return PretrainingRun(given, settings, dataset, model, pixels)


def _resolution(model: InitialModel, settings: PretrainSettings) -> str:
    if settings.resolution is None and model.encoder.architecture.kind == "dct-cnn":
        return "half"
    if settings.resolution is None:
        is_untrained_timm = model.encoder.architecture.kind == "timm" and not model.has_weights
        return "growing" if is_untrained_timm and can_grow(model.encoder) else "constant"
    if settings.resolution != "constant" and not can_grow(model.encoder):
        raise UnskewError(f"{model.name} does not take smaller images. Give --resolution constant, or another --model.")
    return settings.resolution


def _initial_model(name: str, size: int | None, settings: PretrainSettings) -> InitialModel:
    with seeded(settings.seed):
        if not settings.pretrained and not is_run_name(name):  # this downloads no weights
            return InitialModel(name, untrained_encoder(find_model(name, lambda *_: size or 0)[0]), has_weights=False)
        model = named_model(name, size, settings.seed, lambda: MAX_DEFAULT_SIZE)
        if not settings.pretrained:
            return InitialModel(name, Encoder(model.encoder.architecture), has_weights=False)
    if not model.has_weights:
        raise UnskewError(f"{name} has no weights for --pretrained. Leave it out, or name another --model.")
    return model


@dataclass(frozen=True)
class PretrainingRun:
    given: PretrainSettings
    settings: PretrainSettings  # with every default filled in
    dataset: Data
    model: InitialModel
    pixels: Pixels  # of the training rows
    needs_float32 = wants_int8 = splits_into_jobs = False

    def task(self, hardware: Hardware) -> ContrastiveTask:
        train, values = self.dataset.take(self.dataset.where("train")), None
        if self.settings.sampler == "conditional":
            values = torch.from_numpy(Groups.of(train.rows["label"], train.attributes, train.classes).subgroup_ids)
        with seeded(self.settings.seed + 1):
            return ContrastiveTask(self.model.encoder, self.pixels, self.settings, hardware, self.settings.seed, values)

    def estimate(self, hardware: Hardware) -> Costs:
        return pretraining_costs(self.task(hardware))

    def start(self, precision: str) -> RunStart:
        dataset, settings = self.dataset, self.settings.model_copy(update={"precision": precision})
        if dataset.rows["label"].isin(dataset.classes).all():
            splits = Grouping(dataset, min_group_of(settings)).sizes()
        else:
            splits = {split: SplitSizes(n=len(dataset.where(split)), groups=[]) for split in SPLITS}
        data = summarise(dataset, self.pixels, {split: sizes for split, sizes in splits.items() if sizes.n})
        return RunStart("pretrain", self.given, settings, data, self.model.encoder.fingerprint())

    def run(self, start: RunStart, trainer: Trainer) -> Run:
        task = self.task(trainer.hardware)
        with track(f"Pretraining on {len(self.pixels):,} images", task.config.epochs * len(task.sampler)) as advance:
            train(task, trainer.callbacks("checkpoint", advance))
        run = self._described(start, task)
        if isinstance(start, Workspace):
            start.publish(run, task.hardware)
        return run

    def _described(self, start: RunStart, task: ContrastiveTask) -> Run:
        train, pixels, pictures = self.dataset.take(self.dataset.where("train")), self.pixels, Pictures()
        folder = start.folder if isinstance(start, Workspace) else None
        singular_values = spectrum(task.encoder, pixels, task.hardware)
        speeds = torch.stack(task.speeds).nan_to_num_().numpy()
        earlier = [seen_images(self.model.name, pixels.size)] if self.model.has_weights else []
        last = {"path": train.rows["path"], "speed": speeds[-1], "probability": task.probabilities.numpy()}
        files = row_files(self.dataset, [pixels.digests, *earlier]) | {
            layout.MODEL: partial(save_model, task.encoder),
            layout.HISTORY: pd.DataFrame(task.history),
            layout.SPEEDS: pd.DataFrame(last),
            layout.SPEEDS_BY_EPOCH: speeds,
        }

        def examples(order: np.ndarray) -> list[Example]:
            rows = order[: 0 if self.settings.no_images else min(EXAMPLE_COUNT, len(order) // 2)]
            return [pictures.example(train, row, speeds[-1, row]) for row in rows]

        curves, conflict_auroc = speed_curves(train, speeds)
        slowest_first = speeds[-1].argsort(kind="stable")
        record = PretrainRecord(
            **start.record_fields(folder, task.hardware),
            model=describe_model(task.encoder, self.dataset.value_range),
            results=Pretraining(
                epochs=len(speeds),
                **task.metrics(),
                conflict_auroc=conflict_auroc,
                folder=folder,
                warnings=current_warnings(),
            ),
            curves=curves,
            spectrum=singular_values,
            slowest=examples(slowest_first),
            fastest=examples(slowest_first[::-1]),
        )
        return Run(folder, record, files, pictures, {"pretrained": task.encoder.cpu().eval()})
