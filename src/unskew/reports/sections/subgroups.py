"""Binary classification metrics for each combination of attribute values (Zhu et al., Tables 2 and 3)."""

from collections.abc import Sequence

from unskew.metrics.groups import subgroup_name
from unskew.metrics.results import SubgroupMetrics
from unskew.reports.blocks import OPEN_ROWS, Block, Cell, Collapsible, Section, Table, Text, long_table
from unskew.reports.model_metrics import ModelMetrics
from unskew.reports.wording import UNDEFINED, count, percent


def subgroups(models: Sequence[ModelMetrics], folded: Sequence[ModelMetrics] = ()) -> Section:
    shown = [model for model in models if model.metrics.subgroups]
    blocks: list[Block] = [block for model in shown for block in _subgroup_table(model)]
    if rest := [block for model in folded if model.metrics.subgroups for block in _subgroup_table(model)]:
        blocks.append(Collapsible("The other methods", rest))
    lead = Text(
        "AUROC is the chance that a positive row outscores a negative one, whatever the threshold. Precision is the "
        "share of positive predictions that are correct. Recall (sensitivity) is the share of positive rows that are "
        "found. Prevalence is the share of rows that are positive."
    )
    return Section("AUROC, precision and recall", [lead, *blocks] if blocks else [])


def _subgroup_table(model: ModelMetrics) -> list[Block]:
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

    items = model.metrics.subgroups
    if len(items) > 2 * OPEN_ROWS:
        items = sorted(items, key=lambda subgroup: (subgroup.recall is None, subgroup.recall))
    columns = [Cell(name) for name in ("Subgroup", "AUROC", "Precision", "Recall", "Prevalence")]
    return long_table(Table(f"{model.name}: the positive class is “{model.metrics.positive}”", columns, []), items, row)
