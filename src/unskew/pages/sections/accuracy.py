"""Accuracy by group and on average, for one model or for several side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from unskew.metrics.groups import subgroup_name
from unskew.metrics.results import GroupMetrics, GroupSize, Interval, Metrics, SubgroupMetrics
from unskew.pages.blocks import (
    Bar,
    Block,
    Cell,
    Fold,
    Intervals,
    Panel,
    Section,
    Table,
    Text,
    accuracy_cell,
    long_table,
)
from unskew.pages.wording import UNDEFINED, change, count, percent, span

MOST_PANELS = 4
MOST_BARS = 16
MOST_COLUMNS = 9  # what a sheet of paper holds
MARKS = {
    "small": "“small” has fewer rows than --min-group",
    "unseen": "“unseen” had no training row",
    "empty": "“empty” has no row to judge",
}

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
    return Cell(group.name, f"n = {group.n:,}", tuple(mark for mark, holds in held.items() if holds))


def worst_groups(entries: Sequence[Entry], lead: str) -> Section:
    bars = [
        Bar(
            replace(entry.head, detail=f"{entry.metrics.worst_group.name}, n = {entry.metrics.worst_group.n:,}"),
            entry.metrics.worst_group_accuracy,
            entry.metrics.worst_group_interval,
            entry.role,
        )
        for entry in entries
    ]
    plot = Intervals([Panel(Cell("Accuracy in each model’s own worst group"), bars)])
    note = "These intervals allow for picking the worst of several groups, so they can differ from that group’s own."
    return Section("Worst group", [Text(lead), plot, Text(note, quiet=True)] if len(entries) > 1 else [])


def by_group(entries: Sequence[Entry], first: Entry, lead: str) -> Section:
    """Groups stand in the order of `first`'s accuracy, the weakest on top."""
    known: dict[GroupKey, GroupMetrics] = {}
    for entry in (first, *entries):
        for group in sorted(entry.metrics.groups, key=lambda group: (not group.n, group.accuracy)):
            known.setdefault(group_key(group), group)
    groups = list(known.values())
    drawn = _one_model(first, groups) if len(entries) == 1 else _several_models(entries, groups)
    marks = {mark for group in groups for mark in group_cell(group).tags}
    notes = [Text(f"A group marked {'; '.join(MARKS[m] for m in MARKS if m in marks)}.", quiet=True)] if marks else []
    return Section("Accuracy by group", [Text(lead), *drawn, *notes])


def averages(entries: Sequence[Entry], baseline: Entry | None = None) -> list[Block]:
    def row(entry: Entry) -> list[Cell]:
        cells = [replace(entry.head, detail=f"n = {entry.metrics.n:,}")]
        before = _averages((baseline or entry).metrics)
        for (value, interval), (base, _) in zip(_averages(entry.metrics), before, strict=True):
            cell = accuracy_cell(value, interval)
            if baseline and entry is not baseline and value is not None and base is not None:
                cell = replace(cell, text=f"{cell.text} ({change(value - base)})")
            cells.append(cell)
        return cells

    columns = [Cell("Model"), Cell("Plain", "each row counts once"), Cell("Group mean", "each group counts once")]
    if any(entry.metrics.train_weighted_accuracy is not None for entry in entries):
        columns.append(Cell("Train-weighted", "groups mixed as in training"))
    title = "Average accuracy, with 95% intervals"
    if baseline and len(entries) > 1:
        title += f" and the change from {baseline.name} in points"
    return [Table(title, columns, [row(entry)[: len(columns)] for entry in entries])]


def subgroups(entries: Sequence[Entry], folded: Sequence[Entry] = ()) -> Section:
    shown = [entry for entry in entries if entry.metrics.subgroups]
    blocks: list[Block] = [block for entry in shown for block in _subgroup_table(entry)]
    if rest := [block for entry in folded if entry.metrics.subgroups for block in _subgroup_table(entry)]:
        blocks.append(Fold("The other methods", rest))
    lead = Text(
        "AUROC is the chance that a positive row outscores a negative one, whatever the threshold. Precision is the "
        "share of positive calls that are right, recall (sensitivity) the share of positive rows that are found, and "
        "prevalence the share of rows that are positive. A dash marks a figure that the rows do not define."
    )
    return Section("AUROC, precision and recall", [lead, *blocks] if blocks else [])


