"""Occlusion heatmaps (Zeiler and Fergus 2014): how far a class's score falls when a part of the image is hidden.

Methods with one backward pass are much cheaper, but they miss a planted mark in DINOv2. See benchmarks/heatmaps.py.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from captum.attr import FeatureAblation
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, max_pool2d, pad

from unskew.metrics.maps import GRID, TILE
from unskew.models.encoder import Classifier

MARGIN = 1  # cells that are hidden around a tile, so that a mark on the line between two tiles still disappears
MEDIAN = 7  # cells along each side of the median filter


@torch.no_grad()
def heatmaps(
    models: Sequence[Classifier],
    images: Tensor,
    targets: Tensor | None = None,
    *,
    tilings: int = 1,
    random: np.random.Generator | None = None,
    batch_size: int = 8,
) -> tuple[Tensor, Tensor]:
    """Hide each tile of each image in turn, and return the fall in the target's log-odds under each model.

    A tile is a quarter of the image wide, and one tiling costs about 23 forward passes. Successive tilings are shifted
    differently, so the mean of several maps is finer than a tile. Models that share an encoder share its passes.

    Args:
        models: Classifiers in evaluation mode, on the device of `images`.
        images: N×3×H×W float images in [0, 1].
        targets: The class to explain in each image. The default is each model's own prediction.
        tilings: How many differently shifted tilings to average for each image, from 1 to `TILE`.
        random: Draws the shifts.
        batch_size: The most images in one forward pass.

    Returns:
        The models×N×GRID×GRID maps, which are positive where the image speaks for the target, and the
        models×N×classes logits of the whole images. Both are on the CPU.
    """
    shifts = _shifts(random or np.random.default_rng(0))
    logits = torch.cat([_logits(models, batch) for batch in images.split(batch_size)])
    explained = logits.argmax(dim=2) if targets is None else targets.to(images.device)[:, None].expand(-1, len(models))

    def scores(visible: Tensor, image: Tensor, fill: Tensor, target: Tensor) -> Tensor:
        return log_odds(_logits(models, image.lerp(fill, _with_margin(1 - visible, image.shape[2:]))), target)

    ablation, whole = FeatureAblation(scores), images.new_ones(1, 1, GRID, GRID)
    maps = images.new_zeros(len(models), len(images), GRID, GRID)
    for row, image in enumerate(images.split(1)):
        arguments = image, without_detail(image), explained[row, None]
        for down, right in islice(shifts, tilings):
            falls = ablation.attribute(
                whole,
                feature_mask=_tiles(down, right).to(images.device),
                additional_forward_args=arguments,
                perturbations_per_eval=batch_size,
            )
            maps[:, row] += falls[:, 0] / tilings
    return maps.cpu(), logits.transpose(0, 1).cpu()


def without_detail(images: Tensor) -> Tensor:
    """Apply a coarse median filter, which removes texture and small marks, and keeps the large shapes.

    A gray or inpainted square changes those shapes too, and a model then responds to the square itself.
    """
    cells = pad(adaptive_avg_pool2d(images.cpu(), GRID), [MEDIAN // 2] * 4, value=torch.nan)
    medians = cells.unfold(2, MEDIAN, 1).unfold(3, MEDIAN, 1).flatten(4).nanmedian(dim=4).values
    return interpolate(medians, images.shape[2:], mode="bilinear", antialias=True).to(images.device)


def _with_margin(hidden: Tensor, size: torch.Size) -> Tensor:
    """Widen N×1×GRID×GRID masks by the margin and a soft edge, and resize them to the image."""
    hidden = max_pool2d(hidden, 2 * MARGIN + 1, stride=1, padding=MARGIN)
    return (4 * interpolate(hidden, size, mode="bilinear")).clamp(max=1)


def log_odds(logits: Tensor, targets: Tensor) -> Tensor:
    """Return log(p / (1 − p)) of each target class. Unlike the probability, it does not saturate."""
    targets = targets.unsqueeze(-1)
    return logits.gather(-1, targets).squeeze(-1) - logits.scatter(-1, targets, -torch.inf).logsumexp(dim=-1)


def _logits(models: Sequence[Classifier], images: Tensor) -> Tensor:
    features = {encoder: encoder(images) for encoder in {model.encoder for model in models}}
    return torch.stack([model.head(features[model.encoder]) for model in models], dim=1)


def _shifts(random: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Yield shifts down and right. Each round has every shift once along each axis, which steadies a mean's peak."""
    while True:
        yield from zip(random.permutation(TILE).tolist(), random.permutation(TILE).tolist(), strict=True)


def _tiles(down: int, right: int) -> Tensor:
    """Return the number of the tile that each cell belongs to, as 1×1×GRID×GRID."""
    rows, columns = ((torch.arange(GRID) + shift) // TILE for shift in (down, right))
    return (rows[:, None] * (columns[-1] + 1) + columns)[None, None]
