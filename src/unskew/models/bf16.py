"""Faster layers for a frozen DINOv2 in bf16, on a processor that has AVX-512's bf16 but no AMX."""

from typing import Any

import torch
from torch import Tensor, nn

from unskew.models import dinov2

ATTENTION = "unskew_products"
MOST_TOKENS = 1400  # 518 px; above that, the scores of a batch take too much memory
USUAL_ROWS = 1024  # the number of tokens in a batch for which oneDNN chooses the weights' layout


class PackedLinear(nn.Module):
    """A linear layer for inference, whose weights are put in oneDNN's layout once, and not for every batch."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), USUAL_ROWS)
        self.bias = layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        # The last three arguments ask for no activation.
        return torch.ops.mkldnn._linear_pointwise(inputs.bfloat16(), self.packed, self.bias, "none", [], "")


def speed_up(network: Any) -> None:
    """Replace the attention and the linear layers of a bf16 DINOv2 in place."""
    from transformers import AttentionInterface  # a run on features never imports transformers

    AttentionInterface.register(ATTENTION, _attend)
    network.set_attn_implementation(ATTENTION)
    dinov2.replace_linear_layers(network, PackedLinear)


def _attend(
    _layer: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, _mask: None, *, scaling: float, **_: object
) -> tuple[Tensor, None]:
    """Attend by two matrix products, which take half the time of torch's fused kernel on these processors."""
    if keys.shape[2] > MOST_TOKENS:
        return nn.functional.scaled_dot_product_attention(queries, keys, values, scale=scaling).transpose(1, 2), None
    # Centring the keys leaves the softmax unchanged, and keeps the scores small enough for bf16 to resolve them.
    keys = keys - keys.mean(dim=2, keepdim=True)
    scores = (queries * scaling).contiguous() @ keys.contiguous().mT
    return (scores.softmax(dim=-1) @ values.contiguous()).transpose(1, 2), None
