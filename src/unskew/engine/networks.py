"""A whole network, trained on images."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.data.cache import Pixels
from unskew.engine.hardware import Hardware
from unskew.engine.images import float_images, outputs_for, place
from unskew.engine.learner import Pair, Weights
from unskew.engine.loop import MOMENTUM
from unskew.models.encoder import Classifier


class SideBySide(nn.ModuleList):
    """Classifiers as one model, whose logits are classifiers × rows × classes."""

    def forward(self, images: Tensor) -> Tensor:
        return torch.stack([classifier(images) for classifier in self])


class NetworkLearner:
    """Every trial starts from the same weights."""

    side_by_side = 1

    def __init__(self, initial: Classifier, pixels: Pixels, hardware: Hardware, min_steps: int = 1) -> None:
        self.initial, self.pixels, self.hardware, self.min_steps = initial, pixels, hardware, min_steps

    def start(self, pairs: Sequence[Pair]) -> tuple[nn.Module, Optimizer]:
        model = SideBySide(trainable(copy.deepcopy(self.initial), self.hardware) for _ in pairs)
        optimizer = sgd(model[0], *pairs[0])
        for classifier, (rate, decay) in zip(model[1:], pairs[1:], strict=True):
            optimizer.add_param_group({"params": _learnt(classifier), "lr": rate, "weight_decay": decay})
        return model, optimizer

    def inputs(self, rows: Tensor) -> Tensor:
        return float_images(self.pixels, rows, self.hardware)

    def logits(self, model: nn.Module, rows: Tensor) -> Tensor:
        return outputs_for(model, self.pixels, rows, self.hardware.in_float32())

    def weights(self, model: nn.Module, trial: int) -> Weights:
        state = model.get_submodule(str(trial)).state_dict()
        return {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}

    def predict(self, weights: Weights, rows: Tensor) -> Tensor:
        return self.logits(place(self.classifier(weights), self.hardware), rows)

    def features(self, weights: Weights, rows: Tensor) -> Tensor:
        return self.logits(place(self.classifier(weights).encoder, self.hardware), rows)

    def head(self, weights: Weights) -> Tensor:
        return torch.cat([weights["head.weight"], weights["head.bias"][:, None]], dim=1)

    def with_head(self, weights: Weights, head: Tensor) -> Weights:
        return weights | {"head.weight": head[:, :-1], "head.bias": head[:, -1]}

    def classifier(self, weights: Weights) -> Classifier:
        classifier = copy.deepcopy(self.initial)
        classifier.load_state_dict(weights)
        return classifier.eval()


def trainable(network: nn.Module, hardware: Hardware) -> nn.Module:
    """A network on the device. On several GPUs batch norm sees the whole batch; torch has no such layer for CPUs."""
    if hardware.fabric.world_size > 1 and hardware.device.type == "cuda":
        plain = all(type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d) for layer in network.modules() if _is_norm(layer))
        network = nn.SyncBatchNorm.convert_sync_batchnorm(network) if plain else network
    return place(network, hardware)


def sgd(network: nn.Module, learning_rate: float | None, weight_decay: float) -> Optimizer:
    assert learning_rate is not None
    return torch.optim.SGD(_learnt(network), learning_rate, momentum=MOMENTUM, weight_decay=weight_decay, fused=True)


def _learnt(network: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


def _is_norm(layer: nn.Module) -> bool:
    """timm's subclasses hold an activation, which torch's conversion would drop."""
    return isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)
