"""Save and load `model.safetensors`, which holds all of a model's weights and so opens offline."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from unskew.errors import UnskewError
from unskew.models.architecture import SavedModel
from unskew.models.encoder import Classifier, Encoder

State = dict[str, Tensor]


def describe_model(model: Classifier | Encoder, value_range: tuple[float, float] | None = None) -> SavedModel:
    """Return the description that `load_model` needs besides the weights, with the range of the model's data."""
    if isinstance(model, Encoder):
        return SavedModel(architecture=model.architecture, value_range=value_range)
    return SavedModel(
        architecture=model.encoder.architecture,
        classes=model.classes,
        multi_label=model.multi_label,
        value_range=value_range,
        calibration=model.calibration,
    )


def save_model(model: Classifier | Encoder, path: Path) -> None:
    """Write the weights under names that do not depend on the installed version of transformers."""
    backbones = _transformers_backbones(model)
    state = {} if backbones else model.state_dict()
    for prefix, backbone in backbones.items():
        state |= {prefix + name: tensor for name, tensor in backbone.checkpoint().items()}
    if isinstance(model, Classifier):
        state |= model.head.state_dict(prefix="head.")
    path.write_bytes(save({k: v.cpu().clone(memory_format=torch.contiguous_format) for k, v in state.items()}))


def load_model(saved: SavedModel, path: Path) -> Classifier | Encoder:
    """Return the model, on the CPU and in evaluation mode."""
    with torch.random.fork_rng(devices=[]):  # initialising the weights must not advance the caller's generator
        encoder = Encoder(saved.architecture)
        model = encoder if saved.classes is None else Classifier(encoder, saved.classes, multi_label=saved.multi_label)
        try:
            model.load_state_dict(with_installed_names(model, load_file(path)))
        except (SafetensorError, RuntimeError) as error:
            raise UnskewError(f"{path} is damaged, or belongs to another run: {str(error)[:300]}") from error
    if isinstance(model, Classifier):
        model.calibration = saved.calibration
    return model.eval()


def with_installed_names(model: Classifier | Encoder, state: State) -> State:
    """Return weights that were saved under any version of transformers, with the names that `model` uses."""
    for prefix, backbone in _transformers_backbones(model).items():
        inside = {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
        state = {name: tensor for name, tensor in state.items() if not name.startswith(prefix)}
        state |= {prefix + name: tensor for name, tensor in backbone.with_installed_names(inside).items()}
    return state


def _transformers_backbones(model: Classifier | Encoder) -> dict[str, Any]:
    """Return the model's backbones from transformers, by the prefix of their networks' weights."""
    architecture, root = describe_model(model).architecture, "encoder." * isinstance(model, Classifier) + "backbone"
    names = [root] if architecture.kind == "transformers" else [f"{root}.{part}" for part in architecture.parts]
    return {f"{name}.network.": model.get_submodule(name) for name in names}
