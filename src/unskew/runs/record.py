"""The contents of `run.json`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from unskew.metrics.results import Result
from unskew.metrics.rules import Rule, ValidationKind
from unskew.models.architecture import Calibration, SavedModel
from unskew.results import (
    Annotation,
    Audit,
    BalancedTrial,
    Comparison,
    Discovery,
    Example,
    ExplainedImage,
    Explanation,
    MeanImage,
    MultiLabelAudit,
    MultiLabelComparison,
    MultiLabelTraining,
    Pretraining,
    Reproduction,
    Scan,
    SkippedImage,
    SlicePictures,
    SpeedCurve,
    SplitSizes,
    Training,
    ValueEvidence,
)

FORMAT = 1
OWN_MODULE = "your own module"  # the setting `model`, if it was an object in memory


class DataSummary(Result):
    name: str
    fingerprint: str  # of the paths, splits, labels, units and attributes
    image_fingerprint: str | None = None  # of the pixels, at the run's image size
    classes: list[str]
    attributes: list[str]
    has_units: bool
    splits: dict[str, SplitSizes]
    skipped: list[SkippedImage] = Field(default_factory=list)
    has_own_test: bool = False  # whether the data came with test rows
    is_in_memory: bool = False  # whether no file holds the inputs


class Record(Result):
    format: int = FORMAT
    command_line: list[str]  # the command that repeats the run
    settings: dict[str, Any]
    versions: dict[str, str]
    data: DataSummary


class SavedBaseline(Result):
    """Describes `state/baseline.safetensors`, which holds only a head if the encoder is the recommended model's."""

    method: str
    model: SavedModel | None = None  # None for a head alone
    calibration: Calibration | None = None  # of that head


class SupervisedRecord(Record):
    """A `train` or `compare` run. Its `history.csv` has a `<validation>:<rule>` column per selection criterion."""

    start_fingerprint: str = ""  # of the model that it started from
    model: SavedModel
    frozen: bool
    validation: ValidationKind
    select: Rule
    cross_validated: bool = False  # whether training and validation rows took turns, and the model was refitted on both
    errors_of: str  # the method whose mistakes `errors` shows: the baseline, if one ran
    errors: list[Example]  # the most confident mistakes in its worst test group
    confusions: list[Example] = Field(default_factory=list)  # the saved model's test images, by label and prediction
    tested: bool = True  # False for an estimator without test rows, whose `test` metrics repeat those of validation
    balanced: list[BalancedTrial]
    baseline: SavedBaseline | None = None


class TrainRecord(SupervisedRecord):
    command: Literal["train"] = "train"
    results: Training


class CompareRecord(SupervisedRecord):
    command: Literal["compare"] = "compare"
    results: Comparison


class PretrainRecord(Record):
    """A `pretrain` run. Its `history.csv` has the columns epoch, loss, support and effective_size."""

    command: Literal["pretrain"] = "pretrain"
    start_fingerprint: str = ""
    model: SavedModel
    results: Pretraining
    curves: list[SpeedCurve]
    spectrum: list[float]  # the training features' singular values, divided by the largest
    slowest: list[Example]
    fastest: list[Example]


class DiscoverRecord(Record):
    command: Literal["discover"] = "discover"
    results: Discovery
    pictures: dict[str, SlicePictures]  # by slice
    compare_flags: list[str] = Field(default_factory=list)  # those that `compare` needs with this run's splits.csv


class ExplainRecord(Record):
    command: Literal["explain"] = "explain"
    results: Explanation
    images: list[ExplainedImage]
    mean_images: list[MeanImage]


class AuditRecord(Record):
    command: Literal["audit"] = "audit"
    results: Audit
    confusions: list[Example] = Field(default_factory=list)  # by label and prediction, if the audit ran the model


class ScanRecord(Record):
    command: Literal["scan"] = "scan"
    results: Scan
    evidence: dict[str, list[ValueEvidence]]  # for the first flagged candidates
    copies: list[Example]  # the images of the first near-duplicates, two by two
    described: dict[str, list[Example]] = Field(default_factory=dict)  # by class, the images that fit its first word


class AnnotateRecord(Record):
    command: Literal["annotate"] = "annotate"
    results: Annotation


class MultiLabelRecord(Record):
    """A multi-label run. `findings` describes each finding as if it had been a run of its own."""

    command: Literal["multi-label train", "multi-label compare", "multi-label audit"]
    start_fingerprint: str = ""
    model: SavedModel | None = None  # None for an audit
    baseline: SavedBaseline | None = None
    results: MultiLabelComparison | MultiLabelTraining | MultiLabelAudit
    findings: dict[str, Annotated[TrainRecord | CompareRecord | AuditRecord, Field(discriminator="command")]]


class EncoderFigures(Result):
    """The learning-speed curves and feature spectrum of one pretraining run."""

    data: str
    method: str
    curves: list[SpeedCurve]
    spectrum: list[float]


class BalancedFigures(Result):
    data: DataSummary
    trials: list[BalancedTrial]


class ReproduceRecord(Record):
    """A `reproduce` run. `data` names the recipe and fingerprints its data. The plots use the first seed."""

    command: Literal["reproduce"] = "reproduce"
    results: Reproduction
    encoders: list[EncoderFigures]
    balanced: dict[str, BalancedFigures]  # by data set


SingleLabelRecord = (
    TrainRecord
    | CompareRecord
    | PretrainRecord
    | DiscoverRecord
    | ExplainRecord
    | AuditRecord
    | ReproduceRecord
    | ScanRecord
    | AnnotateRecord
)
AnyRecord = Annotated[SingleLabelRecord | MultiLabelRecord, Field(discriminator="command")]
