"""All that is needed to rebuild a model without a network, apart from its weights."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

Channels = tuple[float, float, float]


class Architecture(BaseModel):
    """An encoder, and the images it expects."""

    model_config = ConfigDict(frozen=True)

    kind: Literal["mlp", "small-cnn", "timm", "transformers"]
    name: str
    image_size: int
    mean: Channels = (0.0, 0.0, 0.0)
    std: Channels = (1.0, 1.0, 1.0)
    config: dict[str, Any] = {}  # timm's keyword arguments, or transformers' configuration
    pooling: Literal["own", "first-token"] = "own"
    small_stem: bool = False
    outputs: int | None = None  # set where the network keeps its own classifier, whose logits are then the features


class SavedModel(BaseModel):
    """What `model.safetensors` holds. Without classes, it is an encoder alone."""

    model_config = ConfigDict(frozen=True)

    architecture: Architecture
    classes: list[str] | None = None
