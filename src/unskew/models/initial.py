"""The model that training starts from."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from torch import nn

from unskew.models.architecture import Architecture
from unskew.models.encoder import Classifier, Encoder


@dataclass(frozen=True)
class InitialModel:
    name: str
    encoder: Encoder
    has_weights: bool  # False for a randomly initialised encoder
    has_seen_labels: bool = field(default=False, kw_only=True)  # whether a run has fine-tuned the encoder
    original: Classifier | None = None  # the user's own classifier, of which `encoder` is the body
    head: nn.Linear | None = None  # the final layer of the user's module, from which fine-tuning starts


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's generator inside the block, and restore the caller's random state afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def feature_model(width: int, names: Sequence[str] = ()) -> InitialModel:
    """Return the identity encoder, for inputs that are feature vectors already."""
    architecture = Architecture(
        kind="features", name="features", image_size=0, features=width, feature_names=tuple(names)
    )
    return InitialModel(architecture.name, Encoder(architecture), has_weights=True)
