"""The two things that a sweep can train, heads on frozen features or a whole network, look alike to it."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.models.encoder import Classifier

Weights = dict[str, Tensor]


class Learner(Protocol):
    """Rows are places in the whole data set. A learner sees no labels."""

    side_by_side: int  # how many trials one model may hold
    min_steps: int  # an epoch passes over the sampler's rows again until it has this many batches

    def start(self, learning_rates: Sequence[float], weight_decays: Sequence[float]) -> tuple[nn.Module, Optimizer]:
        """A new model, whose outputs are trials × rows × classes, and its optimiser."""

    def inputs(self, rows: Tensor) -> Tensor: ...

    def logits(self, model: nn.Module, rows: Tensor) -> Tensor:
        """The model's outputs in evaluation mode, on the CPU."""

    def weights(self, model: nn.Module, trial: int) -> Weights:
        """A copy of what one of the model's trials has learnt so far."""

    def predict(self, weights: Weights, rows: Tensor) -> Tensor:
        """rows × classes logits, on the CPU."""

    def classifier(self, weights: Weights) -> Classifier:
        """The whole model, from images to logits."""
