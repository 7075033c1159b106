"""How a whole network is trained: its default grid, and which of its weights start where or stay frozen."""

import copy

import torch
from torch import Tensor, nn

from unskew.engine.config import TrainConfig
from unskew.engine.frozen_blocks import FrozenTokens
from unskew.engine.networks import NetworkLearner
from unskew.engine.sources import Source
from unskew.errors import UnskewError
from unskew.models.blocks import batch_norms, freeze_all_but_last
from unskew.models.encoder import Classifier
from unskew.models.initial import InitialModel, seeded
from unskew.models.user_module import ModuleEncoder
from unskew.selection import grids
from unskew.selection.settings import FitSettings

MIN_STEPS = 8  # per epoch; downsampling may otherwise leave only one or two


def is_pretrained(model: InitialModel) -> bool:
    """Return whether the encoder is known to have trained weights. A user's module may or may not."""
    return model.has_weights and not isinstance(model.encoder, ModuleEncoder)


def network_grid(settings: FitSettings, model: InitialModel) -> grids.Grid:
    if isinstance(model.encoder, ModuleEncoder):
        return grids.ADAMW_USER_MODULE if settings.optimizer == "adamw" else grids.USER_MODULE
    # Rates and decays that come without an optimiser are SGD's, and would ruin a network under AdamW.
    adamw = settings.optimizer == "adamw" if settings.optimizer else not settings.gives_rates
    if model.has_weights and model.encoder.embedding():
        return grids.ADAMW_TRANSFORMER_TUNING if adamw else grids.TRANSFORMER_TUNING
    if model.has_weights:
        return grids.ADAMW_FINE_TUNING if adamw else grids.FINE_TUNING
    if adamw:
        is_shallow = model.encoder.architecture.kind in ("small-cnn", "dct-cnn")
        return grids.ADAMW_SMALL_CNN if is_shallow else grids.ADAMW_FROM_SCRATCH
    return grids.FROM_SCRATCH


def network_learner(
    settings: FitSettings, model: InitialModel, config: TrainConfig, outputs: list[str], source: Source, rows: Tensor
) -> NetworkLearner:
    """Return the learner of a network with these outputs, which will train and validate on `rows` of the source."""
    if settings.augment != "none" and not _are_square_pixels(source[torch.arange(1)]):
        raise UnskewError("--augment needs image files or square uint8 RGB images. Augment other inputs yourself.")
    with seeded(settings.seed + 1):
        classifier = Classifier(copy.deepcopy(model.encoder), outputs)
    encoder = classifier.encoder
    if isinstance(encoder, ModuleEncoder):
        classifier.head = copy.deepcopy(model.head or classifier.head)
    elif model.has_weights:
        # The first gradients through a random head would only damage pretrained weights.
        nn.init.zeros_(classifier.head.weight)
        nn.init.zeros_(classifier.head.bias)
        # Under SGD, the embedding's gradient is by far the largest, and ruins the later layers (Kumar et al. 2022).
        for weight in encoder.embedding():
            weight.requires_grad_(False)
    tokens = None
    if settings.tune_last:
        freeze_all_but_last(encoder, settings.tune_last)
        if settings.augment == "none":
            tokens = FrozenTokens.if_possible(model.encoder, source, rows, settings.tune_last)
    for layer in batch_norms(encoder) if _freezes_batch_norm(settings, model) else ():
        layer.requires_grad_(False)
    min_steps = 1 if settings.batch_size else MIN_STEPS
    return NetworkLearner(
        classifier, source, min_steps, optimizer=config.optimizer, layer_decay=config.layer_decay, tokens=tokens
    )


def _freezes_batch_norm(settings: FitSettings, model: InitialModel) -> bool:
    """A probe suits only the stored statistics. A user's own rates, though, may diverge without those of the batch."""
    starts_from_probe = is_pretrained(model) and settings.initial_head == "probe"
    return settings.freeze_batch_norm or (starts_from_probe and not settings.gives_rates)


def _are_square_pixels(images: Tensor) -> bool:
    return images.dtype == torch.uint8 and images.shape[1:] == (3, images.shape[-1], images.shape[-1])
