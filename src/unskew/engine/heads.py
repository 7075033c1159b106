"""Linear heads on frozen features. All heads of a sweep train together, as one matrix product."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.config import MOMENTUM
from unskew.engine.hardware import Hardware
from unskew.engine.learner import Pair, Weights
from unskew.engine.solver import Loss, solve
from unskew.engine.sources import Source
from unskew.models.encoder import Classifier, Encoder

MAX_VALUES = 2**27  # in the weights of one job's heads, or in their logits for the whole data set
AVERAGED_STEPS = 32
STATISTICS_ROWS = 50_000  # the most training rows from which means and principal axes are estimated
CHUNK_ROWS = 4096
MAX_AXES = 2048  # in one eigendecomposition, whose time grows as the cube of its size
MAX_DEVIATIONS = 20  # between a standardised feature and its mean
NOISE = 2.5  # times features per batch row: how much SGD's steps shrink, because small batches are noisy
DAMPING = 1e-4  # added to a variance before dividing by it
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
            weight = _erased(self.weight if self.training else self.average, self.eraser)
            return (weight.flatten(0, 1) @ features.T).unflatten(0, weight.shape[:2]).transpose(1, 2)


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


class Standardiser:
    """Standardises features with the mean and deviation of the given rows, and appends a 1 for the bias.

    A feature that hardly varies in these rows must not be blown up where it varies later. An image encoder's features
    share a scale, so their typical deviation limits that. Other features may each have their own.
    """

    def __init__(self, features: Tensor, *, same_scale: bool = False) -> None:
        spread, self.mean = torch.std_mean(features, dim=0, correction=0)
        if same_scale:
            self.scale = 1 / spread.clamp(min=0.1 * float(spread.mean()) + 1e-6)
        else:
            lowest, highest = features.aminmax(dim=0)
            varies = highest - lowest > 1e-6 * self.mean.abs()  # by more than rounding
            self.scale = (1 / spread.clamp(min=(highest - lowest) / MAX_DEVIATIONS)).where(varies, 0)

    def __call__(self, features: Tensor) -> Tensor:
        padded = nn.functional.pad(features, (0, 1), value=1.0)
        padded[:, :-1].sub_(self.mean).mul_(self.scale)
        return padded

    def for_raw(self, head: Tensor) -> Tensor:
        """Convert a head for standardised features into the equivalent head for raw features."""
        weight = head[..., :-1] * self.scale
        return torch.cat([weight, (head[..., -1] - weight @ self.mean)[..., None]], dim=-1)

    def for_standardised(self, head: Tensor) -> Tensor:
        """Convert a head for raw features into the equivalent head for standardised features."""
        weight = (head[..., :-1] / self.scale).where(self.scale > 0, 0)
        return torch.cat([weight, (head[..., -1] + head[..., :-1] @ self.mean)[..., None]], dim=-1)


def apply_heads(heads: Tensor, features: Tensor) -> Tensor:
    """Return the …×rows×classes logits of …×classes×(features + 1) heads, whose last column is the bias."""
    return (heads[..., :-1] @ features.T + heads[..., -1:]).mT


class HeadLearner:
    """Trains heads on features that are standardised by the training rows, so that one grid suits every encoder.

    The features are also rotated onto their principal axes. This leaves the objective unchanged, and lets each axis
    have the step size that its variance allows. With one size for all, low-variance axes are never learned, and those
    often carry the signal that a shortcut hides. The heads that it returns take the raw features.
    """

    min_steps = 32
    eraser: Tensor | None = None  # U and V of `erasing`, which only the method `erase` sets

    def __init__(
        self,
        encoder: Encoder,
        features: Tensor,
        train_rows: Tensor,
        classes: list[str],
        batch_size: int,
        hardware: Hardware,
    ) -> None:
        self.encoder, self.classes, self.raw_features, self.batch_size = encoder, classes, features, batch_size
        sample = features[train_rows[:: 1 + len(train_rows) // STATISTICS_ROWS]]
        self.standardise = Standardiser(sample, same_scale=encoder.architecture.kind not in ("features", "module"))
        widths = encoder.feature_sets or [sample.shape[1]]
        axes = [_principal_axes(columns) for columns in self.standardise(sample)[:, :-1].split(widths, dim=1)]
        axes = hardware.broadcast(axes)
        self.axes = [block for _, blocks in axes for block in blocks]
        self.variances = torch.cat([*(variances for variances, _ in axes), torch.ones(1)])  # the bias is the last axis
        self.set_of_axis = torch.repeat_interleave(torch.tensor([len(variances) for variances, _ in axes]))
        del sample
        self.source = torch.empty(len(features), len(self.variances), device=hardware.device)
        for raw, rotated in zip(features.split(CHUNK_ROWS), self.source.split(CHUNK_ROWS), strict=True):
            rotated.copy_(_times_blocks(self.standardise(raw), self.axes))
        # Gradient noise grows with the number of axes and shrinks with the batch size, and momentum multiplies it.
        self.noise_factor = max(1.0, NOISE * max(widths) / batch_size)
        self.trials_per_job = max(1, MAX_VALUES // (len(classes) * max(len(features), sum(widths))))

    def training_source(self, hardware: Hardware) -> Source:
        return self.source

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

    def solve(self, rows: Tensor, loss: Loss, weight_decays: Sequence[float], feature_set: int) -> Tensor:
        """Return the head that minimises the loss of these rows under each weight decay."""
        inputs = torch.index_select(self.source, 0, rows.to(self.source.device), out=self._solver_inputs[: len(rows)])
        if self.eraser is not None:
            u, v = self.eraser.to(inputs)
            inputs -= inputs @ v @ u.T
        is_used = nn.functional.pad(self.set_of_axis == feature_set, (0, 1), value=True)
        inputs = inputs if is_used.all() else inputs[:, is_used]
        start = inputs.new_zeros(len(self.classes), inputs.shape[1])
        heads = torch.zeros(len(weight_decays), len(self.classes), len(is_used))
        heads[..., is_used] = solve(inputs, loss, start, torch.tensor(weight_decays)).cpu()
        return self._for_raw_features(heads)

    def rates(self, learning_rate: float | None, weight_decay: float) -> Tensor:
        """Return SGD's learning rate for each axis. A given rate applies to all axes, which is plain SGD."""
        if learning_rate is not None:
            return torch.full_like(self.variances, learning_rate)
        return 1 / (self.noise_factor * self.variances + 10 * weight_decay + DAMPING)

    def create(
        self, pairs: Sequence[Pair], hardware: Hardware, feature_sets: Sequence[int] = ()
    ) -> tuple[nn.Module, Optimizer]:
        heads = Heads(len(pairs), len(self.classes), len(self.variances), self.eraser).to(hardware.device)
        rates = torch.stack([self.rates(*pair) for pair in pairs])
        if feature_sets:  # the weights of the other sets stay at zero
            rates[:, :-1] *= self.set_of_axis == torch.tensor(feature_sets)[:, None]
        return heads, HeadsSGD(heads, rates, [decay for _, decay in pairs])

    def weights(self, model: nn.Module, trial: int) -> Weights:
        assert isinstance(model, Heads)
        return {"head": self._for_raw_features(model.average[trial].cpu())}

    def predict(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        logits = [apply_heads(weights["head"], self.raw_features[chunk]) for chunk in rows.split(CHUNK_ROWS)]
        return torch.cat(logits, dim=-2)

    def features(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        return self.raw_features[rows]

    def head(self, weights: Weights) -> Tensor:
        return weights["head"]

    def with_head(self, weights: Weights, head: Tensor) -> Weights:
        return {"head": head}

    def classifier(self, weights: Weights) -> Classifier:
        """Return the complete model. It shares this learner's encoder, which is never trained."""
        classifier = Classifier(self.encoder, self.classes)
        classifier.head.load_state_dict({"weight": weights["head"][:, :-1], "bias": weights["head"][:, -1]})
        return classifier.eval()

    @cached_property
    def _solver_inputs(self) -> Tensor:
        """One buffer for every fit. glibc seldom reuses a freed copy of this size, so new copies would add up."""
        return torch.empty_like(self.source)

    def _for_raw_features(self, heads: Tensor) -> Tensor:
        unrotated = _times_blocks(_erased(heads, self.eraser), [axes.T for axes in self.axes])
        return self.standardise.for_raw(unrotated)


def _erased(weight: Tensor, eraser: Tensor | None) -> Tensor:
    """Return the weights that give, on the original features, what `weight` gives on the erased ones."""
    return weight if eraser is None else weight - weight @ eraser[0] @ eraser[1].T


def _times_blocks(values: Tensor, blocks: Sequence[Tensor]) -> Tensor:
    """Multiply all but the last column by the block-diagonal matrix of these blocks."""
    *parts, last = values.split([*map(len, blocks), 1], dim=-1)
    return torch.cat([*(part @ block for part, block in zip(parts, blocks, strict=True)), last], dim=-1)


def _principal_axes(features: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Return the variance along each principal axis of centred features, and blocks whose columns are the axes.

    With fewer rows than features, only the span of the rows gets axes, because no gradient leads out of it. With very
    many of both, each block of features gets its own axes.
    """
    if min(features.shape) > MAX_AXES:
        parts = [_principal_axes(block) for block in features.split(MAX_AXES, dim=1)]
        return torch.cat([variances for variances, _ in parts]), [axes for _, [axes] in parts]
    if len(features) < features.shape[1]:
        variances, row_weights = torch.linalg.eigh((features @ features.T).double() / len(features))
        is_spanned = variances >= 1e-6 * variances[-1]
        variances = variances[is_spanned]
        axes = nn.functional.normalize(features.T @ row_weights[:, is_spanned].float(), dim=0)
    else:
        covariance = torch.as_tensor(sum((chunk.T @ chunk).double() for chunk in features.split(CHUNK_ROWS)))
        variances, axes = torch.linalg.eigh(covariance / len(features))
    axes *= axes.gather(0, axes.abs().argmax(dim=0, keepdim=True)).sign()  # the same signs on any machine that resumes
    return variances.clamp(min=0).float(), [axes.float()]
