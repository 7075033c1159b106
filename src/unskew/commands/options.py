"""The keyword arguments of the public functions, for editors and type checkers.

Each key is a command-line flag with `_` for `-`. The settings classes check the values, and hold the defaults and the
help texts. A test keeps the two in step.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from numpy.typing import ArrayLike
from pandas import DataFrame

from unskew.data.dataset import Data
from unskew.engine.config import Augmentation, OptimizerName, Schedule
from unskew.metrics.rules import Rule, Validation, ValidationKind
from unskew.selection.settings import Effort


class FittedEstimator(Protocol):
    """A `RobustClassifier`, which is not imported here because it needs torch."""

    results_: Any


PathLike: TypeAlias = str | os.PathLike[str]
DataArgument: TypeAlias = PathLike | DataFrame | Mapping[str, Any] | Data
RunArgument: TypeAlias = PathLike | FittedEstimator
ModelArgument: TypeAlias = RunArgument | Callable[..., Any]  # an `nn.Module` is callable too
Features: TypeAlias = PathLike | ArrayLike
Names: TypeAlias = str | Sequence[str]
Numbers: TypeAlias = float | Sequence[float]


class OutputOptions(TypedDict, total=False):
    overwrite: bool
    config: PathLike


class DeviceOptions(TypedDict, total=False):
    device: str
    precision: Literal["32", "bf16", "int8", 32]


class TableOptions(TypedDict, total=False):
    split: str
    where: Names
    map: Names
    positive: str
    min_group: int


class LabelOptions(TypedDict, total=False):
    label: Names
    multi_label: bool
    findings: Names


class ImageOptions(TypedDict, total=False):
    image: str
    root: PathLike
    skip_unreadable: bool


class DataOptions(TableOptions, ImageOptions, total=False):
    aligned: float
    limit: int
    data_seed: int


class WorkOptions(OutputOptions, DeviceOptions, total=False):
    resume: bool
    devices: int
    nodes: int
    compile: bool
    deterministic: bool
    loggers: Names
    slurm: bool
    slurm_partition: str
    slurm_time: int | str
    slurm_gpus: int
    slurm_options: Names
    slurm_cluster: Literal["slurm", "local"]


class RunOptions(WorkOptions, DataOptions, total=False):
    image_size: int
    epochs: int
    batch_size: int
    seed: int
    no_images: bool


class SupervisedOptions(RunOptions, LabelOptions, total=False):
    freeze: bool
    fine_tune: bool
    tune_last: int
    freeze_batch_norm: bool
    initial_head: Literal["probe", "zero"]
    optimizer: OptimizerName
    schedule: Schedule
    augment: Augmentation
    effort: Effort
    weights: PathLike
    weights_classes: Names
    learning_rate: Numbers
    weight_decay: Numbers
    pairs: Names
    margin_scale: Numbers
    adjustment: Numbers
    tau: Numbers
    full_sweep: bool
    folds: int
    validate_every: int
    blind: bool
    validation: Validation
    select: Rule
    sensitivity: float


class PretrainOptions(RunOptions, total=False):
    label: str
    attributes: Names
    pretrained: bool
    sampler: Literal["learning-speed", "uniform", "conditional"]
    objective: Literal["nt-xent", "ifm"]
    views: Literal["cifar10", "celeba", "mimic-cxr", "digits"]
    resolution: Literal["half", "growing", "constant"]
    optimizer: Literal["sgd", "muon"]
    learning_rate: float
    learning_rate_warmup: float
    weight_decay: float
    temperature: float
    epsilon: float
    projection_size: int
    quantile: float
    steepness: float
    smoothing: float
    floor: float
    warmup_epochs: int
    update_every: int
    draws: Literal["systematic", "independent"]
    similarity: Literal["exp", "cosine"]
    measure: Literal["reuse", "exact"]
    measure_every: int


class ReproduceOptions(WorkOptions, total=False):
    seeds: int | str | Sequence[int]
    only: Names
    root: PathLike


class InspectOptions(DataOptions, LabelOptions, total=False):
    validation: ValidationKind
    config: PathLike


class AnnotateOptions(DataOptions, LabelOptions, OutputOptions, DeviceOptions, total=False):
    image_size: int
    by_words: bool
    port: int


class ScanOptions(DataOptions, LabelOptions, OutputOptions, DeviceOptions, total=False):
    describe: bool
    words: PathLike
    attributes: Names
    image_size: int
    no_images: bool


class AuditOptions(TableOptions, LabelOptions, OutputOptions, total=False):
    image: str
    root: PathLike
    prediction: Names
    threshold: Numbers
    tolerance: float
    min_worst_group: float
    weights: PathLike
    weights_classes: Names
    image_size: int
    device: str
    no_images: bool


class DiscoverOptions(OutputOptions, DeviceOptions, ImageOptions, total=False):
    model: PathLike
    describe: bool
    words: PathLike
    seed: int
    no_images: bool


class ExplainOptions(OutputOptions, ImageOptions, total=False):
    limit: int
    seed: int
    device: str
    no_images: bool


class PredictOptions(OutputOptions, DeviceOptions, ImageOptions, total=False):
    batch_size: int
