"""The summary of a multi-label run."""

from dataclasses import dataclass
from typing import Self

from unskew.metrics.results import Metrics, MultiLabelMetrics
from unskew.reports.compared_methods import ComparedMethods, display_name
from unskew.reports.evidence import worst_large_group
from unskew.reports.sentences.reliance import NOT_WHY, attributes_by_verdict, cross_validation_advice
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
        parts.append(("What it relies on", text + f" {NOT_WHY}" * (" relies on " in text.partition(".")[0])))
        for name, after in remedy:
            parts.append(("After the remedy", _reliance(f"the saved model, {name},", after, record.data.attributes)[0]))
        advice = " ".join(cross_validation_advice(next(iter(record.findings.values())))).strip()
        parts += [("For a firmer answer", advice)] if undecided and advice else []
    parts.append(("How well it does", " ".join(_performance(name, own) for name, own in results.models.items())))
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


def _performance(model: str, findings: dict[str, Metrics]) -> str:
    macro = MultiLabelMetrics.of(findings).macro_auroc
    parts = [] if macro is None else [f"a mean AUROC of {macro:.2f} over {count(len(findings), 'finding')}"]
    if worst := {name: found for name, metrics in findings.items() if (found := worst_large_group(metrics))}:
        name = min(worst, key=lambda name: worst[name][0])
        parts.append(f"its lowest worst-group accuracy for {name}, at {estimate(*worst[name])}")
    text = capital(f"{display_name(model)} has {joined(parts) or 'too few rows in every group to be judged'}.")
    guessing = [name for name, one in findings.items() if one.auroc_interval and one.auroc_interval[0] <= 0.5]
    return text + (f" It cannot be told from guessing for {joined(guessing, 'or', most=6)}." if guessing else "")


def _advice(compared: ComparedMethods, findings: int) -> str:
    best, basis = compared.recommended.method, f"averaged over the {count(findings, 'finding')}"
    if len(compared.methods) == 1:
        return (
            f"This run tried {display_name(best)} alone: run unskew compare to see whether another method does better."
        )
    if best == compared.baseline.method and compared.has_baseline:
        return f"We recommend keeping {display_name(best)}: on validation data, {basis}, no remedy beat it."
    if compared.has_baseline and compared.has_winner:
        return f"We recommend {best}: on validation data, {basis}, it clearly beat {compared.baseline.method}."
    rivals = compared.tied_baselines or compared.tied
    reason = f"validation data cannot tell {best} from {joined(rivals, 'or')}" if rivals else "erm did not run"
    return f"There is no clear winner: {reason}. The saved model is {best}, which had the highest score, {basis}."
