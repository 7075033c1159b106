"""The tables of a multi-label run that put all findings, or all methods, side by side."""

from unskew.metrics.results import Metrics
from unskew.reports.blocks import Block, Cell, Section, Table, Text, accuracy_cell
from unskew.reports.sentences.multi_label import FindingResults
from unskew.reports.sentences.reliance import VERDICTS, comparison_name, decimal_span
from unskew.reports.wording import RULE_NAMES, UNDEFINED, capital, count, percent


def finding_tables(results: FindingResults) -> list[Table]:
    """Return a table for each model, with a row per finding."""
    tables = []
    for model, findings in results.models.items():
        has_reliance = any(one.reliance for one in findings.values())
        columns = ["Finding", "AUROC", "Sensitivity", "Specificity", "Worst group"] + ["Strongest shift"] * has_reliance
        rows = [_row(name, metrics)[: len(columns)] for name, metrics in findings.items()]
        title = f"{model if results.first else capital(model)}, with 95% intervals"
        tables.append(Table(title, [Cell(name) for name in columns], rows))
    return tables


def method_table(results: FindingResults) -> Table | None:
    if results.first is None or len(results.first.methods) == 1:
        return None
    rows = [
        [
            Cell(name, tags=results.first.roles(name)),
            Cell(percent(score)),
            Cell(UNDEFINED if test.macro_auroc is None else f"{test.macro_auroc:.2f}"),
            Cell(percent(test.worst_group_accuracy), f"{test.worst_group.name}, n = {test.worst_group.n:,}"),
        ]
        for name, (score, test) in results.method_scores().items()
    ]
    title = f"Chosen by the mean over the findings of validation {RULE_NAMES[results.first.record.select]}"
    return Table(title, [Cell(name) for name in ("Method", "Validation", "Mean test AUROC", "Worst test group")], rows)


def overview(results: FindingResults) -> list[Section]:
    lead = Text(
        "Each finding is evaluated on the rows where its label is known. A shift is the chance that, of two images of "
        "the same class, the one with the attribute’s value gets the higher score. It is 0.5 without reliance, and its "
        "interval is widened for the number of comparisons in all findings together."
    )
    methods: list[Block] = [table] if (table := method_table(results)) else []
    methods += [Text(text)] if (text := folds_sentence(results)) else []
    return [Section("All findings", [lead, *finding_tables(results)]), Section("The comparison", methods)]


def folds_sentence(results: FindingResults) -> str:
    if not (folds := results.record.settings.get("folds")) or results.first is None:
        return ""
    kind = "validation" if results.record.data.has_own_test else "test"
    saved = (
        "refitted on all folds"
        if results.first.record.frozen
        else "selected on the first fold, and trained on the rest"
    )
    text = f"The {kind} results come from {folds}-fold nested cross-validation. The saved model was {saved}."
    if (chosen := results.first.cross_validation) and len(results.models) > 1:
        text += f" Its {kind} results pool each fold’s own choice: {', '.join(chosen.recommended_by_fold)}."
    return text


def _row(name: str, metrics: Metrics) -> list[Cell]:
    positives = sum(group.n for group in metrics.groups if group.label == name)
    auroc, shift = Cell(UNDEFINED), Cell(UNDEFINED)
    if metrics.auroc is not None and metrics.auroc_interval:
        auroc = Cell(f"{metrics.auroc:.2f}", decimal_span(metrics.auroc_interval))
    if metrics.reliance:
        top = metrics.reliance[0]
        detail = (
            f"{comparison_name(top)} in “{top.label}”, {decimal_span(top.interval) if top.tested else 'not tested'}"
        )
        shift = Cell(f"{top.shift:.2f}, {VERDICTS[top.verdict]}", detail, marked=top.verdict == "relies")
    return [
        Cell(name, f"{positives:,} of {count(metrics.n, 'row')}"),
        auroc,
        accuracy_cell(metrics.sensitivity, metrics.sensitivity_interval),
        accuracy_cell(metrics.specificity, metrics.specificity_interval),
        accuracy_cell(metrics.worst_group_accuracy, metrics.worst_group_interval),
        shift,
    ]
