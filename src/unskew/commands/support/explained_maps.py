"""Computing the heatmaps of a sample of images, averaging them, and saving their pictures."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from unskew.commands.settings import ExplainSettings
from unskew.commands.support.explained_rows import ExplainedRows
from unskew.data.cache import stream
from unskew.data.grouping import unit_ids
from unskew.data.skipping import warn_of_skipped
from unskew.engine.hardware import Hardware
from unskew.engine.sources import to_device
from unskew.explanations.heatmaps import heatmaps
from unskew.feedback import track
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.maps import TILE, Maps, MeanMap, mean_map
from unskew.models.encoder import Classifier
from unskew.reports.wording import count
from unskew.results import ModelMaps, SkippedImage
from unskew.runs import layout
from unskew.runs.record import ExplainedImage, MeanImage

SHOWN_IMAGES = 12
MAX_MEAN_IMAGES = 60
PICTURE_SIZE = 224
READ_BATCH = 64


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
