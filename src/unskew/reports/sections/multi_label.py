"""The tables of a multi-label run that put all findings, or all methods, side by side."""

from itertools import starmap

from unskew.metrics.results import Metrics, Reliance
from unskew.reports.blocks import Block, Cell, Section, Table, Text, accuracy_cell
from unskew.reports.evidence import worst_large_group
from unskew.reports.sentences.multi_label import FindingResults, worst_finding
from unskew.reports.sentences.reliance import VERDICTS, comparison_name, counterpart, decimal_span
from unskew.reports.wording import RULE_NAMES, UNDEFINED, capital, count, percent


def finding_tables(results: FindingResults) -> list[Table]:
    """Return a table for each model, with a row per finding."""
    columns = [Cell(name) for name in ("Finding", "AUROC", "Sensitivity", "Specificity", "Worst group")]
    return [
        Table(
            f"{model if results.first else capital(model)}, with 95% intervals",
            columns,
            list(starmap(_row, own.items())),
        )
        for model, own in results.models.items()
    ]


def reliance_overview(results: FindingResults) -> Table | None:
    """Return the baseline's strongest shift for each finding, and the same comparison for the saved model."""
    rows = []
    for name, metrics in next(iter(results.models.values())).items():
        for top in metrics.reliance[:1]:
            shifts = (counterpart(top, findings[name]) for findings in results.models.values())
            rows.append([Cell(name, f"{comparison_name(top)}, in “{top.label}”"), *map(_shift, shifts)])
    columns = [Cell("Finding"), *map(Cell, results.models)]
    return Table("Each finding’s strongest shift (0.5 is no reliance)", columns, rows) if rows else None


def method_table(results: FindingResults) -> Table | None:
    if results.first is None or len(results.first.methods) == 1:
        return None
    rows = [
        [
            Cell(name, tags=results.first.roles(name)),
            Cell(percent(score)),
            Cell(UNDEFINED if test.macro_auroc is None else f"{test.macro_auroc:.2f}"),
            accuracy_cell(*worst[1:]) if (worst := worst_finding(test.labels)) else Cell(UNDEFINED),
        ]
        for name, (score, test) in results.method_scores().items()
    ]
    title = f"Compared by the mean over the findings of validation {RULE_NAMES[results.first.record.select]}"
    return Table(title, [Cell(name) for name in ("Method", "Validation", "Mean test AUROC", "Worst test group")], rows)


def overview(results: FindingResults) -> list[Section]:
    lead = Text(
        "Each finding is evaluated on the rows where its label is known, and groups below --min-group are left out "
        "here. A shift is the chance that, of two images of the same class, the first gets the higher score. Its "
        "interval is widened for the number of comparisons in all findings together."
    )
    methods: list[Block] = [table] if (table := method_table(results)) else []
    methods += [Text(text)] if (text := folds_sentence(results)) else []
    return [
        Section("All findings", [lead, *filter(None, [reliance_overview(results)]), *finding_tables(results)]),
        Section("The comparison", methods),
    ]


def folds_sentence(results: FindingResults) -> str:
    if not (folds := results.record.settings.get("folds")) or results.first is None:
        return ""
    kind = "validation" if results.record.data.has_own_test else "test"
    saved = (
        "refitted on all folds"
        if results.first.record.frozen
        else "selected on a part of the rows, and trained on the rest"
    )
    text = f"The {kind} results come from {folds}-fold nested cross-validation. The saved model was {saved}."
    if (chosen := results.first.cross_validation) and len(results.models) > 1:
        text += f" Its {kind} results pool each fold’s own choice: {', '.join(chosen.recommended_by_fold)}."
    return text


def _row(name: str, metrics: Metrics) -> list[Cell]:
    positives, interval = sum(group.n for group in metrics.groups if group.label == name), metrics.auroc_interval
    return [
        Cell(name, f"{positives:,} of {count(metrics.n, 'row')}"),
        Cell(f"{metrics.auroc:.2f}", decimal_span(interval)) if interval else Cell(UNDEFINED),
        accuracy_cell(metrics.sensitivity, metrics.sensitivity_interval),
        accuracy_cell(metrics.specificity, metrics.specificity_interval),
        accuracy_cell(*worst) if (worst := worst_large_group(metrics)) else Cell(UNDEFINED),
    ]


def _shift(row: Reliance | None) -> Cell:
    if row is None:
        return Cell(UNDEFINED)
    interval = decimal_span(row.interval) if row.tested else "not tested"
    return Cell(f"{row.shift:.2f}", interval, tags=(VERDICTS[row.verdict],), marked=row.verdict == "relies")
