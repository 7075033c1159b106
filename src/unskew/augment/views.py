"""Making a randomly augmented view of every image in a batch, on the batch's device."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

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
    adjust_brightness(views, parameters.brightness / 255)
    adjust_contrast(views, parameters.contrast)
    adjust_saturation(views, parameters.saturation)
    adjust_hue(views, parameters.hue)
    views = apply(views, parameters.blur_sigma > 0, gaussian_blur, parameters.blur_sigma)
    views = apply(views, parameters.grayscale, grayscale)
    return apply(views, parameters.solarize, solarize)


def _on_chosen(views: Tensor, chosen: Tensor, operation: Callable[..., Tensor], *amounts: Tensor) -> Tensor:
    """Apply an operation to the chosen views only, which is quickest on a CPU."""
    if len(rows := chosen.nonzero()[:, 0]):
        views.index_copy_(0, rows, operation(views.index_select(0, rows), *(amount[rows] for amount in amounts)))
    return views


def _on_all(views: Tensor, chosen: Tensor, operation: Callable[..., Tensor], *amounts: Tensor) -> Tensor:
    """Give the result of `_on_chosen` with shapes that never change, for a GPU and for `torch.compile`."""
    return operation(views.clone(), *amounts).where(chosen.view(-1, 1, 1, 1), views)


def sample_positions(box: Tensor, horizontal_flip: Tensor, vertical_flip: Tensor, size: int) -> Tensor:
    """Return the input coordinates of each output column and row, in pixels: N×2×size, with x before y."""
    start, extent = box[:, :2, None].flip(1), box[:, 2:, None].flip(1)
    steps = (torch.arange(size, device=box.device) + 0.5) / size
    flips = torch.stack([horizontal_flip, vertical_flip], dim=1)[..., None]
    inside = extent * torch.where(flips, 1 - steps, steps)
    # Clamp to the centres of the edge pixels, so that nothing outside the crop is interpolated in.
    return start + inside.clamp(min=0.5).minimum(extent - 0.5)


def resample(images: Tensor, positions: Tensor, angle: Tensor) -> Tensor:
    """Rotate float `images` by `angle` degrees and sample them at `positions`. Outside the image is black."""
    height, width = images.shape[-2:]
    x, y = positions[:, 0] - width / 2, positions[:, 1] - height / 2
    radians = angle.deg2rad()[:, None]
    cos, sin = radians.cos(), radians.sin()
    # The map is affine, so the grid is a term for each column plus a term for each row.
    by_column = torch.stack([cos * x * (2 / width), sin * x * (2 / height)], dim=1)
    by_row = torch.stack([sin * y * (-2 / width), cos * y * (2 / height)], dim=1)
    grid = by_column[:, :, None, :] + by_row[:, :, :, None]  # N×2×size×size
    return functional.grid_sample(images, grid.permute(0, 2, 3, 1), padding_mode="zeros", align_corners=False)


# The colour adjustments work in place on float N×3×H×W images in [0, 1], with a separate amount for each image.
def luma(views: Tensor) -> Tensor:
    """Return the gray level of each pixel, N×1×H×W."""
    red, green, blue = views.split(1, dim=1)
    return (red * 0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def adjust_brightness(views: Tensor, factor: Tensor) -> Tensor:
    return views.mul_(factor.view(-1, 1, 1, 1)).clamp_(0, 1)


def adjust_contrast(views: Tensor, factor: Tensor) -> Tensor:
    return _blend(views, luma(views.mean(dim=(2, 3), keepdim=True)), factor)


def adjust_saturation(views: Tensor, factor: Tensor) -> Tensor:
    return _blend(views, luma(views), factor)


def adjust_hue(views: Tensor, turns: Tensor) -> Tensor:
    """Shift the HSV hue exactly, without converting to HSV and back.

    Each pixel keeps its minimum and maximum, and moves around the colour hexagon (red, yellow, green, cyan, blue,
    magenta). `turns` is the fraction of a full circle.
    """
    red, green, blue = views.split(1, dim=1)
    low = red.minimum(green).clamp_(max=blue)
    chroma = red.maximum(green).clamp_(min=blue).sub_(low)
    # The hue, in hexagon sides from red. Along each side, red falls or green or blue rises by the chroma.
    sides_from_red = (green + blue).sub_(red).sub_(low).div_(chroma.clamp(min=1e-12)).add_(1)
    hue = sides_from_red.copysign_(green - blue)
    # Whole turns are added so that `frac` sees no negative number.
    primaries = torch.arange(3, device=views.device).view(1, 3, 1, 1) / 3
    torch.add(turns.view(-1, 1, 1, 1) + 2 - primaries, hue, alpha=1 / 6, out=views)
    from_opposite = views.frac_().sub_(0.5).abs_()
    # A channel is lowest within one side of its opposite colour, and highest from two sides on.
    from_opposite.clamp_(1 / 6, 2 / 6)
    return torch.addcmul(low.sub_(chroma), from_opposite, chroma, value=6, out=views).clamp_(0, 1)


def grayscale(views: Tensor) -> Tensor:
    return views.copy_(luma(views))


def solarize(views: Tensor) -> Tensor:
    """Invert the values above one half."""
    return views.clamp_(max=1 - views)


def _blend(views: Tensor, base: Tensor, factor: Tensor) -> Tensor:
    factor = factor.view(-1, 1, 1, 1)
    return views.mul_(factor).add_(base.mul_(1 - factor)).clamp_(0, 1)


def gaussian_blur(views: Tensor, sigma: Tensor) -> Tensor:
    """Blur N×C×S×S views, with mirrored edges. As in SimCLR, the kernel spans a tenth of the side."""
    count, _, side, _ = views.shape
    radius = min(max(1, side // 20), side - 1)
    offsets = torch.arange(-radius, radius + 1, device=views.device)
    kernels = (-0.5 * (offsets / sigma[:, None]) ** 2).softmax(dim=1)
    # The outer weights of a narrow kernel are subnormal floats, which are very slow on a CPU.
    kernels = kernels.where(kernels > 1e-9, 0)

    # Multiplying each image by a banded matrix is faster than a grouped convolution.
    neighbours = (torch.arange(side, device=views.device)[:, None] + offsets).abs()
    mirrored = side - 1 - (side - 1 - neighbours).abs()
    bands = views.new_zeros(count, side, side)
    bands.scatter_add_(2, mirrored.expand(count, -1, -1), kernels[:, None].expand(-1, side, -1))
    with torch.autocast("cpu" if views.is_meta else views.device.type, enabled=False):
        return (bands[:, None] @ (views.flatten(1, 2) @ bands.mT).view_as(views)).clamp_(0, 1)
