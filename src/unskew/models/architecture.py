"""The description from which a model is rebuilt offline, before its weights are loaded."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict

from unskew.errors import UnskewError

if TYPE_CHECKING:
    from torch import Tensor

Channels = tuple[float, float, float]
USUAL_SIZE = 224
BUILT_IN = {"mlp": 32, "small-cnn": 64, "dct-cnn": 48}  # the largest default image size of each


class Architecture(BaseModel):
    """An encoder and the input that it expects. The kind "features" passes feature vectors through unchanged.

    The kind "module" is the user's own, which cannot be rebuilt from this. Its `image_size` is 0 if nothing is resized.
    """

    model_config = ConfigDict(frozen=True)

    kind: Literal["mlp", "small-cnn", "dct-cnn", "timm", "transformers", "foreground", "features", "module"]
    name: str
    image_size: int
    mean: Channels = (0.0, 0.0, 0.0)
    std: Channels = (1.0, 1.0, 1.0)
    color: Literal["rgb", "bgr", "gray"] = "rgb"  # what the backbone takes; the encoder converts to it from RGB
    config: dict[str, Any] = {}  # timm's keyword arguments, or transformers' configuration
    pooling: Literal["own", "first-token"] = "own"  # "first-token" skips a pooling layer that has no trained weights
    class_token: bool = True  # without one, and without a pooling layer, the patch tokens are averaged
    small_stem: bool = False
    outputs: int | None = None  # set if the network keeps its own classifier, whose logits then serve as the features
    features: int | None = None  # the length of the input vectors, for the kind "features"
    feature_names: tuple[str, ...] = ()  # their columns, if they came from a DataFrame
    parts: dict[str, "Architecture"] = {}  # the two networks of the kind "foreground"
    shape: tuple[int, ...] = ()  # of one input, for the kind "module"

    @property
    def takes_vectors(self) -> bool:
        return bool(self.features)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input, without the batch dimension."""
        return self.shape or ((self.features,) if self.features else (3, self.image_size, self.image_size))


def color_for(name: str, channels: int) -> Literal["rgb", "gray"]:
    """Return the `color` of a model with this many input channels, or raise an error if images cannot supply them."""
    if channels not in (1, 3):
        raise UnskewError(
            f"{name} takes {channels} channels, but images are read as gray or RGB. Give another --model."
        )
    return "gray" if channels == 1 else "rgb"


class Calibration(BaseModel):
    """Maps a classifier's logits to those of calibrated risks, with a scale and an offset for each class or finding."""

    model_config = ConfigDict(frozen=True)

    scales: list[float]
    offsets: list[float]

    def apply(self, logits: "Tensor") -> "Tensor":
        return logits * logits.new_tensor(self.scales) + logits.new_tensor(self.offsets)


class SavedModel(BaseModel):
    """Describes `model.safetensors`: a classifier, or only an encoder if `classes` is None."""

    model_config = ConfigDict(frozen=True)

    architecture: Architecture
    classes: list[str] | None = None
    multi_label: bool = False
    value_range: tuple[float, float] | None = None  # black and white of images of over 8 bits that state no depth
    calibration: Calibration | None = None
