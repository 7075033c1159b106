"""Each model's accuracy in its own worst group."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.reports.blocks import Bar, Block, Cell, Intervals, Panel, Section, Text
from unskew.reports.evidence import worst_large_group
from unskew.reports.model_metrics import ModelMetrics, group_cell, group_key
from unskew.reports.wording import joined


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
