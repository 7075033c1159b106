"""The settings of pretraining. No torch here, so that `--help` is quick."""

from typing import Annotated, Literal

from pydantic import Field

from unskew.options import Flag, Options
from unskew.sampling import defaults


class ContrastiveSettings(Options):
    """SimCLR and its sampler."""

    sampler: Annotated[Literal["learning-speed", "uniform", "conditional"], Flag("Training")] = Field(
        "learning-speed", description="Which images are drawn. conditional needs --attribute."
    )
    objective: Annotated[Literal["nt-xent", "ifm"], Flag("Training")] = Field(
        "nt-xent", description="The contrastive loss."
    )
    views: Annotated[Literal["cifar10", "celeba", "mimic-cxr", "digits"] | None, Flag("Training")] = Field(
        None, description="The recipe for random views (mimic-cxr for gray images, celeba for colour)."
    )
    epochs: Annotated[int, Flag("Training", "N")] = Field(
        30, ge=1, description="Each draws as many images as there are."
    )
    batch_size: Annotated[int | None, Flag("Training", "ROWS")] = Field(
        None, ge=2, description="Images a step, over all processes (256, or fewer for a small data set)."
    )
    learning_rate: Annotated[float | None, Flag("Training", "RATE")] = Field(
        None, gt=0, description="The peak of the cosine schedule (follows the batch size)."
    )
    learning_rate_warmup: Annotated[float | None, Flag("Training", "EPOCHS")] = Field(
        None, ge=0, description="Epochs over which the rate rises (a tenth of them)."
    )
    weight_decay: Annotated[float, Flag("Training", "λ")] = Field(
        1e-4, ge=0, description="Adds λ/2·‖w‖² to the mean loss."
    )
    temperature: Annotated[float, Flag("Training", "T")] = Field(0.5, ge=0.02, description="Divides the cosines.")
    epsilon: Annotated[float, Flag("Training", "ε")] = Field(0.1, ge=0, description="IFM's perturbation.")
    projection_size: Annotated[int, Flag("Training", "N")] = Field(
        128, ge=2, le=65536, description="The projector's outputs."
    )

    quantile: Annotated[float, Flag("Learning speed", "R")] = Field(
        defaults.QUANTILE, ge=0, le=1, description="The paper's r: the threshold is this quantile of the speeds."
    )
    steepness: Annotated[float, Flag("Learning speed", "γ")] = Field(
        defaults.STEEPNESS, ge=0, description="The paper's γ: how fast the weight falls with speed."
    )
    smoothing: Annotated[float, Flag("Learning speed", "η")] = Field(
        defaults.SMOOTHING, gt=0, le=1, description="The paper's η: a new measurement's share in an image's speed."
    )
    floor: Annotated[float, Flag("Learning speed", "SHARE")] = Field(
        defaults.FLOOR, ge=0, le=1, description="The share of draws that stay uniform. The paper's is 0."
    )
    warmup_epochs: Annotated[int | None, Flag("Learning speed", "N")] = Field(
        None, ge=0, description="Epochs of uniform draws at the start (follows --epochs)."
    )
    update_every: Annotated[int | None, Flag("Learning speed", "N")] = Field(
        None, ge=1, description="Epochs between renewals of the probabilities (follows --epochs)."
    )
    draws: Annotated[defaults.Draws, Flag("Learning speed")] = Field(
        defaults.DRAWS, description="independent draws with replacement, as the paper does."
    )
    similarity: Annotated[Literal["exp", "cosine"], Flag("Learning speed")] = Field(
        "exp", description="A speed is exp(cos/T) of two views, or their plain cosine."
    )
    measure: Annotated[Literal["reuse", "exact"], Flag("Learning speed")] = Field(
        "reuse",
        description="reuse takes speeds from the views just trained on; exact makes fresh ones, as the paper does.",
    )
    measure_every: Annotated[int | None, Flag("Learning speed", "N")] = Field(
        None, ge=1, description="An image unmeasured for this many epochs gets fresh views (1 if exact, else 5)."
    )
