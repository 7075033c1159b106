"""Making a randomly augmented view of every image in a batch, on the batch's device."""

from collections.abc import Callable

import torch
from torch import Tensor

from unskew.augment import color
from unskew.augment.blur import gaussian_blur
from unskew.augment.geometry import resample, sample_positions
from unskew.augment.parameters import ViewParameters, draw_parameters
from unskew.augment.presets import ViewRecipe

# Pixels per chunk. On a CPU a chunk should fit in the cache. On a GPU large chunks mean few kernel launches.
CPU_CHUNK_PIXELS = 2**17
ACCELERATOR_CHUNK_PIXELS = 2**24


def random_views(images: Tensor, recipe: ViewRecipe, size: int, generator: torch.Generator) -> Tensor:
    """Augment each of N×3×H×W uint8 images independently. Return channels-last float32 N×3×size×size in [0, 1].

    `generator` is a CPU generator. All sampling happens there, so a seed gives the same views on every device, and
    the host never waits for an accelerator.

    Each operation matches torchvision's on float images, with these differences:

    - Colour jitter has a fixed order (brightness, contrast, saturation, hue), where torchvision shuffles it.
    - Rotation, crop and resizing are one bilinear resampling, without antialiasing. Give images of at most about
      twice `size`.
    - Values are not rounded to 8 bits between operations.
    """
    count, _, height, width = images.shape
    return apply_parameters(images, draw_parameters(recipe, count, height, width, generator), size)


def apply_parameters(images: Tensor, parameters: ViewParameters, size: int) -> Tensor:
    """Make the views that `parameters` describe."""
    count, channels, height, width = images.shape
    if images.dtype != torch.uint8 or channels != 3:
        raise ValueError(f"Views are made from uint8 N×3×H×W images, not {images.dtype} {tuple(images.shape)}.")
    device = images.device
    pixels = CPU_CHUNK_PIXELS * torch.get_num_threads() if device.type == "cpu" else ACCELERATOR_CHUNK_PIXELS
    step = max(1, pixels // max(height * width, size * size))
    views = torch.empty(count, size, size, 3, dtype=torch.float32, device=device).permute(0, 3, 1, 2)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        views[rows] = _apply_to_chunk(images[rows], parameters[rows], size)
    return views


def _apply_to_chunk(images: Tensor, parameters: ViewParameters, size: int) -> Tensor:
    def sent(values: Tensor) -> Tensor:
        return values.to(images.device, non_blocking=images.is_cuda)

    def apply_where(chosen: Tensor, operation: Callable[..., Tensor], *amounts: Tensor) -> None:
        if chosen.any():
            rows = sent(chosen.nonzero()[:, 0])
            changed = operation(views.index_select(0, rows), *(sent(amount[chosen]) for amount in amounts))
            views.index_copy_(0, rows, changed)

    positions = sample_positions(parameters.box, parameters.horizontal_flip, parameters.vertical_flip, size)
    views = resample(images.float(), sent(positions), sent(parameters.angle))
    # The brightness step also scales the values from [0, 255] to [0, 1].
    color.adjust_brightness(views, sent(parameters.brightness / 255))
    color.adjust_contrast(views, sent(parameters.contrast))
    color.adjust_saturation(views, sent(parameters.saturation))
    color.adjust_hue(views, sent(parameters.hue))
    apply_where(parameters.blur_sigma > 0, gaussian_blur, parameters.blur_sigma)
    apply_where(parameters.grayscale, color.grayscale)
    apply_where(parameters.solarize, color.solarize)
    return views
