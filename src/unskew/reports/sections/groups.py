"""Accuracy by group: plots for the models that matter most, and tables for all."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.metrics.results import GroupMetrics
from unskew.reports.blocks import (
    MOST_ROWS,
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
)
from unskew.reports.entries import Entry, group_cell, group_key

MOST_BARS = 12
MOST_COLUMNS = 4  # of figures, which a phone holds
MOST_TABLES = 6
MARKS = {
    "small": "“small” has fewer rows than --min-group",
    "unseen": "“unseen” had no training row",
    "empty": "“empty” has no row to judge",
}


def by_group(plotted: Sequence[Entry], lead: str, others: Sequence[Entry] = ()) -> Section:
    """Models that were judged on the same groups stand together, the first one's weakest groups leading."""
    blocks: list[Block] = [Text(lead)]
    alike: dict[frozenset[object], list[Entry]] = {}
    for entry in plotted:
        alike.setdefault(frozenset((key, group.n) for key, group in entry.groups.items()), []).append(entry)
    for entries in alike.values():
        groups = sorted(entries[0].metrics.groups, key=lambda group: (not group.n, group.accuracy))
        blocks += _plots(entries, groups)
        blocks += _methods_by_groups([*entries, *others], groups) if others else []
    marks = {mark for entry in plotted for group in entry.metrics.groups for mark in group_cell(group).tags}
    if marks:
        blocks.append(Text(f"A group marked {'; '.join(MARKS[m] for m in MARKS if m in marks)}.", quiet=True))
    return Section("Accuracy by group", blocks)


def _plots(entries: Sequence[Entry], groups: list[GroupMetrics]) -> list[Block]:
    drawn, rest = groups[:MOST_BARS], groups[MOST_BARS : MOST_BARS + MOST_ROWS]
    panels = []
    for entry in entries:
        own = [entry.groups[group_key(group)] for group in drawn]
        title = replace(entry.head, detail=f"the first {len(drawn)} of {len(groups):,} groups" if rest else "")
        panels.append(Panel(title, [Bar(group_cell(g), g.accuracy, g.interval, entry.role) for g in own]))
    if not rest:
        return [Intervals(panels)]
    folded: list[Block] = []
    for start in range(0, len(entries), MOST_COLUMNS):
        some = entries[start : start + MOST_COLUMNS]
        rows = [[group_cell(group), *(_cell(entry, group) for entry in some)] for group in rest]
        folded.append(Table("", [Cell("Group"), *(Cell(entry.name) for entry in some)], rows))
    if left_out := len(groups) - len(drawn) - len(rest):
        folded.append(Text(f"Another {left_out:,} are left out here. run.json holds them all.", quiet=True))
    return [Intervals(panels), Fold(f"The next {len(rest)} groups" if len(rest) > 1 else "The last group", folded)]


def _methods_by_groups(entries: Sequence[Entry], groups: list[GroupMetrics]) -> list[Block]:
    judged = [group for group in groups if group.n]
    shown = judged[: MOST_COLUMNS * MOST_TABLES]
    tables = []
    for start in range(0, len(shown), MOST_COLUMNS):
        some = shown[start : start + MOST_COLUMNS]
        rows = [[entry.head, *(_cell(entry, group) for group in some)] for entry in entries]
        tables.append(Table("", [Cell("Method"), *map(group_cell, some)], rows))
    first, *rest = tables
    which = f" in the first {MOST_COLUMNS} of {len(judged):,} groups" if rest else ""
    first = replace(first, title=f"Every method{which}, with 95% intervals; its worst group is shaded")
    return [first, Fold(f"Every method in {len(shown) - MOST_COLUMNS} more of the groups", rest)] if rest else [first]


def _cell(entry: Entry, group: GroupMetrics) -> Cell:
    own = entry.groups[group_key(group)]
    return replace(accuracy_cell(own.accuracy, own.interval), marked=own.accuracy == entry.metrics.worst_group_accuracy)
