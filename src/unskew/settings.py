"""Each command's settings. This module imports no torch, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from unskew.data.settings import DataSettings, ModelColumns, MultiLabelSettings, SkipUnreadable
from unskew.engine.settings import ClusterSettings, HardwareSettings, LoggerSettings, SeedSettings
from unskew.errors import UnskewError
from unskew.metrics.rules import TOLERANCE, ValidationKind
from unskew.options import Flag, Options, Texts, as_list
from unskew.pretraining.settings import ContrastiveSettings
from unskew.selection.settings import FitSettings

LARGEST_IMAGE_SIZE = 4096


def _numbers(value: object) -> object:
    """Split a text such as 0,1,2 into a list."""
    values = as_list(value)
    return [part for item in values for part in str(item).split(",")] if isinstance(values, list | tuple) else values


def _split_text(value: object) -> object:
    """Split one text at its commas. The items of a longer list stay whole."""
    values = as_list(value)
    return str(values[0]).split(",") if isinstance(values, list) and len(values) == 1 else values


Scale = Literal["paper", "cpu", "smoke"]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Overwrite = Annotated[bool, Flag("Output"), Field(description="Replace the results that --out already holds.")]
NoImages = Annotated[
    bool, Flag("Output"), Field(description="Keep the data's images out of the run folder and its report.")
]
Device = Annotated[
    str | None, Flag("Hardware", "NAME"), Field(description=HardwareSettings.model_fields["device"].description)
]
Precision = Annotated[
    str | None,
    Flag("Hardware", "32|bf16"),
    Field(description="Precision of the encoder (bf16 if the hardware supports it)."),
]
ImageSize = Annotated[
    int | None,
    Flag("Model", "PIXELS"),
    Field(
        ge=4, le=LARGEST_IMAGE_SIZE, description="The side of the square that images are resized to (the model's own)."
    ),
]
DryRun = Annotated[
    bool, Flag("Output"), Field(description="Train nothing: list the trials, and estimate time and disk.")
]


class OutputSettings(Options):
    out: Annotated[Path | None, Flag("Output", "RUN")] = Field(
        None, description="The run folder to create (a new one under runs/)."
    )
    overwrite: Overwrite = False


class WorkSettings(LoggerSettings, ClusterSettings, OutputSettings):
    """Where the work runs. Only the precision can change a result by more than rounding."""

    resume: Annotated[bool, Flag("Output")] = Field(
        False, description="Continue the unfinished run in --out, or return its results if it has finished."
    )
    dry_run: DryRun = False

    @model_validator(mode="after")
    def _resume_has_a_folder(self) -> Self:
        if self.resume and self.out is None:
            raise ValueError("--resume needs --out, to name the run to continue.")
        return self


class RunSettings(SeedSettings, WorkSettings, DataSettings):
    """What the commands that train have in common."""

    model: Annotated[str | None, Flag("Model", "NAME")] = Field(
        None, description="mlp, small-cnn, dct-cnn, a timm name, a Hugging Face id, a model's folder, or a run."
    )
    image_size: ImageSize = None
    no_images: NoImages = False


class WeightsSettings(Options):
    """The user's own classifier, as a file. A subclass has the field `model`."""

    weights: Annotated[Path | None, Flag("Model", "FILE")] = Field(
        None, description="Your own classifier's state_dict, for the architecture that --model names."
    )
    weights_classes: Annotated[Texts, Flag("Model", "CLASS", "--weights-class")] = Field(
        [], description="The class of each output of --weights, in order; repeatable (the labels, sorted)."
    )

    @model_validator(mode="after")
    def _model_flags_agree(self) -> Self:
        if self.weights and not dict(self)["model"]:
            raise ValueError("--weights needs --model, to name its architecture, as in --model resnet50.")
        if self.weights_classes and not self.weights:
            raise ValueError("--weights-class names the outputs of --weights, which is not given.")
        return self


class SupervisedSettings(WeightsSettings, FitSettings, MultiLabelSettings, RunSettings):
    """What `train` and `compare` have in common."""


