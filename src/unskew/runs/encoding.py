"""Encoding a data set with a frozen encoder, for `scan` and `annotate`, and the flags that let `compare` reuse it."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from unskew.data.dataset import Data
from unskew.data.labels import evident_positive
from unskew.datasets.catalog import BENCHMARKS
from unskew.diagnosis.image_text import ImageTextModel
from unskew.diagnosis.vocabulary import Vocabulary, built_in_vocabulary, read_vocabulary
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import as_pictures, source_of
from unskew.engine.sources import CachedImages, as_tensor
from unskew.errors import UnskewError
from unskew.feedback import warn
from unskew.images.cache import Pixels, check_images, sample_rows, typical_size
from unskew.metrics.groups import Indices
from unskew.models.initial import seeded
from unskew.runs import layout
from unskew.runs.initial_model import given_model, named_model
from unskew.runs.run_data import with_attributes_as_columns
from unskew.settings import DescribeSettings, EncoderSettings

Settings = TypeVar("Settings", bound=EncoderSettings)


class Encoded(NamedTuple):
    features: Tensor
    width: int  # of the final features, which any of early layers follow
    pixels: Pixels | None  # of all rows, if they are in the cache
    used: dict[str, Any]  # the settings that were filled in


def with_columns(settings: Settings) -> Settings:
    """Take a `Data`'s attributes as a table's other columns, unless some are named. Crossed, they give tiny groups."""
    if not isinstance(settings.in_memory_data, Data) or settings.attributes:
        return settings
    given = settings.model_dump(exclude_unset=True)
    return settings.parse(given | {"data": with_attributes_as_columns(settings.in_memory_data)})


def encode_rows(
    data: Data, rows: Indices, settings: EncoderSettings, given: object, hardware: Hardware, *, early: bool = False
) -> Encoded:
    """Return the features of these rows, from the encoder that `settings` name or that is `given` in memory."""
    if data.features is not None and given is None:
        return Encoded(as_tensor(data.features[rows]), data.features.shape[1], None, {"model": "features"})
    if given is None:
        own_size = partial(typical_size, data.images.take(data.where("train")))
        model = named_model(_model_name(settings), settings.image_size, settings.data_seed, own_size)
    else:
        model = given_model(given, data, settings.image_size)
    model.encoder.check_size()
    if not model.has_weights:
        warn(f"{model.name} has random weights. It detects colour and texture, and may miss what a trained model sees.")
    source = source_of(as_pictures(data), model.encoder.architecture)
    with seeded(settings.data_seed):  # a data set may augment its items
        features = extract_features(model.encoder, source, hardware, torch.from_numpy(rows), early=early)
    pixels = source.pixels if isinstance(source, CachedImages) and not data.is_in_memory else None
    used = {"model": model.name, "image_size": model.encoder.image_size or None}
    used |= {"device": str(hardware.device), "precision": hardware.precision}
    return Encoded(features, model.encoder.width, pixels, used)


def require_images(data: Data, purpose: str) -> None:
    """Raise an error if a table with features has no readable images."""
    if data.has_images:
        return
    if data.is_in_memory:
        raise UnskewError(f"{purpose} needs images, and this Data holds other inputs.")
    if problems := check_images(data.images.take(sample_rows(len(data)))).problems:
        raise UnskewError(
            f"{purpose} needs the images as well as their features. {problems[0]}. "
            "Give --root the folder where their paths start."
        )


def feature_files(data: Data, settings: EncoderSettings) -> dict[str, Any]:
    """Return features that were given as an array beside a table, so that a command can name their file."""
    if data.feature_rows is None or settings.features is not None or data.is_in_memory:
        return {}
    return {layout.FEATURES: data.feature_rows.matrix}


def compare_flags(data: Data, settings: EncoderSettings, folder: Path) -> list[str]:
    """Return the flags that `compare` needs beside the run's splits.csv, which already has the rows and the units."""
    given = {
        "positive": None if data.positive == evident_positive(data.classes) else data.positive,
        "root": settings.root if data.root is None else None,  # generated images are not files
        "features": settings.features or (None if settings.feature_source is None else folder / layout.FEATURES),
        "model": _model_name(settings),
    } | {name: getattr(settings, name) for name in ("image_size", "min_group", "device", "precision")}
    return [word for name, value in given.items() if value for word in (settings.flag(name), str(value))]


def _model_name(settings: EncoderSettings) -> str | None:
    benchmark = BENCHMARKS.get(settings.data)
    return settings.model or (benchmark.model if benchmark else None)


def word_model(settings: DescribeSettings, data: Data, hardware: Hardware) -> tuple[Vocabulary, ImageTextModel] | None:
    """Return what --describe needs, if it is given."""
    if not settings.describe:
        return None
    vocabulary = read_vocabulary(settings.words.expanduser()) if settings.words else built_in_vocabulary()
    require_images(data, "--describe")
    return vocabulary, ImageTextModel(hardware)
