"""Test rows that differ from the validation rows: a drop in accuracy, and results at an external site."""

from collections.abc import Mapping

from unskew.metrics.evidence import clearly_drops
from unskew.metrics.groups import group_name
from unskew.metrics.results import Metrics
from unskew.reports.answers import paragraph
from unskew.reports.blocks import Block, Cell, Entry, Number, Part, Section, Table, Text
from unskew.reports.clinical import diagnostic_numbers
from unskew.reports.groups import accuracy
from unskew.reports.wording import count, estimate, joined
from unskew.results import ExternalSite

MAX_DROPS = 3
DROP_HEADLINE = "Accuracy is clearly lower on the test images than on the validation images."

Splits = Mapping[str, tuple[Metrics | None, Metrics]]  # each model's validation metrics, if any, and test metrics


def drop(models: Splits) -> Part:
    """Describe the largest clear drops from validation to test. The part is empty if there is none."""
    drops = [
        (name, before, after) for name, (before, after) in models.items() if before and clearly_drops(before, after)
    ]
    drops.sort(key=lambda drop: drop[2].accuracy - drop[1].accuracy)
    sentences = [
        f"The accuracy of {name} falls from {estimate(before.accuracy, before.accuracy_interval)} on "
        f"{count(before.n, 'validation image')} to {estimate(after.accuracy, after.accuracy_interval)} on "
        f"{count(after.n, 'test image')}."
        for name, before, after in drops[:MAX_DROPS]
    ]
    causes = (
        "Do not quote the validation figure. The test images may come from another source or break a shortcut, or "
        "the validation images may be too much like those in training."
    )
    return Part("Worse in testing", paragraph(*sentences, causes) if drops else [])


def doubt(site: ExternalSite | None) -> str:
    if site is None:
        return "How it does at another site or on other equipment than these images come from."
    return f"How it does at other external sites than {_named(site, site.test)}, where all test images come from."


def section(site: ExternalSite | None, models: Splits, caveat: str, *, pooled: bool = False) -> Section:
    """Set the validation rows beside the external ones. `pooled` says that the training rows took turns to validate."""
    title = "Internal and external results"
    if site is None:
        return Section(title, [])
    lacking = "training" if site.train else "validation"
    lead = f"All test results are external: they come from {_named(site, site.test)}, which the {lacking} rows lack."
    is_internal = pooled or set(site.validation) <= set(site.train or site.validation)
    rows_used = f"validation rows, {_named(site, site.validation)}"
    if pooled:
        rows_used = f"cross-validation, {_named(site, sorted({*site.train, *site.validation}))}"
    columns = [
        Cell("Internal" if is_internal else "Other site", rows_used),
        Cell("External", f"test rows, {_named(site, site.test)}"),
    ]
    tables: list[Block] = []
    for name, (validation, test) in models.items():
        if validation is None:
            return Section(title, paragraph(lead, "To see internal results too, add validation rows with predictions."))
        inside, outside = _figures(validation, site), _figures(test, site)
        rows = [
            [metric, inside.get(metric, Number(None)), outside.get(metric, Number(None))] for metric in inside | outside
        ]
        tables.append(Table(f"Results of {name}, with 95% intervals", ["Metric", *columns], rows))
    return Section(title, [Text(f"{lead} {caveat}"), *tables])


def _figures(metrics: Metrics, site: ExternalSite) -> dict[str, Entry]:
    figures: dict[str, Entry] = {"Images": metrics.n}
    if metrics.units:
        figures["Units"] = metrics.units
    figures["Accuracy"] = Number(metrics.accuracy, metrics.accuracy_interval)
    if metrics.prevalence is not None:
        figures["Prevalence"] = Number(metrics.prevalence, metrics.prevalence_interval)
        figures |= diagnostic_numbers(metrics, metrics)
    groups = [group for group in metrics.groups if group.n]
    figures["Worst-group accuracy"] = accuracy(min(groups, key=lambda group: group.accuracy or 0))
    several_sites = len({group.attributes.get(site.column) for group in groups}) > 1
    for group in groups:  # a side's only site is left out of the names, so that the two sides share rows
        values = {name: value for name, value in group.attributes.items() if several_sites or name != site.column}
        if values or metrics.positive is None:
            figures[f"Accuracy on {group_name(group.label, values)}"] = accuracy(group)
    return figures


def _named(site: ExternalSite, values: list[str]) -> str:
    return f"{site.column} {joined(values)}"
