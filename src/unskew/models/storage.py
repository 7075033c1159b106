"""`model.safetensors`: a model whole, which opens without a network."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from unskew.errors import UnskewError
from unskew.models.architecture import SavedModel
from unskew.models.encoder import Classifier, Encoder


def describe_model(model: Classifier | Encoder) -> SavedModel:
    if isinstance(model, Encoder):
        return SavedModel(architecture=model.architecture)
    return SavedModel(architecture=model.encoder.architecture, classes=model.classes)


def save_model(model: Classifier | Encoder, path: Path) -> None:
    state = {
        name: tensor.cpu().clone(memory_format=torch.contiguous_format) for name, tensor in model.state_dict().items()
    }
    path.write_bytes(save(state))


def load_model(saved: SavedModel, path: Path) -> Classifier | Encoder:
    """The model, on the CPU and in evaluation mode."""
    with torch.random.fork_rng(devices=[]):  # the random weights that are overwritten must not use up the caller's seed
        encoder = Encoder(saved.architecture)
        model = encoder if saved.classes is None else Classifier(encoder, saved.classes)
    try:
        model.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise UnskewError(f"{path} is damaged, or belongs to another run: {str(error)[:300]}") from error
    return model.eval()
