"""The summary of a multi-label run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from unskew.metrics.results import Interval, Metrics, MultiLabelMetrics
from unskew.reports.compared_methods import ComparedMethods, display_name
from unskew.reports.evidence import worst_large_group
from unskew.reports.sentences.reliance import NOT_WHY, attributes_by_verdict, cross_validation_advice
from unskew.reports.sentences.supervised import why_saved
from unskew.reports.wording import capital, count, estimate, joined
from unskew.runs.record import AuditRecord, MultiLabelRecord


@dataclass(frozen=True)
class FindingResults:
    """The test metrics of the baseline and the saved model, by model and then by finding. They may be one model."""

    record: MultiLabelRecord
    models: dict[str, dict[str, Metrics]]
    compared: dict[str, ComparedMethods]  # by finding; empty for an audit

    @classmethod
    def of(cls, record: MultiLabelRecord) -> Self:
        findings = record.findings.items()
        compared = {name: ComparedMethods.of(one) for name, one in findings if not isinstance(one, AuditRecord)}
        if not compared:
            audits = {name: one.results for name, one in findings if isinstance(one, AuditRecord)}
            return cls(record, {"the model": {**audits}}, {})
        main = next(iter(compared.values())).main
        return cls(
            record, {key: {name: one.methods[key].test for name, one in compared.items()} for key in main}, compared
        )

    @property
    def first(self) -> ComparedMethods | None:
        """One finding's comparison. The methods, the recommendation and the ties are the same for all."""
        return next(iter(self.compared.values()), None)

    def method_scores(self) -> dict[str, tuple[float, MultiLabelMetrics]]:
        """Return each method's mean validation score and its test metrics, the baseline and the best first."""
        assert self.first is not None
        found = {
            key: (
                sum(one.methods[key].validation_score for one in self.compared.values()) / len(self.compared),
                MultiLabelMetrics.of({name: one.methods[key].test for name, one in self.compared.items()}),
            )
            for key in self.first.methods
        }
        return {key: found[key] for key in (*self.first.main, *sorted(found, key=lambda key: -found[key][0]))}


def opening(record: MultiLabelRecord) -> list[tuple[str, str]]:
    """Return the paragraphs that open the page, each with its heading."""
    results = FindingResults.of(record)
    (base, before), *remedy = results.models.items()
    parts = []
    if record.data.attributes:
        text, undecided = _reliance(display_name(base), before, record.data.attributes)
        relies = any(row.verdict == "relies" for metrics in before.values() for row in metrics.reliance)
        parts.append(("What it relies on", f"{text} {NOT_WHY}" if relies else text))
        for name, after in remedy:
            parts.append(("After the remedy", _reliance(f"the saved model, {name},", after, record.data.attributes)[0]))
        advice = " ".join(cross_validation_advice(record)).strip()
        parts += [("For a firmer answer", advice)] if undecided and advice else []
    texts = [
        _performance(display_name(base), before),
        *(_performance(f"the saved model, {n},", own) for n, own in remedy),
    ]
    parts.append(("How well it does", " ".join(texts)))
    if results.first:
        parts.append(("What we recommend", _advice(results.first, len(before))))
    return parts


def _reliance(subject: str, findings: dict[str, Metrics], attributes: list[str]) -> tuple[str, bool]:
    """Return the sentences on one model's reliance, and whether any verdict is undecided."""
    verdicts = {name: attributes_by_verdict(metrics, attributes) for name, metrics in findings.items()}

    def clauses(kind: int, word: str) -> str:
        by_attribute = {one: [name for name, own in verdicts.items() if one in own[kind]] for one in attributes}
        return "; ".join(f"on {one} for {joined(names, word, most=6)}" for one, names in by_attribute.items() if names)

    templates = (
        ("{} relies {}.", "and"),
        ("{} shows no reliance {}.", "or"),
        ("There is too little data to tell whether {} relies {}.", "or"),
    )
    parts: list[str] = []
    for kind, (template, word) in enumerate(templates):
        if clause := clauses(kind, word):
            parts.append(capital(template.format("it" if parts else subject, clause)))
    return " ".join(parts), bool(clauses(2, "or"))


def worst_finding(findings: Mapping[str, Metrics]) -> tuple[str, float, Interval] | None:
    """Return the finding with the lowest worst-group accuracy, and that accuracy. Small groups are left out."""
    worst = [(name, *found) for name, metrics in findings.items() if (found := worst_large_group(metrics))]
    return min(worst, key=lambda one: one[1], default=None)


def _performance(subject: str, findings: dict[str, Metrics]) -> str:
    parts = []
    if (macro := MultiLabelMetrics.of(findings).macro_auroc) is not None:
        parts.append(f"{capital(subject)} has a mean AUROC of {macro:.2f} over {count(len(findings), 'finding')}.")
    if worst := worst_finding(findings):
        parts.append(f"Of the findings with enough rows, {worst[0]} has the worst group, at {estimate(*worst[1:])}.")
    if guessing := [name for name, one in findings.items() if one.auroc_interval and one.auroc_interval[0] <= 0.5]:
        names = "any finding" if len(guessing) == len(findings) else joined(guessing, "or", most=6)
        parts.append(f"Do not rely on it for {names}, because the data cannot tell it from guessing.")
    return " ".join(parts) or f"There are too few rows to evaluate {subject}."


def _advice(compared: ComparedMethods, findings: int) -> str:
    best, basis = compared.recommended.method, f"averaged over the {count(findings, 'finding')}"
    if len(compared.methods) == 1:
        return (
            f"This run tried {display_name(best)} alone: run unskew compare to see whether another method does better."
        )
    if best == compared.baseline.method and compared.has_baseline:
        return f"We recommend keeping {display_name(best)}: on validation data, {basis}, no remedy clearly beat it."
    if compared.has_baseline and compared.has_winner:
        return f"We recommend {best}: on validation data, {basis}, it clearly beat {compared.baseline.method}."
    rivals = compared.tied_baselines or compared.tied
    reason = f"validation data cannot tell {best} from {joined(rivals, 'or')}" if rivals else "erm did not run"
    return f"There is no clear winner: {basis}, {reason}. {why_saved(compared)}."
