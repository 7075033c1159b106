"""Results as tables and sentences for the terminal."""

import shlex
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path

from rich import box
from rich.console import RenderableType
from rich.filesize import decimal
from rich.table import Table

from unskew.cli.terminal import plain
from unskew.metrics.groups import subgroup_name
from unskew.metrics.results import GroupMetrics, Interval, Metrics
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.diagnostics import (
    COLUMNS,
    attribute_combinations,
    diagnostic_cells,
    has_diagnostics,
    overall_and_by_value,
    positives,
)
from unskew.reports.reproduced import by_table, measured_on, ours, published, row_name
from unskew.reports.sections.cross_validation import cross_validation_sentences
from unskew.reports.sections.multi_label import finding_tables, folds_sentence, method_table, reliance_overview
from unskew.reports.sections.sites import SiteResults
from unskew.reports.sentences import multi_label, two_models
from unskew.reports.sentences.audit import gate_text
from unskew.reports.sentences.discovery import WORDS_CAVEAT, rule_text, words_text
from unskew.reports.sentences.heatmaps import peak_text
from unskew.reports.sentences.reliance import VERDICTS, comparison_name, counterpart, decimal_span, reliance_answer
from unskew.reports.sentences.scan import NOT_SEARCHED, auroc, finding
from unskew.reports.summary import summary
from unskew.reports.wording import (
    UNDEFINED,
    comparison_text,
    count,
    duration,
    from_units,
    percent,
    points,
    settings_text,
    span,
)
from unskew.results import (
    AttributeStrength,
    Audit,
    Discovery,
    Estimate,
    Explanation,
    Inspection,
    Recipes,
    Reproduction,
    Saved,
    Scan,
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
    TrainRecord,
)

MAX_ROWS = 40
SHOWN_TRIALS = 8
SHOWN_PAIRS = 5
View = Iterator[RenderableType]


def result_view(result: Saved | Estimate) -> View:
    return _dry_run(result) if isinstance(result, Estimate) else run_view(open_run(result).record)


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


def _multi_label(record: MultiLabelRecord) -> View:
    results = multi_label.FindingResults.of(record)
    for table in filter(None, (method_table(results), *finding_tables(results), reliance_overview(results))):
        rows = (
            [f"{cell.text}{''.join(f' [{tag}]' for tag in cell.tags)}\n{cell.detail}".strip() for cell in row]
            for row in table.rows
        )
        yield _table(table.title, [cell.text for cell in table.columns], rows)
    skipped = results.first.skipped if results.first else {}
    for reason in dict.fromkeys(skipped.values()):
        yield plain(f"{', '.join(name for name in skipped if skipped[name] == reason)} did not run: {reason}.")
    for text in filter(None, (folds_sentence(results), *dict(multi_label.opening(record)).values())):
        sentence, _, command = text.partition(" run: unskew ")
        yield from [plain(f"{sentence} run:"), plain(f"  unskew {command}", "cyan")] if command else [plain(text)]
    for name, one in record.findings.items():
        if isinstance(one, AuditRecord) and one.results.passed is not None:
            flag = f"--min-worst-group {record.settings['min_worst_group']:g}"
            yield plain(f"{name}: {gate_text(one.results, flag)}", "bold")


def _single_label(record: SingleLabelRecord) -> View:
    if isinstance(record, PretrainRecord):
        results = record.results
        figures = f"{results.loss:.3f}", percent(results.support), percent(results.effective_size)
        yield _table("At the last epoch", ["Epochs", "Loss", "Support", "Effective size"], [[results.epochs, *figures]])
    elif isinstance(record, AuditRecord):
        for model in two_models.models_of(record.results):
            yield from _audit(model)
    elif isinstance(record, DiscoverRecord):
        yield from _slices(record.results)
    elif isinstance(record, ScanRecord):
        yield from _scan(record.results)
    elif isinstance(record, ExplainRecord):
        yield _peaks(record.results)
    elif isinstance(record, ReproduceRecord):
        yield from _reproduction(record.results)
    else:
        yield from _supervised(record)
    if sites := SiteResults.of(record):
        yield from _sites(sites)
    if answer := reliance_answer(record):
        yield from (plain(text) for text in (answer.text, answer.remedy, answer.advice) if text)
        yield from [plain(f"  {answer.command}", "cyan")] if answer.command else []
    yield from (plain(sentence) for sentence in summary(record))
    if isinstance(record, AuditRecord) and record.results.second:
        yield from _two_models(record.results)
    if isinstance(record, AuditRecord) and record.results.passed is not None:
        yield plain(gate_text(record.results, f"--min-worst-group {record.settings['min_worst_group']:g}"), "bold")


