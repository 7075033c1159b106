"""Sampling the random augmentation parameters for a batch, on the CPU."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from unskew.augment.presets import ViewRecipe

CROP_ATTEMPTS = 10


@dataclass(frozen=True, kw_only=True)
class ViewParameters:
    """Augmentation parameters, as tensors with one row per image."""

    angle: Tensor  # degrees, anticlockwise
    box: Tensor  # N×4 whole pixels: top, left, height, width
    horizontal_flip: Tensor  # bool
    vertical_flip: Tensor  # bool
    brightness: Tensor  # a factor, like contrast and saturation; 1 changes nothing
    contrast: Tensor
    saturation: Tensor
    hue: Tensor  # a fraction of the colour wheel
    blur_sigma: Tensor  # 0 for no blur
    grayscale: Tensor  # bool
    solarize: Tensor  # bool

    def __getitem__(self, rows: slice | Tensor) -> Self:
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def sent(self, send: Callable[[Tensor], Tensor]) -> Self:
        """Move the parameters to a device with one call of `send`, because each transfer has a fixed cost."""
        columns = [(values if values.ndim == 2 else values[:, None]).float() for values in vars(self).values()]
        packed = send(torch.cat(columns, dim=1))
        parts = zip(vars(self).items(), packed.split([part.shape[1] for part in columns], dim=1), strict=True)
        return type(self)(**{name: part.reshape(values.shape).to(values.dtype) for (name, values), part in parts})


def draw_parameters(
    recipe: ViewRecipe, count: int, height: int, width: int, generator: torch.Generator
) -> ViewParameters:
    """Draw the parameters of one view for each of `count` images of `height` × `width` pixels."""

    def between(low: float, high: float) -> Tensor:
        return torch.empty(count).uniform_(low, high, generator=generator)

    def chance(probability: float) -> Tensor:
        return between(0, 1) < probability

    jittered = chance(recipe.jitter_probability)

    def factor() -> Tensor:
        return between(max(0, 1 - recipe.jitter), 1 + recipe.jitter).where(jittered, 1)

    return ViewParameters(
        angle=between(*recipe.rotation),
        box=_draw_boxes(recipe, count, height, width, generator),
        horizontal_flip=chance(recipe.horizontal_flip_probability),
        vertical_flip=chance(recipe.vertical_flip_probability),
        brightness=factor(),
        contrast=factor(),
        saturation=factor(),
        hue=between(-recipe.hue, recipe.hue) * jittered,
        blur_sigma=between(*recipe.blur_sigma) * chance(recipe.blur_probability),
        grayscale=chance(recipe.grayscale_probability),
        solarize=chance(recipe.solarize_probability),
    )


def _draw_boxes(recipe: ViewRecipe, count: int, height: int, width: int, generator: torch.Generator) -> Tensor:
    """Sample crops as `RandomResizedCrop` does: the first of ten tries that fits, or else a centre crop."""
    narrowest, widest = recipe.crop_ratio
    area = torch.empty(count, CROP_ATTEMPTS).uniform_(*recipe.crop_scale, generator=generator) * (height * width)
    ratio = torch.empty_like(area).uniform_(math.log(narrowest), math.log(widest), generator=generator).exp()
    heights, widths = (area / ratio).sqrt().round().clamp(min=1), (area * ratio).sqrt().round().clamp(min=1)
    found, first = ((heights <= height) & (widths <= width)).max(dim=1, keepdim=True)

    whole = torch.tensor([height, width])
    central = torch.tensor([min(height, round(width / narrowest)), min(width, round(height * widest))])
    extent = torch.cat([heights.gather(1, first), widths.gather(1, first)], dim=1).where(found, central)
    spare = whole - extent
    corner = (torch.rand(count, 2, generator=generator) * (spare + 1)).where(found, spare / 2).floor()
    return torch.cat([corner, extent], dim=1)
