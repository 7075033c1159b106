"""A user's own `nn.Module` or function as a model, and the way back to their own class."""

import copy
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from unskew.errors import UnskewError, listing
from unskew.models.architecture import Architecture
from unskew.models.encoder import Classifier, Encoder
from unskew.models.initial import InitialModel

SAMPLE_ROWS = 8  # the rows on which a module is tried, to see what it returns
_FEATURE_NAMES = ("image_embeds", "pooler_output", "features", "embedding", "embeddings")
_ACTIVATIONS: tuple[Callable[[Tensor], Tensor], ...] = (
    lambda logits: logits,
    lambda logits: logits.sigmoid(),
    lambda logits: logits.softmax(dim=1),
    lambda logits: logits.log_softmax(dim=1),
    lambda logits: nn.functional.logsigmoid(logits),
    lambda logits: torch.cat([-logits, logits], dim=1).sigmoid(),
)


class _Reached(Exception):
    """Carries the inputs of the final linear layer out of the module's forward pass."""


class _Stop(nn.Module):
    """Replaces the final linear layer. It ends the forward pass, because a functional sigmoid cannot be removed."""

    def forward(self, features: Tensor) -> Tensor:
        raise _Reached(features)


class Function(nn.Module):
    """A function from a batch of inputs to scores. It gets a tensor on the CPU, and may return a tensor or an array."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, inputs: Tensor) -> Any:
        outputs = self.function(inputs.cpu())
        is_array = hasattr(outputs, "__array__") or (isinstance(outputs, list) and len(outputs) == len(inputs))
        return torch.as_tensor(outputs).to(inputs.device, torch.float32) if is_array else outputs

    def __deepcopy__(self, memo: object) -> "Function":
        return self  # nothing here changes it, and it may hold what cannot be copied, such as an ONNX session


class ModuleEncoder(Encoder):
    """Passes inputs to the user's module unchanged, and returns one vector of features or logits per row."""

    allows_channels_last = False
    final_layer: tuple[str, nn.Linear] | None = None  # the layer at which the forward pass now stops, and its name
    classifies = False  # whether the whole module's outputs are scores, and not features
    multi_label = False

    def __init__(self, module: nn.Module, sample: Tensor, class_count: int, image_size: int = 0) -> None:
        name = (
            getattr(module.function, "__name__", "function") if isinstance(module, Function) else type(module).__name__
        )
        architecture = Architecture(kind="module", name=name, image_size=image_size, shape=tuple(sample.shape[1:]))
        super().__init__(architecture, module)
        self.returns_probabilities = False
        self.output_key = _choose_output(self.eval().try_on(sample), sample, class_count)
        outputs = self.outputs_for(sample)
        if not (outputs.is_floating_point() and outputs.isfinite().all()):
            raise UnskewError("The model's outputs are not finite floating-point numbers. Check its weights and X.")
        self.width = outputs.shape[1]

    def forward(self, inputs: Tensor) -> Tensor:
        try:
            outputs = _named_outputs(self.backbone(inputs.contiguous()))[self.output_key]
        except _Reached as reached:
            return reached.args[0].reshape(len(inputs), -1)
        outputs = outputs.reshape(len(inputs), -1)  # a module that calls squeeze() drops the axis of a single row
        return _to_logits(outputs, self.multi_label) if self.returns_probabilities else outputs

    def embedding(self) -> list[nn.Parameter]:
        return []

    @torch.no_grad()
    def outputs_for(self, sample: Tensor) -> Tensor:
        return self(sample.clone())  # a module may change its input in place

    @torch.no_grad()
    def try_on(self, sample: Tensor) -> Any:
        """Return what the module itself returns, or raise an error that says which input it could not take."""
        try:
            return self.backbone(sample.clone(memory_format=torch.contiguous_format))
        except _Reached as reached:
            return reached.args[0]
        except Exception as error:  # the user's code may raise anything
            raise UnskewError(
                f"The model cannot take X: on a batch of shape {tuple(sample.shape)} it raised: {error}"
            ) from error


def from_module(
    module: nn.Module, sample: Tensor, classes: list[str], image_size: int = 0, *, multi_label: bool = False
) -> InitialModel:
    """Copy a module that returns features, or one logit or probability per class. `sample` is a batch of its inputs.

    If it classifies with a final linear layer, that layer becomes the head and its inputs are the features. Without
    `classes`, each of its outputs is taken for one.
    """
    try:
        module = copy.deepcopy(module)
    except (RuntimeError, TypeError) as error:
        raise UnskewError(
            f"The model cannot be copied: {error}\nPass a new instance, with the weights from load_state_dict."
        ) from error
    whole = ModuleEncoder(module.cpu().float(), sample, len(classes), image_size)
    name, classes = whole.architecture.name, classes or [str(index) for index in range(max(2, whole.width))]
    if whole.width == 1 and (len(classes) > 2 or multi_label):
        raise UnskewError(f"The model returns one value per row, which cannot separate {len(classes)} classes.")
    if whole.width not in (len(classes), 1):
        return InitialModel(name, whole, has_weights=True)

    whole.classifies, whole.multi_label = True, multi_label
    outputs = whole.outputs_for(sample)
    for body, layer, logits in _linear_layers(whole, sample):
        if _is_activation_of(logits, outputs):
            bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
            original = _classifier(body, classes, layer.weight, bias)
            head = original.head
            if layer.out_features > 1 and not multi_label and _are_close(logits.sigmoid(), outputs):
                # One sigmoid per class is no softmax of a linear head, so the baseline keeps the whole module.
                whole.returns_probabilities = True
                original = _with_identity_head(whole, classes)
            return InitialModel(name, body, has_weights=True, original=original, head=head)
    whole.returns_probabilities = _stays_between_0_and_1(whole, sample)
    original = _with_identity_head(whole, classes)
    return InitialModel(name, whole, has_weights=True, original=original, head=original.head)


