"""`unskew explain`: choosing images, computing their heatmaps, and saving their means and pictures."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, Unpack

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from unskew.commands.options import DataArgument, ExplainOptions, PathLike
from unskew.data.attributes import with_one_spelling
from unskew.data.checks import warn_of_skipped
from unskew.data.grouping import unit_ids
from unskew.diagnosis.heatmaps import heatmaps
from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import to_device
from unskew.errors import UnskewError, quoted
from unskew.feedback import collect_warnings, note, track, warn
from unskew.images.cache import stream, with_range
from unskew.images.sources import ImageSource
from unskew.io.attributes import safe_name
from unskew.io.listing import find_images, is_table
from unskew.io.tables import Table, read_table
from unskew.io.units import read_units
from unskew.metrics.groups import MISSING, Groups, Indices
from unskew.metrics.maps import MIN_UNITS, TILE, Maps, MeanMap, mean_map
from unskew.models.encoder import Classifier
from unskew.reports.saving import write_record
from unskew.reports.wording import count
from unskew.results import ExplainedKind, Explanation, ModelMaps, SkippedImage
from unskew.runs import layout
from unskew.runs.baseline import load_baseline
from unskew.runs.initial_model import model_of
from unskew.runs.provenance import TRAINING_LIBRARIES, command_line, versions
from unskew.runs.reading import Run, open_run
from unskew.runs.record import (
    CompareRecord,
    ExplainedImage,
    ExplainRecord,
    MeanImage,
    MultiLabelRecord,
    SupervisedRecord,
    TrainRecord,
)
from unskew.runs.run_data import open_run_data
from unskew.runs.writing import check_free, publishing, unused_folder, working_in
from unskew.settings import ExplainSettings

SHOWN_IMAGES = 12
MAX_MEAN_IMAGES = 60
PICTURE_SIZE = 224
READ_BATCH = 64

BUDGET, SMALL_BUDGET = 200, 40  # in tilings, each of which is about 23 forward passes
SMALL_IMAGE = 64


@dataclass(frozen=True)
class ExplainedRows:
    """The images that can be explained, or a sample of them."""

    kind: ExplainedKind
    images: ImageSource
    rows: pd.DataFrame  # path and unit, and label if the images have labels
    attributes: pd.DataFrame
    population: Counter[tuple[str, ...]] = field(default_factory=Counter)  # group sizes, in training or as given

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Indices) -> Self:
        frames = {name: getattr(self, name).iloc[rows].reset_index(drop=True) for name in ("rows", "attributes")}
        return replace(self, images=self.images.take(rows), **frames)

    @property
    def keys(self) -> list[tuple[str, ...]]:
        """Each row's group, as a tuple of its label and its attributes."""
        columns = [self.rows.get("label", [""] * len(self)), *(values for _, values in self.attributes.items())]
        return list(zip(*columns, strict=True))

    @property
    def weights(self) -> Maps:
        """Each row's weight in its class's mean, which undoes the equal sampling of groups."""
        sampled = Counter(self.keys)  # 1 is added so that a group which training lacks still counts a little
        return np.array([(self.population[key] + 1) / sampled[key] for key in self.keys], dtype=np.float32)

    def sample(self, limit: int, seed: int) -> Self:
        """Draw from the classes in turn, and within a class from its groups in turn, until `limit` is reached."""
        keys = pd.DataFrame(self.keys).sample(frac=1, random_state=seed)
        for columns in (list(keys.columns), [0]):
            keys = keys.iloc[np.argsort(keys.groupby(columns).cumcount().to_numpy(), kind="stable")]
        if limit < len(self):
            note(f"Explaining a sample of {limit:,} of the {len(self):,} images. --limit changes that.")
        return self.take(keys.index.to_numpy()[:limit])


def own_rows(run: Run, settings: ExplainSettings) -> ExplainedRows:
    """Return a run's validation rows, or the rows of its folds. Test rows are left out, as heatmaps guide decisions."""
    if settings.image is not None:
        raise UnskewError("--image names a column of IMAGES, which is not given. Leave it out.")
    dataset, names = open_run_data(run, root=settings.root), run.record.data.attributes
    has_folds = dataset.folds is not None
    attributes = dataset.others[[safe_name(name) for name in names]].set_axis(names, axis="columns")
    rows = ExplainedRows(
        "folds" if has_folds else "validation",
        dataset.images,
        dataset.rows[["path", "unit", "label"]],
        attributes.replace("", MISSING),
    )
    rows = replace(rows, population=Counter(rows.take(dataset.where("train")).keys))
    return rows.take(dataset.where("train" if has_folds else "validation"))


