"""Gaussian blur with a separate sigma for each image."""

import torch
from torch import Tensor


def gaussian_blur(views: Tensor, sigma: Tensor) -> Tensor:
    """Blur N×C×S×S views in place, with mirrored edges. As in SimCLR, the kernel spans a tenth of the side."""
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
    # Passing `out` stops autocast from lowering the precision.
    blurred_rows = views.new_empty(views.shape)
    torch.bmm(views.flatten(1, 2), bands.mT, out=blurred_rows.flatten(1, 2))
    return torch.matmul(bands[:, None], blurred_rows, out=views).clamp_(0, 1)
