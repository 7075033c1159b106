"""Average accuracy, and how much of it a method gives up."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.metrics.results import Interval, Metrics
from unskew.reports.blocks import Cell, Section, Table, Text, accuracy_cell
from unskew.reports.model_metrics import ModelMetrics
from unskew.reports.wording import UNDEFINED, change, count, estimate


def averages(models: Sequence[ModelMetrics], baseline: ModelMetrics | None = None) -> Section:
    """Tabulate average accuracies. With a `baseline`, also show each other model's change from it."""
    sizes = {model.metrics.n for model in models}

    def row(model: ModelMetrics) -> list[Cell]:
        cells = [replace(model.header_cell, detail=f"n = {model.metrics.n:,}" if len(sizes) > 1 else "")]
        before = _averages((baseline or model).metrics)
        for (value, interval), (base, _) in zip(_averages(model.metrics), before, strict=True):
            cell = accuracy_cell(value, interval)
            if baseline and len(models) > 1 and value is not None and base is not None:
                cell = replace(cell, change=UNDEFINED if model is baseline else change(value - base))
            cells.append(cell)
        return cells

    columns = [Cell("Model"), Cell("Plain", "each row counts once"), Cell("Group mean", "each group counts once")]
    lead = "A remedy often gives up some accuracy on common groups to gain it on rare ones."
    if any(model.metrics.train_weighted_accuracy is not None for model in models):
        columns.append(Cell("Train-weighted", "groups mixed as in training"))
        lead += " The train-weighted accuracy is what to expect on data like the training set."
    title = f"On {count(min(sizes), 'row')}, with 95% intervals" if len(sizes) == 1 else "With 95% intervals"
    table = Table(title, columns, [row(model)[: len(columns)] for model in models])
    if baseline is None or len(models) == 1:
        return Section("Average accuracy", [table, *_largest_class(models)])
    table = replace(table, title=f"{title} and the change from {baseline.name} in points")
    return Section("Cost in average accuracy", [Text(lead), table, *_largest_class(models)])


def _largest_class(models: Sequence[ModelMetrics]) -> list[Text]:
    """Give the accuracy of always answering the largest class, once for each different test set."""
    texts = (
        f"Always answering “{one.largest_class}”, the largest class, has a plain accuracy of "
        f"{estimate(one.largest_class_accuracy, one.largest_class_interval)} on {count(one.n, 'row')}."
        for one in (model.metrics for model in models)
        if one.largest_class_accuracy is not None and one.largest_class_interval
    )
    return [Text(text) for text in dict.fromkeys(texts)]


def _averages(metrics: Metrics) -> list[tuple[float | None, Interval | None]]:
    return [
        (metrics.accuracy, metrics.accuracy_interval),
        (metrics.group_mean_accuracy, metrics.group_mean_interval),
        (metrics.train_weighted_accuracy, metrics.train_weighted_interval),
    ]
