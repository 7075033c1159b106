"""The user's own classifier: `--weights`, loaded into the architecture that `--model` names."""

import pickle
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from unskew.data.labels import unknown_positive
from unskew.errors import UnskewError, listing, quoted
from unskew.feedback import note, warn
from unskew.models.architecture import BUILT_IN, Architecture
from unskew.models.deferred import load_backbone
from unskew.models.encoder import Classifier, Encoder
from unskew.models.storage import State, with_installed_names


def load_own(
    architecture: Architecture,
    path: Path,
    classes: list[str],
    given_order: list[str],
    positive: str | None,
    validation: Callable[[], tuple[Tensor, list[str]]],
) -> tuple[Classifier, Encoder]:
    """Return the user's classifier, with its outputs rearranged into the order of `classes`, and its encoder.

    A binary classifier may have one output, which is then the logit of `positive`. If `given_order` is empty and the
    order is ambiguous, `validation` is called for N×H×W×3 uint8 images and their labels, which decide it.
    """
    state = _read_state(path)
    problems = []
    for outputs in [len(classes), 1] if len(classes) == 2 else [len(classes)]:
        try:
            original, encoder = _load(architecture, state, outputs)
            break
        except UnskewError as problem:
            problems.append(problem)
    else:
        raise UnskewError(f"--weights {path}: {problems[0]} Check --model, and that it has {len(classes)} classes.")
    if outputs == 1 and positive is None:
        raise unknown_positive(f"--weights {path} has one output, which scores the positive class", classes)
    classifier = Classifier(original.encoder if isinstance(original, Classifier) else original, classes)
    if outputs > 1 and not given_order and _numeric_order(classes) != classes:
        images, labels = validation()
        with torch.no_grad():
            logits = torch.cat([original.eval()(batch.permute(0, 3, 1, 2) / 255) for batch in images.split(32)])
        order = _more_accurate_order(classes, logits.argmax(dim=1).tolist(), labels)
    else:
        order = _stated_order(given_order, classes)
    weight = torch.tensor(
        [[float(name == wanted) for name in (order if outputs > 1 else [positive])] for wanted in classes]
    )
    bias = torch.zeros(len(classes))
    if isinstance(original, Classifier):
        weight, bias = weight @ original.head.weight, weight @ original.head.bias
    classifier.head.load_state_dict({"weight": weight, "bias": bias})
    return classifier.eval(), encoder


def _numeric_order(classes: list[str]) -> list[str]:
    """Return the classes with their numbers compared by value, so that 2 precedes 10 and grade2 precedes grade10."""
    try:
        return sorted(classes, key=float)
    except ValueError:
        return sorted(classes, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _stated_order(given: list[str], classes: list[str]) -> list[str]:
    """Return the order that `--weights-class` gives, or else the classes sorted as text."""
    if not given:
        note(f"Taking the outputs of --weights as: {quoted(classes)}. --weights-class gives another order.")
    elif sorted(given) != classes:
        raise UnskewError(
            f"--weights-class must name each class once: {quoted(classes, 40)}. It has: {quoted(given, 40)}."
        )
    return given or classes


def _more_accurate_order(classes: list[str], outputs: list[int], labels: list[str]) -> list[str]:
    """Return text or numeric order, whichever matches more validation `labels` to the highest-scoring `outputs`."""
    orders = {"text": classes, "numeric": _numeric_order(classes)}
    correct = {
        kind: sum(order[output] == label for output, label in zip(outputs, labels, strict=True))
        for kind, order in orders.items()
    }
    best = "numeric" if correct["numeric"] > correct["text"] else "text"
    warn(
        f"The outputs of --weights could be in numeric or in text order. Of {len(labels):,} validation images, it gets "
        f"{correct['numeric']:,} right in numeric order and {correct['text']:,} in text order, so {best} order is "
        f"used: {quoted(orders[best])}. If that is wrong, give the order with --weights-class."
    )
    return orders[best]


def _load(architecture: Architecture, state: State, outputs: int) -> tuple[Classifier | Encoder, Encoder]:
    """Return the network with its classification layer, and without it."""
    if architecture.kind in BUILT_IN or any(name.startswith("encoder.backbone.") for name in state):
        ours = Classifier(Encoder(architecture), [""] * outputs)
        _load_weights(ours, with_installed_names(ours, state))
        return ours, ours.encoder
    with_classifier = architecture.model_copy(update={"outputs": outputs})
    if architecture.kind == "transformers":
        backbone = load_backbone(architecture, dict(state))
        whole = load_backbone(with_classifier, dict(state))
        return Encoder(whole.architecture, whole), Encoder(backbone.architecture, backbone)
    networks = Encoder(with_classifier), Encoder(architecture)
    for network in networks:
        _load_weights(network.backbone, state)
    return networks


def _load_weights(network: nn.Module, state: State) -> None:
    """Load the weights that `network` needs from `state`, or raise an error that says which do not fit."""
    wanted = {name: tensor for name, tensor in network.state_dict().items() if "num_batches_tracked" not in name}
    if missing := [name for name in wanted if name not in state]:
        raise UnskewError(f"it lacks {listing(missing, 3)}; it has {listing(state, 3)}.")
    for name, tensor in wanted.items():
        if state[name].shape != tensor.shape:
            raise UnskewError(f"{name} has the shape {tuple(state[name].shape)}, not {tuple(tensor.shape)}.")
    # The weights of a resnet34 include every name that a resnet18 needs, so look for extra blocks too.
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
    """Remove the name prefixes that DDP, `torch.compile` and Lightning modules add."""
    first, count = Counter(name.split(".")[0] for name in state).most_common(1)[0]
    if first in ("module", "_orig_mod", "model", "net", "network", "backbone") and count >= 0.9 * len(state):
        return _without_wrappers({name.removeprefix(f"{first}."): tensor for name, tensor in state.items()})
    return state
