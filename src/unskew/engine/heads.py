"""Linear heads on a frozen encoder's features. All of a sweep's heads train together, as one matrix product."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.hardware import Hardware
from unskew.engine.learner import Pair, Weights
from unskew.engine.linear import Standardiser
from unskew.engine.loop import MOMENTUM
from unskew.models.encoder import Classifier, Encoder

MOST_VALUES = 2**27  # in the heads' weights, or their logits for the whole data set
AVERAGED_STEPS = 32
AXIS_ROWS = 50_000
NOISE, DAMPING = 2.5, 1e-4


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
    """SGD with momentum. `rates` is heads × inputs, each head has its own weight decay, and biases do not decay."""

    def __init__(self, heads: Heads, rates: Tensor, weight_decays: Sequence[float]) -> None:
        super().__init__([heads.weight], {"lr": 1.0})  # the schedule's factor on every head's rate
        self.rates = rates.to(heads.weight)[:, None]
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
    """Heads on features that are standardised by the training rows, so that one grid serves every encoder.

    They train along the features' principal axes. That leaves the objective as it is, and lets each axis have the rate
    that its curvature allows. With one rate for all, the faint axes that hold what a shortcut hides are never learnt.
    """

    min_steps = 32

    def __init__(
        self,
        encoder: Encoder,
        features: Tensor,
        train_rows: Tensor,
        classes: list[str],
        batch_size: int,
        hardware: Hardware,
    ) -> None:
        self.encoder, self.classes, self.hardware = encoder, classes, hardware
        self.standardise = Standardiser(features[train_rows])
        standardised = self.standardise(features)
        sample = standardised[train_rows[:: 1 + len(train_rows) // AXIS_ROWS], :-1]
        self.variances, self.axes = hardware.broadcast(_principal_axes(sample))
        for part in standardised.split(4096):
            part.copy_(part @ self.axes)
        self.turned = standardised.to(hardware.device)
        # A batch's noise grows with the number of axes that learn at full pace, and momentum multiplies it.
        self.caution = max(1.0, NOISE * features.shape[1] / batch_size)
        self.side_by_side = max(1, MOST_VALUES // (len(classes) * max(features.shape)))

    def rates(self, learning_rate: float | None, weight_decay: float) -> Tensor:
        """For each axis. A given rate holds for all, which is plain SGD."""
        if learning_rate is not None:
            return torch.full_like(self.variances, learning_rate)
        return 1 / (self.caution * self.variances + 10 * weight_decay + DAMPING)

    def start(self, pairs: Sequence[Pair]) -> tuple[nn.Module, Optimizer]:
        heads = Heads(len(pairs), len(self.classes), len(self.axes)).to(self.hardware.device)
        return heads, HeadsSGD(heads, torch.stack([self.rates(*pair) for pair in pairs]), [decay for _, decay in pairs])

    def inputs(self, rows: Tensor) -> Tensor:
        return self.turned.index_select(0, self.hardware.send(rows))

    def logits(self, model: nn.Module, rows: Tensor) -> Tensor:
        return self.hardware.evaluate(lambda batch: model(self.inputs(batch)), rows, 8192)

    def weights(self, model: nn.Module, trial: int) -> Weights:
        return {"head": model.get_buffer("average")[trial].cpu() @ self.axes.T}

    def predict(self, weights: Weights, rows: Tensor) -> Tensor:
        return (self.inputs(rows) @ (weights["head"] @ self.axes).to(self.hardware.device).T).cpu()

    def features(self, weights: Weights, rows: Tensor) -> Tensor:
        return self.inputs(rows).cpu() @ self.axes[:-1].T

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


def _principal_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    """The variance along each, and the axes as columns. One more, the bias, comes last and is not turned."""
    moments = sum((part.T @ part).double() for part in features.split(4096)) / len(features)
    variances, axes = torch.linalg.eigh(moments)
    axes *= axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()  # the same on any machine that resumes
    one = torch.ones(1, 1)
    return torch.cat([variances.clamp(min=0).float(), one[0]]), torch.block_diag(axes.float(), one)