def given_rows(images: DataArgument, record: SupervisedRecord, settings: ExplainSettings) -> ExplainedRows:
    """Return the user's images. Labels come from a table or from a folder per class, and attributes from a table."""
    paths, source = find_images(
        images, image=settings.image, root=settings.root, allow_missing=settings.skip_unreadable
    )
    rows, classes = pd.DataFrame({"path": paths, "unit": ""}), record.data.classes
    labels, attributes = rows["path"].map(lambda path: Path(path).parent.name), pd.DataFrame(index=rows.index)
    if is_table(images):
        table = read_table(images)
        labels = _column(table, record.settings.get("label"), "label", default=labels)
        unit = table.find(record.settings.get("unit") or "unit") or table.find("unit")
        if unit or record.data.has_units:
            names, classes_of_rows = (values.set_axis(table.cells.index) for values in (rows["path"], labels))
            rows["unit"] = read_units(table, unit, names, classes_of_rows).to_numpy()
        groups = [group for split in record.data.splits.values() for group in split.groups]
        for name in record.data.attributes:  # a column of raw numbers does not match the run's ranges, and is left out
            values = _column(table, safe_name(name), default=pd.Series("", index=rows.index))
            if values.isin({group.attributes.get(name) for group in groups}).any():
                attributes[name] = with_one_spelling(values.replace("", MISSING), name)
    if not (unknown := (~labels.isin(classes)).sum()):
        rows["label"] = labels
    elif unknown < len(rows):
        warn(
            f"{unknown:,} of {len(rows):,} images have a label other than {quoted(classes)}, so all labels are "
            "ignored. Correct them, or leave those images out."
        )
    else:
        note(f"No image is labelled as one of {quoted(classes)}, so each map explains the model's prediction.")
    given = ExplainedRows("given", with_range(source, record.model.value_range), rows, attributes)
    return replace(given, population=Counter(given.keys))


def _column(table: Table, *names: str | None, default: pd.Series) -> pd.Series:
    """Return the first of these columns that the table has."""
    found = next(filter(None, map(table.find, filter(None, names))), None)
    return table.cells[found].reset_index(drop=True) if found else default


@dataclass(frozen=True)
class ModelHeatmaps:
    """One model's heatmap, prediction and confidence for each image. `groups` is by label, or else by prediction."""

    maps: Maps
    predictions: NDArray[np.intp]
    confidence: NDArray[np.float32]
    groups: Groups

    def summary(self, sample: ExplainedRows) -> ModelMaps:
        units, weights = sample.rows["unit"], sample.weights

        def means(groups: Groups) -> list[MeanMap]:
            members = {group: groups.ids == group for group in np.unique(groups.ids)}
            return [
                mean_map(self.maps[own], *groups.key(group), unit_ids(units[own]), weights[own])
                for group, own in members.items()
            ]

        return ModelMaps(
            classes={one.label: one for one in means(self.groups.by_class())},
            groups=means(self.groups) if self.groups.subgroups[0] else [],
        )


