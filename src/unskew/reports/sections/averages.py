"""Accuracy on average, and what a remedy costs there."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.metrics.results import Interval, Metrics
from unskew.reports.blocks import Cell, Section, Table, Text, accuracy_cell
from unskew.reports.entries import Entry
from unskew.reports.wording import UNDEFINED, change, count


def averages(entries: Sequence[Entry], baseline: Entry | None = None) -> Section:
    """With a `baseline`, the others show their change from it."""
    sizes = {entry.metrics.n for entry in entries}

    def row(entry: Entry) -> list[Cell]:
        cells = [replace(entry.head, detail=f"n = {entry.metrics.n:,}" if len(sizes) > 1 else "")]
        before = _averages((baseline or entry).metrics)
        for (value, interval), (base, _) in zip(_averages(entry.metrics), before, strict=True):
            cell = accuracy_cell(value, interval)
            if baseline and len(entries) > 1 and value is not None and base is not None:
                cell = replace(cell, change=UNDEFINED if entry is baseline else change(value - base))
            cells.append(cell)
        return cells

    columns = [Cell("Model"), Cell("Plain", "each row counts once"), Cell("Group mean", "each group counts once")]
    lead = "A remedy often gives up some accuracy on common groups to gain it on rare ones."
    if any(entry.metrics.train_weighted_accuracy is not None for entry in entries):
        columns.append(Cell("Train-weighted", "groups mixed as in training"))
        lead += " The train-weighted figure is the one to expect on data like the training set."
    title = f"On {count(min(sizes), 'row')}, with 95% intervals" if len(sizes) == 1 else "With 95% intervals"
    table = Table(title, columns, [row(entry)[: len(columns)] for entry in entries])
    if baseline is None or len(entries) == 1:
        return Section("Average accuracy", [table])
    table = replace(table, title=f"{title} and the change from {baseline.name} in points")
    return Section("Cost in average accuracy", [Text(lead), table])


def _averages(metrics: Metrics) -> list[tuple[float | None, Interval | None]]:
    return [
        (metrics.accuracy, metrics.accuracy_interval),
        (metrics.group_mean_accuracy, metrics.group_mean_interval),
        (metrics.train_weighted_accuracy, metrics.train_weighted_interval),
    ]