class TrainSettings(SupervisedSettings):
    method: Annotated[str, Flag("Training", "NAME")] = Field("erm", description="The method to train.")

    @property
    def asked_methods(self) -> list[str]:
        if self.method == "all":
            raise UnskewError("train takes one --method. To run them all, use compare.")
        return [self.method]


class CompareSettings(SupervisedSettings):
    methods: Annotated[Texts, Flag("Training", "NAME", "--method")] = Field(
        [],
        description="A method to try; repeatable. The default is ordinary training and the main remedies, "
        "and 'all' tries every method that the data allows.",
    )

    @property
    def asked_methods(self) -> list[str]:
        return self.methods


class PretrainSettings(ContrastiveSettings, RunSettings):
    pretrained: Annotated[bool, Flag("Model")] = Field(
        False, description="Start from the model's weights, not from random ones."
    )


class ReproduceSettings(WorkSettings):
    scale: Annotated[Scale, Flag("Recipe")] = Field(
        "paper", description="paper is exact, cpu fits two cores, and smoke only shows that it runs."
    )
    seeds: Annotated[list[Seed], BeforeValidator(_numbers), Flag("Recipe", "0,1,2")] = Field(
        [], description="The seeds to run, listed (the recipe's own)."
    )
    only: Annotated[Texts, Flag("Recipe", "NAME")] = Field(
        [], description="Run only this data set or method; repeatable."
    )
    root: Annotated[Path | None, Flag("Recipe", "FOLDER")] = Field(
        None, description="The folder that holds the benchmarks (UNSKEW_DATA)."
    )


class DemoSettings(OutputSettings):
    seed: Annotated[Seed, Flag("Training", "N")] = Field(0, description="Seeds the training.")


class InspectSettings(MultiLabelSettings, DataSettings):
    validation: Annotated[ValidationKind, Flag("Data")] = Field(
        "as-given", description="train-like shows the validation set subsampled to the training proportions."
    )


class EncoderSettings(OutputSettings, MultiLabelSettings, DataSettings):
    """Data that a frozen encoder reads."""

    model: Annotated[str | None, Flag("Model", "NAME")] = Field(
        None, description="The frozen encoder: a timm name, a Hugging Face id, a model's folder, or a run."
    )
    image_size: ImageSize = None
    device: Device = None
    precision: Precision = None

    @model_validator(mode="after")
    def _has_images_to_encode(self) -> Self:
        if self.features is not None and (self.model or self.image_size):
            flag = "--model" if self.model else "--image-size"
            raise ValueError(f"{flag} is for images, and --features replaces them. Leave it out.")
        return self


class DescribeSettings(Options):
    describe: Annotated[bool, Flag("Model")] = Field(
        False, description="Say in words what the images show, with an image-text model (a download of 0.8 GB)."
    )
    words: Annotated[Path | None, Flag("Model", "FILE")] = Field(
        None, description="Your own words for --describe, with one English word or phrase per line."
    )

    @model_validator(mode="after")
    def _words_are_used(self) -> Self:
        if self.words and not self.describe:
            raise ValueError("--words gives the vocabulary of --describe. Add --describe.")
        return self


class ScanSettings(DescribeSettings, EncoderSettings):
    no_images: NoImages = False


class AnnotateSettings(EncoderSettings):
    attributes: list[str] = Field([], exclude=True, max_length=0)  # the flag names the new attribute instead
    attribute: Annotated[str, Flag("Questions", "NAME")] = Field(
        pattern=r"^[^:=\n]*[^:=\s][^:=\n]*$", description="What you suspect, such as style. It names the new column."
    )
    values: Annotated[list[str], BeforeValidator(_split_text), Flag("Questions", "A,B")] = Field(
        description="Its possible values, with commas between."
    )
    budget: Annotated[int | None, Flag("Questions", "ROWS")] = Field(
        None, ge=1, description="The number of images to ask about (100, or 200 with --by-words)."
    )
    by_words: Annotated[bool, Flag("Questions")] = Field(
        False, description="Let an image-text model answer, from the values' names (a download of 0.8 GB)."
    )
    port: Annotated[int, Flag("Questions", "N")] = Field(
        0, ge=0, le=65535, description="The port of the page, or 0 for any free one."
    )


