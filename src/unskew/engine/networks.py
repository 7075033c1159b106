"""Training a whole network."""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.config import MOMENTUM, OptimizerName
from unskew.engine.frozen_blocks import FrozenTokens, classify_tokens
from unskew.engine.hardware import Hardware
from unskew.engine.learner import Pair, Weights
from unskew.engine.sources import Source, evaluate, on_gpu_if_it_fits, to_device
from unskew.feedback import track
from unskew.models.blocks import batch_norms, parameters_by_block
from unskew.models.encoder import Classifier


class Ensemble(nn.ModuleList):
    """Runs several classifiers on the same inputs, and returns classifiers × rows × classes logits."""

    frozen_blocks = 0  # if this is set, inputs with three dimensions are the tokens after that many blocks

    def forward(self, inputs: Tensor) -> Tensor:
        if self.frozen_blocks and inputs.ndim == 3:
            return torch.stack([classify_tokens(cast(Classifier, one), inputs, self.frozen_blocks) for one in self])
        return torch.stack([classifier(inputs) for classifier in self])

    def train(self, mode: bool = True) -> Self:
        """Set the mode, but never let a batch norm whose weights are frozen update its statistics."""
        super().train(mode)
        for layer in batch_norms(self):
            if (weight := next(layer.parameters(), None)) is not None and not weight.requires_grad:
                layer.eval()
        return self


@dataclass
class NetworkLearner:
    """Trains copies of the classifier `initial`, so that every trial starts from the same weights."""

    initial: Classifier
    source: Source
    min_steps: int = 1
    trials_per_job: int = 1
    optimizer: OptimizerName = "sgd"
    layer_decay: float = 1.0
    tokens: FrozenTokens | None = None

    def training_source(self, hardware: Hardware) -> Source:
        return on_gpu_if_it_fits(self.source, hardware) if self.tokens is None else self.tokens.computed(hardware)

    def create(
        self, pairs: Sequence[Pair], hardware: Hardware, feature_sets: Sequence[int] = ()
    ) -> tuple[nn.Module, Optimizer]:
        model = Ensemble(prepare_for_training(copy.deepcopy(self.initial), hardware) for _ in pairs)
        model.frozen_blocks = 0 if self.tokens is None else self.tokens.blocks
        return model, adamw(model, pairs, self.layer_decay) if self.optimizer == "adamw" else sgd(model, pairs)

    def weights(self, model: nn.Module, trial: int) -> Weights:
        state = model.get_submodule(str(trial)).state_dict()
        return {name: tensor.to("cpu", copy=True) for name, tensor in state.items()}

    def predict(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        return self._evaluate(self.classifier(weights), rows, hardware)

    def features(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        return self._evaluate(self.classifier(weights).encoder, rows, hardware)

    def head(self, weights: Weights) -> Tensor:
        return torch.cat([weights["head.weight"], weights["head.bias"][:, None]], dim=1)

    def with_head(self, weights: Weights, head: Tensor) -> Weights:
        return weights | {"head.weight": head[:, :-1], "head.bias": head[:, -1]}

    def classifier(self, weights: Weights) -> Classifier:
        classifier = copy.deepcopy(self.initial)
        classifier.load_state_dict(classifier.state_dict() | weights)
        return classifier.eval()

    def _evaluate(self, network: nn.Module, rows: Tensor, hardware: Hardware) -> Tensor:
        with track(f"Evaluating {len(rows):,} rows", len(rows)) as advance:
            return evaluate(to_device(network, hardware), self.source, rows, hardware.in_float32(), advance)


def prepare_for_training(network: nn.Module, hardware: Hardware) -> nn.Module:
    """Move a network to the device. On several GPUs, batch norm is synchronised; torch cannot do that on CPUs."""
    norms = {type(layer) for layer in network.modules() if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d)}
    # timm's subclasses of batch norm contain an activation, which torch's conversion would drop.
    if hardware.world_size > 1 and hardware.device.type == "cuda" and norms <= {nn.BatchNorm1d, nn.BatchNorm2d}:
        network = nn.SyncBatchNorm.convert_sync_batchnorm(network)
    return to_device(network, hardware)


def sgd(networks: Sequence[nn.Module] | Ensemble, pairs: Sequence[Pair]) -> Optimizer:
    """Return SGD with momentum, in which each network has its own learning rate and weight decay."""
    groups = [
        {
            "params": [weight for weight in network.parameters() if weight.requires_grad],
            "lr": rate,
            "weight_decay": decay,
        }
        for network, (rate, decay) in zip(networks, pairs, strict=True)
    ]
    return torch.optim.SGD(groups, momentum=MOMENTUM, fused=True)


def adamw(classifiers: Ensemble, pairs: Sequence[Pair], layer_decay: float) -> Optimizer:
    """Return AdamW, with rates that shrink by `layer_decay` per block towards the input. Only matrices decay."""
    groups = []
    for classifier, (rate, decay) in zip(classifiers, pairs, strict=True):
        assert rate is not None
        blocks = parameters_by_block(classifier.get_submodule("encoder"))
        blocks[-1] += classifier.get_submodule("head").parameters()
        for (depth, block), is_matrix in itertools.product(enumerate(reversed(blocks)), (True, False)):
            if weights := [one for one in block if one.requires_grad and (one.ndim > 1) == is_matrix]:
                groups.append({"params": weights, "lr": rate * layer_decay**depth, "weight_decay": decay * is_matrix})
    return torch.optim.AdamW(groups, fused=True)
