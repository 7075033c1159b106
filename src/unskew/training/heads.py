"""Linear heads on a frozen encoder's features. All of a sweep's heads train together, as one matrix product."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.models.encoder import Classifier, Encoder
from unskew.training.hardware import Hardware
from unskew.training.learner import Weights
from unskew.training.linear import Standardiser, largest_eigenvalue
from unskew.training.loop import MOMENTUM

MOST_VALUES = 2**27  # in the heads' weights, or their logits for the whole data set
AVERAGED_STEPS = 32


class Heads(nn.Module):
    """rows × (features + 1) -> heads × rows × classes. The last input is 1, so the last weight is the bias.

    Evaluation uses a moving average of the weights. Validation would otherwise choose among SGD's noise.
    """

    average: Tensor

    def __init__(self, heads: int, classes: int, inputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(heads, classes, inputs))
        self.register_buffer("average", torch.zeros(heads, classes, inputs))

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            self.average.lerp_(self.weight.detach(), 1 / AVERAGED_STEPS)
        weight = self.weight if self.training else self.average
        with torch.autocast(features.device.type, enabled=False):
            return (weight.flatten(0, 1) @ features.T).unflatten(0, weight.shape[:2]).transpose(1, 2)


class HeadsSGD(Optimizer):
    """SGD with momentum, where each head has its own learning rate and weight decay, and biases do not decay."""

    def __init__(self, heads: Heads, learning_rates: Sequence[float], weight_decays: Sequence[float]) -> None:
        super().__init__([heads.weight], {"lr": 1.0})  # the schedule's factor on every head's rate
        self.rates = heads.weight.new_tensor(learning_rates).view(-1, 1, 1)
        self.decays = heads.weight.new_tensor(weight_decays).view(-1, 1, 1).repeat(1, 1, heads.weight.shape[-1])
        self.decays[..., -1] = 0

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        weight = group["params"][0]
        if not self.state[weight]:
            self.state[weight]["velocity"] = torch.zeros_like(weight)
        velocity = self.state[weight]["velocity"]
        torch.add(weight.grad, velocity, alpha=MOMENTUM, out=velocity).addcmul_(weight, self.decays)
        weight.addcmul_(velocity, self.rates, value=-group["lr"])


class HeadLearner:
    """Heads on features that are standardised by the training rows, so that one grid serves every encoder."""

    min_steps = 32

    def __init__(
        self, encoder: Encoder, features: Tensor, train_rows: Tensor, classes: list[str], hardware: Hardware
    ) -> None:
        self.encoder, self.classes, self.hardware = encoder, classes, hardware
        self.standardise = Standardiser(features[train_rows])
        standardised = self.standardise(features)
        sample = standardised[train_rows[:: 1 + len(train_rows) // 4096]]
        self.curvature = float(largest_eigenvalue(sample, torch.full((1, len(sample)), 1 / len(sample))))
        self.standardised = standardised.to(hardware.device)
        self.side_by_side = max(1, MOST_VALUES // (len(classes) * max(features.shape)))

    def learning_rate(self, weight_decay: float) -> float:
        """A rate that the objective's curvature allows, so that it needs no tuning. Rounded, to be easy to quote."""
        return float(f"{1 / (self.curvature + 10 * weight_decay):.2g}")

    def start(self, pairs: Sequence[tuple[float, float]]) -> tuple[nn.Module, Optimizer]:
        heads = Heads(len(pairs), len(self.classes), self.standardised.shape[1]).to(self.hardware.device)
        return heads, HeadsSGD(heads, *zip(*pairs, strict=True))

    def inputs(self, rows: Tensor) -> Tensor:
        return self.standardised.index_select(0, self.hardware.send(rows))

    def logits(self, model: nn.Module, rows: Tensor) -> Tensor:
        return self.hardware.evaluate(lambda batch: model(self.inputs(batch)), rows, 8192)

    def weights(self, model: nn.Module, trial: int) -> Weights:
        return {"head": model.get_buffer("average")[trial].to("cpu", copy=True)}

    def predict(self, weights: Weights, rows: Tensor) -> Tensor:
        return (self.inputs(rows) @ weights["head"].to(self.hardware.device).T).cpu()

    def features(self, weights: Weights, rows: Tensor) -> Tensor:
        return self.inputs(rows)[:, :-1].cpu()

    def head(self, weights: Weights) -> Tensor:
        return weights["head"]

    def with_head(self, weights: Weights, head: Tensor) -> Weights:
        return {"head": head}

    def classifier(self, weights: Weights) -> Classifier:
        """The standardisation is folded into the head."""
        classifier = Classifier(copy.deepcopy(self.encoder).cpu(), self.classes)
        head = self.standardise.fold(weights["head"])
        classifier.head.load_state_dict({"weight": head[:, :-1], "bias": head[:, -1]})
        return classifier.eval()
