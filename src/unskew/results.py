"""The results that commands return, print with `--json`, and store in `run.json`."""

import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, PrivateAttr, computed_field

from unskew.errors import UnskewError
from unskew.metrics.maps import MeanMap
from unskew.metrics.paired import Difference
from unskew.metrics.results import GroupMetrics, GroupSize, Interval, Metrics, MultiLabelMetrics, Result
from unskew.metrics.rules import Basis, Rule, SelectedOn, ValidationKind
from unskew.metrics.verdicts import Verdict

ExplainedKind = Literal["validation", "folds", "given"]


class RunResult(Result):
    """A result that stands for its run, which is in a folder or only in memory. A notebook shows its report."""

    _run: Any = PrivateAttr(None)
    _open: Callable[[Any], Any] | None = PrivateAttr(None)
    _render: Callable[[Any], str] | None = PrivateAttr(None)
    _model: Callable[[Any], Any] | None = PrivateAttr(None)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __fspath__(self) -> str:
        if (folder := getattr(self, "folder", None)) is None:
            raise UnskewError("This run was not saved. Give its function a run folder to create, with `out`.")
        return str(folder)

    @property
    def model_(self) -> Any:
        """A copy of the user's own module with the new weights. If the run had none, the model that it trained."""
        assert self._model is not None
        return self._model(self)

    def _repr_html_(self) -> str | None:
        return self._render(self) if self._render else None


class Saved(RunResult):
    folder: Path | None  # None if the run was given a `Data` and no `out`
    warnings: list[str]


class Example(Result):
    """An image kept for the report, as a PNG in `state/examples/`."""

    file: str
    path: str
    label: str
    attributes: dict[str, str]
    prediction: str | None = None
    value: float  # the predicted class's probability, or the learning speed


class SlicePictures(Result):
    typical: list[Example]
    rest: list[Example]  # other images of the slice's class


class ExplainedImage(Result):
    """An image whose heatmaps the report shows. `row` is its index in `heatmaps.npz`."""

    file: str
    row: int
    path: str
    label: str | None
    attributes: dict[str, str]
    predictions: dict[str, tuple[str, float]]  # by method: the class and its probability


class MeanImage(Result):
    file: str
    label: str
    attributes: dict[str, str]


class ValueEvidence(Result):
    """One value of a flagged candidate: its rows by class, and some of its images."""

    value: str
    counts: dict[str, int]
    examples: list[Example]


class ExternalSite(Result):
    """A column in which the test rows have only values that training lacks, and its values in each split."""

    column: str
    train: list[str]
    validation: list[str]
    test: list[str]


class InferredAttribute(Result):
    """An attribute that most training rows lacked. `accuracy` is that of the inference, on held-out answers."""

    attribute: str
    answered: int
    model_labelled: int
    accuracy: float
    accuracy_interval: Interval
    estimated_test_rows: int  # whose value is inferred too, which makes the test figures by group estimates


class Trained(Saved):
    inferred: list[InferredAttribute] = Field(default_factory=list)


class ChosenSettings(Result):
    """The trial, epoch and hyperparameters chosen on validation data. Those that do not apply are None."""

    model_config = ConfigDict(extra="allow")  # for the hyperparameters of a user's own method

    trial: int | None = None
    epoch: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    margin_scale: float | None = None
    adjustment: float | None = None
    tau: float | None = None
    repeats: int | None = None
    inverse_l1: float | None = None
    gamma: float | None = None
    anchor: float | None = None
    threshold: float | None = None  # the positive class's probability above which it is predicted, if not a half


class Selection(Result):
    """The model that the same sweep selects under one kind of validation data and one selection rule."""

    validation: ValidationKind
    select: Rule
    settings: ChosenSettings
    validation_score: float
    test_n: int
    test_accuracy: float
    test_accuracy_interval: Interval
    test_worst_group_accuracy: float
    test_worst_group_interval: Interval


class ValidatedMethod(Result):
    """A method's selected settings, and its metrics on the validation set."""

    method: str
    description: str = ""
    needs: str = ""  # the rows on which it needs attributes: train, validation, optional or none
    settings: ChosenSettings
    trials: int
    failed_trials: list[str]  # why each ended early
    selected_on: SelectedOn = "attributes"  # the groups by which its own settings and epoch were chosen
    validation_score: float  # the --select metric (for auto, the group mean) on the groups that rank the methods
    validation: Metrics


