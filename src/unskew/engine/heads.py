"""Linear heads on frozen features. All heads of a sweep train together, as one matrix product."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.config import MOMENTUM
from unskew.engine.hardware import Hardware
from unskew.engine.learner import Pair, Weights
from unskew.engine.linear import Standardiser
from unskew.engine.sources import Source, load_inputs
from unskew.models.encoder import Classifier, Encoder

MAX_VALUES = 2**27  # in the weights of one job's heads, or in their logits for the whole data set
AVERAGED_STEPS = 32
STATISTICS_ROWS = 50_000  # the most training rows from which means and principal axes are estimated
CHUNK_ROWS = 4096
NOISE, DAMPING = 2.5, 1e-4
MIN_COVARIANCE = 1e-4  # of a whitened direction with a concept; less is rounding error


class Heads(nn.Module):
    """Maps rows × (features + 1) to heads × rows × classes. The last input is 1, so the last weight is the bias.

    Evaluation uses a moving average of the weights, because validation would otherwise select on SGD's noise.
    """

    average: Tensor
    eraser: Tensor | None  # see `HeadLearner.erasing`

    def __init__(self, heads: int, classes: int, inputs: int, eraser: Tensor | None = None) -> None:
        super().__init__()
        self.register_buffer("eraser", eraser, persistent=False)
        self.weight = nn.Parameter(torch.zeros(heads, classes, inputs))
        self.register_buffer("average", torch.zeros(heads, classes, inputs))

    def forward(self, features: Tensor) -> Tensor:
        if self.training:
            self.average.lerp_(self.weight.detach(), 1 / AVERAGED_STEPS)
        with torch.autocast(features.device.type, enabled=False):
            weight = self.erased(self.weight if self.training else self.average)
            return (weight.flatten(0, 1) @ features.T).unflatten(0, weight.shape[:2]).transpose(1, 2)

    def erased(self, weight: Tensor) -> Tensor:
        """Return the weights that give, on the original features, what `weight` gives on the erased ones."""
        return weight if self.eraser is None else weight - weight @ self.eraser[0] @ self.eraser[1].T


class HeadsSGD(Optimizer):
    """SGD with momentum, a learning rate per head and input, and a weight decay per head. Biases do not decay."""

    def __init__(self, heads: Heads, rates: Tensor, weight_decays: Sequence[float]) -> None:
        super().__init__([heads.weight], {"lr": 1.0})  # the schedule's factor on every rate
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
    """Trains heads on features that are standardised by the training rows, so that one grid suits every encoder.

    The features are also rotated onto their principal axes. This leaves the objective unchanged, and lets each axis
    have the learning rate that its variance allows. With one rate for all, low-variance axes are never learned, and
    those often carry the signal that a shortcut hides.
    """

    min_steps = 32
    eraser: Tensor | None = None

    def __init__(
        self,
        encoder: Encoder,
        features: Source,
        train_rows: Tensor,
        classes: list[str],
        batch_size: int,
        hardware: Hardware,
    ) -> None:
        self.encoder, self.classes, self.raw_features, self.batch_size = encoder, classes, features, batch_size
        sample = features[train_rows[:: 1 + len(train_rows) // STATISTICS_ROWS]]
        self.standardise, width = Standardiser(sample), sample.shape[1]
        widths = encoder.feature_sets or [width]
        self.variances, self.axes = hardware.broadcast(_principal_axes(sample, self.standardise, widths))
        self.set_of_axis = torch.repeat_interleave(torch.tensor(widths))
        del sample
        self.source = torch.empty(len(features), width + 1, device=hardware.device)
        for rows in torch.arange(len(features)).split(CHUNK_ROWS):
            self.source[rows[0] : rows[-1] + 1] = self.standardise(features[rows]) @ self.axes
        # Gradient noise grows with the number of axes and shrinks with the batch size, and momentum multiplies it.
        self.noise_factor = max(1.0, NOISE * max(widths) / batch_size)
        self.trials_per_job = max(1, MAX_VALUES // (len(classes) * max(len(features), width)))

    def training_source(self, hardware: Hardware) -> Source:
        return self.source

    def for_rows(self, train_rows: Tensor, hardware: Hardware) -> "HeadLearner":
        """Return a learner whose standardisation and axes come from other training rows."""
        return HeadLearner(self.encoder, self.raw_features, train_rows, self.classes, self.batch_size, hardware)

    def erasing(self, covariance: Tensor) -> "HeadLearner":
        """Return a learner whose heads see the inputs x as x − UVᵀx, which has none of this cross-covariance.

        `covariance` is inputs × concepts, and U spans its columns. Of all such linear maps, this one changes the
        inputs least (LEACE). Whitening is a scaling here, because the inputs are on their principal axes.
        """
        scale = (self.variances + DAMPING).sqrt()[:, None]
        basis, strengths, _ = torch.linalg.svd(covariance / scale, full_matrices=False)
        basis = basis[:, strengths > MIN_COVARIANCE]
        learner = copy.copy(self)
        learner.eraser = torch.stack([basis * scale, basis / scale])
        return learner

    def rates(self, learning_rate: float | None, weight_decay: float) -> Tensor:
        """Return a learning rate per axis. A given rate applies to all axes, which is plain SGD."""
        if learning_rate is not None:
            return torch.full_like(self.variances, learning_rate)
        return 1 / (self.noise_factor * self.variances + 10 * weight_decay + DAMPING)

    def create(
        self, pairs: Sequence[Pair], hardware: Hardware, feature_sets: Sequence[int] = ()
    ) -> tuple[nn.Module, Optimizer]:
        heads = Heads(len(pairs), len(self.classes), len(self.axes), self.eraser).to(hardware.device)
        rates = torch.stack([self.rates(*pair) for pair in pairs])
        if feature_sets:  # the weights of the other sets stay at zero
            rates[:, :-1] *= self.set_of_axis == torch.tensor(feature_sets)[:, None]
        return heads, HeadsSGD(heads, rates, [decay for _, decay in pairs])

    def weights(self, model: nn.Module, trial: int) -> Weights:
        assert isinstance(model, Heads)
        return {"head": model.erased(model.average[trial]).cpu() @ self.axes.T}

    def predict(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        return self._project(weights["head"] @ self.axes, rows, hardware)

    def features(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        return self._project(self.axes[:-1], rows, hardware)

    def head(self, weights: Weights) -> Tensor:
        return weights["head"]

    def with_head(self, weights: Weights, head: Tensor) -> Weights:
        return {"head": head}

    def classifier(self, weights: Weights) -> Classifier:
        classifier = Classifier(copy.deepcopy(self.encoder).cpu(), self.classes)
        head = self.standardise.fold(weights["head"])
        classifier.head.load_state_dict({"weight": head[:, :-1], "bias": head[:, -1]})
        return classifier.eval()

    def _project(self, matrix: Tensor, rows: Tensor, hardware: Hardware) -> Tensor:
        outputs, matrix = torch.empty(len(rows), len(matrix)), matrix.to(hardware.device)
        for chunk, part in zip(rows.split(CHUNK_ROWS), outputs.split(CHUNK_ROWS), strict=True):
            part.copy_(load_inputs(self.source, chunk, hardware) @ matrix.T)
        return outputs


def _principal_axes(features: Tensor, standardise: Standardiser, widths: list[int]) -> tuple[Tensor, Tensor]:
    """Return the variance along each principal axis, and the axes as columns. The bias is added as a last axis.

    Each set of features, of the given `widths`, has its own axes.
    """
    chunks = (standardise(chunk)[:, :-1] for chunk in features.split(CHUNK_ROWS))
    covariance = torch.as_tensor(sum((chunk.T @ chunk).double() for chunk in chunks)) / len(features)
    parts = [torch.linalg.eigh(covariance[own][:, own]) for own in torch.arange(len(covariance)).split(widths)]
    variances, axes = torch.cat([part[0] for part in parts]), torch.block_diag(*(part[1] for part in parts))
    axes *= axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()  # the same signs on any machine that resumes
    one = torch.ones(1, 1)
    return torch.cat([variances.clamp(min=0).float(), one[0]]), torch.block_diag(axes.float(), one)
