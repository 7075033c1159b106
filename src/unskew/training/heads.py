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
        spread, self.mean = torch.std_mean(features[train_rows], dim=0, correction=0)
        # A feature that hardly varies in training must not be blown up where it varies later.
        self.scale = 1 / spread.clamp(min=0.1 * float(spread.mean()) + 1e-6)
        self.features = nn.functional.pad(features, (0, 1), value=1.0)
        self.features[:, :-1].sub_(self.mean).mul_(self.scale)
        self.curvature = _largest_eigenvalue(self.features[train_rows[:: 1 + len(train_rows) // 4096]])
        self.features = self.features.to(hardware.device)
        self.side_by_side = max(1, MOST_VALUES // (len(classes) * max(features.shape)))

    def learning_rate(self, weight_decay: float) -> float:
        """A rate that the objective's curvature allows, so that it needs no tuning. Rounded, to be easy to quote."""
        return float(f"{1 / (self.curvature + 10 * weight_decay):.2g}")

    def start(self, learning_rates: Sequence[float], weight_decays: Sequence[float]) -> tuple[nn.Module, Optimizer]:
        heads = Heads(len(learning_rates), len(self.classes), self.features.shape[1]).to(self.hardware.device)
        return heads, HeadsSGD(heads, learning_rates, weight_decays)

    def inputs(self, rows: Tensor) -> Tensor:
        return self.features.index_select(0, self.hardware.send(rows))

    def logits(self, model: nn.Module, rows: Tensor) -> Tensor:
        return self.hardware.evaluate(lambda batch: model(self.inputs(batch)), rows, 8192)

    def weights(self, model: nn.Module, trial: int) -> Weights:
        return {"head": model.get_buffer("average")[trial].to("cpu", copy=True)}

    def predict(self, weights: Weights, rows: Tensor) -> Tensor:
        return (self.inputs(rows) @ weights["head"].to(self.hardware.device).T).cpu()

    def classifier(self, weights: Weights) -> Classifier:
        """The standardisation is folded into the head."""
        classifier = Classifier(copy.deepcopy(self.encoder).cpu(), self.classes)
        weight = weights["head"][:, :-1] * self.scale
        classifier.head.load_state_dict({"weight": weight, "bias": weights["head"][:, -1] - weight @ self.mean})
        return classifier.eval()


def _largest_eigenvalue(features: Tensor) -> float:
    """Of the features' second moment, by power iteration."""
    direction = torch.ones(features.shape[1])
    for _ in range(30):
        direction = features.T @ (features @ nn.functional.normalize(direction, dim=0)) / len(features)
    return float(direction.norm())
