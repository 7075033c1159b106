"""Implicit feature modification: NT-Xent against embeddings that an adversary has moved."""

from torch import Tensor
from torch.nn import functional

from unskew.errors import UnskewError
from unskew.objectives.nt_xent import NTXent


class IFM(NTXent):
    """The mean of NT-Xent and of NT-Xent with cos⁺ − ε and cos⁻ + ε (Robinson et al. 2021). Called like `NTXent`."""

    def __init__(self, temperature: float = 0.5, epsilon: float = 0.1) -> None:
        super().__init__(temperature)
        if not epsilon >= 0:
            raise UnskewError(f"IFM's epsilon must be 0 or more, not {epsilon}.")
        self.epsilon = epsilon

    def forward(self, first: Tensor, second: Tensor, rows: Tensor | None = None) -> Tensor:
        logits, positives = self.logits(first, second, rows)
        # A softmax sees only differences, so the negatives' rise is taken from the positive too.
        shift = logits.new_full((len(logits), 1), -2 * self.epsilon / self.temperature)
        perturbed = logits.scatter_add(1, positives[:, None], shift)
        return (functional.cross_entropy(logits, positives) + functional.cross_entropy(perturbed, positives)) / 2

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, epsilon={self.epsilon}"
