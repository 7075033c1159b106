"""The reliance table, with the baseline and the recommended model side by side."""

from collections.abc import Sequence

from unskew.metrics.results import Reliance
from unskew.reports.blocks import Block, Cell, Collapsible, Section, Table, Text, long_table
from unskew.reports.model_metrics import ModelMetrics
from unskew.reports.sentences.reliance import NOT_WHY, VERDICTS, comparison_name, counterpart, decimal_span
from unskew.reports.wording import UNDEFINED, count

TITLE = "Reliance on each attribute"


def reliance(main: Sequence[ModelMetrics], others: Sequence[ModelMetrics] = ()) -> Section:
    """Tabulate models that were tested on the same rows, in the order of the first one's shifts."""
    if not main[0].metrics.reliance:
        return Section(TITLE, [])
    blocks = _table(main)
    if others:
        blocks.append(Collapsible("Every method", [_every_method([*main, *others])]))
    return _section(blocks)


def reliance_of_each(models: Sequence[ModelMetrics]) -> Section:
    """Give a table to each model, for models that may have been tested on different rows."""
    return _section([block for model in models if model.metrics.reliance for block in _table([model])])


def _section(tables: list[Block]) -> Section:
    lead = Text(
        "Take two images of the same class that differ in an attribute. The shift is the chance that the first gets "
        f"the higher score. It is 0.5 if the scores ignore the attribute. {NOT_WHY}"
    )
    key = Text(
        "The verdict is “relies” if the interval excludes 0.5, and “no reliance” if it lies within 0.4 to 0.6. “Too "
        "little data” is not evidence that all is well. The 95% intervals are widened for the number of comparisons "
        "(Holm’s method). A comparison is not tested if a side has fewer rows than --min-group, or only one unit.",
        quiet=True,
    )
    return Section(TITLE, [lead, *tables, key] if tables else [])


def _table(models: Sequence[ModelMetrics]) -> list[Block]:
    def row(first: Reliance) -> list[Cell]:
        sizes = count(first.n, "row") if first.other_n is None else f"{first.n:,} against {count(first.other_n, 'row')}"
        cells = [Cell(comparison_name(first), f"class “{first.label}”, {sizes}")]
        for model in models:
            own = counterpart(first, model.metrics)
            cells += [_shift(own), Cell(VERDICTS[own.verdict], marked=own.verdict == "relies") if own else Cell("")]
        return cells

    columns = [Cell("Comparison")]
    for model in models:
        columns += [Cell(model.name, "shift", model.roles), Cell("Verdict")]
    positive = models[0].metrics.positive
    score = f"“{positive}”" if positive else "each image’s own class"
    return long_table(
        Table(f"Shifts in the score for {score}, strongest first", columns, []), models[0].metrics.reliance, row
    )


def _every_method(models: Sequence[ModelMetrics]) -> Table:
    shown = models[0].metrics.reliance[:3]
    columns = [
        Cell("Method"),
        *(Cell(comparison_name(row), f"class “{row.label}”") for row in shown),
        Cell("Relies on"),
    ]
    rows = []
    for model in models:
        relied = dict.fromkeys(row.attribute for row in model.metrics.reliance if row.verdict == "relies")
        shifts = [_shift(counterpart(row, model.metrics)) for row in shown]
        rows.append([model.header_cell, *shifts, Cell(", ".join(relied) or "none found")])
    return Table(f"Every method’s shift in the comparisons that are strongest for {models[0].name}", columns, rows)


def _shift(row: Reliance | None) -> Cell:
    if row is None:
        return Cell(UNDEFINED)
    interval = decimal_span(row.interval) if row.tested else "not tested"
    return Cell(f"{row.shift:.2f}", interval, marked=row.verdict == "relies")