def demo_view(folder: Path) -> View:
    """Tell the story of the demo's three runs, each with one table and the gist of its summary."""
    scan, maps, compared = (open_run(folder / name).record for name in (layout.DEMO_SCAN, layout.DEMO_HEATMAPS, "."))
    assert isinstance(scan, ScanRecord) and isinstance(maps, ExplainRecord) and isinstance(compared, CompareRecord)
    for title, record, table, sentences in (
        ("1. Found, with unskew scan", scan, next(_scan(scan.results)), slice(2)),
        ("2. Seen, with unskew explain", maps, _peaks(maps.results), slice(1, 2)),
        ("3. Corrected, with unskew compare", compared, _methods(ComparedMethods.of(compared)), slice(3)),
    ):
        yield from (plain(f"\n{title}\n", "bold underline"), table, plain(" ".join(summary(record)[sentences])))
        yield plain(f"The report: {Path(record.results.folder or folder, layout.REPORT)}", "bold")


def demo_ending(folder: Path) -> View:
    yield plain("\nNow try your own table. It needs one row per image, with a path and a label:")
    yield plain("  unskew scan scans.csv --unit patient", "cyan")
    yield plain("  unskew compare scans.csv --attribute hospital --unit patient --out runs/scans", "cyan")
    yield plain("  unskew explain runs/scans", "cyan")
    yield plain(f"For the table's layout, see {shlex.quote(str(folder / layout.SPLITS))}")


def inspection_view(found: Inspection) -> View:
    splits = found.splits
    columns = ["Group", *(f"{name.capitalize()} ({split.n:,})" for name, split in splits.items())]
    by_group = zip(*(split.groups for split in splits.values()), strict=True)
    yield _table(
        "Group sizes", columns, ([groups[0].name, *(f"{group.n:,}" for group in groups)] for groups in by_group)
    )
    if found.positive is not None:
        yield plain(f"The positive class is “{found.positive}”. --positive names another.\n")
    figures = ["Accuracy", "Largest class", "Class-balanced", "Cramér's V"]
    if found.attributes:
        title = f"Predicting the label from one attribute alone, on {count(found.attributes[0].n, 'training row')}"
        yield _table(
            title, ["Attribute", *figures], ([a.attribute + _for_finding(a), *_strength(a)] for a in found.attributes)
        )
    if found.suggestions:
        title = f"Other columns that predict the label, on {count(found.suggestions[0].n, 'training row')}"
        yield _table(title, ["Flag", *figures], ([s.flag + _for_finding(s), *_strength(s)] for s in found.suggestions))
    if len(found.unreadable) > 20:  # the warning lists only the first 20
        yield plain("\n  ".join(["All the images that cannot be read:", *found.unreadable]))
    yield plain(f"{count(len(found.warnings), 'warning')}." if found.warnings else "No warnings.", "bold")
    yield plain("To rank every column and image property as a possible shortcut, run unskew scan on the same data.")


def recipes_view(found: Recipes) -> View:
    for recipe in found.recipes:
        yield plain(recipe.name, "bold") + plain(f"\n  {recipe.title}\n  {recipe.covers}")
    yield plain(f"\nTo write your own, copy a file from {found.recipes[0].file.parent}")


def _dry_run(estimate: Estimate) -> View:
    for (run, method), grouped in groupby(estimate.trials, lambda trial: (trial.run, trial.method)):
        trials = list(grouped)
        yield plain(f"{run or method}: {count(len(trials), 'trial')} of {count(trials[0].epochs, 'epoch')}", "bold")
        yield from (plain(f"  {settings_text(trial.settings)}") for trial in trials[:SHOWN_TRIALS])
        if len(trials) > SHOWN_TRIALS:
            yield plain(f"  and {len(trials) - SHOWN_TRIALS:,} more; --json has them all")
    stages = [[stage.name, duration(stage.seconds)] for stage in estimate.stages]
    yield _table("\nEstimated from a few timed steps, for one process on this machine", ["Stage", "Time"], stages)
    yield plain(
        f"{count(len(estimate.trials), 'trial')} in about {duration(estimate.seconds)}. The cache would grow by "
        f"{decimal(estimate.cache_bytes)}, and the run would take up to {decimal(estimate.run_bytes)}. "
        "Nothing was trained.",
        "bold",
    )


def _reproduction(results: Reproduction) -> View:
    for title, rows in by_table(results.rows).items():
        cells = [[row_name(row, rows), " ".join(filter(None, ours(row))), published(row)] for row in rows]
        yield _table(title, ["Method", "Ours", "Published"], cells, measured_on(rows))
    if results.departures:
        yield plain("\n- ".join(["Departures from the recipe's paper scale:", *results.departures]) + "\n")


