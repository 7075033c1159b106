"""Implicit feature modification: NT-Xent on adversarially perturbed embeddings."""

from torch import Tensor
from torch.nn import functional

from unskew.errors import UnskewError
from unskew.objectives.nt_xent import NTXent


class IFM(NTXent):
    """The mean of NT-Xent and of a harder, perturbed NT-Xent (Robinson et al. 2021). Call it like `NTXent`.

    Args:
        temperature: The divisor T of the cosine similarities.
        epsilon: How much the perturbation lowers the similarity of positive pairs and raises that of negative pairs.

    >>> import torch
    >>> IFM(temperature=1.0, epsilon=0.5)(torch.eye(2), torch.eye(2))  # (log(1 + 2/e) + log 3) / 2
    tensor(0.8250)
    """

    def __init__(self, temperature: float = 0.5, epsilon: float = 0.1) -> None:
        super().__init__(temperature)
        if not epsilon >= 0:
            raise UnskewError(f"IFM's epsilon must be 0 or more, not {epsilon}.")
        self.epsilon = epsilon

    def forward(self, first: Tensor, second: Tensor, rows: Tensor | None = None) -> Tensor:
        logits, positives = self.logits(first, second, rows)
        # A softmax depends only on differences, so lowering the positive by 2ε applies both perturbations.
        shift = logits.new_full((len(logits), 1), -2 * self.epsilon / self.temperature)
        perturbed = logits.scatter_add(1, positives[:, None], shift)
        return (functional.cross_entropy(logits, positives) + functional.cross_entropy(perturbed, positives)) / 2

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, epsilon={self.epsilon}"
