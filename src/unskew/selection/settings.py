"""The settings of a sweep. This module imports no torch, so that `--help` is quick."""

import math
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from unskew.engine.config import Augmentation, OptimizerName, Schedule
from unskew.engine.settings import SeedSettings
from unskew.metrics.rules import Rule, Validation
from unskew.options import Flag, Texts, as_list

Effort = Literal["fast", "balanced", "best"]
Positives = Annotated[list[Annotated[float, Field(gt=0)]], BeforeValidator(as_list)]
NonNegatives = Annotated[list[Annotated[float, Field(ge=0)]], BeforeValidator(as_list)]


class FitSettings(SeedSettings):
    """What is trained, which hyperparameters a sweep tries, and how validation selects among them."""

    effort: Annotated[Effort, Flag("Model")] = Field(
        "balanced",
        description="fast uses smaller images and fewer rows, epochs and methods. best also encodes each image's "
        "foreground, which takes about four times as long.",
    )
    freeze: Annotated[bool, Flag("Model")] = Field(
        False, description="Train only a linear head on the encoder's features (the default if it has weights)."
    )
    fine_tune: Annotated[bool, Flag("Model")] = Field(False, description="Train the encoder too.")
    tune_last: Annotated[int | None, Flag("Model", "BLOCKS")] = Field(
        None, ge=1, description="Fine-tune only this many of the encoder's last blocks."
    )
    freeze_batch_norm: Annotated[bool, Flag("Model")] = Field(
        False, description="When fine-tuning, keep batch normalisation's statistics and weights as they are."
    )
    initial_head: Annotated[Literal["probe", "zero"], Flag("Model")] = Field(
        "probe", description="Start fine-tuning from the head that the frozen encoder gives, or from zeros."
    )
    optimizer: Annotated[OptimizerName | None, Flag("Training")] = Field(
        None, description="A network's optimiser (adamw at the default rates, and sgd at rates that you give)."
    )
    schedule: Annotated[Schedule | None, Flag("Training")] = Field(
        None, description="The learning-rate schedule (constant for a network with sgd, and otherwise cosine)."
    )
    augment: Annotated[Augmentation, Flag("Training")] = Field(
        "none", description="How to augment a network's training images."
    )
    epochs: Annotated[int | None, Flag("Training", "N")] = Field(
        None,
        ge=1,
        description="Passes over the training set (usually 10 for a network). It makes linear heads train by SGD.",
    )
    batch_size: Annotated[int | None, Flag("Training", "ROWS")] = Field(
        None, ge=2, description="Number of rows per step, summed over all processes."
    )
    learning_rate: Annotated[Positives, Flag("Training", "RATE")] = Field(
        [], description="Use this learning rate instead of the default grid. Repeat the flag to try several."
    )
    weight_decay: Annotated[NonNegatives, Flag("Training", "λ")] = Field(
        [], description="Use this weight decay, which adds λ/2·‖w‖² to the loss. Repeat the flag to try several."
    )
    pairs: Annotated[Texts, Flag("Training", "RATE,λ", "--pair")] = Field(
        [], description="Try this learning rate with this weight decay, instead of all combinations; repeatable."
    )
    margin_scale: Annotated[Positives, Flag("Training", "C")] = Field(
        [], description="Margin scaling's factor on minority rows' logits; repeatable."
    )
    adjustment: Annotated[NonNegatives, Flag("Training", "C")] = Field(
        [], description="Group DRO's adjustment, which adds C/√n to the loss of a group of n rows; repeatable."
    )
    tau: Annotated[NonNegatives, Flag("Training", "τ")] = Field(
        [], description="Logit adjustment's weight on the log prior; repeatable."
    )
    full_sweep: Annotated[bool, Flag("Training")] = Field(
        False, description="Try every value of each method's grid, and train all of a network's trials to the end."
    )
    folds: Annotated[int | None, Flag("Selection", "K")] = Field(
        None,
        ge=2,
        le=20,
        description="Test on every row, by nested cross-validation (5 folds if one test split would be too small).",
    )
    validate_every: Annotated[int, Flag("Selection", "N")] = Field(
        1, ge=1, description="Validate every N epochs. The last epoch is always validated."
    )
    blind: Annotated[bool, Flag("Selection")] = Field(
        False, description="Hide the attributes from training and selection, and use them only to score the test set."
    )
    validation: Annotated[Validation, Flag("Selection")] = Field(
        "auto",
        description="auto cross-validates linear heads on the training and validation rows together, unless your "
        "validation set can judge every group. as-given uses that set, and train-like subsamples it to the training "
        "set's group proportions.",
    )
    select: Annotated[Rule, Flag("Selection")] = Field(
        "auto",
        description="auto tunes by held-out likelihood, and keeps a safe method unless another is clearly better. "
        "The others name a validation metric whose highest value selects the hyperparameters, epoch and method.",
    )
    sensitivity: Annotated[float | None, Flag("Selection", "RECALL")] = Field(
        None, gt=0, le=1, description="With two classes, set each model's threshold to reach this recall on validation."
    )

    @property
    def tunes_encoder(self) -> bool:
        return self.fine_tune or self.tune_last is not None

    @property
    def gives_rates(self) -> bool:
        """Whether the user has replaced the default learning rates or weight decays."""
        return bool(self.learning_rate or self.weight_decay or self.pairs)

    @property
    def asks_for_sgd(self) -> bool:
        """Whether the user has given a setting that has a meaning only when linear heads train in batches."""
        return bool(self.learning_rate or self.pairs or self.epochs or self.batch_size or self.schedule)

    @field_validator("pairs")
    @classmethod
    def _are_pairs(cls, pairs: list[str]) -> list[str]:
        return [",".join(map(repr, as_pair(text))) for text in pairs]

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if self.freeze and self.tunes_encoder:
            raise ValueError(
                f"--freeze and {'--fine-tune' if self.fine_tune else '--tune-last'} contradict each other. Give one."
            )
        if self.folds and self.validation == "train-like":
            raise ValueError("With --folds, the training rows validate, so leave --validation train-like out.")
        if self.pairs and (self.learning_rate or self.weight_decay):
            raise ValueError("--pair replaces --learning-rate and --weight-decay. Give either it or them.")
        return self


def as_pair(text: str) -> tuple[float, float]:
    try:
        rate, decay = map(float, text.split(","))
    except ValueError:
        rate = decay = math.nan
    if not (0 < rate < math.inf and 0 <= decay < math.inf):
        raise ValueError("it takes a learning rate above 0 and a weight decay, as in 0.001,0.0001")
    return rate, decay