class MethodResult(ValidatedMethod):
    test: Metrics
    selections: list[Selection]


class CrossValidation(Result):
    """`recommended` pools each fold's own recommended model, so no row helped to select the model that predicts it."""

    folds: int
    recommended_by_fold: list[str]
    recommended: Metrics


class Training(MethodResult, Trained):
    """What `train` returns."""

    external: ExternalSite | None = None


class Recommendation(Result):
    """The method whose model was kept, and the methods that are not clearly worse on validation data."""

    recommended: str
    tied: list[str]
    basis: Basis = "score"
    methods: Mapping[str, Result]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def clearly_better_than_erm(self) -> bool | None:
        """Whether validation data shows that `recommended` beats ERM, or None if ERM did not run."""
        return "erm" not in (self.recommended, *self.tied) if "erm" in self.methods else None


class Comparison(Recommendation, Trained):
    """What `compare` and `demo` return."""

    selected_on: SelectedOn = "attributes"  # the groups by which the methods were compared
    methods: dict[str, MethodResult]
    skipped: dict[str, str]  # each method that did not run, and why
    external: ExternalSite | None = None
    cross_validation: CrossValidation | None = None


class MultiLabelMethod(Result):
    """A method's results on multi-label data. The fields mean the same as those of `MethodResult`."""

    method: str
    description: str
    needs: str
    settings: dict[str, ChosenSettings]  # by finding
    validation_score: float  # the mean over the findings
    validation: MultiLabelMetrics
    test: MultiLabelMetrics | None  # None in `RobustClassifier` without `folds`


class MultiLabelTraining(MultiLabelMethod, Trained):
    """What `train` returns for multi-label data."""


class MultiLabelCrossValidation(Result):
    folds: int
    recommended_by_fold: list[str]
    recommended: MultiLabelMetrics


class MultiLabelComparison(Recommendation, Trained):
    """What `compare` returns for multi-label data. One method is recommended for all findings."""

    methods: dict[str, MultiLabelMethod]
    skipped: dict[str, str]
    cross_validation: MultiLabelCrossValidation | None = None


class FitResults(Recommendation, RunResult):
    """`RobustClassifier.results_`. The fields mean the same as those of `Comparison`."""

    selected_on: SelectedOn
    methods: dict[str, MethodResult | ValidatedMethod | MultiLabelMethod]  # they have `test` only with `folds`
    skipped: dict[str, str]
    cross_validation: CrossValidation | MultiLabelCrossValidation | None
    warnings: list[str]
    inferred: list[InferredAttribute] = Field(default_factory=list)


class BalancedTrial(Result):
    """Validation accuracy by group at the end of one downsampling trial (Nguyen et al., Figure 2)."""

    settings: ChosenSettings
    groups: list[GroupMetrics]


class SpeedCurve(Result):
    """Mean learning speed by epoch. None for `label` or `aligned` means that it covers them all."""

    label: str | None
    aligned: bool | None
    n: int
    speeds: list[float]


class Pretraining(Saved):
    """What `pretrain` returns. The values are those of the last epoch."""

    epochs: int
    loss: float
    support: float
    effective_size: float
    conflict_auroc: float | None  # how well a low learning speed identifies rows that go against the correlation


SearchedRows = Literal["validation", "out-of-fold", "audited"]


class ColumnMatch(Result):
    """A value in the table, and the share of rows that hold it in a slice and in the rest of its class."""

    column: str
    value: str
    inside: float
    outside: float


class SliceRule(Result):
    """A condition on one measurement of an image, which defines a slice."""

    measurement: str  # a property such as image.brightness, or what was measured in `box`
    relation: Literal["above", "below", "is", "is not"]
    value: float | str
    box: tuple[float, float, float, float] | None = None  # left, top, right and bottom, as fractions of the image
    heatmap_share: float | None = None  # the share of the model's mean heatmap that lies in `box`


class Slice(Result):
    """Rows of one class that look alike. `n` and the accuracies refer to the held-out rows."""

    id: str
    label: str
    n: int
    accuracy: float
    interval: Interval
    class_n: int
    class_accuracy: float
    class_interval: Interval
    confirmed: bool
    p_value: float  # corrected for the number of slices that were tried
    train_n: int
    matches: list[ColumnMatch]
    rule: SliceRule | None = None  # None for a slice that is defined in feature space
    words: list[str] = Field(default_factory=list)  # from --describe, best first; they are model-labelled guesses


