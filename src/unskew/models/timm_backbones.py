"""Encoders from timm: by their registered name, or from a folder or Hugging Face repository in timm's layout."""

from typing import Any

import timm
from torch import nn

from unskew.errors import UnskewError, did_you_mean
from unskew.models.architecture import Architecture

SMALL_STEM_SIZE = 64  # up to this size, an untrained ResNet starts with a 3×3 convolution of stride 1
NO_POOL_SIZE = 40  # and up to this size, it has no max-pooling after it


def registered(name: str) -> dict[str, Any]:
    """A registered name's description, in the layout of the `config.json` that timm saves."""
    if not timm.is_model(name):
        known = ["mlp", "small-cnn", *timm.list_models()]
        raise UnskewError(
            f'There is no model "{name}".{did_you_mean(name, known)} --model takes mlp, small-cnn, a timm name such as '
            "resnet50, a Hugging Face id such as facebook/dinov2-small, a model's folder, or a run."
        )
    try:
        pretrained = timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        tagged = timm.list_pretrained(f"{name.partition('.')[0]}.*")
        raise UnskewError(f'timm has no weights called "{name}".{did_you_mean(name, tagged)}') from None
    return {"architecture": name, "pretrained_cfg": pretrained.to_dict() if pretrained else {}}


def describe(config: dict[str, Any], image_size: int) -> Architecture:
    trained = config.get("pretrained_cfg", config)
    arguments = config.get("model_args", {}) | ({"img_size": image_size} if trained.get("fixed_input_size") else {})
    return Architecture(
        kind="timm",
        name=config["architecture"],
        image_size=image_size,
        mean=trained.get("mean", timm.data.IMAGENET_DEFAULT_MEAN),
        std=trained.get("std", timm.data.IMAGENET_DEFAULT_STD),
        config=arguments,
    )


def native_size(config: dict[str, Any]) -> int | None:
    return config.get("pretrained_cfg", config).get("input_size", [None])[-1]


def takes_small_stem(architecture: Architecture) -> bool:
    is_resnet = timm.models.is_model_in_modules(architecture.name, ("resnet",))
    return is_resnet and architecture.image_size <= SMALL_STEM_SIZE


def build(architecture: Architecture, source: str | None = None) -> nn.Module:
    """The network, with the weights at `source` or random ones."""
    arguments = architecture.config | {"num_classes": architecture.outputs or 0}
    network = timm.create_model(source or architecture.name, pretrained=source is not None, **arguments)
    if architecture.small_stem:
        network.conv1 = nn.Conv2d(3, network.bn1.num_features, 3, padding=1, bias=False)
        if architecture.image_size <= NO_POOL_SIZE:
            network.maxpool = nn.Identity()
    return network
