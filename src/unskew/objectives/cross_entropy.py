"""Ordinary training's objective.

Every supervised objective is called as `objective(logits, labels, groups)`. Logits are rows × classes and give one
loss, or models × rows × classes and give a loss a model, so that a sweep's heads train side by side.
"""

from torch import Tensor, nn


class CrossEntropy(nn.Module):
    """The mean cross-entropy, whatever the groups."""

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor | None = None) -> Tensor:
        return row_losses(logits, labels).mean(dim=-1)


def row_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Each row's cross-entropy, in float32: … × rows × classes -> … × rows."""
    # With rows last, the softmax is vectorised over them. Over two classes at the end, it is several times slower.
    log_probabilities = logits.float().transpose(-1, -2).log_softmax(dim=-2)
    return -log_probabilities.gather(-2, labels.expand(*logits.shape[:-2], 1, -1)).squeeze(-2)
