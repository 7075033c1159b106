"""Accuracy by each of several attributes on its own."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.reports.blocks import Block, Section, Text
from unskew.reports.model_metrics import ModelMetrics
from unskew.reports.sections.groups import group_plots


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
