"""Statistics of an encoder's early layers, taken during its ordinary forward pass.

Those layers see colour, texture, noise and small marks, and little of what an image shows.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from unskew.models.blocks import blocks_of
from unskew.models.dct_cnn import DctCnn

DEPTHS = (1 / 12, 1 / 4)  # as shares of the blocks


class WithEarlyLayers(nn.Module):
    """Maps inputs to an encoder's features, followed by each early channel's mean and deviation over the image.

    `sample` is one input. A layer counts only if its first dimension is the batch.
    """

    def __init__(self, encoder: nn.Module, sample: Tensor) -> None:
        super().__init__()
        self.encoder = encoder.eval()
        # An encoder that finds a foreground first passes the whole image through its locator.
        backbone = encoder.get_submodule("backbone")
        blocks = blocks_of(getattr(backbone, "locator", encoder))
        counts = {max(least, math.ceil(depth * len(blocks))) for least, depth in enumerate(DEPTHS, start=1)}
        self.later_blocks = [blocks[count] for count in sorted(counts) if count < len(blocks)]
        if isinstance(backbone, DctCnn):  # it has statistics of its own
            self.later_blocks = [backbone]
        with torch.no_grad(), self._recording() as statistics:
            features = encoder(sample)
        self.later_blocks = [block for block, values in statistics.items() if len(values) == 1]
        self.width = features.shape[1] + sum(statistics[block].shape[1] for block in self.later_blocks)

    def forward(self, inputs: Tensor) -> Tensor:
        with self._recording() as statistics:
            features = self.encoder(inputs)
        return torch.cat([features.float(), *statistics.values()], dim=1)

    @contextmanager
    def _recording(self) -> Iterator[dict[nn.Module, Tensor]]:
        """Record the statistics of the first input that each of `later_blocks` receives."""
        statistics: dict[nn.Module, Tensor] = {}
        with ExitStack() as hooks:
            for block in self.later_blocks:
                hooks.enter_context(block.register_forward_pre_hook(partial(_record, statistics)))
            yield statistics


def _record(statistics: dict[nn.Module, Tensor], block: nn.Module, inputs: tuple[object, ...]) -> None:
    if block not in statistics and inputs and isinstance(inputs[0], Tensor) and inputs[0].ndim >= 2:
        summarise = block.early_statistics if isinstance(block, DctCnn) else _channel_statistics
        statistics[block] = summarise(inputs[0].float())


def _channel_statistics(activations: Tensor) -> Tensor:
    """Pool N×tokens×C, N×H×W×C or N×C×H×W activations over their positions. N×C activations stay as they are."""
    if activations.ndim == 2:
        return activations.clone()
    if activations.ndim == 4 and (
        activations.shape[1] != activations.shape[2] or activations.shape[2] == activations.shape[3]
    ):
        activations = activations.movedim(1, -1)
    positions = activations.flatten(1, -2)
    mean = positions.mean(dim=1)
    deviation = (positions - mean[:, None]).square().mean(dim=1).sqrt()
    return torch.cat([mean, deviation], dim=1)
