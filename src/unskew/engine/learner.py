"""The two things that a sweep can train, heads on frozen features or a whole network, look alike to it."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.models.encoder import Classifier

Weights = dict[str, Tensor]
Pair = tuple[float | None, float]  # a learning rate, which heads can do without, and a weight decay


class Learner(Protocol):
    """Rows are places in the whole data set. A learner sees no labels."""

    side_by_side: int  # how many trials one model should hold
    min_steps: int  # an epoch passes over the sampler's rows again until it has this many batches

    def start(self, pairs: Sequence[Pair]) -> tuple[nn.Module, Optimizer]:
        """A new model and its optimiser, with a trial for each learning rate and weight decay.

        Its outputs are trials × rows × classes.
        """

    def inputs(self, rows: Tensor) -> Tensor: ...

    def logits(self, model: nn.Module, rows: Tensor) -> Tensor:
        """The model's outputs in evaluation mode, on the CPU."""

    def weights(self, model: nn.Module, trial: int) -> Weights:
        """A copy of what one of the model's trials has learnt so far."""

    def predict(self, weights: Weights, rows: Tensor) -> Tensor:
        """rows × classes logits, on the CPU."""

    def features(self, weights: Weights, rows: Tensor) -> Tensor:
        """What the last layer takes, on the CPU."""

    def head(self, weights: Weights) -> Tensor:
        """The last layer: classes × (features + 1), with the bias last."""

    def with_head(self, weights: Weights, head: Tensor) -> Weights: ...

    def classifier(self, weights: Weights) -> Classifier:
        """The whole model, from images to logits."""