class Discovery(Saved):
    """What `discover` returns. Confirmed slices come first, and each part is sorted with the worst slice first."""

    slices: list[Slice]
    source: Path | None  # the run that was examined, if it has a folder
    fitting_rows: int
    confirming_rows: int
    errors: int  # on the fitting and confirming rows together
    searched: SearchedRows = "validation"
    described: bool = False  # whether --describe was given

    @property
    def slice_of_rows(self) -> list[str]:
        """The slice that each row of the data is in, or "none". It can be given to `Data` as an attribute."""
        assert self._open is not None
        return self._open(self).table("slices.csv").cells["slice"].tolist()


class ModelMaps(Result):
    """One model's mean heatmaps. A class or group with no image in the sample is left out."""

    classes: dict[str, MeanMap]
    groups: list[MeanMap]


class Explanation(Saved):
    """What `explain` returns."""

    models: dict[str, ModelMaps]  # by method, with the baseline first
    recommended: str | None  # None for a run of `train`
    source: Path | None  # the run that was explained, if it has a folder
    rows: ExplainedKind
    n: int
    available: int  # the number of images that the `n` were sampled from
    tilings: int  # per image
    explains: Literal["label", "prediction"]  # the class that each image's map is for


class Audit(Metrics, Saved):
    """What `audit` returns. With two models, every field but `second` and `differences` describes the first."""

    verdicts: list[Verdict]
    split: str | None  # "test" where the table's other rows were left out
    passed: bool | None  # whether every class and large enough group reached --min-worst-group, if that was given
    external: ExternalSite | None = None
    validation: Metrics | None = None  # if the table has validation rows with predictions
    model: str | None = None  # its name, if there are two
    second: "Audit | None" = None
    differences: list[Difference] = Field(default_factory=list)


class MultiLabelAudit(MultiLabelMetrics, Saved):
    """What `audit` returns for multi-label data."""

    labels: dict[str, Audit]
    passed: bool | None  # whether every finding's worst group reached --min-worst-group, if that was given


class SplitSizes(Result):
    n: int
    groups: list[GroupSize]


class AttributeStrength(Result):
    """How well a column alone predicts the label of the `n` training rows. `baseline` is the largest class's share."""

    attribute: str
    n: int
    accuracy: float
    baseline: float
    balanced_accuracy: float
    cramers_v: float
    finding: str | None = None  # the finding that it predicts, in multi-label data


class SuggestedAttribute(AttributeStrength):
    flag: str  # the command-line flag that adds it as an attribute


class SkippedImage(Result):
    """An image that `--skip-unreadable` left out."""

    path: str
    group: str | None = None
    problem: str


class Inspection(Result):
    """What `inspect` returns."""

    classes: list[str]
    positive: str | None
    splits: dict[str, SplitSizes]
    attributes: list[AttributeStrength]
    suggestions: list[SuggestedAttribute]
    unreadable: list[str]  # one message per file
    identical_images: list[list[str]]  # sets of paths with the same pixels, in more than one split
    warnings: list[str]


class ShortcutCandidate(Result):
    """A column, image property or DICOM tag, and its two AUROCs. The p-values are corrected for all candidates."""

    name: str
    association: float
    detectability: float | None  # None if it varies within no class, or if there are too few units
    flagged: bool
    association_p_value: float
    detectability_p_value: float | None
    determines_label: bool
    finding: str | None = None  # in multi-label data, the finding for which its risk is highest
    same_as: list[str] = Field(default_factory=list)  # other columns that say the same, and are not listed apart
    flags: list[str] = Field(default_factory=list)  # the command-line words that make it an attribute


class NearDuplicate(Result):
    """Nearly identical images in two splits. `path` is in the earlier of train, validation and test."""

    path: str
    other: str
    splits: tuple[str, str]
    similarity: float


class Scan(Saved):
    """What `scan` returns. Flagged candidates come first, and each part is sorted with the highest risk first."""

    candidates: list[ShortcutCandidate]
    skipped: dict[str, str]  # each column that was not scored, and why
    duplicates: list[NearDuplicate]
    has_images: bool  # False with feature vectors alone, when duplicates cannot be searched for
    n: int  # the training and validation rows that were scanned
    units: int | None
    compare_flags: list[str]
    is_in_memory: bool = False  # whether no file holds the inputs
    words: dict[str, list[str]] = Field(default_factory=dict)  # by class, from --describe: model-labelled guesses

    @computed_field  # type: ignore[prop-decorator]
    @property
    def command(self) -> str | None:
        """The `compare` command to run next, quoted for a POSIX shell. There is none for a `Data`."""
        if self.folder is None or self.is_in_memory:
            return None
        return shlex.join(["unskew", "compare", str(self.folder / "splits.csv"), *self.compare_flags])


