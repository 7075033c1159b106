"""In-place colour adjustments of float N×3×H×W images in [0, 1], with a separate amount for each image."""

import torch
from torch import Tensor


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
