"""The rows of the diagnostic tables, shared by the page and the terminal."""

from unskew.metrics.results import DiagnosticMetrics, Metrics, SubgroupMetrics
from unskew.reports.blocks import Cell, accuracy_cell
from unskew.reports.wording import UNDEFINED


def metric_titles(metrics: Metrics) -> dict[str, str]:
    """Return the title of each diagnostic metric. If the positive class is arbitrary, they name the classes."""
    titles = ["AUROC", "Sensitivity", "Specificity", "PPV", "NPV"]
    if metrics.positive_is_arbitrary:
        other = next((group.label for group in metrics.groups if group.label != metrics.positive), "the rest")
        titles[1:] = [f"{kind} of {name}" for kind in ("Recall", "Precision") for name in (metrics.positive, other)]
    return dict(zip(("auroc", "sensitivity", "specificity", "ppv", "npv"), titles, strict=True))


def positive_class_text(metrics: Metrics) -> str:
    if metrics.positive_is_arbitrary:
        return f"“{metrics.positive}” is counted as positive only because --positive names no class"
    return f"the positive class is “{metrics.positive}”"


def has_diagnostics(metrics: Metrics) -> bool:
    """Return False for more than two classes, and for a run made before these metrics were stored."""
    return metrics.prevalence is not None


def overall_and_by_value(metrics: Metrics) -> list[SubgroupMetrics]:
    """Return the metrics of all rows, and then those of each attribute's values, one attribute at a time."""
    fields = {name: getattr(metrics, name) for name in DiagnosticMetrics.model_fields}
    overall = SubgroupMetrics(attributes={}, n=metrics.n, precision=metrics.ppv, recall=metrics.sensitivity, **fields)
    by_value = [one for attribute in metrics.by_attribute for one in attribute.subgroups] or metrics.subgroups
    return [overall, *(one for one in by_value if one.attributes and one.n)]


def attribute_combinations(metrics: Metrics) -> list[SubgroupMetrics]:
    """Return the combinations of several attributes that have rows."""
    return [one for one in metrics.subgroups if one.n] if metrics.by_attribute else []


def positives(subgroup: SubgroupMetrics) -> int:
    return round((subgroup.prevalence or 0) * subgroup.n)


def diagnostic_cells(one: DiagnosticMetrics) -> list[Cell]:
    """Return a cell for each of `metric_titles`, with the interval as its detail."""
    area = Cell(UNDEFINED)
    if one.auroc is not None and one.auroc_interval:
        area = Cell(f"{one.auroc:.3f}", "{:.3f}–{:.3f}".format(*one.auroc_interval))
    return [
        area,
        accuracy_cell(one.sensitivity, one.sensitivity_interval),
        accuracy_cell(one.specificity, one.specificity_interval),
        accuracy_cell(one.ppv, one.ppv_interval),
        accuracy_cell(one.npv, one.npv_interval),
    ]
