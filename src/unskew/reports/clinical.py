"""The confusion matrix, diagnostic accuracy and calibration, with ROC and reliability plots."""

from collections.abc import Callable, Sequence

from unskew.metrics.groups import subgroup_name
from unskew.metrics.results import Curves, DiagnosticMetrics, Metrics, SubgroupMetrics
from unskew.reports.blocks import Block, Cell, Entry, Gallery, Number, Section, Table, Text
from unskew.reports.models import ModelMetrics
from unskew.reports.plots import BLUE, GRAY, ORANGE, Chart, Charts, Line, Stroke
from unskew.reports.provenance import pictures
from unskew.results import Example
from unskew.runs.reading import Run

MAX_MATRIX_CLASSES = 12
MAX_PLOTTED_ATTRIBUTES = 4
DIAGONAL = Line([0, 1], Stroke(GRAY, light=True), steps=[0, 1])
ROLE_STROKES = {"baseline": Stroke(ORANGE, (4, 1.5)), "recommended": Stroke(BLUE), "saved": Stroke(BLUE)}

NamedCurves = Sequence[tuple[str, Stroke, Curves]]


def sections(
    models: Sequence[ModelMetrics], others: Sequence[ModelMetrics] = (), examples: Sequence[Block] = ()
) -> list[Section]:
    """`others` are collapsed further, and `examples` follow the confusion matrices."""
    matrices = [_confusion_matrix(model) for model in models if model.metrics.confusion]
    return [
        Section("Confusion matrix", [*matrices, *examples]),
        _diagnostic_accuracy(models, others),
        _calibration(models, others),
    ]


def _confusion_matrix(model: ModelMetrics) -> Table:
    confusion = model.metrics.confusion
    counts = [(label, answer, n) for label, row in confusion.items() for answer, n in row.items()]
    classes = dict.fromkeys(group.label for group in model.metrics.groups)
    classes |= dict.fromkeys(answer for _, answer, _ in counts)
    if len(classes) > MAX_MATRIX_CLASSES:
        mistakes = sorted((entry for entry in counts if entry[0] != entry[1]), key=lambda entry: -entry[2])
        return Table(f"{model.name}: its mistakes, the commonest first", ["Label", "Predicted", "Images"], mistakes)
    rows: list[list[Entry]] = [
        [Cell(label), *(Number(row.get(answer, 0), style="count", marked=answer == label) for answer in classes)]
        for label, row in confusion.items()
    ]
    columns = [Cell(answer, "predicted") for answer in classes]
    return Table(f"{model.name}: images by label and prediction", ["Label", *columns], rows)


def confusion_examples(run: Run, model: str, examples: Sequence[Example]) -> list[Block]:
    """Return a gallery for each pair of label and prediction, with the mistakes first."""
    by_pair: dict[tuple[str, str | None], list[Example]] = {}
    for example in sorted(examples, key=lambda example: example.label == example.prediction):
        by_pair.setdefault((example.label, example.prediction), []).append(example)
    galleries = []
    for (label, prediction), own in by_pair.items():
        outcome = "correctly" if label == prediction else f"as “{prediction}”"
        shown = pictures(run, own, lambda example: f"Confidence {example.value:.1%}")
        galleries.append(Gallery(f"Labelled “{label}”, predicted {outcome}", shown))
    return [Text(f"The example images show the predictions of {model}."), *galleries] if galleries else []


def diagnostic_numbers(model: Metrics, metrics: DiagnosticMetrics) -> dict[str, Number]:
    """Return the metrics of all rows or of a subgroup, by title. If the positive class is arbitrary, they name it."""
    titles = ["Sensitivity", "Specificity", "PPV", "NPV"]
    if model.positive_is_arbitrary:
        other = next((group.label for group in model.groups if group.label != model.positive), "the rest")
        titles = [f"{kind} of {name}" for kind in ("Recall", "Precision") for name in (model.positive, other)]
    # The first release stored only a subgroup's recall and precision.
    shares = [
        Number(getattr(metrics, "recall", metrics.sensitivity), metrics.sensitivity_interval),
        Number(metrics.specificity, metrics.specificity_interval),
        Number(getattr(metrics, "precision", metrics.ppv), metrics.ppv_interval),
        Number(metrics.npv, metrics.npv_interval),
    ]
    areas = {
        "AUROC": Number(metrics.auroc, metrics.auroc_interval, "score"),
        "AUPRC": Number(metrics.auprc, style="score"),
    }
    return areas | dict(zip(titles, shares, strict=True))


def diagnostic_tables(model: ModelMetrics) -> list[Table]:
    """Return a table by subgroup for two classes, and a table by class wherever each class has a score."""
    metrics, tables = model.metrics, []
    if metrics.subgroups:
        title = f"{model.name}, with 95% intervals: the positive class is “{metrics.positive}”"
        if metrics.positive_is_arbitrary:
            title = f"{model.name}, with 95% intervals: “{metrics.positive}” is positive only because none was named"
        tables.append(_by_subgroup(title, metrics, lambda subgroup: diagnostic_numbers(metrics, subgroup)))
    if metrics.by_class:
        rows: list[list[Entry]] = [
            [own.label, own.n, Number(own.auroc, own.auroc_interval, "score"), Number(own.auprc, style="score")]
            for own in metrics.by_class
        ]
        tables.append(Table(f"{model.name}: each class against the rest", ["Class", "Images", "AUROC", "AUPRC"], rows))
    return tables


