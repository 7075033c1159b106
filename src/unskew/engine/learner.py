"""The interface that linear heads and whole networks share, so that a method can train either."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn
from torch.optim import Optimizer

from unskew.engine.hardware import Hardware
from unskew.engine.sources import Source
from unskew.models.encoder import Classifier

Weights = dict[str, Tensor]
Pair = tuple[float | None, float]  # a learning rate (None lets linear heads choose their own) and a weight decay


class Learner(Protocol):
    """Creates models for the inputs in `source`, and evaluates their saved weights. It sees no labels."""

    @property
    def source(self) -> Source: ...

    trials_per_job: int  # how many trials train side by side in one model
    min_steps: int  # an epoch repeats the sampler until it has this many batches

    def training_source(self, hardware: Hardware) -> Source:
        """Return the source to train and validate from. It may be a copy on the GPU, or frozen blocks' outputs."""

    def create(
        self, pairs: Sequence[Pair], hardware: Hardware, feature_sets: Sequence[int] = ()
    ) -> tuple[nn.Module, Optimizer]:
        """Return a new model with one trial per pair, and its optimiser. Its outputs are trials × rows × classes.

        If the encoder has several sets of features, `feature_sets` says which of them each linear head uses.
        """

    def weights(self, model: nn.Module, trial: int) -> Weights:
        """Return a copy of the current weights of one of the model's trials."""

    def predict(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        """Return the logits of these rows, computed in float32."""

    def features(self, weights: Weights, rows: Tensor, hardware: Hardware) -> Tensor:
        """Return the inputs of the last layer for these rows, computed in float32."""

    def head(self, weights: Weights) -> Tensor:
        """Return the last layer as classes × (features + 1), with the bias in the last column."""

    def with_head(self, weights: Weights, head: Tensor) -> Weights: ...

    def classifier(self, weights: Weights) -> Classifier:
        """Return the complete model, from the user's inputs to logits."""
