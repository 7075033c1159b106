"""The settings of a sweep. No torch here, so that `--help` is quick."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from unskew.metrics.rules import Rule, ValidationKind
from unskew.options import Flag, Options, as_list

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
