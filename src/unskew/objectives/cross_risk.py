"""The loss of cross-risk minimisation (XRM)."""

import torch
from torch import Tensor, nn

from unskew.objectives.cross_entropy import check_shapes


class CrossRisk(nn.Module):
    """Trains pairs of models on opposite halves of the rows; each relabels the other's half (Pezeshki et al. 2024).

    Args:
        labels: The class of every training row. Each pair keeps its own copy, and changes it during training.
        in_second: For every training row, whether the second model of a pair trains on it, rather than the first.
        pairs: The number of pairs that train together.

    >>> objective = CrossRisk(torch.tensor([0, 1]), torch.tensor([False, True]), pairs=1)
    >>> objective(torch.zeros(2, 2, 2), torch.arange(2), torch.rand(2))
    tensor([0.6931])
    """

    labels: Tensor
    in_second: Tensor

    def __init__(self, labels: Tensor, in_second: Tensor, pairs: int) -> None:
        super().__init__()
        self.register_buffer("labels", labels.repeat(pairs, 1))
        self.register_buffer("in_second", in_second, persistent=False)

    def forward(self, logits: Tensor, rows: Tensor, chances: Tensor) -> Tensor:
        """Return one class-balanced loss per pair, for (2·pairs)×N×C logits in which a pair's models are adjacent.

        `rows` holds the batch's row indices, and `chances` a uniform random number per row that decides label flips.
        """
        check_shapes(logits, self.labels[0, rows], models=(2 * len(self.labels),))
        classes = logits.shape[-1]
        first, second = logits.unflatten(0, (-1, 2)).transpose(-1, -2).log_softmax(dim=-2).unbind(1)
        in_second, labels = self.in_second[rows], self.labels[:, rows]
        losses = -torch.where(in_second, second, first).gather(1, labels[:, None]).squeeze(1)
        counts = losses.new_zeros(len(labels), classes).scatter_add(1, labels, torch.ones_like(losses.detach()))
        loss = (losses / counts.gather(1, labels)).sum(dim=1) / counts.count_nonzero(dim=1)

        confidence, predictions = torch.where(in_second, first, second).detach().exp().max(dim=1)
        self.labels[:, rows] = torch.where(chances < (confidence * classes - 1) / (classes - 1), predictions, labels)
        return loss