class AnnotationSummary(Result):
    """What the answers so far allow. The figures are None until two values have answers."""

    attribute: str
    values: list[str]
    answered: int
    counts: dict[str, int]  # the answers by value
    model_labelled: int  # how many of the answers --by-words gave
    accuracy: float | None = None  # of the inference, estimated on held-out answers
    accuracy_interval: Interval | None = None
    beats_chance: bool = False
    association: float | None = None  # the AUROC of the label, from the inferred value alone
    more_would_help: bool = True


class Annotation(AnnotationSummary, Saved):
    """What `annotate` returns."""

    compare_flags: list[str]
    is_in_memory: bool = False  # whether no file holds the inputs

    @property
    def data(self) -> Any:
        """The rows as a `Data` for `compare`, with their splits, and the attribute where it was answered."""
        return self._run.data

    @computed_field  # type: ignore[prop-decorator]
    @property
    def command(self) -> str:
        """The `compare` command to run next, quoted for a POSIX shell, or the call in Python for data in memory."""
        if self.folder is None or self.is_in_memory:
            return "unskew.compare(annotation.data)"
        return shlex.join(["unskew", "compare", str(self.folder / "splits.csv"), *self.compare_flags])


class PlannedTrial(Result):
    run: str = ""  # the name of its run within a recipe
    method: str
    settings: ChosenSettings
    epochs: int
    rows: int  # the total number of rows sampled


class Stage(Result):
    name: str
    seconds: float


class Estimate(Result):
    """What a dry run returns. The time is estimated for one process on this machine."""

    trials: list[PlannedTrial]
    stages: list[Stage]
    seconds: float
    cache_bytes: int  # still to be written under UNSKEW_CACHE
    run_bytes: int  # an upper bound on the size of --out
    fits: int = 1  # how often each trial is fitted: once per fold and once on all rows, for each finding
    stopped_trials: int = 0  # how many of the trials successive halving will stop early; `seconds` allows for that
    efforts: dict[str, float] = Field({})  # the seconds under each `--effort`, if none was given
    warnings: list[str]


class SeedValue(Result):
    seed: int
    value: float | None
    interval: Interval | None
    settings: ChosenSettings
    run: str  # its folder, relative to the reproduction's folder


class ReproducedRow(Result):
    """One published result beside our mean over seeds. A value is None if it was not run or not published."""

    table: str
    dataset: str
    method: str
    condition: str
    metric: str
    ours: float | None
    published: float | None
    spread: float | None  # the seeds' standard deviation
    n: int | None  # the test rows that it was measured on
    seeds: list[SeedValue]
    setting: tuple[str, float] | None = None  # the option that its table is plotted against, and its value


class Reproduction(Saved):
    """What `reproduce` returns."""

    recipe: str
    title: str
    scale: str
    hardware: str
    rows: list[ReproducedRow]
    departures: list[str]


class ListedRecipe(Result):
    name: str
    title: str
    covers: str
    file: Path


class Recipes(Result):
    """What `reproduce --list` prints."""

    recipes: list[ListedRecipe]


class Predicted(Result):
    """What `predict` returns. The predictions themselves are in `file`."""

    file: Path
    n: int
    counts: dict[str, int]  # images by predicted class
    skipped: list[SkippedImage] = Field(default_factory=list)


class Exported(Result):
    """What `export` returns."""

    file: Path
    image_size: int  # 0 for a model that takes feature vectors
    features: int | None = None  # the length of those vectors
    classes: list[str] | None  # None for an encoder, whose outputs are features
    multi_label: bool = False  # if so, the outputs are probabilities, one per finding in `classes`
    largest_difference: float  # between onnxruntime's outputs and torch's, on the images used to check the export
    # After a run in bf16 or int8 whose images can be read: how many test predictions differ in float32, of how many.
    changed_predictions: int | None = None
    validation_n: int | None = None
    warnings: tuple[str, ...] = ()


class Reported(Result):
    """What `report` returns."""

    file: Path
