"""Explaining models: choosing images, computing their heatmaps, and averaging them by class and group."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

from unskew.data.checks import skip_unreadable
from unskew.data.dataset import Data
from unskew.data.grouping import unit_ids
from unskew.data.multi_label import POSITIVE
from unskew.diagnosis.examples import Pictures, outcomes_of
from unskew.diagnosis.heatmaps import heatmaps
from unskew.diagnosis.predicting import finding_classifier, logits_of
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import source_of
from unskew.engine.sources import load_inputs, to_device
from unskew.errors import UnskewError
from unskew.feedback import note, track
from unskew.images.cache import CHECK_SIZE, StreamedPixels, stream
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.maps import GRID, MIN_UNITS, TILE, Maps, MeanMap, mean_map
from unskew.models.architecture import BUILT_IN
from unskew.models.encoder import Classifier
from unskew.models.initial import seeded
from unskew.results import ExplainedImage, MeanImage, ModelMaps

SHOWN_IMAGES = 12
MAX_MEAN_IMAGES = 60
PICTURE_SIZE = 224
READ_BATCH = 64

BUDGET, SMALL_BUDGET = 200, 40  # in tilings, each of which is about 23 forward passes
SMALL_IMAGE, SMALL_MODEL = 64, 2_000_000  # pixels along a side, and weights


@dataclass(frozen=True)
class ModelHeatmaps:
    """One model's heatmap, prediction and confidence for each image. `groups` is by label, or else by prediction."""

    maps: Maps
    predictions: list[str]
    confidence: list[float]
    groups: Groups


