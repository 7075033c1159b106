"""`dct-cnn`: an encoder for images of about 32 px that is quick to pretrain on a processor.

As in airbench (Jordan 2024), a fixed whitening layer comes first, and pooling precedes each batch norm. The whitening
uses the discrete cosine transform, which is close to the principal axes of photographs' patches and needs no data.
"""

import math

import torch
from torch import Tensor, nn

PATCH, MAX_FREQUENCY = 4, 3  # the brightness bands whose two frequencies add up to at most this are kept
CHANNELS = (64, 192)
GRID = 3  # the features are the last layer's means over this many rows and columns
SPECTRUM_PATCH = 6
ENERGY_FLOOR = 0.002  # half a gray level


class DctCnn(nn.Module):
    """Maps N×3×H×W images to features that keep their rough layout."""

    filters: Tensor
    spectrum_filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        basis, frequencies = patch_basis(PATCH), torch.arange(PATCH)
        is_low = frequencies[:, None] + frequencies <= MAX_FREQUENCY
        self.register_buffer("filters", torch.cat([basis[0, is_low], basis[1:, 0, 0]]), persistent=False)
        self.register_buffer("spectrum_filters", patch_basis(SPECTRUM_PATCH).flatten(0, 2), persistent=False)
        self.whiten = nn.BatchNorm2d(len(self.filters), eps=0.03, affine=False)
        self.layers = nn.Sequential()
        for inputs, outputs in zip((2 * len(self.filters), *CHANNELS), CHANNELS, strict=False):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            self.layers.extend([convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)])

    def forward(self, images: Tensor) -> Tensor:
        # Adaptive pooling would do, but it is not deterministic on CUDA, and MPS needs sizes that divide.
        activations = self.feature_map(images)
        if activations.shape[-1] < GRID:
            activations = nn.functional.interpolate(activations, GRID)
        side = activations.shape[-1]
        stride = side // GRID
        return nn.functional.avg_pool2d(activations, side - (GRID - 1) * stride, stride).flatten(1)

    def feature_map(self, images: Tensor) -> Tensor:
        padded = nn.functional.pad(images, (1, 1, 1, 1), mode="replicate").contiguous(memory_format=torch.channels_last)
        bands = self.whiten(nn.functional.conv2d(padded, self.filters, stride=2))
        return self.layers(torch.cat([bands, -bands], dim=1).relu())

    def early_statistics(self, images: Tensor) -> Tensor:
        """Return the mean colour, and two logarithmic measures of each frequency's strength.

        They stand for the early layers, which drop the fine detail that shows noise, blur and compression.
        """
        with torch.autocast(images.device.type, enabled=False):
            bands = nn.functional.conv2d(images, self.spectrum_filters, stride=2).flatten(2)
        amplitudes = bands.abs() + ENERGY_FLOOR
        typical, strong = amplitudes.log().mean(dim=2), amplitudes.square().mean(dim=2).log() / 2
        colour = (images.mean(dim=(2, 3)) + ENERGY_FLOOR).log()
        return torch.cat([colour, typical, strong], dim=1)


def patch_basis(side: int) -> Tensor:
    """Return colours × rows × columns orthonormal filters of 3×side×side. The first colour is brightness."""
    return torch.einsum("ac,uy,vx->auvcyx", _cosines(3), _cosines(side), _cosines(side))


def _cosines(length: int) -> Tensor:
    steps = torch.arange(length)
    return nn.functional.normalize(torch.cos(math.pi * steps[:, None] * (steps + 0.5) / length), dim=1)
