"""An encoder that resizes and normalises its own input, and a classifier that adds a linear head to it."""

from functools import cached_property
from typing import Any, cast

import torch
from torch import Tensor, nn

from unskew.errors import UnskewError
from unskew.files import digest
from unskew.models import builtin
from unskew.models.architecture import Architecture, Calibration
from unskew.models.dct_cnn import DctCnn
from unskew.models.deferred import DeferredBackbone, remembered, weight_digests

# The names that transformers and timm give to the input embeddings of a vision transformer.
EMBEDDINGS = {"embeddings", "patch_embed", "pos_embed", "cls_token"}
LUMA = (0.299, 0.587, 0.114)  # the weights of red, green and blue in Pillow's grayscale conversion


class Encoder(nn.Module):
    """Maps N×3×H×W float RGB images in [0, 1] (or N×D vectors, for the kind "features") to N×`width` features."""

    mean: Tensor
    std: Tensor
    luma: Tensor

    def __init__(self, architecture: Architecture, backbone: nn.Module | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.image_size = architecture.image_size
        self.normalises = (architecture.mean, architecture.std) != ((0, 0, 0), (1, 1, 1))
        self.backbone = random_backbone(architecture) if backbone is None else backbone
        if not isinstance(backbone, DeferredBackbone):
            disable_hub_kernels(self.backbone)
        self.register_buffer("mean", torch.tensor(architecture.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(architecture.std).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("luma", torch.tensor(LUMA).view(1, 3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if width := self.architecture.features:
            if images.ndim != 2 or images.shape[1] != width:
                raise UnskewError(f"This model takes N×{width} feature vectors, not the shape {tuple(images.shape)}.")
            return images
        return self.backbone(self.preprocess(images))

    def preprocess(self, images: Tensor) -> Tensor:
        """Resize and normalise images for the backbone."""
        return self.normalise(resize(images, self.image_size))

    def normalise(self, images: Tensor) -> Tensor:
        if self.normalises:
            images = (images - self.mean) / self.std
        if self.architecture.color == "bgr":
            images = images.flip(1)
        elif self.architecture.color == "gray":
            images = (images * self.luma).sum(dim=1, keepdim=True)
        return images

    @cached_property
    def width(self) -> int:
        """The number of features, found by encoding one blank input."""
        if isinstance(self.backbone, DeferredBackbone):
            return remembered(self._measure_width, "width", self.architecture)
        return self._measure_width()

    def _measure_width(self) -> int:
        training = self.training
        try:
            with torch.no_grad():
                return self.eval()(self.mean.new_zeros(1, *self.architecture.input_shape)).shape[1]
        except (RuntimeError, ValueError, AssertionError) as error:
            raise UnskewError(
                f"{self.architecture.name} cannot take images of {self.image_size} px: {error} "
                "Give another --image-size."
            ) from error
        finally:
            self.train(training)

    def at_size(self, image_size: int) -> "Encoder":
        """Return an encoder that shares these weights and takes images of another size."""
        resized = self.architecture.model_copy(update={"image_size": image_size})
        return Encoder(resized, self.backbone).train(self.training)

    @property
    def feature_sets(self) -> list[int]:
        """The widths of the whole image's features and of the foreground's, if the encoder gives both."""
        if not self.architecture.parts:
            return []
        whole = self.architecture.parts["locator"].config["hidden_size"]
        return [whole, self.width - whole]

    def embedding(self) -> list[nn.Parameter]:
        """Return the patch and position embeddings of a transformer. Other networks have none."""
        return [weight for name, weight in self.named_parameters() if EMBEDDINGS.intersection(name.split("."))]

    def check_size(self) -> None:
        """Raise an error if the network cannot take images of this size."""
        _ = self.width

    def fingerprint(self) -> str:
        """Return a hash of the architecture and all weights."""
        return digest(self.architecture.model_dump_json(exclude_defaults=True), *weight_digests(self.backbone))


class Classifier(nn.Module):
    """Maps the encoder's input to one logit for each of `classes`. The largest logit is the prediction.

    If `multi_label` is set, `classes` are findings, and each is predicted wherever its logit is above zero.
    """

    calibration: Calibration | None = None

    def __init__(self, encoder: Encoder, classes: list[str], *, multi_label: bool = False) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = nn.Linear(encoder.width, len(classes))
        self.classes, self.multi_label = classes, multi_label
        self.image_size = encoder.image_size

    def forward(self, images: Tensor) -> Tensor:
        return self.classify(self.encoder(images))

    def calibrated(self, logits: Tensor) -> Tensor:
        """Return logits whose softmax, or sigmoid for findings, gives risks. They do not decide the prediction."""
        return self.calibration.apply(logits) if self.calibration else logits

    def probabilities(self, logits: Tensor) -> Tensor:
        """Return the calibrated risks that go with these logits."""
        return self.calibrated(logits).sigmoid() if self.multi_label else self.calibrated(logits).softmax(dim=1)

    def classify(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return self.head(features.float())


def random_backbone(architecture: Architecture) -> nn.Module:
    """Return the network with random weights. timm and transformers are slow to import, so they load on demand."""
    if architecture.kind == "features":
        return nn.Identity()
    if architecture.kind == "timm":
        from unskew.models import timm_backbones

        return timm_backbones.build(architecture)
    if architecture.kind == "transformers":
        from unskew.models import transformers_backbones

        return transformers_backbones.build(architecture)
    if architecture.kind == "foreground":
        from unskew.models import foreground, transformers_backbones

        parts = {name: transformers_backbones.build(part) for name, part in architecture.parts.items()}
        return foreground.Foreground(**parts)
    if architecture.kind == "dct-cnn":
        return DctCnn()
    return builtin.mlp(architecture.image_size) if architecture.kind == "mlp" else builtin.small_cnn()


def disable_hub_kernels(network: nn.Module) -> None:
    """Keep any transformers model in the network on torch's own kernels.

    One that was loaded with default settings fetches others from the hub, at `train()` or `eval()` on a GPU.
    """
    for layer in network.modules():
        if hasattr(type(layer), "set_use_kernels") and layer.use_kernels:
            cast(Any, layer).set_use_kernels(False)


def resize(images: Tensor, size: int) -> Tensor:
    """Resize to a square exactly as Pillow does: bilinear, first width and then height, each rounded to 8 bits."""
    for shape in ((images.shape[-2], size), (size, size)):
        if images.shape[-2:] != shape:
            images = nn.functional.interpolate(images, shape, mode="bilinear", antialias=True)
            rounded = (images * 255 + 0.5001).floor() / 255  # Pillow rounds exact halves up
            images = images + (rounded - images).detach()  # straight-through gradient, for saliency maps
    return images