@dataclass(frozen=True)
class Explained:
    """The heatmaps of a sample of images under each model. The baseline comes first."""

    sample: Data
    weights: Maps  # of each row in its class's mean, which undo the equal sampling of groups
    models: dict[str, ModelHeatmaps]
    available: int
    tilings: int
    is_labelled: bool

    def mean_maps(self, model: str) -> ModelMaps:
        heatmaps, units = self.models[model], self.sample.rows["unit"]

        def means(groups: Groups) -> list[MeanMap]:
            members = {group: groups.ids == group for group in np.unique(groups.ids)}
            return [
                mean_map(heatmaps.maps[rows], *groups.key(group), unit_ids(units[rows]), self.weights[rows])
                for group, rows in members.items()
            ]

        classes = {mean.label: mean for mean in means(heatmaps.groups.by_class())}
        return ModelMaps(classes=classes, groups=means(heatmaps.groups) if heatmaps.groups.subgroups[0] else [])

    def arrays(self) -> dict[str, Any]:
        """Return every image's signed heatmap under each model."""
        maps = np.stack([heatmaps.maps for heatmaps in self.models.values()])
        return {"path": self.sample.rows["path"].to_numpy(dtype=str), "method": list(self.models), "maps": maps}

    def single_images(self, pictures: Pictures) -> list[ExplainedImage]:
        """Keep the baseline's most confident mistakes, up to half of the images shown, and then the sample's first."""
        baseline, rows = next(iter(self.models.values())), self.sample.rows
        wrong = np.flatnonzero((rows["label"] != baseline.predictions) & self.is_labelled)
        mistakes = wrong[np.argsort(-np.take(baseline.confidence, wrong), kind="stable")][: SHOWN_IMAGES // 2]
        shown = pd.unique(np.concatenate([mistakes, np.arange(len(rows))]))[:SHOWN_IMAGES]
        return [
            ExplainedImage(
                file=pictures.add(f"{row}.png", self._mean_image(np.array([row]))),
                row=row,
                path=rows["path"][row],
                label=rows["label"][row] if self.is_labelled else None,
                attributes=dict(self.sample.attributes.iloc[row]),
                predictions={name: (maps.predictions[row], maps.confidence[row]) for name, maps in self.models.items()},
            )
            for row in shown
        ]

    def mean_images(self, pictures: Pictures) -> list[MeanImage]:
        """Keep the mean image of each class and group, on which the page draws its mean heatmaps."""
        members: dict[tuple[str, tuple[tuple[str, str], ...]], Indices] = {}
        by_group = [heatmaps.groups for heatmaps in self.models.values()]
        for groups in [*(groups.by_class() for groups in by_group), *by_group]:
            for group in np.unique(groups.ids)[:MAX_MEAN_IMAGES]:
                label, attributes = groups.key(group)
                key, rows = (label, tuple(attributes.items())), np.flatnonzero(groups.ids == group)
                members[key] = np.union1d(members.get(key, rows), rows)
        images = []
        for index, ((label, values), rows) in enumerate(members.items()):
            file = pictures.add(f"mean-{index}.png", self._mean_image(rows))
            images.append(MeanImage(file=file, label=label, attributes=dict(values)))
        return images

    def _mean_image(self, rows: Indices) -> Image.Image:
        batches = stream(self.sample.images.take(rows), PICTURE_SIZE, READ_BATCH)
        total = sum(pixels.sum(axis=0) for _, pixels in batches)
        return Image.fromarray(np.round(total / len(rows)).astype(np.uint8))


def explain(
    models: Mapping[str, Classifier],
    data: Data,
    hardware: Hardware,
    *,
    population: Data | None = None,
    limit: int | None = None,
    seed: int = 0,
    skips_unreadable: bool = False,
) -> Explained:
    """Return heatmaps of a sample of the rows. A class's mean weights its groups as `population` has them.

    A map explains the row's label or, without labels, each model's prediction. A finding is explained on the rows that
    have it, and a row without labels for its most likely finding.
    """
    saved, is_labelled = [*models.values()][-1], data.is_multi_label or bool((data.rows["label"] != "").all())
    data = _one_label_per_row(data)
    budget = _budget(saved, hardware)
    sample = _sample(data, limit or budget, seed)
    tilings = min(max(1, budget // len(sample)), TILE)  # a few images get finer maps
    sample = skip_unreadable(sample) if skips_unreadable else sample
    for _ in stream(sample.images, CHECK_SIZE, READ_BATCH):
        pass  # an unreadable image is reported before the slow work, and not after it
    if saved.multi_label and not is_labelled:
        likeliest = np.take(saved.classes, logits_of(saved, sample, hardware).argmax(dim=1).numpy())
        sample = replace(sample, rows=sample.rows.assign(label=likeliest))

    sizes, sampled = Counter(_keys(_one_label_per_row(population or data))), Counter(_keys(sample))
    # 1 is added so that a group which the population lacks still counts a little.
    weights = np.array([(sizes[key] + 1) / sampled[key] for key in _keys(sample)], dtype=np.float32)
    with seeded(seed):  # a data set may augment its items
        heatmaps = _heatmaps(models, sample, tilings, hardware, np.random.default_rng(seed))
    return Explained(sample, weights, heatmaps, len(data), tilings, is_labelled)


def _one_label_per_row(data: Data) -> Data:
    """Repeat each row of multi-label data once for every finding that it has, with that finding as its label."""
    if not data.is_multi_label:
        return data
    rows, findings = np.nonzero(data.findings.to_numpy() == POSITIVE)
    if not len(rows):
        raise UnskewError("None of the images to explain has a finding. Give some that do, or give no labels.")
    repeated = data.take(rows)
    labels = np.take(data.classes, findings)
    return replace(repeated, rows=repeated.rows.assign(label=labels), findings=pd.DataFrame(), class_order=data.classes)


def _keys(data: Data) -> list[tuple[str, ...]]:
    """Return each row's group, as a tuple of its label and its attributes."""
    return list(zip(data.rows["label"], *(values for _, values in data.attributes.items()), strict=True))


def _budget(model: Classifier, hardware: Hardware) -> int:
    """Return how many tilings to compute by default, so that a CPU needs minutes with the default encoder."""
    architecture, weights = model.encoder.architecture, sum(weight.numel() for weight in model.parameters())
    is_small_model = architecture.kind in BUILT_IN or 0 < weights <= SMALL_MODEL
    if hardware.device.type != "cpu" or (is_small_model and max(architecture.input_shape) <= SMALL_IMAGE):
        return BUDGET
    return min(max(SMALL_BUDGET, MIN_UNITS * len(model.classes)), BUDGET)


def _sample(data: Data, limit: int, seed: int) -> Data:
    """Draw from the classes in turn, and within a class from its groups in turn, until `limit` is reached."""
    keys = pd.DataFrame(_keys(data)).sample(frac=1, random_state=seed)
    for columns in (list(keys.columns), [0]):
        keys = keys.iloc[np.argsort(keys.groupby(columns).cumcount().to_numpy(), kind="stable")]
    if limit < len(data):
        note(f"Explaining a sample of {limit:,} of the {len(data):,} images. --limit changes that.")
    return data.take(keys.index.to_numpy()[:limit])


def _heatmaps(
    models: Mapping[str, Classifier], sample: Data, tilings: int, hardware: Hardware, random: np.random.Generator
) -> dict[str, ModelHeatmaps]:
    first, labels, keys = next(iter(models.values())), sample.rows["label"], _keys(sample)
    source = source_of(sample, first.encoder.architecture, StreamedPixels)
    batch_size = hardware.evaluation_batch(first.encoder.architecture.input_shape[-1])
    maps = np.zeros((len(models), len(sample), GRID, GRID), dtype=np.float32)
    outcomes: list[list[pd.DataFrame]] = [[] for _ in models]
    with hardware.inference(), track(f"Drawing heatmaps of {len(sample):,} images", len(sample)) as advance:
        for label in sorted(labels.unique()):
            classifiers = [*models.values()]
            if first.multi_label:
                classifiers = [finding_classifier(model.cpu(), label) for model in classifiers]
            for classifier in classifiers:
                to_device(classifier, hardware)
            classes = classifiers[0].classes
            ordered = sorted(np.flatnonzero(labels == label), key=keys.__getitem__)  # each group gets every shift
            for rows in torch.tensor(ordered).split(TILE):
                images = load_inputs(source, rows, hardware)
                targets = torch.full(rows.shape, classes.index(label)) if label else None
                options = {"tilings": tilings, "batch_size": batch_size}
                batch_maps, batch_logits = heatmaps(classifiers, images, targets, random=random, **options)
                maps[:, rows.numpy()] = batch_maps.numpy()
                for parts, classifier, logits in zip(outcomes, classifiers, batch_logits, strict=True):
                    risks = classifier.probabilities(logits)
                    parts.append(outcomes_of(rows.numpy(), classes, logits.numpy(), risks.numpy()))
                advance(len(rows))

    by_model = {}
    for name, model_maps, parts in zip(models, maps, outcomes, strict=True):
        table = pd.concat(parts).sort_values("row", ignore_index=True)
        groups = Groups.of(labels.where(labels != "", table["prediction"]), sample.attributes, first.classes)
        by_model[name] = ModelHeatmaps(model_maps, table["prediction"].tolist(), table["confidence"].tolist(), groups)
    return by_model