def _supervised(record: TrainRecord | CompareRecord) -> View:
    compared = ComparedMethods.of(record)
    best = compared.recommended
    shown = {method.method: method.test for method in (compared.baseline, best)}
    yield from _reliance(shown)
    if len(compared.methods) > 1:
        yield _methods(compared)
    yield from _by_attribute_and_group("Test accuracy", shown)
    if len(compared.methods) == 1:
        yield from _averages(best.test)
    for name, metrics in shown.items():
        yield from _diagnostics(metrics, name, with_cross=len(shown) == 1)
    if len(compared.methods) > 1:
        yield from (
            plain(f"{name}: {_with_interval(*figure)}.\n") for name, figure in _largest_class(best.test).items()
        )
    if chosen := settings_text(best.settings):
        epoch = f", epoch {best.settings.epoch}" if best.settings.epoch else ""
        yield plain(f"Settings of {best.method}: {chosen}{epoch}.\n")
    yield from (plain(f"{text}\n") for text in cross_validation_sentences(compared))
    yield from (plain(f"{name} did not run: {reason}.") for name, reason in compared.skipped.items())


def _methods(compared: ComparedMethods) -> Table:
    record, best = compared.record, compared.recommended
    symbols = {"recommended": " *", "saved": " = (saved)", "tied": " ="}
    rows = [
        [
            name + "".join(symbols.get(role, "") for role in compared.roles(name)),
            method.trials,
            percent(method.validation_score),
            _with_interval(method.test.worst_group_accuracy, method.test.worst_group_interval),
            _with_interval(method.test.accuracy, method.test.accuracy_interval),
        ]
        for name, method in compared.methods.items()
    ]
    columns = ["Method", "Trials", "Validation", "Worst test group", "Test accuracy"]
    title = f"Chosen by {record.select} on {best.validation.n:,} validation images; {best.test.n:,} test images"
    if folds := record.settings.get("folds"):
        title = f"Chosen by {record.select} in {folds}-fold cross-validation; {best.test.n:,} test images"
    title += from_units(best.test.units)
    key = "* recommended   = not clearly worse" if compared.has_winner else "No clear winner   = tied"
    return _table(title, columns, rows, f"{key} on validation data")


def _sites(sites: SiteResults) -> View:
    columns = ["Metric", *(f"{cell.text}\n{cell.detail}".replace(", ", "\n", 1) for cell in sites.headers)]
    for name in sites.models if sites.has_validation else ():
        rows = (
            [metric, *(f"{cell.text} ({cell.detail})" if cell.detail else cell.text for cell in cells)]
            for metric, *cells in sites.rows(name)
        )
        yield _table(f"Internal and external results{f' of {name}' if name else ''}", columns, rows)
    yield plain(f"{sites.explanation}\n")


def _two_models(audit: Audit) -> View:
    yield plain(f"\n{two_models.which_is_which(audit)}\n")
    for title, differences in two_models.by_table(audit).items():
        rows = [
            [two_models.row_name(one), first, second, f"{difference}\n({interval})", two_models.VERDICTS[one.verdict]]
            for one in differences
            for first, second, difference, interval in [two_models.figures(one)]
        ]
        yield _table(f"{title}, with paired 95% intervals", ["", *two_models.COLUMNS[1:]], rows)
    yield plain(f"Verdicts are corrected for the number of comparisons. {two_models.finding(audit)}", "bold")


def _audit(results: Audit) -> View:
    if results.model:
        yield plain(f"The model “{results.model}”\n", "bold")
    yield from _reliance({"Shift": results})
    yield from _by_attribute_and_group("Test rows" if results.split else "All rows", {"Accuracy": results})
    yield from _averages(results)
    yield from _diagnostics(results, "The model", with_cross=True)
    if results.verdicts:
        rows = [
            [
                v.attribute,
                v.verdict,
                f"{points(v.gap)} ({span(v.interval)})" if v.gap is not None and v.interval else UNDEFINED,
            ]
            for v in results.verdicts
        ]
        yield _table("Does accuracy depend on the attribute, within a class?", ["Attribute", "Verdict", "Gap"], rows)
        yield plain("".join(f"{v.attribute}: {comparison_text(v)}\n" for v in results.verdicts))


def _scan(found: Scan) -> View:
    if rows := [[c.name, auroc(c.association), auroc(c.detectability), finding(c)] for c in found.candidates]:
        title = "Possible shortcuts, highest risk first (AUROC; chance is 0.50)"
        yield _table(title, ["Candidate", "Association", "Detectability", "Finding"], rows)
    yield from (plain(f"Skipped {name}, which {reason}.") for name, reason in islice(found.skipped.items(), MAX_ROWS))
    if pairs := found.duplicates:
        shown = [f"{one.path} ({one.splits[0]}) and {one.other} ({one.splits[1]})" for one in pairs[:SHOWN_PAIRS]]
        rest = [f"and {len(pairs) - len(shown):,} more; --json has them all"] * (len(pairs) > len(shown))
        yield plain("\n  ".join(["Near-duplicates across splits:", *shown, *rest]) + "\n")
    else:
        yield plain(f"{'No near-duplicates were found across splits.' if found.has_images else NOT_SEARCHED}\n")


