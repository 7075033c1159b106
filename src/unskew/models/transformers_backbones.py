"""Image encoders from Hugging Face's transformers."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from torch import Tensor, nn

from unskew.errors import UnskewError, listing
from unskew.models.architecture import Architecture

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Backbone(nn.Module):
    """A transformers model as a function from normalised pixels to one vector an image."""

    def __init__(self, network: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.network = network
        self.architecture = architecture
        any_size = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if any_size else {}
        for name, parameter in network.named_parameters():  # DDP waits for the gradient of every parameter that has one
            if "mask_token" in name or ("pooler" in name and architecture.pooling == "first-token"):
                parameter.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        output = self.network(pixel_values=pixels, **self.options)
        if self.architecture.outputs:
            return output.logits
        if self.architecture.pooling == "own" and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        return states.mean(dim=(2, 3)) if states.ndim == 4 else states[:, 0]


def describe(name: str, processor: dict[str, Any], image_size: int) -> Architecture:
    """The vision part of the model at `name`. `processor` is its `preprocessor_config.json`."""
    with _quiet():
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    config = getattr(config, "vision_config", None) or config
    known = type(config) in transformers.MODEL_MAPPING
    if not known or config.is_encoder_decoder or not hasattr(config, "num_channels"):
        raise UnskewError(f"{name} is a {config.model_type} model, not an image encoder. Try facebook/dinov2-small.")
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # a masked autoencoder would hide most of each image
    normalises = processor.get("do_normalize", True)
    return Architecture(
        kind="transformers",
        name=name,
        image_size=image_size,
        mean=_channels(processor.get("image_mean") or IMAGENET_MEAN) if normalises else (0, 0, 0),
        std=_channels(processor.get("image_std") or IMAGENET_STD) if normalises else (1, 1, 1),
        config={key: value for key, value in json.loads(config.to_json_string(use_diff=False)).items() if _kept(key)},
    )


def native_size(processor: dict[str, Any]) -> int | None:
    size = processor.get("do_center_crop", True) and processor.get("crop_size")
    size = size or processor.get("size")
    return size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size


def build(architecture: Architecture) -> Backbone:
    """The network with random weights."""
    config = _config(architecture)
    return Backbone(_model_class(architecture, config)(config), architecture)


def load(architecture: Architecture, source: str | dict[str, Tensor]) -> Backbone:
    """The network with a repository's or folder's weights, or a state dictionary's, under any of their past names."""
    config = _config(architecture)
    name, state = (source, None) if isinstance(source, str) else (None, source)
    with _quiet():
        network, loading = _model_class(architecture, config).from_pretrained(
            name,
            config=config,
            state_dict=state,
            dtype="float32",
            output_loading_info=True,
            ignore_mismatched_sizes=True,
        )
    unfilled = sorted({*loading["missing_keys"], *(mismatch[0] for mismatch in loading["mismatched_keys"])})
    if needed := [key for key in unfilled if not any(word in key for word in ("pooler", "mask_token", "num_batches"))]:
        raise UnskewError(f"The weights do not fit {architecture.name}: they lack, or misshape, {listing(needed, 4)}.")
    if any("pooler" in key for key in unfilled):  # a classifier's checkpoint has none, and a random one would be used
        architecture = architecture.model_copy(update={"pooling": "first-token"})
    return Backbone(network, architecture)


def _config(architecture: Architecture) -> Any:
    config = transformers.CONFIG_MAPPING[architecture.config["model_type"]].from_dict(dict(architecture.config))
    if architecture.outputs:
        config.num_labels = architecture.outputs
    return config


def _model_class(architecture: Architecture, config: Any) -> Any:
    mapping = (
        transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING if architecture.outputs else transformers.MODEL_MAPPING
    )
    if type(config) not in mapping:
        raise UnskewError(f"transformers has no image classifier for {architecture.name}, so --weights cannot be used.")
    found = mapping[type(config)]
    return found[0] if isinstance(found, tuple) else found


def _kept(key: str) -> bool:
    return key not in ("id2label", "label2id", "transformers_version", "_name_or_path", "dtype")


def _channels(values: Any) -> Any:
    values = [values] if isinstance(values, int | float) else list(values)
    return values * 3 if len(values) == 1 else values


@contextmanager
def _quiet() -> Iterator[None]:
    """transformers prints bars, and a table of the classifier's unused weights, that would only alarm."""
    log = transformers.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()
