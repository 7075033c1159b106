"""Gaussian blur with a separate sigma for each image."""

import torch
from torch import Tensor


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
