"""Where a model's inputs come from, and how they reach the device."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self

import torch
from torch import Tensor, nn

from unskew.engine.hardware import Hardware
from unskew.engine.memory import SMALLER_MODEL, out_of_memory_as_error
from unskew.feedback import Advance
from unskew.images.cache import Pixels

GPU_SHARE = 0.15  # of a GPU's memory that images may take; the rest is for the network
COPIED_ROWS = 1024


class Source(Protocol):
    """Inputs that can be fetched by row index. Any tensor is a source. uint8 stands for pixels from 0 to 255."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Tensor, /) -> Tensor: ...


class Batch(NamedTuple):
    """One training batch. `index` counts among the training rows. `targets` are class indices, or probabilities."""

    index: Tensor  # type: ignore[assignment]
    inputs: Tensor
    targets: Tensor
    groups: Tensor


@dataclass(frozen=True)
class CachedImages:
    """Decoded images from the disk cache, as N×3×H×W tensors in channels-last layout."""

    pixels: Pixels

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self.pixels[rows.numpy()]).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class DeviceImages:
    """Decoded images that are kept in a GPU's memory, so that a step sends it only row indices."""

    pixels: Tensor  # N×H×W×3

    @classmethod
    def copied(cls, images: CachedImages, device: torch.device) -> Self:
        pixels = torch.empty(len(images), images.pixels.size, images.pixels.size, 3, dtype=torch.uint8, device=device)
        for rows, part in zip(torch.arange(len(images)).split(COPIED_ROWS), pixels.split(COPIED_ROWS), strict=True):
            part.copy_(images[rows].permute(0, 2, 3, 1))
        return cls(pixels)

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.pixels[rows].permute(0, 3, 1, 2)


def on_gpu_if_it_fits(source: Source, hardware: Hardware) -> Source:
    if hardware.device.type != "cuda" or not isinstance(source, CachedImages):
        return source
    unreserved, total = torch.cuda.mem_get_info(hardware.device)
    reusable = torch.cuda.memory_reserved(hardware.device) - torch.cuda.memory_allocated(hardware.device)
    fits = len(source) * 3 * source.pixels.size**2 <= min(GPU_SHARE * total, (unreserved + reusable) / 2)
    return DeviceImages.copied(source, hardware.device) if fits else source


def as_tensor(array: Any) -> Tensor:
    """Wrap a NumPy array without a copy. torch would warn about a read-only one, but sources are never written to."""
    with warnings.catch_warnings(action="ignore"):
        return torch.from_numpy(array)


def load_inputs(source: Source, rows: Tensor, hardware: Hardware) -> Tensor:
    """Return the inputs of these rows on the device, with uint8 pixels scaled to floats in [0, 1]."""
    if isinstance(source, Tensor) and source.is_floating_point() and source.device == hardware.device:
        return source.index_select(0, hardware.send(rows))
    inputs = fetch(source, rows, hardware)
    return inputs.float().div_(255) if inputs.dtype == torch.uint8 else inputs


def fetch(source: Source, rows: Tensor, hardware: Hardware) -> Tensor:
    """Return the inputs of these rows on the device, unchanged."""
    return source[hardware.send(rows)] if isinstance(source, DeviceImages) else hardware.send(source[rows])


def evaluate(
    model: nn.Module, source: Source, rows: Tensor, hardware: Hardware, advance: Advance | None = None
) -> Tensor:
    """Return the outputs of a model that is on the device for these rows, computed in evaluation mode."""
    model.eval()
    side = math.isqrt(source[rows[:1]].numel() // 3) or 1  # of an RGB image with as many values as one input
    batch_size = hardware.evaluation_batch(side)
    return hardware.evaluate(lambda batch: model(load_inputs(source, batch, hardware)), rows, batch_size, advance)


@out_of_memory_as_error(f"The model's weights do not fit. {SMALLER_MODEL}")
def to_device(network: nn.Module, hardware: Hardware) -> nn.Module:
    """Move a network to the device, and store its convolutions channels-last, which is faster."""
    network.to(hardware.device)
    # A user's module may call `view`, which fails on channels-last tensors.
    if all(getattr(layer, "allows_channels_last", True) for layer in network.modules()):
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last)
    return network
