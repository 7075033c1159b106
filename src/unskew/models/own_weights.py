"""The user's own classifier: `--weights`, loaded into the architecture that `--model` names."""

import pickle
from collections import Counter
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from unskew.errors import UnskewError, listing
from unskew.models.architecture import Architecture
from unskew.models.encoder import Classifier, Encoder

State = dict[str, Tensor]


def load_own(
    architecture: Architecture, path: Path, classes: list[str], order: list[str], positive: str | None
) -> tuple[Classifier, Encoder]:
    """The classifier as it is, with its outputs (named by `order`) put in the order of `classes`, and its encoder.

    A classifier of two classes may have one output, which is then the logit of `positive`.
    """
    state = _read_state(path)
    problems = []
    for outputs in [len(classes), 1] if positive is not None else [len(classes)]:
        try:
            whole, encoder = _load(architecture, state, outputs)
        except UnskewError as problem:
            problems.append(problem)
            continue
        names = [positive] if outputs == 1 else order
        to_classes = torch.tensor([[float(name == wanted) for name in names] for wanted in classes])
        if whole is None:
            weight, bias = to_classes @ state["head.weight"].float(), to_classes @ state["head.bias"].float()
        else:
            weight, bias = to_classes, torch.zeros(len(classes))
        classifier = Classifier(encoder if whole is None else whole, classes)
        classifier.head.load_state_dict({"weight": weight, "bias": bias})
        return classifier.eval(), encoder
    raise UnskewError(f"--weights {path}: {problems[0]} Check --model, and that it has {len(classes)} classes.")


def _load(architecture: Architecture, state: State, outputs: int) -> tuple[Encoder | None, Encoder]:
    """The network with its own classifier on, and without. A model of unskew's keeps its head apart, and gives None."""
    if architecture.kind in ("mlp", "small-cnn") or any(name.startswith("encoder.backbone.") for name in state):
        ours = Classifier(Encoder(architecture), [""] * outputs)
        _fill(ours, state)
        return None, ours.encoder
    with_classifier = architecture.model_copy(update={"outputs": outputs})
    if architecture.kind == "transformers":
        from unskew.models import transformers_backbones

        backbone = transformers_backbones.load(architecture, dict(state))
        whole = transformers_backbones.load(with_classifier, dict(state))
        return Encoder(whole.architecture, whole), Encoder(backbone.architecture, backbone)
    networks = Encoder(with_classifier), Encoder(architecture)
    for network in networks:
        _fill(network.backbone, state)
    return networks


def _fill(network: nn.Module, state: State) -> None:
    wanted = {name: tensor for name, tensor in network.state_dict().items() if "num_batches_tracked" not in name}
    if missing := [name for name in wanted if name not in state]:
        raise UnskewError(f"it lacks {listing(missing, 3)}; it has {listing(state, 3)}.")
    for name, tensor in wanted.items():
        if state[name].shape != tensor.shape:
            raise UnskewError(f"{name} has the shape {tuple(state[name].shape)}, not {tuple(tensor.shape)}.")
    # A deeper network's weights fill a shallower one of its family, and would pass for it.
    blocks = {name.split(".")[0] for name in wanted}
    if extra := [name for name in state if name not in network.state_dict() and _is_block_of(name, blocks)]:
        raise UnskewError(f"it has layers that the architecture lacks: {listing(extra, 3)}.")
    network.load_state_dict({name: state[name] for name in wanted}, strict=False)


def _is_block_of(name: str, blocks: set[str]) -> bool:
    parts = name.split(".")
    return parts[0] in blocks and len(parts) > 2 and parts[1].isdigit() and parts[-1] == "weight"


def _read_state(path: Path) -> State:
    if not path.is_file():
        raise UnskewError(f"--weights {path} is not a file.")
    try:
        stored = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, KeyError, IndexError):
        stored = None
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(stored, dict) and isinstance(stored.get(key), dict):
            stored = stored[key]
    state = {str(k): v for k, v in stored.items() if isinstance(v, Tensor)} if isinstance(stored, dict) else {}
    if not state:
        raise UnskewError(
            f"--weights {path} does not hold weights alone, and a pickled model could run code when loaded. "
            "Save it with torch.save(model.state_dict(), FILE), or as safetensors."
        )
    return _without_wrappers(state)


def _without_wrappers(state: State) -> State:
    """Drop the prefixes that DDP, `torch.compile` and a Lightning module put before nearly every name."""
    first, count = Counter(name.split(".")[0] for name in state).most_common(1)[0]
    if first in ("module", "_orig_mod", "model", "net", "network", "backbone") and count >= 0.9 * len(state):
        return _without_wrappers({name.removeprefix(f"{first}."): tensor for name, tensor in state.items()})
    return state
