"""Convert between the parameter names that different versions of transformers use for the same model."""

import re

import torch
from torch import Tensor
from transformers.core_model_loading import revert_weight_conversion

from unskew.models.architecture import Architecture
from unskew.models.transformers_backbones import build, from_pretrained

State = dict[str, Tensor]

# unskew 0.1.0 stored the names of the installed transformers. An older transformers cannot convert names that came
# after it, so these patterns reduce both the old and the new name of a parameter to one form.
EQUIVALENT_NAMES = {
    r"(^|\.)(vision_)?model\.": r"\1",
    r"(^|\.)encoder\.layer\.": r"\1layers.",
    r"attention\.(?:attention|self)\.(q|k|v)(?:uery|ey|alue)\.": r"attention.\1_proj.",
    r"attention\.output\.dense": "attention.o_proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"mlp\.weights_out": "mlp.down_proj",
    r"encoder\.relative_position_bias\.": "shared_position_bias.",
    r"(attention\.|self\.|relative_position_bias\.)+(?=relative_position_bias_table)": "",
}


def to_checkpoint_names(architecture: Architecture, state: State) -> State:
    """Return the weights under the names of published checkpoints, which every version of transformers reads."""
    with torch.device("meta"):
        network = build(architecture).network
    return revert_weight_conversion(network, state)


def to_installed_names(architecture: Architecture, stored: State, expected: State) -> State:
    """Return the weights under the names in `expected`. Missing and surplus weights stay so, for a strict load."""
    if stored.keys() == expected.keys():
        return stored
    network, report = from_pretrained(architecture, dict(stored))
    if not any(report[problem] for problem in ("missing_keys", "unexpected_keys", "mismatched_keys")):
        return network.state_dict()
    names = {_common_name(name): name for name in expected}
    state = {names.get(_common_name(name), name): tensor for name, tensor in stored.items()}
    for name, tensor in expected.items():
        halves = [name.replace("weights_in", half) for half in ("gate_proj", "up_proj")]
        if "weights_in" in name and all(half in state for half in halves):  # SwiGLU, in the largest DINOv2
            state[name] = torch.cat([state.pop(half) for half in halves])
        elif name.endswith("relative_position_index"):  # a constant of Swin, which newer versions do not store
            state.setdefault(name, tensor)
    return state


def _common_name(name: str) -> str:
    for pattern, replacement in EQUIVALENT_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name