def compute_heatmaps(
    models: Mapping[str, Classifier], sample: ExplainedRows, tilings: int, hardware: Hardware, settings: ExplainSettings
) -> tuple[ExplainedRows, dict[str, ModelHeatmaps], list[SkippedImage]]:
    """Return the readable images of the sample, each model's heatmaps of them, and the skipped images."""
    first = next(iter(models.values()))
    problems: dict[int, str] = {}
    for _ in stream(sample.images, first.image_size, READ_BATCH, problems if settings.skip_unreadable else None):
        pass  # an unreadable image is reported before the slow work, not after it
    skipped = [SkippedImage(path=sample.rows["path"][row], problem=problem) for row, problem in problems.items()]
    if skipped:
        warn_of_skipped(skipped, len(sample))
        sample = sample.take(np.setdiff1d(np.arange(len(sample)), list(problems)))

    labels = pd.Index(first.classes).get_indexer(pd.Index(sample.rows["label"])) if "label" in sample.rows else None
    for model in models.values():
        to_device(model, hardware)
    random, batch_size, parts = np.random.default_rng(settings.seed), hardware.evaluation_batch(first.image_size), []
    order = np.array(sorted(range(len(sample)), key=sample.keys.__getitem__))  # so that each group gets every shift
    with hardware.inference(), track(f"Drawing heatmaps of {count(len(sample), 'image')}", len(sample)) as advance:
        for rows, pixels in stream(sample.images.take(order), first.image_size, TILE):
            images = hardware.send(torch.from_numpy(pixels)).permute(0, 3, 1, 2) / 255
            targets = None if labels is None else torch.from_numpy(labels[order[rows]])
            parts.append(
                heatmaps([*models.values()], images, targets, tilings=tilings, random=random, batch_size=batch_size)
            )
            advance(len(rows))

    found, (maps, logits) = {}, (torch.cat(values, dim=1)[:, order.argsort()] for values in zip(*parts, strict=True))
    for name, own_maps, own_logits in zip(models, maps, logits, strict=True):
        predicted = own_logits.argmax(dim=1).numpy()
        confidence = models[name].probabilities(own_logits).numpy()[np.arange(len(predicted)), predicted]
        groups = Groups.of(
            sample.rows.get("label", pd.Series(np.array(first.classes)[predicted])), sample.attributes, first.classes
        )
        found[name] = ModelHeatmaps(own_maps.numpy(), predicted, confidence, groups)
    return sample, found, skipped


def save_maps(folder: Path, sample: ExplainedRows, found: Mapping[str, ModelHeatmaps]) -> None:
    """Write every image's signed heatmap under each model."""
    np.savez_compressed(
        folder / layout.HEATMAPS,
        path=sample.rows["path"].to_numpy(dtype=str),
        method=list(found),
        maps=np.stack([one.maps for one in found.values()]),
    )


def save_single_images(folder: Path, sample: ExplainedRows, found: Mapping[str, ModelHeatmaps]) -> list[ExplainedImage]:
    """Save the baseline's most confident mistakes, up to half of the images shown, and then the sample's first."""
    baseline = next(iter(found.values()))
    classes, confidence = baseline.groups.classes, baseline.confidence
    wrong = np.flatnonzero(baseline.predictions != baseline.groups.labels)
    mistakes = wrong[np.argsort(-confidence[wrong], kind="stable")][: SHOWN_IMAGES // 2]
    rows = pd.unique(np.concatenate([mistakes, np.arange(len(confidence))]))[:SHOWN_IMAGES]
    return [
        ExplainedImage(
            file=_save_mean(folder, f"{row}.png", sample, np.array([row])),
            row=row,
            path=sample.rows["path"][row],
            label=sample.rows["label"][row] if "label" in sample.rows else None,
            attributes=dict(sample.attributes.iloc[row]),
            predictions={name: (classes[one.predictions[row]], one.confidence[row]) for name, one in found.items()},
        )
        for row in rows
    ]


def save_mean_images(folder: Path, sample: ExplainedRows, found: Mapping[str, ModelHeatmaps]) -> list[MeanImage]:
    """Save the mean image of each class and group, on which the page draws its mean heatmaps."""
    members: dict[tuple[str, tuple[tuple[str, str], ...]], Indices] = {}
    for groups in [one.groups.by_class() for one in found.values()] + [one.groups for one in found.values()]:
        for group in np.unique(groups.ids)[:MAX_MEAN_IMAGES]:
            label, attributes = groups.key(group)
            key, rows = (label, tuple(attributes.items())), np.flatnonzero(groups.ids == group)
            members[key] = np.union1d(members.get(key, rows), rows)
    return [
        MeanImage(file=_save_mean(folder, f"mean-{index}.png", sample, rows), label=label, attributes=dict(attributes))
        for index, ((label, attributes), rows) in enumerate(members.items())
    ]


def _save_mean(folder: Path, file: str, sample: ExplainedRows, rows: Indices) -> str:
    total = sum(pixels.sum(axis=0) for _, pixels in stream(sample.images.take(rows), PICTURE_SIZE, READ_BATCH))
    (folder / layout.EXAMPLES).mkdir(exist_ok=True)
    Image.fromarray(np.round(total / len(rows)).astype(np.uint8)).save(folder / layout.EXAMPLES / file)
    return file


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
