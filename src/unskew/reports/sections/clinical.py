"""Diagnostic accuracy and calibration, overall and by subgroup, with ROC and reliability plots."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from unskew.metrics.groups import subgroup_name
from unskew.metrics.results import Curves, Metrics, SubgroupMetrics
from unskew.reports.blocks import (
    OPEN_ROWS,
    Block,
    Cell,
    Charts,
    Collapsible,
    Picture,
    Section,
    Stroke,
    Table,
    Text,
    accuracy_cell,
    long_table,
)
from unskew.reports.curves import BLUE, GRAY, ORANGE, Line, chart, stroke
from unskew.reports.diagnostics import (
    attribute_combinations,
    diagnostic_cells,
    has_diagnostics,
    metric_titles,
    overall_and_by_value,
    positive_class_text,
    positives,
)
from unskew.reports.model_metrics import ModelMetrics
from unskew.reports.wording import UNDEFINED, count, percent

MAX_PLOTTED_ATTRIBUTES = 4
DIAGONAL = Line([0, 1], Stroke(GRAY, light=True), steps=[0, 1])
ROLE_STROKES = {"baseline": Stroke(ORANGE, (4, 1.5)), "recommended": Stroke(BLUE)}

NamedCurves = Sequence[tuple[str, Stroke, Curves]]
TitlesOf = Callable[[Metrics], Iterable[str]]
CellsOf = Callable[[SubgroupMetrics], list[Cell]]


def clinical(main: Sequence[ModelMetrics], others: Sequence[ModelMetrics] = ()) -> list[Section]:
    """Return the sections for binary labels. A model stored without intervals gets a precision and recall table."""
    without_intervals = subgroups(
        *([one for one in models if not has_diagnostics(one.metrics)] for models in (main, others))
    )
    main, others = ([one for one in models if has_diagnostics(one.metrics)] for models in (main, others))
    return [_diagnostic_accuracy(main, others), _calibration(main, others), without_intervals]


def _diagnostic_accuracy(main: Sequence[ModelMetrics], others: Sequence[ModelMetrics]) -> Section:
    lead = Text(
        "AUROC is the chance that a positive row outscores a negative one, whatever the threshold. Sensitivity "
        "(recall) and specificity are the shares of positive and of negative rows that are predicted correctly. PPV "
        "(precision) and NPV are the shares of positive and of negative predictions that are correct. Those two change "
        "with the prevalence, so they hold only for data with the same share of positives."
    )
    blocks = _tables(main, others, lambda metrics: metric_titles(metrics).values(), diagnostic_cells)
    return Section("Diagnostic accuracy", [lead, *blocks, *_plots(main, _roc)] if main else [])


def _calibration(main: Sequence[ModelMetrics], others: Sequence[ModelMetrics]) -> Section:
    main, others = ([one for one in models if one.metrics.brier is not None] for models in (main, others))
    lead = Text(
        "A model is calibrated if, of the rows to which it gives a probability of 30%, about 30% are positive. Its "
        "reliability curve then follows the diagonal. The Brier score is the mean squared error of the probabilities, "
        "so lower is better. A model with a tuned threshold or with rebalanced training is not expected to be "
        "calibrated: recalibrate it before you read its scores as risks."
    )
    key = Text("A mean probability is shaded if it lies outside the interval of the observed share.", quiet=True)
    titles = ["Mean probability", "Observed positive", "Brier score"]
    blocks = _tables(main, others, lambda _: titles, _calibration_cells)
    return Section("Calibration", [lead, *blocks, key, *_plots(main, _reliability)] if main else [])


def _calibration_cells(one: SubgroupMetrics) -> list[Cell]:
    if one.mean_probability is None or not one.prevalence_interval or not one.brier_interval:
        return [Cell(UNDEFINED)] * 3
    low, high = one.prevalence_interval
    return [
        Cell(percent(one.mean_probability), marked=not low <= one.mean_probability <= high),
        accuracy_cell(one.prevalence, one.prevalence_interval),
        Cell(f"{one.brier:.3f}", "{:.3f}–{:.3f}".format(*one.brier_interval)),
    ]


def _tables(
    main: Sequence[ModelMetrics], others: Sequence[ModelMetrics], titles_of: TitlesOf, cells_of: CellsOf
) -> list[Block]:
    def row(one: SubgroupMetrics) -> list[Cell]:
        return [Cell(subgroup_name(one.attributes), f"{positives(one):,} positive of {one.n:,}"), *cells_of(one)]

    def tables(model: ModelMetrics, items: list[SubgroupMetrics]) -> list[Block]:
        title = f"{model.name}, with 95% intervals: {positive_class_text(model.metrics)}"
        columns = [Cell(name) for name in ("Rows", *titles_of(model.metrics))]
        return long_table(Table(title, columns, []), items, row)

    blocks = [block for model in main for block in tables(model, overall_and_by_value(model.metrics))]
    if combined := [model for model in main if attribute_combinations(model.metrics)]:
        hidden = [block for model in combined for block in tables(model, attribute_combinations(model.metrics))]
        blocks.append(Collapsible("Every combination of the attributes", hidden))
    if others:
        hidden = [block for model in others for block in tables(model, overall_and_by_value(model.metrics))]
        blocks.append(Collapsible("The other methods", hidden))
    return blocks


def _plots(models: Sequence[ModelMetrics], draw: Callable[[Cell, NamedCurves], Picture]) -> list[Block]:
    """Draw all rows for every model in one plot, and then each attribute's values in one plot per model."""
    overall = [
        (model.name, ROLE_STROKES.get(model.role, stroke(index)) if len(models) == 2 else stroke(index), curves)
        for index, model in enumerate(models)
        for curves in model.metrics.curves
        if not curves.attributes
    ]
    pictures = [draw(Cell("all rows"), overall)] if overall else []
    names = dict.fromkeys(row.attribute for model in models for row in model.metrics.reliance)  # by reliance
    for name in list(names)[:MAX_PLOTTED_ATTRIBUTES]:
        for model in models:
            own = [curves for curves in model.metrics.curves if name in curves.attributes]
            if len(own) > 1:
                named = [(curves.attributes[name], stroke(index), curves) for index, curves in enumerate(own)]
                pictures.append(draw(Cell(f"by {name}", model.name), named))
    return [Charts(pictures)] if pictures else []


def _roc(title: Cell, named: NamedCurves) -> Picture:
    lines = [Line(one.true_positive_rates, style, name, one.false_positive_rates) for name, style, one in named]
    title = replace(title, text=f"ROC, {title.text}")
    picture = chart(title, [DIAGONAL, *lines], y="Sensitivity", x="1 − specificity", scale="square")
    return replace(picture, alt=f"{title.text}: {count(len(lines), 'curve')}. The table above gives each one’s AUROC.")


def _reliability(title: Cell, named: NamedCurves) -> Picture:
    lines, described = [DIAGONAL], []
    for name, style, one in named:
        predicted, observed = [part.predicted for part in one.reliability], [part.observed for part in one.reliability]
        lines += [
            Line(part.interval, Stroke(style.color, light=True), steps=[part.predicted] * 2) for part in one.reliability
        ]
        lines.append(Line(observed, style, name, predicted, markers=True))
        described.append(
            f"{name}: {', '.join(f'{y:.0%} at {x:.0%}' for x, y in zip(predicted, observed, strict=True))}."
        )
    title = replace(title, text=f"Reliability, {title.text}")
    picture = chart(title, lines, y="Observed positive", x="Predicted probability", scale="square")
    return replace(picture, alt=f"The share of positives by predicted probability. {' '.join(described)}")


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
