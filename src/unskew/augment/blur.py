"""Gaussian blur, each view with its own width."""

import torch
from torch import Tensor


def gaussian_blur(views: Tensor, sigma: Tensor) -> Tensor:
    """Blur N×C×S×S views in place, with mirrored edges. As in SimCLR, the kernel spans a tenth of the side."""
    count, _, side, _ = views.shape
    radius = min(max(1, side // 20), side - 1)
    offsets = torch.arange(-radius, radius + 1, device=views.device)
    kernels = (-0.5 * (offsets / sigma[:, None]) ** 2).softmax(dim=1)
    # Far taps of a narrow kernel are subnormal numbers, which slow a processor down many times.
    kernels = kernels.where(kernels > 1e-9, 0)

    # A banded matrix a view is faster than a convolution with a group a view.
    reached = (torch.arange(side, device=views.device)[:, None] + offsets).abs()
    mirrored = side - 1 - (side - 1 - reached).abs()
    bands = views.new_zeros(count, side, side)
    bands.scatter_add_(2, mirrored.expand(count, -1, -1), kernels[:, None].expand(-1, side, -1))
    # Given `out`, a product keeps its precision under autocast.
    across = views.new_empty(views.shape)
    torch.bmm(views.flatten(1, 2), bands.mT, out=across.flatten(1, 2))
    return torch.matmul(bands[:, None], across, out=views).clamp_(0, 1)
