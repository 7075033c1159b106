"""The model that a run starts from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from unskew.commands.load import model_of
from unskew.commands.settings import PretrainSettings, SupervisedSettings
from unskew.data.cache import Pixels, decode, typical_size
from unskew.data.dataset import SPLITS, Dataset
from unskew.data.tables import read_table
from unskew.datasets.catalog import BENCHMARKS
from unskew.errors import UnskewError, listing
from unskew.feedback import note, warn
from unskew.models.encoder import Classifier, Encoder
from unskew.models.finding import USUAL_SIZE, find_model, pretrained_encoder, untrained_encoder
from unskew.models.own_weights import load_own
from unskew.runs import layout
from unskew.runs.reading import Run, is_run, open_run

DEFAULT_MODEL = "facebook/dinov2-small"
DEFAULT_PRETRAIN_MODEL = "resnet18"
PRETRAIN_SIZE = 96
LARGEST_SIZES = {"mlp": 32, "small-cnn": 64}  # by default; smaller images keep their own size


@dataclass(frozen=True)
class Start:
    name: str
    encoder: Encoder
    has_weights: bool
    own: Classifier | None = None  # from --weights
    run: Run | None = None  # where the weights are an earlier run's

    def seen(self, size: int) -> NDArray[np.bytes_]:
        """The digests of the images that earlier runs trained these weights on, if they were taken at `size`."""
        if self.run is None or self.trained_size != size:
            return np.empty(0, dtype="S16")
        return np.load(self.run.file(layout.SEEN_IMAGES))

    @property
    def trained_size(self) -> int:
        return self.run.record.model.architecture.image_size if self.run else self.encoder.image_size  # type: ignore[union-attr]


def supervised_start(settings: SupervisedSettings, dataset: Dataset, positive: str | None) -> Start:
    benchmark = BENCHMARKS.get(settings.data)
    name = settings.model or (benchmark and benchmark.model) or DEFAULT_MODEL
    if _names_a_run(name):
        if settings.weights:
            raise UnskewError(f"--model {name} is a run, which has its own weights. Leave --weights out.")
        return _from_run(name, settings.image_size)

    def size_for(kind: str, native: int | None) -> int:
        return settings.image_size or native or min(LARGEST_SIZES.get(kind, USUAL_SIZE), _own_size(dataset))

    architecture, source = find_model(name, size_for)
    with seeded(settings.seed):
        if settings.weights:
            path, sample = settings.weights.expanduser(), partial(_validation_sample, dataset, architecture.image_size)
            own, encoder = load_own(architecture, path, dataset.classes, settings.weights_classes, positive, sample)
            return Start(name, encoder, has_weights=True, own=own)
        if source is None:
            return Start(name, untrained_encoder(architecture), has_weights=False)
        return Start(name, pretrained_encoder(architecture, source), has_weights=True)


def pretraining_start(settings: PretrainSettings, dataset: Dataset) -> Start:
    benchmark = BENCHMARKS.get(settings.data)
    name = settings.model or (benchmark and benchmark.pretrain_model) or DEFAULT_PRETRAIN_MODEL
    with seeded(settings.seed):
        if _names_a_run(name):
            start = _from_run(name, settings.image_size)
            return start if settings.pretrained else Start(name, Encoder(start.encoder.architecture), has_weights=False)
        size = settings.image_size or min(PRETRAIN_SIZE, _own_size(dataset))
        architecture, source = find_model(name, lambda kind, native: size)
        if not settings.pretrained:
            return Start(name, untrained_encoder(architecture), has_weights=False)
        if source is None:
            raise UnskewError(f"{name} has no weights for --pretrained. Leave it out, or name another --model.")
        return Start(name, pretrained_encoder(architecture, source), has_weights=True)


def with_splits_of(model: str | None, dataset: Dataset) -> Dataset:
    """In the place of splits that we made, those of a `pretrain` run on these rows, which may have had no labels.

    They are taken only if they keep these units whole, and train on every class.
    """
    if not (dataset.made_splits and model and _names_a_run(model)):
        return dataset
    run = open_run(model)
    if run.record.command != "pretrain":
        return dataset
    theirs = read_table(run.file(layout.SPLITS)).cells.drop_duplicates("path").set_index("path")["split"]
    splits, units = dataset.rows["path"].map(theirs), dataset.rows["unit"]
    if set(splits) != set(SPLITS) or splits.equals(dataset.rows["split"]):
        return dataset
    taken = replace(dataset, rows=dataset.rows.assign(split=splits))
    if taken.classes != dataset.classes or (splits[units != ""].groupby(units).nunique() > 1).any():
        return dataset
    note(f"Taking the splits of {model} instead, so that no test image is one that it was pretrained on.")
    return taken


def warn_of_seen_images(start: Start, dataset: Dataset, pixels: Pixels) -> None:
    """Images are matched by their pixels, so a copy under another name is found too."""
    if start.run is None:
        return
    test, size = dataset.where("test"), start.trained_size
    digests = pixels.digests[test] if size == pixels.size else decode(dataset.images.take(test), size).digests
    if len(seen := test[np.isin(digests, start.seen(size))]):
        warn(
            f"{len(seen):,} of the {len(test):,} test images overlap with those that {start.name} was "
            f"{'pretrained' if start.run.record.command == 'pretrain' else 'trained'} on "
            f"({listing(dataset.rows['path'].iloc[seen], 3)}), so results may look better than they are. "
            "Make that run from the same table, with the same --unit, --split and --data-seed."
        )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Random weights that follow the seed, with the caller's generator left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def _names_a_run(name: str) -> bool:
    folder = Path(name).expanduser()
    return name not in LARGEST_SIZES and (is_run(folder) or (folder / layout.UNFINISHED).is_dir())


def _from_run(name: str, image_size: int | None) -> Start:
    run = open_run(name)
    model = model_of(run)
    encoder = model.encoder if isinstance(model, Classifier) else model
    return Start(name, encoder.at_size(image_size or encoder.image_size), has_weights=True, run=run)


def _own_size(dataset: Dataset) -> int:
    return max(4, typical_size(dataset.images.take(dataset.where("train"))))


def _validation_sample(dataset: Dataset, size: int, most: int = 256) -> tuple[torch.Tensor, list[str]]:
    """Return some validation images and their labels."""
    rows = np.sort(np.random.default_rng(0).permutation(dataset.where("validation"))[:most])
    images = decode(dataset.images.take(rows), size)[np.arange(len(rows))]
    return torch.from_numpy(images), dataset.rows["label"].iloc[rows].tolist()
