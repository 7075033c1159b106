"""A model's figures as the page lists them, whether it is one of a run's methods or one of several runs."""

from dataclasses import dataclass
from functools import cached_property

from unskew.metrics.results import GroupMetrics, GroupSize, Metrics
from unskew.reports.blocks import Cell
from unskew.reports.wording import from_units

GroupKey = tuple[str, frozenset[tuple[str, str]]]


@dataclass(frozen=True)
class Entry:
    """One model's figures, under the name and the roles that the page gives it."""

    name: str
    metrics: Metrics
    roles: tuple[str, ...] = ()

    @cached_property
    def groups(self) -> dict[GroupKey, GroupMetrics]:
        return {group_key(group): group for group in self.metrics.groups}

    @property
    def head(self) -> Cell:
        return Cell(self.name, tags=self.roles)

    @property
    def role(self) -> str:
        return next(iter(self.roles), "")


def group_key(group: GroupSize) -> GroupKey:
    return group.label, frozenset(group.attributes.items())


def group_cell(group: GroupMetrics) -> Cell:
    """A group's name with its count and its marks."""
    held = {"small": group.small, "unseen": group.unseen, "empty": not group.n}
    return Cell(
        group.name, f"n = {group.n:,}{from_units(group.units)}", tuple(mark for mark, holds in held.items() if holds)
    )
