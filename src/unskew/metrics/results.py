"""The metrics of one set of predictions. Fractions range from 0 to 1, and undefined values are None."""

from pydantic import BaseModel, ConfigDict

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


class SubgroupMetrics(Result):
    """Binary classification metrics for the rows that share the same attribute values."""

    attributes: dict[str, str]
    n: int
    prevalence: float | None
    auroc: float | None
    precision: float | None
    recall: float | None


class Metrics(Result):
    n: int
    accuracy: float
    accuracy_interval: Interval
    group_mean_accuracy: float
    group_mean_interval: Interval
    train_weighted_accuracy: float | None
    train_weighted_interval: Interval | None
    worst_group_accuracy: float
    worst_group_interval: Interval
    worst_group: GroupSize
    groups: list[GroupMetrics]
    positive: str | None
    subgroups: list[SubgroupMetrics]
    units: int | None = None  # the number of distinct units, if the data has units
