"""Encoders from timm: by their registered name, or from a folder or Hugging Face repository in timm's layout."""

from pathlib import Path
from typing import Any

import numpy as np
import timm
from torch import nn

from unskew.errors import UnskewError, did_you_mean
from unskew.models import hub
from unskew.models.architecture import BUILT_IN, Architecture, color_for

SMALL_STEM_SIZE = 64  # up to this size, an untrained ResNet starts with a 3×3 convolution of stride 1
NO_POOL_SIZE = 40  # up to this size, it also has no max-pooling after that convolution


def registered(name: str) -> dict[str, Any]:
    """Return the configuration of a timm model name, in the layout of the `config.json` that timm saves."""
    if not timm.is_model(name):
        known = [*BUILT_IN, *timm.list_models()]
        raise UnskewError(
            f'There is no model "{name}".{did_you_mean(name, known)} --model takes a built-in name, a timm name such '
            "as resnet50, a Hugging Face id such as facebook/dinov2-small, a model's folder, or a run."
        )
    try:
        pretrained = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise UnskewError(f'timm has no weights called "{name}".{did_you_mean(name, tagged)}') from None
    return {"architecture": name, "pretrained_cfg": pretrained.to_dict() if pretrained else {}}


def describe(config: dict[str, Any], image_size: int) -> Architecture:
    """Describe the model of a timm `config.json`."""
    trained = config.get("pretrained_cfg", config)
    arguments = config.get("model_args", {}) | ({"img_size": image_size} if trained.get("fixed_input_size") else {})
    color = color_for(config["architecture"], arguments.get("in_chans") or trained.get("input_size", [3])[0])
    return Architecture(
        kind="timm",
        name=config["architecture"],
        image_size=image_size,
        mean=np.resize(trained.get("mean", timm.data.IMAGENET_DEFAULT_MEAN), 3).tolist(),
        std=np.resize(trained.get("std", timm.data.IMAGENET_DEFAULT_STD), 3).tolist(),
        color=color,
        config=arguments | ({"in_chans": 1} if color == "gray" else {}),
    )


def native_size(config: dict[str, Any]) -> int | None:
    return config.get("pretrained_cfg", config).get("input_size", [None])[-1]


def takes_small_stem(architecture: Architecture) -> bool:
    is_resnet = timm.models.is_model_in_modules(architecture.name, ("resnet",))
    return is_resnet and architecture.image_size <= SMALL_STEM_SIZE


def build(architecture: Architecture, source: str | None = None) -> nn.Module:
    """Return the network with the weights at `source`, or with random weights."""
    arguments = architecture.config | {"num_classes": architecture.outputs or 0}
    if source == architecture.name and (file := _cached_weights(source)):
        arguments["pretrained_cfg_overlay"] = {"file": str(file), "custom_load": False}
    elif source and (file := Path(source.removeprefix("local-dir:"), "model.safetensors")).is_file():
        # Given only the folder, timm 1.0.16 would try to unpickle this file.
        arguments["pretrained_cfg_overlay"] = {"source": "", "file": str(file), "custom_load": False}
    network = timm.create_model(source or architecture.name, pretrained=source is not None, **arguments)
    if architecture.small_stem:
        network.conv1 = nn.Conv2d(arguments.get("in_chans", 3), network.bn1.num_features, 3, padding=1, bias=False)
        if architecture.image_size <= NO_POOL_SIZE:
            network.maxpool = nn.Identity()
    return network


def _cached_weights(name: str) -> Path | None:
    """Return the cached weights of a timm model name. timm itself would first ask the hub for a newer version."""
    pretrained = registered(name)["pretrained_cfg"]
    if not (repository := pretrained.get("hf_hub_id")):
        return None
    file = pretrained.get("hf_hub_filename") or "pytorch_model.bin"
    safe_file = file.replace("pytorch_model.bin", "model.safetensors")
    return hub.cached_file(repository, safe_file) or hub.cached_file(repository, file)
