"""An encoder that finds an image's foreground without labels, and encodes it apart from the whole image.

In DINOv2 with registers, the class token's attention in the last block lies on the main object.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unskew.models import dinov2
from unskew.models.architecture import Architecture
from unskew.models.transformers_backbones import Backbone

CROP_DEVIATIONS, MIN_CROP = 1.9, 0.25  # the crop spans the attention's mean ± this many deviations, and at least this
PATCH_SHARE = 0.25


class Foreground(nn.Module):
    """Maps normalised images to the features of the whole image, of a crop, and of the most attended patches.

    `locator` sees the whole image and the crop at its own size. `reader` sees patches at the size of the input.
    """

    def __init__(self, locator: Backbone, reader: Backbone) -> None:
        super().__init__()
        self.locator, self.reader = locator, reader

    def forward(self, pixels: Tensor) -> Tensor:
        size, whole_box = self.locator.architecture.image_size, pixels.new_tensor([[0.0, 1.0], [0.0, 1.0]])
        whole = crop(pixels, whole_box.expand(pixels.shape[0], 2, 2), size)
        features, attention = dinov2.class_token(self.locator.network, dinov2.embed(self.locator.network, whole))
        side = _patches_per_side(self.locator.architecture, size)
        attention = attention[:, :, -side * side :].mean(dim=1).view(-1, 1, side, side)
        attention = functional.avg_pool2d(attention, 3, stride=1, padding=1, count_include_pad=False)
        cropped = self.locator(crop(pixels, attended_box(attention[:, 0]), size))
        return torch.cat([features, cropped, self._read_patches(pixels, attention)], dim=1)

    def _read_patches(self, pixels: Tensor, attention: Tensor) -> Tensor:
        network, side = self.reader.network, _patches_per_side(self.reader.architecture, pixels.shape[-1])
        scores = functional.interpolate(attention, (side, side), mode="bilinear").flatten(1)
        kept = scores.topk(round(PATCH_SHARE * side * side), dim=1).indices
        tokens = dinov2.embed(network, pixels)
        patches = tokens[:, -side * side :].gather(1, kept[..., None].expand(-1, -1, tokens.shape[-1]))
        return dinov2.class_token(network, torch.cat([tokens[:, : -side * side], patches], dim=1))[0]


def attended_box(attention: Tensor) -> Tensor:
    """Map N×H×W attention to N×2×2 boxes: the start and end on the x axis and then the y axis, from 0 to 1."""
    weights = attention.square() / attention.square().sum(dim=(1, 2), keepdim=True)
    marginals = torch.stack([weights.sum(dim=1), weights.sum(dim=2)], dim=1)
    positions = _centres(attention.shape[-1], attention)
    mean = (marginals * positions).sum(dim=-1)
    deviation = (marginals * (positions - mean[..., None]).square()).sum(dim=-1).sqrt()
    centre, half = mean.clamp(MIN_CROP / 2, 1 - MIN_CROP / 2), (CROP_DEVIATIONS * deviation).clamp(min=MIN_CROP / 2)
    return torch.stack([centre - half, centre + half], dim=-1).clamp(0, 1)


def crop(pixels: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Resample each square image's box to a square of this size."""
    x, y = (2 * (boxes[..., :1] + (boxes[..., 1:] - boxes[..., :1]) * _centres(size, boxes)) - 1).unbind(dim=1)
    grid = torch.stack([x[:, None].expand(-1, size, -1), y[..., None].expand(-1, -1, size)], dim=-1)
    # Clamping to the centres of the edge pixels equals border padding, which older releases of torch lack on MPS.
    edge = 1 - 1 / pixels.shape[-1]
    return functional.grid_sample(pixels, grid.clamp(-edge, edge), align_corners=False)


def _centres(count: int, like: Tensor) -> Tensor:
    return (torch.arange(count, device=like.device) + 0.5) / count


def _patches_per_side(architecture: Architecture, size: int) -> int:
    return size // architecture.config["patch_size"]
