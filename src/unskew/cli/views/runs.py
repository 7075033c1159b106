"""A whole run, of any command."""

import shlex
from pathlib import Path

from rich.table import Table

from unskew.cli.terminal import plain
from unskew.cli.views.data import scan_view
from unskew.cli.views.metrics import (
    averages_view,
    diagnostics_view,
    groups_view,
    reliance_view,
    sites_view,
)
from unskew.cli.views.tables import View, text_table, with_interval
from unskew.cli.views.training import dry_run_view, methods_table, reproduction_view, supervised_view
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.sections.multi_label import finding_tables, folds_sentence, method_table, reliance_overview
from unskew.reports.sections.sites import SiteResults
from unskew.reports.sentences import multi_label, two_models
from unskew.reports.sentences.audit import gate_text
from unskew.reports.sentences.discovery import WORDS_CAVEAT, compare_command, rule_text, words_text
from unskew.reports.sentences.drop import drop_on_test
from unskew.reports.sentences.heatmaps import peak_text
from unskew.reports.sentences.reliance import reliance_answer
from unskew.reports.summary import summary
from unskew.reports.wording import (
    UNDEFINED,
    comparison_text,
    percent,
    points,
    span,
)
from unskew.results import (
    Audit,
    Discovery,
    Estimate,
    Explanation,
    Saved,
)
from unskew.runs import layout
from unskew.runs.reading import open_run
from unskew.runs.record import (
    AnyRecord,
    AuditRecord,
    CompareRecord,
    DiscoverRecord,
    ExplainRecord,
    MultiLabelRecord,
    PretrainRecord,
    ReproduceRecord,
    ScanRecord,
    SingleLabelRecord,
)


def result_view(result: Saved | Estimate) -> View:
    return dry_run_view(result) if isinstance(result, Estimate) else run_view(open_run(result).record)


def run_view(record: AnyRecord) -> View:
    if isinstance(record, MultiLabelRecord):
        yield from _multi_label(record)
    else:
        yield from _single_label(record)
    if record.results.folder:
        yield plain(f"\nThe report: {record.results.folder / layout.REPORT}", "bold")
    if isinstance(record, ScanRecord):
        yield plain("Run next:")
        yield plain(f"  {record.results.command}", "cyan")
    if isinstance(record, DiscoverRecord) and any(one.confirmed for one in record.results.slices):
        yield plain("Run next:")
        yield plain(f"  {compare_command(record)}", "cyan")


def _multi_label(record: MultiLabelRecord) -> View:
    results = multi_label.FindingResults.of(record)
    for table in filter(None, (method_table(results), *finding_tables(results), reliance_overview(results))):
        rows = (
            [f"{cell.text}{''.join(f' [{tag}]' for tag in cell.tags)}\n{cell.detail}".strip() for cell in row]
            for row in table.rows
        )
        yield text_table(table.title, [cell.text for cell in table.columns], rows)
    skipped = results.first.skipped if results.first else {}
    for reason in dict.fromkeys(skipped.values()):
        yield plain(f"{', '.join(name for name in skipped if skipped[name] == reason)} did not run: {reason}.")
    if drop := drop_on_test(record):
        yield plain(drop, "bold")
    for text in filter(None, (folds_sentence(results), *dict(multi_label.opening(record)).values())):
        sentence, _, command = text.partition(" run: unskew ")
        yield from [plain(f"{sentence} run:"), plain(f"  unskew {command}", "cyan")] if command else [plain(text)]
    for name, one in record.findings.items():
        if isinstance(one, AuditRecord) and one.results.passed is not None:
            yield plain(f"{name}: {gate_text(one.results, record.settings)}", "bold")


def _single_label(record: SingleLabelRecord) -> View:
    if isinstance(record, PretrainRecord):
        results = record.results
        figures = f"{results.loss:.3f}", percent(results.support), percent(results.effective_size)
        yield text_table(
            "At the last epoch", ["Epochs", "Loss", "Support", "Effective size"], [[results.epochs, *figures]]
        )
    elif isinstance(record, AuditRecord):
        for model in two_models.models_of(record.results):
            yield from audit_view(model)
    elif isinstance(record, DiscoverRecord):
        yield from slices_view(record.results)
    elif isinstance(record, ScanRecord):
        yield from scan_view(record.results)
    elif isinstance(record, ExplainRecord):
        yield peaks_table(record.results)
    elif isinstance(record, ReproduceRecord):
        yield from reproduction_view(record.results)
    else:
        yield from supervised_view(record)
    if sites := SiteResults.of(record):
        yield from sites_view(sites)
    if drop := drop_on_test(record):
        yield plain(drop, "bold")
    if answer := reliance_answer(record):
        yield from (plain(text) for text in (answer.text, answer.remedy, answer.advice) if text)
        yield from [plain(f"  {answer.command}", "cyan")] if answer.command else []
    yield from (plain(sentence) for sentence in summary(record))
    if isinstance(record, AuditRecord) and record.results.second:
        yield from two_models_view(record.results)
    if isinstance(record, AuditRecord) and record.results.passed is not None:
        yield plain(gate_text(record.results, record.settings), "bold")