def _one_model(entry: Entry, groups: list[GroupMetrics]) -> list[Block]:
    bars = [Bar(group_cell(group), group.accuracy, group.interval, entry.role) for group in groups[:MOST_BARS]]
    if len(groups) <= MOST_BARS:
        return [Intervals([Panel(Cell("Accuracy, with 95% intervals"), bars)])]
    plot = Intervals([Panel(Cell(f"The {MOST_BARS} weakest of {len(groups):,} groups, with 95% intervals"), bars)])
    return [plot, *_matrix([entry], groups[MOST_BARS:], "The other groups")]


def _several_models(entries: Sequence[Entry], groups: list[GroupMetrics]) -> list[Block]:
    panels = []
    for group in [group for group in groups if group.n][:MOST_PANELS]:
        found = [(entry, entry.groups[key]) for entry in entries if (key := group_key(group)) in entry.groups]
        bars = [Bar(Cell(entry.name), own.accuracy, own.interval, entry.role) for entry, own in found]
        panels.append(Panel(_shared_cell(group, entries), bars))
    blocks: list[Block] = [Intervals(panels)]
    if len(groups) > len(panels):
        blocks.append(Text(f"The plots show the first {len(panels)} of {len(groups):,} groups.", quiet=True))
    for start in range(0, len(entries), MOST_COLUMNS):
        title = "Accuracy, with 95% intervals; each model’s worst group is shaded"
        blocks += _matrix(entries[start : start + MOST_COLUMNS], groups, title)
    return blocks


def _shared_cell(group: GroupMetrics, entries: Sequence[Entry]) -> Cell:
    """Runs on other data have other counts for a group of the same name."""
    sizes = sorted({entry.groups[key].n for entry in entries if (key := group_key(group)) in entry.groups})
    return group_cell(group) if len(sizes) == 1 else Cell(group.name, f"n = {sizes[0]:,} to {sizes[-1]:,}")


def _matrix(entries: Sequence[Entry], groups: list[GroupMetrics], title: str) -> list[Block]:
    def cell(entry: Entry, key: GroupKey) -> Cell:
        if (group := entry.groups.get(key)) is None or group.interval is None:
            return Cell(UNDEFINED)
        return Cell(percent(group.accuracy), span(group.interval), marked=key == group_key(entry.metrics.worst_group))

    def row(group: GroupMetrics) -> list[Cell]:
        return [_shared_cell(group, entries), *(cell(entry, group_key(group)) for entry in entries)]

    return long_table(Table(title, [Cell("Group"), *(Cell(entry.name) for entry in entries)], []), groups, row)


def _averages(metrics: Metrics) -> list[tuple[float | None, Interval | None]]:
    return [
        (metrics.accuracy, metrics.accuracy_interval),
        (metrics.group_mean_accuracy, metrics.group_mean_interval),
        (metrics.train_weighted_accuracy, metrics.train_weighted_interval),
    ]


def _subgroup_table(entry: Entry) -> list[Block]:
    def row(subgroup: SubgroupMetrics) -> list[Cell]:
        positives = round((subgroup.prevalence or 0) * subgroup.n)
        found = round((subgroup.recall or 0) * positives)
        calls = f"{found:,} of {round(found / subgroup.precision):,}" if subgroup.precision else ""
        return [
            Cell(subgroup_name(subgroup.attributes), count(subgroup.n, "row")),
            Cell(UNDEFINED if subgroup.auroc is None else f"{subgroup.auroc:.3f}"),
            Cell(percent(subgroup.precision), calls),
            Cell(percent(subgroup.recall), f"{found:,} of {positives:,}" if positives else ""),
            Cell(percent(subgroup.prevalence), f"{positives:,} of {subgroup.n:,}" if subgroup.n else ""),
        ]

    items = entry.metrics.subgroups
    if len(items) > MOST_BARS:
        items = sorted(items, key=lambda subgroup: (subgroup.recall is None, subgroup.recall))
    columns = [Cell(name) for name in ("Subgroup", "AUROC", "Precision", "Recall", "Prevalence")]
    return long_table(Table(f"{entry.name}: the positive class is “{entry.metrics.positive}”", columns, []), items, row)
