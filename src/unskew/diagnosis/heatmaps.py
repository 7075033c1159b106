"""Occlusion heatmaps (Zeiler and Fergus 2014): how far a class's score falls when a part of the image is hidden.

Methods with one backward pass are much cheaper, but they miss a planted mark in DINOv2. See benchmarks/heatmaps.py.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate

from unskew.metrics.maps import GRID, TILE
from unskew.models.encoder import Classifier

MARGIN = 1  # cells that are hidden around a tile, so that a mark on the line between two tiles still disappears
FADE = 1.5  # cells beyond the margin over which the fill fades out, because a sharp square looks like a mark itself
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

    Hiding any tile at all can move the score, because the fill looks unusual to the model. That says nothing about a
    place, and can outweigh a mark, so each map's median is subtracted from it.

    Args:
        models: Classifiers in evaluation mode, on the device of `images`.
        images: N×C×H×W float images, on whatever scale the models take.
        targets: The class to explain in each image. The default is each model's own prediction.
        tilings: How many differently shifted tilings to average for each image, from 1 to `TILE`.
        random: Draws the shifts.
        batch_size: The most images in one forward pass.

    Returns:
        The models×N×GRID×GRID maps, which are positive where the image speaks for the target more than its typical
        place does, and the models×N×classes logits of the whole images. Both are on the CPU.
    """
    shifts = _shifts(random or np.random.default_rng(0))
    logits = torch.cat([_logits(models, batch) for batch in images.split(batch_size)])  # N×models×classes
    explained = logits.argmax(dim=2) if targets is None else targets.to(images.device)[:, None].expand(-1, len(models))
    scores = log_odds(logits, explained)

    maps = torch.zeros(len(models), len(images), GRID, GRID)
    for row, image in enumerate(images.split(1)):
        fill = without_detail(image)
        for down, right in islice(shifts, tilings):
            tiles = _tiles(down, right)
            masks = _masks(down, right, image.shape[2:]).to(image)
            hidden_logits = torch.cat([_logits(models, image.lerp(fill, batch)) for batch in masks.split(batch_size)])
            falls = scores[row] - log_odds(hidden_logits, explained[row].expand(len(masks), -1))  # tiles×models
            maps[:, row] += falls.T.cpu()[:, tiles] / tilings
    typical_falls = maps.flatten(2).quantile(0.5, dim=2)
    return maps - typical_falls[:, :, None, None], logits.transpose(0, 1).cpu()


def without_detail(images: Tensor) -> Tensor:
    """Apply a coarse vector median filter, which removes texture and small marks, and keeps the large shapes.

    Each cell takes the colour of the neighbour that is closest to all its other neighbours. A median of each channel
    would leave a coloured mark behind as a tint. A gray square would change the large shapes too.
    """
    colours = adaptive_avg_pool2d(images.cpu().float(), GRID).flatten(2).mT  # N×cells×channels
    distances = torch.cdist(colours, colours, compute_mode="donot_use_mm_for_euclid_dist")
    positions = torch.arange(GRID)
    is_near = (positions[:, None] - positions).abs() <= MEDIAN // 2
    is_neighbour = torch.kron(is_near, is_near)  # cells×cells
    total_distances = is_neighbour.float() @ distances
    closest = total_distances.where(is_neighbour, torch.inf).argmin(dim=2, keepdim=True)
    medians = colours.take_along_dim(closest, dim=1).mT.unflatten(2, (GRID, GRID))
    return interpolate(medians, images.shape[2:], mode="bilinear", antialias=True).to(images)


def log_odds(logits: Tensor, targets: Tensor) -> Tensor:
    """Return log(p / (1 − p)) of each target class. Unlike the probability, it does not saturate."""
    targets = targets.unsqueeze(-1)
    return logits.gather(-1, targets).squeeze(-1) - logits.scatter(-1, targets, -torch.inf).logsumexp(dim=-1)


def _logits(models: Sequence[Classifier], images: Tensor) -> Tensor:
    """Return N×models×classes logits. Each encoder gets a copy, as a user's model may change its input in place."""
    encoders = {model.encoder for model in models}
    features = {encoder: encoder(images.clone()) for encoder in encoders}
    return torch.stack([model.classify(features[model.encoder]) for model in models], dim=1)


def _shifts(random: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Yield shifts down and right. Each round has every shift once along each axis, which steadies a mean's peak."""
    while True:
        yield from zip(random.permutation(TILE).tolist(), random.permutation(TILE).tolist(), strict=True)


def _tiles(down: int, right: int) -> Tensor:
    """Return the number of the tile that each of the GRID×GRID cells belongs to, counted row by row."""
    rows = (torch.arange(GRID) + down) // TILE
    columns = (torch.arange(GRID) + right) // TILE
    return rows[:, None] * (columns[-1] + 1) + columns


def _masks(down: int, right: int, size: torch.Size) -> Tensor:
    """Return the opacity of the fill that hides each tile, as tiles×1×H×W."""
    rows = _opacities(down, size[0])
    columns = _opacities(right, size[1])
    return torch.einsum("rh,cw->rchw", rows, columns).reshape(-1, 1, *size)


def _opacities(shift: int, pixels: int) -> Tensor:
    """Return the tiles×pixels opacities along one axis: 1 on a tile and its margin, and then falling to 0."""
    tile_centres = torch.arange(-shift, GRID, TILE) + TILE / 2
    pixel_centres = (torch.arange(pixels) + 0.5) * GRID / pixels
    beyond_margin = (pixel_centres - tile_centres[:, None]).abs() - TILE / 2 - MARGIN
    return (1 - beyond_margin / FADE).clamp(0, 1)
