"""The metrics of one set of predictions. Fractions range from 0 to 1, and undefined values are None.

A group is one class with one combination of attribute values, and a subgroup is that combination across all classes. A
unit is a patient or another source of several rows.
"""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from unskew.metrics.groups import group_name

Interval = tuple[float, float]


class Result(BaseModel):
    """A value that a command returns. `model_dump(mode="json")` gives what `--json` prints."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class GroupSize(Result):
    label: str
    attributes: dict[str, str]
    n: int

    @property
    def name(self) -> str:
        return group_name(self.label, self.attributes)


class GroupMetrics(GroupSize):
    accuracy: float | None
    interval: Interval | None
    small: bool  # has rows, but fewer than --min-group
    unseen: bool  # known to have no training row
    units: int | None = None  # the number of distinct units, if the data has units


class DiagnosticMetrics(Result):
    """The metrics of a diagnostic test. They need two classes, and the last three need probabilities."""

    auroc: float | None = None
    auroc_interval: Interval | None = None
    auprc: float | None = None  # the average precision, which equals the prevalence for a model that guesses
    prevalence: float | None = None
    prevalence_interval: Interval | None = None
    sensitivity: float | None = None
    sensitivity_interval: Interval | None = None
    specificity: float | None = None
    specificity_interval: Interval | None = None
    ppv: float | None = None
    ppv_interval: Interval | None = None
    npv: float | None = None
    npv_interval: Interval | None = None
    predicted_positives: int | None = None
    mean_probability: float | None = None  # equals the prevalence if the model is calibrated
    brier: float | None = None
    brier_interval: Interval | None = None


class SubgroupMetrics(DiagnosticMetrics):
    """Binary classification metrics for the rows that share the same attribute values."""

    attributes: dict[str, str]
    n: int
    precision: float | None  # the same as `ppv`
    recall: float | None  # the same as `sensitivity`


class AttributeMetrics(Result):
    """The results by one of several attributes, with the rows pooled over the others."""

    attribute: str
    groups: list[GroupMetrics]
    subgroups: list[SubgroupMetrics]


class Reliance(Result):
    """Within the class `label`, the probability that a row with `value` gets a higher score than a row without it.

    For a continuous attribute, `value` is None and `shift` is the probability that the row with the higher number
    gets the higher score.
    """

    attribute: str
    label: str
    value: str | None
    shift: float
    interval: Interval
    verdict: Literal["relies", "no-reliance", "too-little-data"]
    tested: bool  # False with too few rows or units, and the interval is then (0, 1)
    versus: str | None = None  # the other value, if the attribute has only two values in this class
    n: int  # rows with the value, or with a number
    other_n: int | None = None  # rows without the value


class ReliabilityBin(Result):
    """Rows with similar probabilities: their mean probability, and the share of them that are positive."""

    n: int
    predicted: float
    observed: float
    interval: Interval


class Curves(Result):
    """The ROC curve and the reliability curve of all rows, or of one attribute value. They are rounded for plotting."""

    attributes: dict[str, str]
    false_positive_rates: list[float]
    true_positive_rates: list[float]
    reliability: list[ReliabilityBin]


class ClassMetrics(Result):
    """How well one class's score separates its `n` rows from all the others."""

    label: str
    n: int
    auroc: float | None
    auroc_interval: Interval | None
    auprc: float | None


class Metrics(DiagnosticMetrics):
    n: int
    accuracy: float
    accuracy_interval: Interval
    group_mean_accuracy: float
    group_mean_interval: Interval
    train_weighted_accuracy: float | None  # the groups' accuracies, weighted by their shares of the training rows
    train_weighted_interval: Interval | None
    worst_group_accuracy: float
    worst_group_interval: Interval
    worst_group: GroupSize
    groups: list[GroupMetrics]
    positive: str | None
    subgroups: list[SubgroupMetrics]
    positive_is_arbitrary: bool = False  # neither --positive nor the classes' names chose `positive`
    units: int | None = None  # the number of distinct units, if the data has units
    largest_class: str | None = None
    largest_class_accuracy: float | None = None  # of always answering that class
    largest_class_interval: Interval | None = None
    by_attribute: list[AttributeMetrics] = Field(default_factory=list)  # empty unless there are several attributes
    reliance: list[Reliance] = Field(default_factory=list)
    reliance_note: str | None = None  # why `reliance` is empty
    curves: list[Curves] = Field(default_factory=list)
    confusion: dict[str, dict[str, int]] = Field(default_factory=dict)  # rows by label and prediction, without zeros
    by_class: list[ClassMetrics] = Field(default_factory=list)  # empty unless every class has a score

    def without_subgroup_curves(self) -> Self:
        """Return a copy that keeps only the curves of all rows, which takes less room in `run.json`."""
        return self.model_copy(update={"curves": [curves for curves in self.curves if not curves.attributes]})


class MultiLabelMetrics(Result):
    """The metrics of each label of multi-label data, on the rows where it is known, and their worst group."""

    labels: Mapping[str, Metrics]
    macro_auroc: float | None  # the mean over the labels that have an AUROC
    worst_group_accuracy: float
    worst_group: GroupSize

    @classmethod
    def of(cls, labels: Mapping[str, Metrics], **fields: Any) -> Self:
        aurocs = [one.auroc for one in labels.values() if one.auroc is not None]
        worst = min(labels.values(), key=lambda one: one.worst_group_accuracy)
        return cls(
            labels=labels,
            macro_auroc=sum(aurocs) / len(aurocs) if aurocs else None,
            worst_group_accuracy=worst.worst_group_accuracy,
            worst_group=worst.worst_group,
            **fields,
        )
