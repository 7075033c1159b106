"""Image encoders from Hugging Face's transformers, whose weights can be read under any of its versions."""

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
from transformers.core_model_loading import revert_weight_conversion

from unskew.errors import UnskewError, listing
from unskew.models import dinov2
from unskew.models.architecture import USUAL_SIZE, Architecture, color_for

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
UNSTORED_SETTINGS = ("id2label", "label2id", "transformers_version", "_name_or_path", "dtype")
CLASS_TOKEN = re.compile(r"cls_|class_(embedding|token)")

# unskew 0.1.0 stored the names of the installed transformers. An older transformers cannot convert names that came
# after it, so these patterns reduce both the old and the new name of a parameter to one form.
EQUIVALENT_NAMES = {
    r"(^|\.)(vision_)?model\.": r"\1",
    r"(^|\.)encoder\.layer\.": r"\1layers.",
    r"attention\.(?:attention|self)\.(q|k|v)(?:uery|ey|alue)\.": r"attention.\1_proj.",
    r"attention\.output\.dense": "attention.o_proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"mlp\.weights_out": "mlp.down_proj",
    r"encoder\.relative_position_bias\.": "shared_position_bias.",
    r"(attention\.|self\.|relative_position_bias\.)+(?=relative_position_bias_table)": "",
}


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

    def checkpoint(self) -> dict[str, Tensor]:
        """Return the weights under the names of published checkpoints, which every version of transformers reads."""
        with torch.device("meta"):
            network = build(self.architecture).network
        return revert_weight_conversion(network, self.network.state_dict())

    def with_installed_names(self, stored: dict[str, Tensor]) -> dict[str, Tensor]:
        """Return the weights under this network's names. Missing and surplus weights stay so, for a strict load."""
        expected = self.network.state_dict()
        if stored.keys() == expected.keys():
            return stored
        network, report = _from_pretrained(self.architecture, dict(stored))
        if not any(report[problem] for problem in ("missing_keys", "unexpected_keys", "mismatched_keys")):
            return network.state_dict()
        names = {_common_name(name): name for name in expected}
        state = {names.get(_common_name(name), name): tensor for name, tensor in stored.items()}
        for name, tensor in expected.items():
            halves = [name.replace("weights_in", half) for half in ("gate_proj", "up_proj")]
            if "weights_in" in name and all(half in state for half in halves):  # SwiGLU, in the largest DINOv2
                state[name] = torch.cat([state.pop(half) for half in halves])
            elif name.endswith("relative_position_index"):  # a constant of Swin, which newer versions do not store
                state.setdefault(name, tensor)
        return state


def _common_name(name: str) -> str:
    for pattern, replacement in EQUIVALENT_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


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
    if processor_folder is not None:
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
    inputs: dict[str, Any] = {"image_size": height}
    if not gray and red[2] > (black[2] + white[2]) / 2:
        inputs["color"], black, white = "bgr", black[::-1], white[::-1]
    for key, declared, measured in (("mean", mean, black / (black - white)), ("std", std, 1 / (white - black))):
        exact = np.broadcast_to(declared, 3) if np.allclose(declared, measured, atol=1e-6) else measured
        inputs[key] = exact.tolist()
    return inputs


def build(architecture: Architecture) -> Backbone:
    """Return the backbone with random weights."""
    model_class, config = _class_and_config(architecture)
    return Backbone(model_class(config), architecture)


def _from_pretrained(architecture: Architecture, source: str | dict[str, Tensor]) -> tuple[nn.Module, dict[str, Any]]:
    """Return the network with weights from a repository, folder or state dict, and a report of what did not fit."""
    model_class, config = _class_and_config(architecture)
    name, state = (source, None) if isinstance(source, str) else (None, source)
    with quiet():
        return model_class.from_pretrained(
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
    network, loading = _from_pretrained(architecture, source)
    missing = sorted({*loading["missing_keys"], *(mismatch[0] for mismatch in loading["mismatched_keys"])})
    if needed := [key for key in missing if not any(word in key for word in ("pooler", "mask_token", "num_batches"))]:
        raise UnskewError(
            f"The weights do not fit {architecture.name}: {listing(needed, 4)} are missing or have the wrong shape."
        )
    if any("pooler" in key for key in missing):  # a classifier's checkpoint has no pooler, so skip the random one
        architecture = architecture.model_copy(update={"pooling": "first-token"})
    return Backbone(network, architecture)


def _class_and_config(architecture: Architecture) -> tuple[Any, Any]:
    config = transformers.CONFIG_MAPPING[architecture.config["model_type"]].from_dict(dict(architecture.config))
    mapping = transformers.MODEL_MAPPING
    if architecture.outputs:
        config.num_labels = architecture.outputs
        mapping = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING
    if type(config) not in mapping:
        raise UnskewError(f"transformers has no image classifier for {architecture.name}, so --weights cannot be used.")
    classes = mapping[type(config)]
    return classes[0] if isinstance(classes, tuple) else classes, config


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
