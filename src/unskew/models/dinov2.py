"""A shorter forward pass for DINOv2, whose features are its class token.

In the last block, the other tokens are needed only as keys and values. Skipping the rest saves 7% of the arithmetic.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from unskew.models.architecture import Architecture

MODEL_TYPES = ("dinov2", "dinov2_with_registers")
DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "drop_path_rate")


def is_supported(architecture: Architecture) -> bool:
    """Return whether the functions here give this architecture's features, in training and in evaluation."""
    config = architecture.config
    return config.get("model_type") in MODEL_TYPES and not (architecture.outputs or any(map(config.get, DROPOUTS)))


def blocks_of(network: nn.Module) -> Sequence[Any]:
    return list(network.get_submodule("encoder.layer").children())


def replace_linear_layers(network: nn.Module, convert: Callable[[nn.Linear], nn.Module]) -> None:
    """Convert the blocks' linear layers in place. The last block stays, since it computes only the class token."""
    for block in blocks_of(network)[:-1]:
        for name, layer in list(block.named_modules()):
            if isinstance(layer, nn.Linear):
                block.set_submodule(name, convert(layer))


def embed(network: nn.Module, pixels: Tensor, blocks: int = 0) -> Tensor:
    """Return N×tokens×width states after the first `blocks` blocks. The class token is first and the patches last."""
    tokens = network.get_submodule("embeddings")(pixels)
    for block in blocks_of(network)[:blocks]:
        tokens = block(tokens)
    return tokens


def class_token(network: Any, tokens: Tensor, first_block: int = 0) -> tuple[Tensor, Tensor]:
    """Run the remaining blocks. Return the N×width features, and the class token's last N×heads×tokens attention."""
    *earlier, last = blocks_of(network)[first_block:]
    for block in earlier:
        tokens = block(tokens)
    # transformers has renamed these four layers, but has kept their order.
    query, key, value, output = (layer for layer in last.attention.modules() if isinstance(layer, nn.Linear))
    normalised, heads = last.norm1(tokens), network.config.num_attention_heads
    queries, keys, values = (
        states.unflatten(-1, (heads, -1)).transpose(1, 2)
        for states in (query(normalised[:, :1]), key(normalised), value(normalised))
    )
    attention = (queries @ keys.mT).float().mul(queries.shape[-1] ** -0.5).softmax(dim=-1)
    token = tokens[:, 0] + last.layer_scale1(output((attention.to(values.dtype) @ values).flatten(1)))
    token = token + last.layer_scale2(last.mlp(last.norm2(token)))
    return network.layernorm(token), attention[:, :, 0]