def own_module(model: Classifier) -> nn.Module:
    """Return a copy of the user's module with the weights of `model`. One that gives features has no head to take."""
    encoder = copy.deepcopy(model.encoder)
    assert isinstance(encoder, ModuleEncoder)
    weight, bias = model.head.weight.detach().clone(), model.head.bias.detach().clone()
    if encoder.final_layer is None:
        unchanged = _with_identity_head(encoder, model.classes).head if encoder.classifies else model.head
        if torch.equal(weight, unchanged.weight) and torch.equal(bias, unchanged.bias):
            return encoder.backbone
    elif (layer := encoder.final_layer[1]).bias is not None or not bias.any():
        if layer.out_features == 1:
            weight, bias = weight[1:] - weight[:1], bias[1:] - bias[:1]
        layer.load_state_dict({"weight": weight} | ({} if layer.bias is None else {"bias": bias}))
        encoder.set_submodule(*encoder.final_layer)
        return encoder.backbone.eval()
    raise UnskewError(
        f"The correction is a linear layer with a bias, and {encoder.architecture.name} does not end in one that could "
        "hold it. Use the estimator's module_, or unskew.load(run), which add that layer to your module."
    )


def _named_outputs(outputs: Any) -> Mapping[Any, Any]:
    """Return a module's outputs by name or position. A lone tensor is at 0, since training may add auxiliary ones."""
    if isinstance(outputs, Tensor):
        return {0: outputs}
    if isinstance(outputs, tuple | list):
        return dict(enumerate(outputs))
    return outputs if isinstance(outputs, Mapping) else getattr(outputs, "__dict__", {0: outputs})


def _choose_output(outputs: Any, sample: Tensor, class_count: int) -> Any:
    """Return the key of the output that scores the classes, or else of the one that holds the features."""
    named = _named_outputs(outputs)
    vectors = {
        key: output.reshape(len(sample), -1)
        for key, output in named.items()
        if isinstance(output, Tensor) and output.shape[:1] == sample.shape[:1] and output[0].squeeze().ndim <= 1
        if output.is_floating_point()
    }
    if "logits" in vectors:
        return "logits"
    scores: list[Any] = []
    for key, output in vectors.items():
        repeats = any(_is_activation_of(vectors[k], output) or _is_activation_of(output, vectors[k]) for k in scores)
        if max(output.shape[1], 2) == class_count and not repeats:
            scores.append(key)
    candidates = scores or [name for name in _FEATURE_NAMES if name in vectors][:1] or list(vectors)
    if len(candidates) == 1:
        return candidates[0]
    returned = listing(
        ("" if len(named) == 1 else f"{key}: ")
        + (f"shape {tuple(output.shape)} of {output.dtype}" if isinstance(output, Tensor) else type(output).__name__)
        for key, output in named.items()
    )
    remedy = "returns only the one to use" if candidates else "pools or flattens its output to floats"
    raise UnskewError(
        f"The model must return N×D features, logits or probabilities, but for a batch of shape {tuple(sample.shape)} "
        f"it returned {returned}. Wrap it in a module that {remedy}."
    )


def _linear_layers(whole: ModuleEncoder, sample: Tensor) -> Iterator[tuple[ModuleEncoder, nn.Linear, Tensor]]:
    """Yield each linear layer that could be the final one, with the module up to it and its outputs for `sample`."""
    for name, layer in reversed(list(whole.named_modules())):
        if isinstance(layer, nn.Linear) and layer.out_features in (whole.width, 1):
            body = copy.deepcopy(whole)
            body.set_submodule(name, _Stop())
            body.final_layer, body.width = (name, layer), layer.in_features
            try:
                logits = nn.functional.linear(body.outputs_for(sample), layer.weight, layer.bias).detach()
            except (RuntimeError, AttributeError):  # the layer takes a sequence, or the module reads its weights
                continue
            yield body, layer, logits


def _is_activation_of(logits: Tensor, outputs: Tensor) -> bool:
    return any(_are_close(activation(logits), outputs) for activation in _ACTIVATIONS)


def _are_close(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, atol=1e-5)


def _stays_between_0_and_1(encoder: ModuleEncoder, sample: Tensor) -> bool:
    """Return whether the outputs are probabilities. Logits that happen to be small leave [0, 1] for extreme inputs."""
    outputs = encoder.outputs_for(sample)
    if sample.is_floating_point():
        with suppress(Exception):  # the module may refuse values out of its range
            outputs = torch.cat([outputs, encoder.outputs_for(100 * sample), encoder.outputs_for(-100 * sample)])
    return not ((outputs < 0) | (outputs > 1 + 1e-5)).any()


def _to_logits(probabilities: Tensor, multi_label: bool) -> Tensor:
    probabilities, limits = probabilities.float(), torch.finfo(torch.float32)
    if multi_label or probabilities.shape[1] == 1:
        return probabilities.logit(eps=limits.eps)
    return probabilities.clamp(min=limits.tiny).log()


def _with_identity_head(encoder: ModuleEncoder, classes: list[str]) -> Classifier:
    return _classifier(encoder, classes, torch.eye(encoder.width), torch.zeros(encoder.width))


def _classifier(encoder: ModuleEncoder, classes: list[str], weight: Tensor, bias: Tensor) -> Classifier:
    if len(weight) == 1:  # a single logit stands for the second class
        weight, bias = torch.cat([0 * weight, weight]), torch.cat([0 * bias, bias])
    classifier = Classifier(encoder, classes, multi_label=encoder.multi_label)
    classifier.head.load_state_dict({"weight": weight, "bias": bias})
    return classifier.eval()
