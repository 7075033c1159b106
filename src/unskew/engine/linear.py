"""Fitting many small logistic regressions at once, by accelerated proximal gradient descent (FISTA)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

STEPS = 300


class FitSize(NamedTuple):
    """The size of one call of `fit_linear`, from which a dry run estimates its time."""

    sets: int
    models: int
    rows: int


@torch.no_grad()
def fit_linear(
    features: Tensor,
    labels: Tensor,
    row_weights: Tensor,
    start: Tensor,
    *,
    l1: Tensor | None = None,
    l2: Tensor | None = None,
    steps: int | None = None,
) -> Tensor:
    """Minimise Σ weight·cross-entropy + l1·‖w‖₁ + l2·‖θ − start‖², for each model on each set of rows.

    `features` is sets × rows × inputs. Its last input is 1, and that input's weight, the bias, has no L1 penalty.
    `labels` is sets × rows, `row_weights` is sets × models × rows, and `l1` and `l2` have one value per model. `start`
    is classes × inputs. The result is sets × models × classes × inputs.
    """
    (sets, models, _), (classes, inputs) = row_weights.shape, start.shape
    l1, l2 = (start.new_zeros(models, 1, 1) if term is None else term.view(-1, 1, 1) for term in (l1, l2))
    targets = nn.functional.one_hot(labels, classes).mT[:, None].float()
    # The softmax's curvature is at most a half.
    rate = 1 / (largest_eigenvalue(features, row_weights)[..., None, None] / 2 + 2 * l2)
    shrinkage = (rate * l1).repeat(1, 1, 1, inputs)
    shrinkage[..., -1] = 0
    weights = lookahead = start.expand(sets, models, classes, inputs)
    for step in range(STEPS if steps is None else steps):
        logits = (lookahead.flatten(1, 2) @ features.mT).unflatten(1, (models, classes))
        errors = logits.softmax(dim=2).sub_(targets).mul_(row_weights[:, :, None])
        gradient = (errors.flatten(1, 2) @ features).view_as(weights).addcmul_(lookahead - start, l2, value=2)
        moved = lookahead.addcmul(rate, gradient, value=-1)
        moved -= moved.clamp(-shrinkage, shrinkage)
        weights, lookahead = moved, weights.lerp(moved, 1 + step / (step + 3))
    return weights


def largest_eigenvalue(features: Tensor, row_weights: Tensor) -> Tensor:
    """Return the largest eigenvalue of each model's weighted second-moment matrix, found by power iteration."""
    direction = features.new_ones(*row_weights.shape[:-1], features.shape[-1])
    for _ in range(30):
        direction = (nn.functional.normalize(direction, dim=-1) @ features.mT * row_weights) @ features
    return direction.norm(dim=-1)


class Standardiser:
    """Standardises features with the mean and deviation of the given rows, and appends a 1 for the bias."""

    def __init__(self, features: Tensor) -> None:
        spread, self.mean = torch.std_mean(features, dim=0, correction=0)
        # A feature that hardly varies in these rows must not be blown up where it varies later.
        self.scale = 1 / spread.clamp(min=0.1 * float(spread.mean()) + 1e-6)

    def __call__(self, features: Tensor) -> Tensor:
        padded = nn.functional.pad(features, (0, 1), value=1.0)
        padded[:, :-1].sub_(self.mean).mul_(self.scale)
        return padded

    def fold(self, head: Tensor) -> Tensor:
        """Convert a head for standardised features into the equivalent head for raw features."""
        weight = head[..., :-1] * self.scale
        return torch.cat([weight, (head[..., -1] - weight @ self.mean)[..., None]], dim=-1)

    def unfold(self, head: Tensor) -> Tensor:
        """Convert a head for raw features into the equivalent head for standardised features."""
        return torch.cat([head[..., :-1] / self.scale, (head[..., -1] + head[..., :-1] @ self.mean)[..., None]], dim=-1)
