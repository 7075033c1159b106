"""SimCLR's contrastive loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from unskew.errors import UnskewError


class NTXent(nn.Module):
    """The normalised, temperature-scaled cross-entropy of Chen et al. (2020).

    Call it with the N×D embeddings of two views of each image to get the loss, in float32 even under autocast. Each
    of the 2N views is an anchor: its other view is the positive, and the views of other images are the negatives.
    Pass the images' N indices as `rows`, so that an image that was drawn twice is not its own negative.

    Args:
        temperature: The divisor T of the cosine similarities.

    >>> NTXent(temperature=1.0)(torch.eye(2), torch.eye(2))  # log(1 + 2/e)
    tensor(0.5514)
    """

    def __init__(self, temperature: float = 0.5) -> None:
        super().__init__()
        if not temperature > 0:
            raise UnskewError(f"The temperature must be above 0, not {temperature}.")
        self.temperature = temperature

    def forward(self, first: Tensor, second: Tensor, rows: Tensor | None = None) -> Tensor:
        return functional.cross_entropy(*self.logits(first, second, rows))

    def logits(self, first: Tensor, second: Tensor, rows: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return cos/T for all pairs of views (2N×2N, −∞ if excluded), and the index of each view's positive."""
        if first.ndim != 2 or first.shape != second.shape or (rows is not None and rows.shape != first.shape[:1]):
            shapes = ", ".join(str(tuple(given.shape)) for given in (first, second, rows) if given is not None)
            raise UnskewError(f"A contrastive loss takes two N×D embeddings, and optionally N rows. It got {shapes}.")
        count, device = len(first), first.device
        rows = torch.arange(count, device=device) if rows is None else rows.to(device, non_blocking=first.is_cuda)
        mask = torch.zeros(count, count, dtype=torch.float32, device=device)
        mask = mask.masked_fill_(rows[:, None] == rows, -torch.inf).repeat(2, 2)
        mask.diagonal(count).zero_()
        mask.diagonal(-count).zero_()
        with torch.autocast(device.type, enabled=False):
            views = functional.normalize(torch.cat([first.float(), second.float()]), dim=1)
            logits = torch.addmm(mask, views / self.temperature, views.T)
        return logits, torch.arange(2 * count, device=device).roll(count)

    def extra_repr(self) -> str:
        return f"temperature={self.temperature}"
