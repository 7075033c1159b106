"""From cached pixels to what a network takes."""

import torch
from torch import Tensor, nn

from unskew.data.cache import Pixels
from unskew.engine.hardware import Hardware


def uint8_images(pixels: Pixels, rows: Tensor, hardware: Hardware) -> Tensor:
    """N×3×H×W on the device. The cache's layout is already channels-last."""
    return hardware.send(torch.from_numpy(pixels[rows.numpy()])).permute(0, 3, 1, 2)


def float_images(pixels: Pixels, rows: Tensor, hardware: Hardware) -> Tensor:
    return uint8_images(pixels, rows, hardware).float().div_(255)


def place(network: nn.Module, hardware: Hardware) -> nn.Module:
    """Move a network to the device, with its convolutions channels-last."""
    network.to(hardware.device)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return network


def outputs_for(network: nn.Module, pixels: Pixels, rows: Tensor, hardware: Hardware) -> Tensor:
    """A placed network's outputs for these rows, in evaluation mode."""
    network.eval()
    batch_size = hardware.evaluation_batch(pixels.size)
    return hardware.evaluate(lambda batch: network(float_images(pixels, batch, hardware)), rows, batch_size)