def demo_view(folder: Path) -> View:
    """Tell the story of the demo's three runs, each with one table and the gist of its summary."""
    scan, maps, compared = (open_run(folder / name).record for name in (layout.DEMO_SCAN, layout.DEMO_HEATMAPS, "."))
    assert isinstance(scan, ScanRecord) and isinstance(maps, ExplainRecord) and isinstance(compared, CompareRecord)
    for title, record, table, sentences in (
        ("1. Found, with unskew scan", scan, next(scan_view(scan.results)), slice(2)),
        ("2. Seen, with unskew explain", maps, peaks_table(maps.results), slice(1, 2)),
        ("3. Corrected, with unskew compare", compared, methods_table(ComparedMethods.of(compared)), slice(3)),
    ):
        yield from (plain(f"\n{title}\n", "bold underline"), table, plain(" ".join(summary(record)[sentences])))
        yield plain(f"The report: {Path(record.results.folder or folder, layout.REPORT)}", "bold")


def demo_ending(folder: Path) -> View:
    yield plain("\nNow try your own table. It needs one row per image, with a path and a label:")
    yield plain("  unskew scan scans.csv --unit patient", "cyan")
    yield plain("  unskew compare scans.csv --attribute hospital --unit patient --out runs/scans", "cyan")
    yield plain("  unskew explain runs/scans", "cyan")
    yield plain(f"For the table's layout, see {shlex.quote(str(folder / layout.SPLITS))}")


def audit_view(results: Audit) -> View:
    if results.model:
        yield plain(f"The model “{results.model}”\n", "bold")
    yield from reliance_view({"Shift": results})
    yield from groups_view("Test rows" if results.split else "All rows", {"Accuracy": results})
    yield from averages_view(results)
    yield from diagnostics_view(results, "The model", with_cross=True)
    if results.verdicts:
        rows = [
            [
                v.attribute,
                v.verdict,
                f"{points(v.gap)} ({span(v.interval)})" if v.gap is not None and v.interval else UNDEFINED,
            ]
            for v in results.verdicts
        ]
        yield text_table(
            "Does accuracy depend on the attribute, within a class?", ["Attribute", "Verdict", "Gap"], rows
        )
        yield plain("".join(f"{v.attribute}: {comparison_text(v)}\n" for v in results.verdicts))


def two_models_view(audit: Audit) -> View:
    yield plain(f"\n{two_models.which_is_which(audit)}\n")
    for title, differences in two_models.by_table(audit).items():
        rows = [
            [two_models.row_name(one), first, second, f"{difference}\n({interval})", two_models.VERDICTS[one.verdict]]
            for one in differences
            for first, second, difference, interval in [two_models.figures(one)]
        ]
        yield text_table(f"{title}, with paired 95% intervals", ["", *two_models.COLUMNS[1:]], rows)
    yield plain(f"Verdicts are corrected for the number of comparisons. {two_models.finding(audit)}", "bold")


def slices_view(found: Discovery) -> View:
    rows = [
        [
            f"{one.id}: {one.label}",
            f"{one.n:,} of {one.class_n:,}",
            with_interval(one.accuracy, one.interval),
            percent(one.class_accuracy),
            "yes" if one.confirmed else "no",
        ]
        for one in found.slices
    ]
    if rows:
        title = f"Slices, evaluated on {found.confirming_rows:,} {found.searched} images that did not propose them"
        yield text_table(title, ["Slice", "Rows of class", "Accuracy", "Whole class", "Confirmed"], rows)
    for one in found.slices:
        facts = [rule_text(one.rule)] if one.rule else []
        if facts := facts + ([words_text(one)] if found.described else []):
            yield plain(f"{one.id}: {'; '.join(facts)}")
    if any(one.words for one in found.slices):
        yield plain(WORDS_CAVEAT)
    if any(one.rule or found.described for one in found.slices):
        yield plain("")


def peaks_table(found: Explanation) -> Table:
    rows = (
        [f"{name}, class {label}", f"{mean.n:,}", peak_text(mean)]
        for name, maps in found.models.items()
        for label, mean in maps.classes.items()
    )
    return text_table("Where each model finds its evidence", ["Model and class", "Images", "Mean heatmap"], rows)
