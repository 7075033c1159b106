"""A user's own `nn.Module` as the model that training starts from."""

import copy

import torch
from torch import Tensor, nn

from unskew.errors import UnskewError
from unskew.models.architecture import Architecture
from unskew.models.encoder import Classifier, Encoder
from unskew.models.initial import InitialModel


class ModuleEncoder(Encoder):
    """Passes inputs to the user's module unchanged. The module must return one vector per row."""

    allows_channels_last = False

    def __init__(self, module: nn.Module, sample: Tensor) -> None:
        super().__init__(Architecture(kind="features", name=type(module).__name__, image_size=0), module)
        self.width = _checked_output(self.eval(), sample).shape[1]

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.backbone(inputs.contiguous())
        return getattr(outputs, "logits", outputs)  # Hugging Face classifiers wrap their outputs

    def embedding(self) -> list[nn.Parameter]:
        return []


def from_module(module: nn.Module, sample: Tensor, classes: list[str]) -> InitialModel:
    """Copy a module that returns features, or one logit per class. `sample` is a small batch of its inputs.

    If it returns logits from a final linear layer, that layer becomes the head and its inputs are the features.
    """
    encoder = ModuleEncoder(copy.deepcopy(module).cpu().float(), sample)
    if encoder.width not in (len(classes), 1) or (encoder.width == 1 and len(classes) > 2):
        if encoder.width == 1:
            raise UnskewError(f"The model returns one value per row, which cannot separate {len(classes)} classes.")
        return InitialModel(encoder.architecture.name, encoder, has_weights=True)
    encoder, weight, bias = _split_last_layer(encoder, sample)
    if len(weight) == 1:  # a single logit stands for the second class
        weight, bias = torch.cat([0 * weight, weight]), torch.cat([0 * bias, bias])
    original = Classifier(encoder, classes)
    original.head.load_state_dict({"weight": weight, "bias": bias})
    return InitialModel(encoder.architecture.name, encoder, has_weights=True, original=original.eval())


@torch.no_grad()
def _split_last_layer(whole: ModuleEncoder, sample: Tensor) -> tuple[ModuleEncoder, Tensor, Tensor]:
    """Return the module without its final linear layer, and that layer's weight and bias, or an identity layer."""
    logits = whole(sample)
    for name, layer in reversed(list(whole.named_modules())):
        if isinstance(layer, nn.Linear) and layer.out_features == whole.width:
            body = copy.deepcopy(whole)
            parent, _, child = name.rpartition(".")
            setattr(body.get_submodule(parent), child, nn.Identity())
            try:
                fits = torch.allclose(layer(body(sample)), logits, atol=1e-5)
            except RuntimeError:  # more layers follow this one
                fits = False
            if fits:
                body.width = layer.in_features
                return body, layer.weight, torch.zeros(whole.width) if layer.bias is None else layer.bias
    return whole, torch.eye(whole.width), torch.zeros(whole.width)


@torch.no_grad()
def _checked_output(encoder: nn.Module, sample: Tensor) -> Tensor:
    given = f"a batch of shape {tuple(sample.shape)}"
    try:
        outputs = encoder(sample)
    except (RuntimeError, ValueError, TypeError, AssertionError, IndexError) as error:
        raise UnskewError(f"The model cannot take X: on {given} it raised: {error}") from error
    if not (isinstance(outputs, Tensor) and outputs.ndim == 2 and len(outputs) == len(sample)):
        found = f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        raise UnskewError(
            f"The model must return N×D features or logits, but for {given} it returned {found}. "
            "Wrap it in a module that pools or flattens its output."
        )
    if not (outputs.is_floating_point() and outputs.isfinite().all()):
        raise UnskewError("The model's outputs are not finite floating-point numbers. Check its weights and X.")
    return outputs
