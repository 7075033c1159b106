"""The settings of a sweep. No torch here, so that `--help` is quick."""

import math
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from unskew.metrics.rules import Rule, ValidationKind
from unskew.options import Flag, Options, Texts, as_list

Positives = Annotated[list[Annotated[float, Field(gt=0)]], BeforeValidator(as_list)]
NonNegatives = Annotated[list[Annotated[float, Field(ge=0)]], BeforeValidator(as_list)]


class SweepSettings(Options):
    """What a sweep tries, and how validation chooses among it."""

    epochs: Annotated[int | None, Flag("Training", "N")] = Field(
        None, ge=1, description="Epochs a trial (20, or 10 when fine-tuning)."
    )
    batch_size: Annotated[int | None, Flag("Training", "ROWS")] = Field(
        None, ge=2, description="Rows a step, over all processes."
    )
    learning_rate: Annotated[Positives, Flag("Training", "RATE")] = Field(
        [], description="Use this rate and tune none. Repeat it to try several."
    )
    weight_decay: Annotated[NonNegatives, Flag("Training", "λ")] = Field(
        [], description="Adds λ/2·‖w‖² to the mean loss, and is then not tuned. Repeat it to try several."
    )
    pairs: Annotated[Texts, Flag("Training", "RATE,λ", "--pair")] = Field(
        [], description="A learning rate with its weight decay, to try as given and not crossed; repeatable."
    )
    margin_scale: Annotated[Positives, Flag("Training", "C")] = Field(
        [], description="Margin scaling's factor on minority rows' logits; repeatable."
    )
    adjustment: Annotated[NonNegatives, Flag("Training", "C")] = Field(
        [], description="Group DRO's handicap C/√n for small groups; repeatable."
    )
    tau: Annotated[NonNegatives, Flag("Training", "τ")] = Field(
        [], description="Logit adjustment's weight on the log prior; repeatable."
    )
    validate_every: Annotated[int, Flag("Selection", "N")] = Field(
        1, ge=1, description="Epochs between validations; the last is always validated."
    )
    blind: Annotated[bool, Flag("Selection")] = Field(
        False, description="Use the attributes only to score the test rows, as if nobody had annotated the rest."
    )
    validation: Annotated[ValidationKind, Flag("Selection")] = Field(
        "as-given", description="train-like cuts the validation rows to the training proportions."
    )
    select: Annotated[Rule, Flag("Selection")] = Field(
        "worst-group", description="The validation figure that chooses settings, epoch and method."
    )
    sensitivity: Annotated[float | None, Flag("Selection", "RECALL")] = Field(
        None, gt=0, le=1, description="Two classes: set each model's threshold to reach this recall on validation."
    )

    @field_validator("pairs")
    @classmethod
    def _are_pairs(cls, pairs: list[str]) -> list[str]:
        return [",".join(map(repr, as_pair(text))) for text in pairs]

    @model_validator(mode="after")
    def _one_kind_of_grid(self) -> Self:
        if self.pairs and (self.learning_rate or self.weight_decay):
            raise ValueError("--pair stands for --learning-rate and --weight-decay. Give it, or them.")
        return self


def as_pair(text: str) -> tuple[float, float]:
    try:
        rate, decay = map(float, text.split(","))
    except ValueError:
        rate = decay = math.nan
    if not (0 < rate < math.inf and 0 <= decay < math.inf):
        raise ValueError("it takes a learning rate above 0 and a weight decay, as in 0.001,0.0001")
    return rate, decay
