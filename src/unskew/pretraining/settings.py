"""The settings of pretraining. This module imports no torch, so that `--help` is quick."""

from typing import Annotated, Literal

from pydantic import Field

from unskew.options import Flag, Options
from unskew.sampling import defaults


class ContrastiveSettings(Options):
    """The settings of SimCLR and of its sampler."""

    sampler: Annotated[Literal["learning-speed", "uniform", "conditional"], Flag("Training")] = Field(
        "learning-speed", description="How training images are sampled. conditional needs --attribute."
    )
    objective: Annotated[Literal["nt-xent", "ifm"], Flag("Training")] = Field(
        "nt-xent", description="The contrastive loss."
    )
    views: Annotated[Literal["cifar10", "celeba", "mimic-cxr", "digits"] | None, Flag("Training")] = Field(
        None, description="The augmentation preset (mimic-cxr for gray images, celeba for colour)."
    )
    resolution: Annotated[Literal["half", "growing", "constant"] | None, Flag("Training")] = Field(
        None,
        description="Views of half the size are faster, and growing starts with them (half for dct-cnn, and growing "
        "for an untrained timm network that takes any size).",
    )
    optimizer: Annotated[Literal["sgd", "muon"] | None, Flag("Training")] = Field(
        None, description="The optimiser (muon for dct-cnn, and sgd for other models)."
    )
    epochs: Annotated[int, Flag("Training", "N")] = Field(
        30, ge=1, description="Number of passes over the training set."
    )
    batch_size: Annotated[int | None, Flag("Training", "ROWS")] = Field(
        None,
        ge=2,
        description="Number of images per step, summed over all processes (256, or fewer for little data).",
    )
    learning_rate: Annotated[float | None, Flag("Training", "RATE")] = Field(
        None, gt=0, description="The peak learning rate of the cosine schedule (depends on the batch size)."
    )
    learning_rate_warmup: Annotated[float | None, Flag("Training", "EPOCHS")] = Field(
        None, ge=0, description="Number of epochs over which the learning rate rises (a tenth of all)."
    )
    weight_decay: Annotated[float, Flag("Training", "λ")] = Field(
        1e-4, ge=0, description="Adds λ/2·‖w‖² to the mean loss."
    )
    temperature: Annotated[float | None, Flag("Training", "T")] = Field(
        None, ge=0.02, description="The temperature of the contrastive loss (0.2 for dct-cnn, and 0.5 for others)."
    )
    epsilon: Annotated[float, Flag("Training", "ε")] = Field(0.1, ge=0, description="The size of IFM's perturbation.")
    projection_size: Annotated[int, Flag("Training", "N")] = Field(
        128, ge=2, le=65536, description="The output dimension of the projection head."
    )

    quantile: Annotated[float, Flag("Learning speed", "R")] = Field(
        defaults.QUANTILE, ge=0, le=1, description="The paper's r: the threshold is this quantile of the speeds."
    )
    steepness: Annotated[float, Flag("Learning speed", "γ")] = Field(
        defaults.STEEPNESS, ge=0, description="The paper's γ: how fast the weight falls with speed."
    )
    smoothing: Annotated[float, Flag("Learning speed", "η")] = Field(
        defaults.SMOOTHING,
        gt=0,
        le=1,
        description="The paper's η: the weight of a new measurement in the moving average.",
    )
    floor: Annotated[float, Flag("Learning speed", "SHARE")] = Field(
        defaults.FLOOR, ge=0, le=1, description="The share of draws that stay uniform. The paper's is 0."
    )
    warmup_epochs: Annotated[int | None, Flag("Learning speed", "N")] = Field(
        None, ge=0, description="Number of epochs with uniform sampling at the start (a third of --epochs)."
    )
    update_every: Annotated[int | None, Flag("Learning speed", "N")] = Field(
        None, ge=1, description="Update the sampling probabilities every N epochs (depends on --epochs)."
    )
    draws: Annotated[defaults.Draws, Flag("Learning speed")] = Field(
        defaults.DRAWS, description="independent draws with replacement, as the paper does."
    )
    similarity: Annotated[Literal["exp", "cosine"], Flag("Learning speed")] = Field(
        "exp", description="Whether a speed is exp(cos/T) of two views, or their cosine."
    )
    measure: Annotated[Literal["reuse", "exact"], Flag("Learning speed")] = Field(
        "reuse",
        description="reuse takes speeds from the views just trained on; exact makes fresh ones, as the paper does.",
    )
    measure_every: Annotated[int | None, Flag("Learning speed", "N")] = Field(
        None, ge=1, description="Measure each image at least every N epochs (1 if exact, else 5)."
    )
