"""Internal and external results side by side, for the page and the terminal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from unskew.metrics.groups import group_name
from unskew.metrics.results import Metrics
from unskew.reports.blocks import Block, Cell, Section, Table, Text, accuracy_cell, long_table
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.diagnostics import metric_titles
from unskew.reports.sentences.two_models import models_of
from unskew.reports.wording import UNDEFINED, joined
from unskew.results import ExternalSite
from unskew.runs.record import AnyRecord, AuditRecord, CompareRecord, TrainRecord

Row = tuple[str, Cell, Cell]


@dataclass(frozen=True)
class SiteResults:
    """Each main model's validation metrics, if there are any, and its metrics at the external site."""

    site: ExternalSite
    models: dict[str, tuple[Metrics | None, Metrics]]
    audited: bool
    folds: int | None = None
    is_pooled: bool = False  # whether training and validation rows took turns to validate

    @classmethod
    def of(cls, record: AnyRecord) -> Self | None:
        if not isinstance(record, AuditRecord | TrainRecord | CompareRecord) or record.results.external is None:
            return None
        site = record.results.external
        if isinstance(record, AuditRecord):
            return cls(site, {one.model or "": (one.validation, one) for one in models_of(record.results)}, True)
        compared = ComparedMethods.of(record)
        models = {name: (compared.methods[name].validation, compared.methods[name].test) for name in compared.main}
        folds = record.settings.get("folds")
        return cls(site, dict(models), False, folds, bool(folds) or record.cross_validated)

    @property
    def has_validation(self) -> bool:
        return all(validation for validation, _ in self.models.values())

    @property
    def is_internal(self) -> bool:
        """Return whether the rows that are set beside the test rows come from the sites that training used."""
        site = self.site
        return self.is_pooled or set(site.validation) <= set(site.train or site.validation)

    @property
    def headers(self) -> tuple[Cell, Cell]:
        site = self.site
        values = sorted({*site.train, *site.validation}) if self.is_pooled else site.validation
        rows = "cross-validation" if self.is_pooled else "validation rows"
        inside = Cell("Internal" if self.is_internal else "Other site", f"{rows}, {self._named(values)}")
        return inside, Cell("External", f"test rows, {self._named(site.test)}")

    @property
    def explanation(self) -> str:
        site = self.site
        lacking = "training" if site.train else "validation"
        text = f"The test rows are external: they come from {self._named(site.test)}, which the {lacking} rows lack."
        if not self.has_validation:
            return f"{text} To see internal results beside them, add validation rows with predictions to the table."
        if self.folds:
            return (
                f"{text} The internal figures come from {self.folds}-fold nested cross-validation on the other rows, "
                "so no row helped to choose the model that scored it."
            )
        if not self.is_internal:
            text += f" There are no internal figures, since the validation rows are of {self._named(site.validation)}."
        if self.audited:
            return f"{text} If the validation rows were used to tune the model, their figures are optimistic."
        return (
            f"{text} The validation rows chose the model, so their figures are optimistic and may overstate a drop at "
            "the external site. For unbiased figures, add --folds 5."
        )

    def rows(self, model: str) -> list[Row]:
        """Return one model's figures on both sides, with the groups last."""
        inside, outside = (dict(self._figures(metrics)) if metrics else {} for metrics in self.models[model])
        blank = Cell(UNDEFINED)
        return [(name, inside.get(name, blank), outside.get(name, blank)) for name in inside | outside]

    def _figures(self, metrics: Metrics) -> Iterator[tuple[str, Cell]]:
        yield "Rows", Cell(f"{metrics.n:,}")
        if metrics.units:
            yield "Units", Cell(f"{metrics.units:,}")
        yield "Accuracy", accuracy_cell(metrics.accuracy, metrics.accuracy_interval)
        for name, title in {"prevalence": "Prevalence", **metric_titles(metrics)}.items():
            if interval := getattr(metrics, f"{name}_interval", None):
                value = getattr(metrics, name)
                area = Cell(f"{value:.3f}", f"{interval[0]:.3f}–{interval[1]:.3f}")
                yield title, area if name == "auroc" else accuracy_cell(value, interval)
        yield "Worst-group accuracy", accuracy_cell(metrics.worst_group_accuracy, metrics.worst_group_interval)
        groups, column = [group for group in metrics.groups if group.n], self.site.column
        several_sites = len({group.attributes.get(column) for group in groups}) > 1
        for group in groups:  # a side's only site is left out of the names, so that the two sides share rows
            values = {name: value for name, value in group.attributes.items() if several_sites or name != column}
            if values or metrics.positive is None:
                yield f"Accuracy on {group_name(group.label, values)}", accuracy_cell(group.accuracy, group.interval)

    def _named(self, values: list[str]) -> str:
        return f"{self.site.column} {joined(values)}"


def sites(record: AnyRecord) -> Section:
    title, results = "Internal and external results", SiteResults.of(record)
    if results is None:
        return Section(title, [])
    blocks: list[Block] = [Text(f"{results.explanation} All test results below are external.")]
    for name in results.models if results.has_validation else ():
        caption = f"{name}, with 95% intervals" if name else "With 95% intervals"
        table = Table(caption, [Cell("Metric"), *results.headers], [])
        blocks += long_table(table, results.rows(name), lambda row: [Cell(row[0]), *row[1:]])
    return Section(title, blocks)
