"""Accuracy by group: in the worst one, by each attribute on its own, and in all their combinations."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.metrics.results import GroupMetrics
from unskew.reports.blocks import (
    MAX_ROWS,
    Bar,
    Block,
    Cell,
    Collapsible,
    Intervals,
    Panel,
    Section,
    Table,
    Text,
    accuracy_cell,
)
from unskew.reports.evidence import worst_large_group
from unskew.reports.model_metrics import ModelMetrics, group_cell, group_key
from unskew.reports.wording import joined

MAX_BARS = 12
MAX_COLUMNS = 4  # numeric columns that fit on a phone
MAX_TABLES = 6
TAG_NOTES = {
    "small": "“small” has fewer rows than --min-group",
    "unseen": "“unseen” had no training row",
    "empty": "“empty” has no rows to evaluate",
}


def by_group(plotted: Sequence[ModelMetrics], lead: str, others: Sequence[ModelMetrics] = ()) -> Section:
    """Plot models that share the same groups together, starting with the first model's weakest groups."""
    blocks: list[Block] = [Text(lead)]
    by_groups: dict[frozenset[object], list[ModelMetrics]] = {}
    for model in plotted:
        by_groups.setdefault(frozenset((key, group.n) for key, group in model.groups.items()), []).append(model)
    for models in by_groups.values():
        groups = sorted(models[0].metrics.groups, key=lambda group: (not group.n, group.accuracy))
        blocks += group_plots(models, groups)
        blocks += _methods_by_groups([*models, *others], groups) if others else []
    tags = {tag for model in plotted for group in model.metrics.groups for tag in group_cell(group).tags}
    if tags:
        blocks.append(Text(f"A group tagged {'; '.join(TAG_NOTES[m] for m in TAG_NOTES if m in tags)}.", quiet=True))
    return Section("Accuracy by group", blocks)


def group_plots(models: Sequence[ModelMetrics], groups: list[GroupMetrics]) -> list[Block]:
    drawn, rest = groups[:MAX_BARS], groups[MAX_BARS : MAX_BARS + MAX_ROWS]
    panels = []
    for model in models:
        own = [model.groups[group_key(group)] for group in drawn]
        title = replace(model.header_cell, detail=f"the first {len(drawn)} of {len(groups):,} groups" if rest else "")
        panels.append(Panel(title, [Bar(group_cell(g), g.accuracy, g.interval, model.role) for g in own]))
    if not rest:
        return [Intervals(panels)]
    collapsed: list[Block] = []
    for start in range(0, len(models), MAX_COLUMNS):
        some = models[start : start + MAX_COLUMNS]
        rows = [[group_cell(group), *(_cell(model, group) for model in some)] for group in rest]
        collapsed.append(Table("", [Cell("Group"), *(Cell(model.name) for model in some)], rows))
    if left_out := len(groups) - len(drawn) - len(rest):
        collapsed.append(Text(f"Another {left_out:,} are left out here. They are all in run.json.", quiet=True))
    return [
        Intervals(panels),
        Collapsible(f"The next {len(rest)} groups" if len(rest) > 1 else "The last group", collapsed),
    ]


def _methods_by_groups(models: Sequence[ModelMetrics], groups: list[GroupMetrics]) -> list[Block]:
    with_rows = [group for group in groups if group.n]
    shown = with_rows[: MAX_COLUMNS * MAX_TABLES]
    tables = []
    for start in range(0, len(shown), MAX_COLUMNS):
        some = shown[start : start + MAX_COLUMNS]
        rows = [[model.header_cell, *(_cell(model, group) for group in some)] for model in models]
        tables.append(Table("", [Cell("Method"), *map(group_cell, some)], rows))
    first, *rest = tables
    which = f" in the first {MAX_COLUMNS} of {len(with_rows):,} groups" if rest else ""
    first = replace(first, title=f"Every method{which}, with 95% intervals; its worst group is shaded")
    return (
        [first, Collapsible(f"Every method in {len(shown) - MAX_COLUMNS} more of the groups", rest)]
        if rest
        else [first]
    )


def _cell(model: ModelMetrics, group: GroupMetrics) -> Cell:
    own = model.groups[group_key(group)]
    worst = min(one.accuracy for one in model.metrics.groups if one.accuracy is not None)
    return replace(accuracy_cell(own.accuracy, own.interval), marked=own.accuracy == worst)


def by_attribute(models: Sequence[ModelMetrics]) -> Section:
    """Plot models that were tested on the same rows, for one attribute after another."""
    blocks: list[Block] = []
    for index, attribute in enumerate(models[0].metrics.by_attribute):
        alone = [
            replace(
                model,
                name=f"{model.name}, by {attribute.attribute}",
                metrics=model.metrics.model_copy(update={"groups": model.metrics.by_attribute[index].groups}),
            )
            for model in models
        ]
        blocks += group_plots(alone, [group for group in attribute.groups if group.n])
    lead = Text(
        "Each attribute is shown on its own here, with the rows pooled over the other attributes. The next section "
        "combines them, so its groups are smaller and its intervals wider."
    )
    return Section("Accuracy by each attribute", [lead, *blocks] if blocks else [])


def worst_groups(models: Sequence[ModelMetrics], lead: str, remark: str = "") -> Section:
    bars = [
        Bar(
            _worst_group_cell(model),
            model.metrics.worst_group_accuracy,
            model.metrics.worst_group_interval,
            model.role,
        )
        for model in models
    ]
    note = "These intervals account for picking the worst of several groups, so they can differ from that group’s own."
    blocks: list[Block] = [
        Text(lead),
        Intervals([Panel(Cell("Accuracy in each model’s own worst group"), bars)]),
        Text(note, quiet=True),
        *([Text(remark)] if remark else []),
    ]
    return Section("Worst group", blocks if len(models) > 1 else [])


def _worst_group_cell(model: ModelMetrics) -> Cell:
    group = group_cell(model.groups[group_key(model.metrics.worst_group)])
    return replace(
        model.header_cell, detail=f"{group.text}, {group.detail}" + ", too small to rely on" * ("small" in group.tags)
    )


def better_on_test(models: Sequence[ModelMetrics], recommended: ModelMetrics) -> str:
    """Point out methods that clearly beat the recommended one on test data, and warn against switching."""
    intervals = {model.name: worst[1] for model in models if (worst := worst_large_group(model.metrics))}
    ahead = [name for name, (low, _) in intervals.items() if low > intervals[recommended.name][1]]
    if not ahead:
        return ""
    return (
        f"On test images, {joined(ahead)} did clearly better than {recommended.name}, which validation data did not "
        "predict. If you switch for that reason, confirm it on new images, because its test result is then optimistic."
    )
