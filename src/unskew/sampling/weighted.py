"""Weighted sampling from any number of rows. `torch.multinomial` is limited to 2²⁴."""

import torch
from torch import Tensor


def independent_draw(weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return `count` row indices, drawn with replacement in proportion to `weights`.

    >>> independent_draw(torch.tensor([0.0, 1.0]), 3, torch.Generator())
    tensor([1, 1, 1])
    """
    return _rows_at(torch.rand(count, dtype=torch.float64, generator=generator), weights)


def systematic_draw(weights: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return `count` row indices in random order, each as often as `weights` implies, rounded up or down at random.

    The expected counts are those of `independent_draw`, with the smallest possible variance.

    >>> systematic_draw(torch.tensor([1.0, 3.0]), 8, torch.Generator()).bincount()
    tensor([2, 6])
    """
    # Without this shuffle, evenly spaced points could line up with a pattern in the rows, such as alternating classes.
    order = torch.randperm(len(weights), generator=generator)
    points = (torch.arange(count) + torch.rand(1, dtype=torch.float64, generator=generator)) / count
    return order[_rows_at(points, weights[order])][torch.randperm(count, generator=generator)]


def support(probabilities: Tensor) -> float:
    """Return the fraction of rows whose probability is above zero.

    >>> support(torch.tensor([0.9, 0.1, 0.0, 0.0]))
    0.5
    """
    return int(probabilities.count_nonzero()) / len(probabilities)


def effective_size(probabilities: Tensor) -> float:
    """Return the effective sample size 1/Σp² as a fraction of the rows, rounded so that uniform gives exactly 1.

    >>> effective_size(torch.tensor([0.5, 0.5, 0.0, 0.0]))
    0.5
    """
    return min(1.0, round(1 / float(probabilities.square().sum()) / len(probabilities), 9))


def _rows_at(points: Tensor, weights: Tensor) -> Tensor:
    """Return the row for each point in [0, 1), by the inverse of the cumulative distribution at 1 − point."""
    cumulative = weights.cumsum(0, dtype=torch.float64)
    # A fraction in (0, 1] selects neither a row of weight zero nor an index past the last row.
    fractions = (1 - points).clamp(min=torch.finfo(torch.float64).eps)
    return torch.searchsorted(cumulative, fractions * cumulative[-1])
