"""Each model's accuracy in its own worst group."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.reports.blocks import Bar, Block, Cell, Intervals, Panel, Section, Text
from unskew.reports.entries import Entry, group_cell, group_key
from unskew.reports.evidence import worst_large_group
from unskew.reports.wording import joined


def worst_groups(entries: Sequence[Entry], lead: str, remark: str = "") -> Section:
    bars = [
        Bar(
            _worst_group_cell(entry),
            entry.metrics.worst_group_accuracy,
            entry.metrics.worst_group_interval,
            entry.role,
        )
        for entry in entries
    ]
    note = "These intervals allow for picking the worst of several groups, so they can differ from that group’s own."
    blocks: list[Block] = [
        Text(lead),
        Intervals([Panel(Cell("Accuracy in each model’s own worst group"), bars)]),
        Text(note, quiet=True),
        *([Text(remark)] if remark else []),
    ]
    return Section("Worst group", blocks if len(entries) > 1 else [])


def _worst_group_cell(entry: Entry) -> Cell:
    group = group_cell(entry.groups[group_key(entry.metrics.worst_group)])
    return replace(
        entry.head, detail=f"{group.text}, {group.detail}" + ", too small to rely on" * ("small" in group.tags)
    )


def passed_over(entries: Sequence[Entry], recommended: Entry) -> str:
    """A reader will ask why a method that stands clear of the recommended one in the plot was not chosen."""
    intervals = {entry.name: worst[1] for entry in entries if (worst := worst_large_group(entry.metrics))}
    ahead = [name for name, (low, _) in intervals.items() if low > intervals[recommended.name][1]]
    if not ahead:
        return ""
    return (
        f"On test images, {joined(ahead)} did clearly better than {recommended.name}, which validation data did not "
        "foresee. If you switch for that reason, confirm it on new images: a figure that made the choice flatters it."
    )
