"""Dividing any network into consecutive blocks, for `--tune-last` and layer-wise learning-rate decay."""

import re

from torch import nn

# The class names of the repeated units in timm, transformers and torchvision, such as Bottleneck and Dinov2Layer.
BLOCK_NAME = re.compile(r"(Block|Bottleneck|Layer|Residual|SeparableConv)(V?\d+)?$")


def blocks_of(network: nn.Module) -> list[nn.Module]:
    """Return a network's repeated units or, if it has none, its convolutions and linear layers."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    return _repeated_units(network) or [*layers]


def parameters_by_block(network: nn.Module) -> list[list[nn.Parameter]]:
    """Return the parameters that come before the first block, and then those of each block, from input to output.

    A layer between or after the blocks, such as a final normalisation, belongs to the block before it.
    """
    first_parameters = {id(next(block.parameters())) for block in blocks_of(network)}
    blocks: list[list[nn.Parameter]] = [[]]
    for parameter in network.parameters():
        if id(parameter) in first_parameters:
            blocks.append([])
        blocks[-1].append(parameter)
    return blocks


def freeze_all_but_last(network: nn.Module, count: int) -> None:
    """Freeze everything before the last `count` blocks."""
    for block in parameters_by_block(network)[:-count]:
        for parameter in block:
            parameter.requires_grad_(False)


def batch_norms(network: nn.Module) -> list[nn.Module]:
    return [layer for layer in network.modules() if isinstance(layer, nn.modules.batchnorm._BatchNorm)]


def _repeated_units(module: nn.Module) -> list[nn.Module]:
    """Return the outermost modules that are named like a block and stand in a list of layers."""
    in_list, units = isinstance(module, nn.Sequential | nn.ModuleList), []
    for child in module.children():
        is_unit = in_list and BLOCK_NAME.search(type(child).__name__) and next(child.parameters(), None) is not None
        units += [child] if is_unit else _repeated_units(child)
    return units
