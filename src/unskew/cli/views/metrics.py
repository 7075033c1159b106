"""A model's metrics: by group, on average, and its reliance on each attribute."""

from rich.table import Table

from unskew.cli.terminal import plain
from unskew.cli.views.tables import MAX_ROWS, View, text_table, with_interval
from unskew.metrics.groups import subgroup_name
from unskew.metrics.results import GroupMetrics, Interval, Metrics
from unskew.reports.diagnostics import (
    attribute_combinations,
    diagnostic_cells,
    has_diagnostics,
    metric_titles,
    overall_and_by_value,
    positive_class_text,
    positives,
)
from unskew.reports.sections.sites import SiteResults
from unskew.reports.sentences.reliance import VERDICTS, comparison_name, counterpart, decimal_span
from unskew.reports.wording import (
    UNDEFINED,
    from_units,
    percent,
)


def averages_view(metrics: Metrics) -> View:
    figures = {
        "Worst group": (metrics.worst_group_accuracy, metrics.worst_group_interval),
        "Group mean": (metrics.group_mean_accuracy, metrics.group_mean_interval),
        "Train-weighted": (metrics.train_weighted_accuracy, metrics.train_weighted_interval),
        f"All {metrics.n:,} rows{from_units(metrics.units)}": (metrics.accuracy, metrics.accuracy_interval),
        **largest_class(metrics),
    }
    rows = [[name, with_interval(*figure)] for name, figure in figures.items() if figure[0] is not None]
    yield text_table("Summary", ["Metric", "Accuracy"], rows)


def largest_class(metrics: Metrics) -> dict[str, tuple[float | None, Interval | None]]:
    figure = metrics.largest_class_accuracy, metrics.largest_class_interval
    return {f"Always answering “{metrics.largest_class}”": figure} if metrics.largest_class else {}


def reliance_view(by_column: dict[str, Metrics]) -> View:
    rows: list[list[str]] = []
    for first in next(iter(by_column.values())).reliance:
        own = (counterpart(first, metrics) for metrics in by_column.values()) if len(rows) < MAX_ROWS else ()
        shifts = [
            f"{one.shift:.2f} ({decimal_span(one.interval)})\n{VERDICTS[one.verdict]}" if one else UNDEFINED
            for one in own
        ]
        rows.append([f"{comparison_name(first)}\n  in the class “{first.label}”", *shifts])
    if rows:
        title = "Reliance: the chance that the first outscores the second (0.5 is none)"
        yield text_table(title, ["Comparison", *by_column], rows)


def diagnostics_view(metrics: Metrics, name: str, *, with_cross: bool) -> View:
    if not has_diagnostics(metrics):
        return
    rows = [
        [
            f"{subgroup_name(one.attributes)}\n  {positives(one):,} of {one.n:,}",
            *(f"{cell.text}\n{cell.detail}" for cell in diagnostic_cells(one)),
        ]
        for one in [*overall_and_by_value(metrics), *(attribute_combinations(metrics) if with_cross else [])]
    ]
    calibration = ""
    if metrics.brier is not None:
        calibration = (
            f"Mean probability {percent(metrics.mean_probability)}, observed "
            f"{with_interval(metrics.prevalence, metrics.prevalence_interval)}; Brier score {metrics.brier:.3f}. "
        )
    title = f"{name}, with 95% intervals: {positive_class_text(metrics)}"
    yield text_table(title, ["Positives", *metric_titles(metrics).values()], rows, calibration)


def groups_view(subject: str, by_column: dict[str, Metrics]) -> View:
    for index, one in enumerate(next(iter(by_column.values())).by_attribute):
        groups = {column: metrics.by_attribute[index].groups for column, metrics in by_column.items()}
        yield _groups(f"{subject} by {one.attribute} alone, with 95% intervals", groups)
    groups = {column: metrics.groups for column, metrics in by_column.items()}
    yield _groups(f"{subject} by group, with 95% intervals", groups)


def _groups(title: str, by_column: dict[str, list[GroupMetrics]]) -> Table:
    """Tabulate accuracy by group, starting with the groups where the first model does worst."""
    by_group = sorted(
        zip(*by_column.values(), strict=True),
        key=lambda groups: 2 if groups[0].accuracy is None else groups[0].accuracy,
    )
    rows = (
        [
            groups[0].name + " [unseen]" * groups[0].unseen + " [small]" * groups[0].small,
            f"{groups[0].n:,}" + (f" ({groups[0].units:,})" if groups[0].units else ""),
            *(with_interval(g.accuracy, g.interval) for g in groups),
        ]
        for groups in by_group
    )
    return text_table(title, ["Group", "Rows (units)" if by_group[0][0].units else "Rows", *by_column], rows)


def sites_view(sites: SiteResults) -> View:
    columns = ["Metric", *(f"{cell.text}\n{cell.detail}".replace(", ", "\n", 1) for cell in sites.headers)]
    for name in sites.models if sites.has_validation else ():
        rows = (
            [metric, *(f"{cell.text} ({cell.detail})" if cell.detail else cell.text for cell in cells)]
            for metric, *cells in sites.rows(name)
        )
        yield text_table(f"Internal and external results{f' of {name}' if name else ''}", columns, rows)
    yield plain(f"{sites.explanation}\n")
