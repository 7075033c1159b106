"""Linear layers in 8-bit integers, which make a frozen DINOv2 faster on an x86 processor.

Each token has a scale of its own, so an image's features do not depend on the other images in its batch.
"""

import torch
from torch import Tensor, nn

LARGEST_INPUT, INPUT_ZERO = 127, 128  # inputs are unsigned bytes
LARGEST_WEIGHT = 63  # AVX2 adds two products in 16 bits, which full bytes would overflow


class Int8Linear(nn.Module):
    """Approximates a linear layer on the CPU, for inference only."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        self.scales = _scales(weight, LARGEST_WEIGHT).flatten()
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack((weight / self.scales[:, None]).round().to(torch.int8), None)
        self.bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        tokens = inputs.flatten(0, -2)
        scales = _scales(tokens, LARGEST_INPUT)
        # The half makes truncation round. torch converts floats to bytes much faster by way of int32.
        rounded = (tokens * scales.reciprocal()).add_(INPUT_ZERO + 0.5).int().byte()
        # The last seven arguments ask for plain floats, with no bias, output scale or activation.
        products = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, INPUT_ZERO, self.packed, self.scales, self.zero_points,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        return torch.addcmul(self.bias, products, scales, out=products).unflatten(0, inputs.shape[:-1])


def _scales(rows: Tensor, largest: int) -> Tensor:
    """Return, as a column, the step that maps each row's largest magnitude to `largest`."""
    magnitudes = torch.maximum(rows.amax(dim=1, keepdim=True), -rows.amin(dim=1, keepdim=True))
    return magnitudes.clamp(min=1e-20) / largest
