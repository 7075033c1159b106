"""Occlusion heatmaps (Zeiler and Fergus 2014): how far a class's score falls when a part of the image is hidden.

Gradient methods are much cheaper, but they miss planted marks in vision transformers. See benchmarks/heatmaps.py.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from captum.attr import FeatureAblation
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate, max_pool2d

from unskew.metrics.maps import GRID, TILE
from unskew.models.encoder import Classifier

MARGIN = 1  # cells that are hidden around a tile, so that a mark on the line between two tiles still disappears
FILL_SIGMA = 1.5  # in cells: the reach of the surroundings from which a hidden tile is filled in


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

    def scores(visible: Tensor, image: Tensor, target: Tensor) -> Tensor:
        with_margin = -max_pool2d(-visible, 2 * MARGIN + 1, stride=1, padding=MARGIN)
        return log_odds(_logits(models, hide(image, with_margin)), target)

    ablation, whole = FeatureAblation(scores), images.new_ones(1, 1, GRID, GRID)
    maps = images.new_zeros(len(models), len(images), GRID, GRID)
    for row in range(len(images)):
        for down, right in islice(shifts, tilings):
            falls = ablation.attribute(
                whole,
                feature_mask=_tiles(down, right).to(images.device),
                additional_forward_args=(images[row, None], explained[row, None]),
                perturbations_per_eval=batch_size,
            )
            maps[:, row] += falls[:, 0] / tilings
    return maps.cpu(), logits.transpose(0, 1).cpu()


def hide(images: Tensor, visible: Tensor) -> Tensor:
    """Fill the cells where the N×1×GRID×GRID mask is 0 smoothly from their surroundings.

    A gray square would be a new object in the image, to which a model responds wherever it is put.
    """
    cells = torch.arange(GRID, device=images.device)
    blur = torch.exp(-((cells[:, None] - cells) ** 2) / (2 * FILL_SIGMA**2))
    fill = (blur @ (adaptive_avg_pool2d(images, GRID) * visible) @ blur) / (blur @ visible @ blur)
    fill, hidden = (interpolate(one, images.shape[2:], mode="bilinear", antialias=True) for one in (fill, 1 - visible))
    return images.lerp(fill, (4 * hidden).clamp(max=1))  # the soft edge lies outside the hidden cells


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