def _peaks(found: Explanation) -> Table:
    rows = (
        [f"{name}, class {label}", f"{mean.n:,}", peak_text(mean)]
        for name, maps in found.models.items()
        for label, mean in maps.classes.items()
    )
    return _table("Where each model finds its evidence", ["Model and class", "Images", "Mean heatmap"], rows)


def _slices(found: Discovery) -> View:
    rows = [
        [
            f"{one.id}: {one.label}",
            f"{one.n:,} of {one.class_n:,}",
            _with_interval(one.accuracy, one.interval),
            percent(one.class_accuracy),
            "yes" if one.confirmed else "no",
        ]
        for one in found.slices
    ]
    if rows:
        title = f"Slices, evaluated on {found.confirming_rows:,} {found.searched} images that did not propose them"
        yield _table(title, ["Slice", "Rows of class", "Accuracy", "Whole class", "Confirmed"], rows)
    for one in found.slices:
        facts = [rule_text(one.rule)] if one.rule else []
        if facts := facts + ([words_text(one)] if found.described else []):
            yield plain(f"{one.id}: {'; '.join(facts)}")
    if any(one.words for one in found.slices):
        yield plain(WORDS_CAVEAT)
    if any(one.rule or found.described for one in found.slices):
        yield plain("")


def _averages(metrics: Metrics) -> View:
    figures = {
        "Worst group": (metrics.worst_group_accuracy, metrics.worst_group_interval),
        "Group mean": (metrics.group_mean_accuracy, metrics.group_mean_interval),
        "Train-weighted": (metrics.train_weighted_accuracy, metrics.train_weighted_interval),
        f"All {metrics.n:,} rows{from_units(metrics.units)}": (metrics.accuracy, metrics.accuracy_interval),
        **_largest_class(metrics),
    }
    rows = [[name, _with_interval(*figure)] for name, figure in figures.items() if figure[0] is not None]
    yield _table("Summary", ["Metric", "Accuracy"], rows)


def _largest_class(metrics: Metrics) -> dict[str, tuple[float | None, Interval | None]]:
    figure = metrics.largest_class_accuracy, metrics.largest_class_interval
    return {f"Always answering “{metrics.largest_class}”": figure} if metrics.largest_class else {}


def _reliance(by_column: dict[str, Metrics]) -> View:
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
        yield _table(title, ["Comparison", *by_column], rows)


def _diagnostics(metrics: Metrics, name: str, *, with_cross: bool) -> View:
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
            f"{_with_interval(metrics.prevalence, metrics.prevalence_interval)}; Brier score {metrics.brier:.3f}. "
        )
    title = f"{name}, with “{metrics.positive}” as the positive class, and 95% intervals"
    yield _table(title, ["Positives", *COLUMNS], rows, calibration)


def _by_attribute_and_group(subject: str, by_column: dict[str, Metrics]) -> View:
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
            *(_with_interval(g.accuracy, g.interval) for g in groups),
        ]
        for groups in by_group
    )
    return _table(title, ["Group", "Rows (units)" if by_group[0][0].units else "Rows", *by_column], rows)


def _for_finding(found: AttributeStrength) -> str:
    return f", for {found.finding}" if found.finding else ""


def _strength(found: AttributeStrength) -> list[str]:
    return [
        percent(found.accuracy),
        percent(found.baseline),
        percent(found.balanced_accuracy),
        f"{found.cramers_v:.2f}",
    ]


def _with_interval(fraction: float | None, interval: Interval | None) -> str:
    return UNDEFINED if interval is None else f"{percent(fraction)} ({span(interval)})"


def _table(title: str, columns: list[str], rows: Iterable[list], caption: str = "") -> Table:
    rows = list(rows)
    if len(rows) > MAX_ROWS:
        caption += f"{len(rows) - MAX_ROWS:,} more rows; --json has them all."
    table = Table(
        title=plain(title, "bold"),
        caption=plain(caption + "\n") if caption else None,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        pad_edge=False,
        min_width=min(78, max(len(title), len(caption)) + 2),
    )
    for index, name in enumerate(columns):
        table.add_column(plain(name), justify="right" if index else "left", overflow="fold", no_wrap=index > 0)
    for row in rows[:MAX_ROWS]:
        table.add_row(*map(plain, row))
    return table