def _by_subgroup(title: str, metrics: Metrics, numbers_of: Callable[[DiagnosticMetrics], dict[str, Number]]) -> Table:
    """Tabulate all rows, then each attribute's values, and then their combinations."""
    subgroups: list[Metrics | SubgroupMetrics] = [
        subgroup for own in metrics.by_attribute for subgroup in own.subgroups
    ]
    subgroups += metrics.subgroups
    if metrics.prevalence is not None and metrics.subgroups[0].attributes:
        subgroups.insert(0, metrics)
    rows: list[list[Entry]] = []
    for subgroup in subgroups:
        if subgroup.n:
            name = Cell(subgroup_name(getattr(subgroup, "attributes", {})), n=subgroup.n)
            positives = round((subgroup.prevalence or 0) * subgroup.n)
            rows.append([name, positives, *numbers_of(subgroup).values()])
    return Table(title, ["Images", "Positive", *numbers_of(metrics)], rows)


def _diagnostic_accuracy(models: Sequence[ModelMetrics], others: Sequence[ModelMetrics]) -> Section:
    tables = [table for model in models for table in diagnostic_tables(model)]
    lead = (
        "AUROC is the chance that a positive image outscores a negative one, whatever the threshold. AUPRC is the "
        "average precision, for which a guess scores the share of positives."
    )
    if any(model.metrics.subgroups for model in models):
        lead += (
            " Sensitivity (recall) and specificity are the shares of positive and of negative images that are "
            "predicted correctly. PPV (precision) and NPV are the shares of positive and of negative predictions that "
            "are correct. AUPRC, PPV and NPV hold only for data with the same share of positives."
        )
    rest = Section("The other methods", [table for model in others for table in diagnostic_tables(model)])
    return Section("Diagnostic accuracy", [Text(lead), *tables, *_plots(models, _roc), rest] if tables else [])


def _calibration(models: Sequence[ModelMetrics], others: Sequence[ModelMetrics]) -> Section:
    def tables(of: Sequence[ModelMetrics]) -> list[Block]:
        return [
            _by_subgroup(f"{model.name}, with 95% intervals", model.metrics, _calibration_numbers)
            for model in of
            if model.metrics.brier is not None
        ]

    lead = Text(
        "A model is calibrated if, of the images to which it gives a probability of 30%, about 30% are positive. Its "
        "reliability curve then follows the diagonal. A mean probability is shaded if it lies outside the interval of "
        "the observed share. The Brier score is the mean squared error of the probabilities, so lower is better. "
        "Recalibrate a model that is not calibrated before you read its scores as risks."
    )
    if not (shown := tables(models)):
        return Section("Calibration", [])
    plots = _plots([model for model in models if model.metrics.brier is not None], _reliability)
    return Section("Calibration", [lead, *shown, *plots, Section("The other methods", tables(others))])


def _calibration_numbers(metrics: DiagnosticMetrics) -> dict[str, Number]:
    low, high = metrics.prevalence_interval or (0, 1)
    return {
        "Mean probability": Number(metrics.mean_probability, marked=not low <= (metrics.mean_probability or 0) <= high),
        "Observed positive": Number(metrics.prevalence, metrics.prevalence_interval),
        "Brier score": Number(metrics.brier, metrics.brier_interval, "score"),
    }


def _plots(models: Sequence[ModelMetrics], plot: Callable[[str, str, NamedCurves], Chart]) -> list[Block]:
    """Draw all rows for every model in one plot, and then each attribute's values in one plot per model."""
    overall = []
    for index, model in enumerate(models):
        stroke = ROLE_STROKES[model.role] if len(models) == 2 and model.role in ROLE_STROKES else Stroke.numbered(index)
        overall += [(model.name, stroke, curves) for curves in model.metrics.curves if not curves.attributes]
    charts = [plot("all images", "", overall)] if overall else []
    by_reliance = dict.fromkeys(row.attribute for model in models for row in model.metrics.reliance)
    for name in list(by_reliance)[:MAX_PLOTTED_ATTRIBUTES]:
        for model in models:
            own = [curves for curves in model.metrics.curves if name in curves.attributes]
            if len(own) > 1:
                named = [(curves.attributes[name], Stroke.numbered(index), curves) for index, curves in enumerate(own)]
                charts.append(plot(f"by {name}", model.name, named))
    return [Charts(charts)] if charts else []


def _roc(title: str, note: str, named: NamedCurves) -> Chart:
    lines = [DIAGONAL]
    for name, stroke, curves in named:
        lines.append(Line(curves.true_positive_rates, stroke, name, curves.false_positive_rates))
    return Chart(f"ROC, {title}", lines, y="Sensitivity", x="1 − specificity", scale="square", note=note)


def _reliability(title: str, note: str, named: NamedCurves) -> Chart:
    lines = [DIAGONAL]
    for name, stroke, curves in named:
        bins = curves.reliability
        lines += [Line(part.interval, Stroke(stroke.color, light=True), steps=[part.predicted] * 2) for part in bins]
        predicted = [part.predicted for part in bins]
        lines.append(Line([part.observed for part in bins], stroke, name, predicted, markers=True))
    return Chart(f"Reliability, {title}", lines, y="Observed positive", x="Probability", scale="square", note=note)
