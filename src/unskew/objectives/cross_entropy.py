"""Cross-entropy, on which every supervised objective is built.

Each is called as `objective(logits, labels, groups)`. N×C logits give one loss. M×N×C logits give one loss for each of
M models, so that many linear heads can train together. `labels` holds N class indices, or N×C class probabilities.
"""

from torch import Tensor, nn

from unskew.errors import UnskewError


class CrossEntropy(nn.Module):
    """The mean cross-entropy. Groups are ignored.

    >>> import torch
    >>> CrossEntropy()(torch.zeros(2, 2), torch.tensor([0, 1]))
    tensor(0.6931)
    """

    def forward(self, logits: Tensor, labels: Tensor, groups: Tensor | None = None) -> Tensor:
        return row_losses(logits, labels).mean(dim=-1)


def row_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the float32 cross-entropy of each row (…×N), for …×N×C logits and hard or soft labels.

    >>> import torch
    >>> row_losses(torch.tensor([[0.2, 0.8]]).log(), torch.tensor([[0.5, 0.5]]))
    tensor([0.9163])
    """
    check_shapes(logits, labels)
    # With rows last, the softmax is vectorised over them. With two classes last, it is several times slower.
    log_probabilities = logits.float().transpose(-1, -2).log_softmax(dim=-2)
    if labels.is_floating_point():
        return -(log_probabilities * labels.float().T).sum(dim=-2)
    return -log_probabilities.gather(-2, labels.expand(*logits.shape[:-2], 1, -1)).squeeze(-2)


def check_shapes(
    logits: Tensor,
    labels: Tensor,
    groups: Tensor | None = None,
    *,
    models: tuple[int, ...] = (),
    classes: int | None = None,
) -> None:
    """Raise an error for shapes that would broadcast to a wrong loss. `models` is (M,) if settings are per model."""
    if not (
        logits.ndim >= 2
        and logits.shape[-1] >= 2
        and classes in (None, logits.shape[-1])
        and models in ((), (1,), logits.shape[:-2])
        and labels.shape == (logits.shape[-2:] if labels.is_floating_point() else logits.shape[-2:-1])
        and (groups is None or groups.shape == logits.shape[-2:-1])
    ):
        given = {"logits": logits, "labels": labels, "groups": groups}
        shapes = ", ".join(f"{name} {tuple(tensor.shape)}" for name, tensor in given.items() if tensor is not None)
        raise UnskewError(
            f"This loss takes logits of shape {'×'.join(map(str, (*models, 'N', classes or 'C')))} with at least two "
            f"classes, N integer labels (or N×C probabilities) and N groups. It got {shapes}. "
            "If the model gives one logit z per row, pass torch.cat([torch.zeros_like(z), z], dim=-1)."
        )
