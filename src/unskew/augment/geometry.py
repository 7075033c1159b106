"""Rotation, crop, resizing and flips, as one resampling."""

import torch
from torch import Tensor
from torch.nn import functional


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