class AuditSettings(WeightsSettings, ModelColumns):
    model: Annotated[str | None, Flag("Model", "NAME")] = Field(
        None, description="Run this model on the images, and audit its scores: a run, or the architecture of --weights."
    )
    image_size: ImageSize = None
    device: Device = None
    no_images: NoImages = False
    tolerance: Annotated[float, Flag("Verdict", "GAP")] = Field(
        TOLERANCE, gt=0, lt=1, description="A gap whose whole interval is below this counts as no gap."
    )
    min_worst_group: Annotated[float | None, Flag("Verdict", "ACCURACY")] = Field(
        None, ge=0, le=1, description="Exit with 1 if a group's accuracy is below this, or a class is missing."
    )
    out: Annotated[Path | None, Flag("Output", "RUN")] = Field(
        None, description="Also create a run folder with a report."
    )
    overwrite: Overwrite = False


class DiscoverSettings(DescribeSettings, OutputSettings):
    features: Annotated[Path | None, Flag("Data", "FILE.npy")] = Field(
        None, description="Feature vectors with one row per row of an audit's table, or a run's own if they have moved."
    )
    image: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None, description="An audit's column of image paths (path), or a template such as '*/{image_id}.jpg'."
    )
    root: Annotated[Path | None, Flag("Data", "FOLDER")] = Field(
        None, description="The folder that the run's image paths are relative to, if the images have moved."
    )
    skip_unreadable: SkipUnreadable = False
    seed: Annotated[int, Flag("Data", "N")] = Field(
        0, ge=0, description="Random seed for dividing the rows into those that propose and confirm slices."
    )
    model: Annotated[str | None, Flag("Model", "NAME")] = Field(
        None, description="The frozen encoder for an audit's images, named as for train (facebook/dinov2-small)."
    )
    device: Device = None
    precision: Precision = None
    no_images: NoImages = False


class ExplainSettings(OutputSettings):
    limit: Annotated[int | None, Flag("Data", "N")] = Field(
        None,
        ge=1,
        description="The most images to explain, drawn equally from classes and groups (200, or 40 for a large model "
        "on a CPU).",
    )
    seed: Annotated[Seed, Flag("Data", "N")] = Field(0, description="Seeds the sample and the tiles' positions.")
    image: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None, description="A table's column of image paths (path), or a template such as '*/{image_id}.jpg'."
    )
    root: Annotated[Path | None, Flag("Data", "FOLDER")] = Field(
        None, description="The folder that the paths of IMAGES are relative to, or those of the run if they have moved."
    )
    skip_unreadable: SkipUnreadable = False
    device: Device = None
    no_images: NoImages = False


class PredictSettings(Options):
    out: Annotated[Path, Flag("Output", "FILE.csv")] = Field(description="The table to write.")
    features: Annotated[Path | None, Flag("Data", "FILE.npy")] = Field(
        None, description="Feature vectors, for a run that was trained on them."
    )
    overwrite: Overwrite = False
    image: Annotated[str | None, Flag("Data", "COLUMN")] = Field(
        None, description="A table's column of image paths (path), or a template such as '*/{image_id}.jpg'."
    )
    root: Annotated[Path | None, Flag("Data", "FOLDER")] = Field(
        None, description="The folder that a table's paths are relative to (its own)."
    )
    skip_unreadable: SkipUnreadable = False
    batch_size: Annotated[int | None, Flag("Hardware", "ROWS")] = Field(
        None, ge=1, description="Number of images per batch."
    )
    device: Device = None
    precision: Annotated[str, Flag("Hardware", "32|bf16")] = Field(
        "32", description="The encoder's floating-point precision."
    )


class ExportSettings(Options):
    out: Annotated[Path, Flag("Output", "FILE.onnx")] = Field(description="The file to write.")
    overwrite: Overwrite = False


class ReportSettings(Options):
    out: Annotated[Path | None, Flag("Output", "FILE.html")] = Field(
        None, description="The report to write (one run's own report.html, or report.html here for several)."
    )
    overwrite: Overwrite = False
    no_images: Annotated[bool, Flag("Output")] = Field(False, description="Leave the data's images out of the report.")
