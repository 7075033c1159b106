"""A model's metrics as the page lists them. The model is one of a run's methods, or one of several runs."""

from dataclasses import dataclass
from functools import cached_property

from unskew.metrics.results import GroupMetrics, GroupSize, Metrics
from unskew.reports.blocks import Cell
from unskew.reports.wording import from_units

GroupKey = tuple[str, frozenset[tuple[str, str]]]


@dataclass(frozen=True)
class ModelMetrics:
    """One model's metrics, with its display name and its roles, such as baseline or recommended."""

    name: str
    metrics: Metrics
    roles: tuple[str, ...] = ()

    @cached_property
    def groups(self) -> dict[GroupKey, GroupMetrics]:
        return {group_key(group): group for group in self.metrics.groups}

    @property
    def header_cell(self) -> Cell:
        return Cell(self.name, tags=self.roles)

    @property
    def role(self) -> str:
        return next(iter(self.roles), "")


def group_key(group: GroupSize) -> GroupKey:
    return group.label, frozenset(group.attributes.items())


def group_cell(group: GroupMetrics) -> Cell:
    """Return a cell with a group's name, its size and its tags."""
    tags = {"small": group.small, "unseen": group.unseen, "empty": not group.n}
    return Cell(
        group.name, f"n = {group.n:,}{from_units(group.units)}", tuple(tag for tag, applies in tags.items() if applies)
    )
