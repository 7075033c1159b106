"""The results of `audit`, `discover` and `explain`."""

from rich.table import Table

from unskew.cli.terminal import plain
from unskew.cli.views.metrics import averages_view, diagnostics_view, groups_view, reliance_view
from unskew.cli.views.tables import View, text_table, with_interval
from unskew.reports.sentences import two_models
from unskew.reports.sentences.discovery import WORDS_CAVEAT, rule_text, words_text
from unskew.reports.sentences.heatmaps import peak_text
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
    Explanation,
)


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
