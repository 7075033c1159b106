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

    `generator` is a CPU generator. All sampling happens there, so a seed gives the same views on every device.

    Each operation matches torchvision's on float images, with these differences:

    - Colour jitter has a fixed order (brightness, contrast, saturation, hue), where torchvision shuffles it.
    - Rotation, crop and resizing are one bilinear resampling, without antialiasing. Give images of at most about
      twice `size`.
    - Values are not rounded to 8 bits between operations.
    """
    count, _, height, width = images.shape
    parameters = draw_parameters(recipe, count, height, width, generator)
    return apply_parameters(images, parameters.sent(lambda packed: packed.to(images.device)), size)


def apply_parameters(images: Tensor, parameters: ViewParameters, size: int) -> Tensor:
    """Make the views that `parameters` describe. They must be on the images' device."""
    count, channels, height, width = images.shape
    if images.dtype != torch.uint8 or channels != 3:
        raise ValueError(f"Views are made from uint8 N×3×H×W images, not {images.dtype} {tuple(images.shape)}.")
    device = images.device
    on_host = device.type == "cpu" and not torch.compiler.is_compiling()
    pixels = CPU_CHUNK_PIXELS * torch.get_num_threads() if on_host else ACCELERATOR_CHUNK_PIXELS
    step = max(1, pixels // max(height * width, size * size))
    views = torch.empty(count, size, size, 3, dtype=torch.float32, device=device).permute(0, 3, 1, 2)
    for start in range(0, count, step):
        rows = slice(start, start + step)
        views[rows] = _apply_to_chunk(images[rows], parameters[rows], size, _on_chosen if on_host else _on_all)
    return views


def _apply_to_chunk(images: Tensor, parameters: ViewParameters, size: int, apply: Callable[..., Tensor]) -> Tensor:
    positions = sample_positions(parameters.box, parameters.horizontal_flip, parameters.vertical_flip, size)
    views = resample(images.float(), positions, parameters.angle)
    # The brightness step also scales the values from [0, 255] to [0, 1].
    color.adjust_brightness(views, parameters.brightness / 255)
    color.adjust_contrast(views, parameters.contrast)
    color.adjust_saturation(views, parameters.saturation)
    color.adjust_hue(views, parameters.hue)
    views = apply(views, parameters.blur_sigma > 0, gaussian_blur, parameters.blur_sigma)
    views = apply(views, parameters.grayscale, color.grayscale)
    return apply(views, parameters.solarize, color.solarize)


def _on_chosen(views: Tensor, chosen: Tensor, operation: Callable[..., Tensor], *amounts: Tensor) -> Tensor:
    """Apply an operation to the chosen views only, which is quickest on a CPU."""
    if len(rows := chosen.nonzero()[:, 0]):
        views.index_copy_(0, rows, operation(views.index_select(0, rows), *(amount[rows] for amount in amounts)))
    return views


def _on_all(views: Tensor, chosen: Tensor, operation: Callable[..., Tensor], *amounts: Tensor) -> Tensor:
    """Give the result of `_on_chosen` with shapes that never change, for a GPU and for `torch.compile`."""
    return operation(views.clone(), *amounts).where(chosen.view(-1, 1, 1, 1), views)
