"""Image encoders from Hugging Face's transformers."""

import inspect
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from unskew.errors import UnskewError, listing
from unskew.feedback import warn
from unskew.models import dinov2
from unskew.models.architecture import USUAL_SIZE, Architecture, color_for

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
UNSTORED_SETTINGS = ("id2label", "label2id", "transformers_version", "_name_or_path", "dtype")
CLASS_TOKEN = re.compile(r"cls_|class_(embedding|token)")


class Backbone(nn.Module):
    """Wraps a transformers model so that it maps normalised pixels to one feature vector per image."""

    def __init__(self, network: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.network = network
        self.architecture = architecture
        any_size = "interpolate_pos_encoding" in inspect.signature(network.forward).parameters
        self.options = {"interpolate_pos_encoding": True} if any_size else {}
        for name, parameter in network.named_parameters():  # DDP fails if a trainable parameter goes unused
            if "mask_token" in name or ("pooler" in name and architecture.pooling == "first-token"):
                parameter.requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        if dinov2.is_supported(self.architecture):
            return dinov2.class_token(self.network, dinov2.embed(self.network, pixels))[0]
        output = self.network(pixel_values=pixels, **self.options)
        if self.architecture.outputs:
            return output.logits
        if self.architecture.pooling == "own" and output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        states = output.last_hidden_state
        if states.ndim == 4:
            return states.mean(dim=(2, 3))
        return states[:, 0] if self.architecture.class_token else states.mean(dim=1)


def describe(name: str, folder: Path, processor_folder: Path | None) -> Architecture:
    """Describe the vision part of the model whose `config.json` is in `folder`, at its native image size."""
    with quiet():
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    vision = getattr(config, "vision_config", None) or config
    if (
        type(vision) not in transformers.MODEL_MAPPING
        or vision.is_encoder_decoder
        or not hasattr(vision, "num_channels")
    ):
        raise UnskewError(f"{name} is a {vision.model_type} model, not an image encoder. Try facebook/dinov2-small.")
    if hasattr(vision, "mask_ratio"):
        vision.mask_ratio = 0.0  # a masked autoencoder would hide most of each image
    color = color_for(name, vision.num_channels)
    inputs: dict[str, Any] = {"image_size": USUAL_SIZE, "mean": IMAGENET_MEAN, "std": IMAGENET_STD, "color": color}
    if processor_folder is None:
        warn(
            f"No image processor was found for {name}, so images are normalised with ImageNet's mean and standard "
            "deviation. If the model expects others, give --model a folder that also holds its saved processor."
        )
    else:
        with quiet():
            processor = transformers.AutoImageProcessor.from_pretrained(
                processor_folder, config=config, trust_remote_code=False
            )
            inputs |= _measure_processor(name, processor, gray=color == "gray")
    settings = {
        key: value
        for key, value in json.loads(vision.to_json_string(use_diff=False)).items()
        if key not in UNSTORED_SETTINGS
    }
    architecture = Architecture(kind="transformers", name=name, config=settings, **inputs)
    with torch.device("meta"):
        class_token = any(CLASS_TOKEN.search(key) for key in build(architecture).state_dict())
    return architecture.model_copy(update={"class_token": class_token})


def _measure_processor(name: str, processor: Any, *, gray: bool) -> dict[str, Any]:
    """Find the size, normalisation and channel order by processing black, white and red images.

    The processor's attributes are not enough: some rescale differently, normalise twice or swap the channels.
    """
    mean, std = (np.ravel(getattr(processor, key, None) or 0.0) for key in ("image_mean", "image_std"))
    mode = "L" if gray and len(mean) == 1 else "RGB"
    processor.do_convert_rgb = False
    images = [Image.new(mode, (USUAL_SIZE, USUAL_SIZE), color) for color in ("black", "white", "red")]
    pixels = processor(images, return_tensors="pt")["pixel_values"]
    if pixels.ndim != 4:
        raise UnskewError(f"{name} takes patches or tiles, not whole images. Try facebook/dinov2-small.")
    height, width = pixels.shape[2:]
    black, white, red = pixels[:, :, height // 2, width // 2].double().expand(3, 3).numpy()
    found: dict[str, Any] = {"image_size": height}
    if not gray and red[2] > (black[2] + white[2]) / 2:
        found["color"], black, white = "bgr", black[::-1], white[::-1]
    for key, declared, measured in (("mean", mean, black / (black - white)), ("std", std, 1 / (white - black))):
        exact = np.broadcast_to(declared, 3) if np.allclose(declared, measured, atol=1e-6) else measured
        found[key] = exact.tolist()
    return found


def build(architecture: Architecture) -> Backbone:
    """Return the backbone with random weights."""
    config = _config(architecture)
    return Backbone(_model_class(architecture, config)(config), architecture)


def from_pretrained(architecture: Architecture, source: str | dict[str, Tensor]) -> tuple[nn.Module, dict[str, Any]]:
    """Return the network with weights from a repository, folder or state dict, and a report of what did not fit."""
    config = _config(architecture)
    name, state = (source, None) if isinstance(source, str) else (None, source)
    with quiet():
        return _model_class(architecture, config).from_pretrained(
            name,
            config=config,
            state_dict=state,
            dtype="float32",
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            use_kernels=False,  # on a GPU, transformers would fetch code for some layers from the hub
        )


def load(architecture: Architecture, source: str | dict[str, Tensor]) -> Backbone:
    """Return the backbone with the weights in `source`, or raise an error if any that it needs are missing."""
    network, loading = from_pretrained(architecture, source)
    missing = sorted({*loading["missing_keys"], *(mismatch[0] for mismatch in loading["mismatched_keys"])})
    if needed := [key for key in missing if not any(word in key for word in ("pooler", "mask_token", "num_batches"))]:
        raise UnskewError(
            f"The weights do not fit {architecture.name}: {listing(needed, 4)} are missing or have the wrong shape."
        )
    if any("pooler" in key for key in missing):  # a classifier's checkpoint has no pooler, so skip the random one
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


@contextmanager
def quiet() -> Iterator[None]:
    """Hide transformers' progress bars and its report of unused weights, which are expected here."""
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
