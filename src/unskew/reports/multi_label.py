"""The report of a multi-label run: one answer for all findings, and then each finding's own report."""

from unskew.metrics.evidence import worst_large_group
from unskew.metrics.results import Metrics, MultiLabelMetrics
from unskew.reports import audit, compare, groups, reliance, selection, sites
from unskew.reports.answers import ADVICE, Answer, advice, limits, paragraph
from unskew.reports.blocks import Block, Cell, Entry, Facts, Number, Part, Section, Table, Text
from unskew.reports.models import ComparedMethods
from unskew.reports.wording import RULE_NAMES, capital, count, images_of, joined
from unskew.runs.reading import Run
from unskew.runs.record import AuditRecord, MultiLabelRecord

Findings = dict[str, Metrics]  # one model's results


def _compared(record: MultiLabelRecord) -> dict[str, ComparedMethods]:
    """Return each finding's comparison, or none for an audit. They share their methods, choice and ties."""
    return {name: ComparedMethods.of(own) for name, own in record.findings.items() if not isinstance(own, AuditRecord)}


def answer(record: MultiLabelRecord) -> Answer:
    compared = _compared(record)
    audits = {name: own for name, own in record.findings.items() if isinstance(own, AuditRecord)}
    models: dict[str, Findings] = {"the model": {name: own.results for name, own in audits.items()}}
    splits = {name: audit.validation_and_test(own) for name, own in audits.items()}
    action, doubts = "Report accuracy by group for each finding, not only overall.", []
    if first := next(iter(compared.values()), None):
        models = {first.subject(method): _results(compared, method) for method in first.main}
        splits = {name: compare.validation_and_test(own) for name, own in compared.items()}
        action, doubts = compare.choice(first), compare.selection_doubts(first)
    (subject, before), *remedies = models.items()
    saved = list(models.values())[-1]

    verdicts = _verdicts(record, before)
    headline = [
        reliance.headline(subject, [item for _, item in verdicts]),
        _failure("it" if verdicts else subject, before),
    ]
    if guessing := [name for name, own in saved.items() if own.auroc_interval and own.auroc_interval[0] <= 0.5]:
        action += (
            f" Do not rely on it for {joined(guessing, 'or', most=6)}, where it is not clearly better than guessing."
        )
    gates = [
        f"{name}: {text}" for name, own in audits.items() if (text := audit.gate_text(own.results, record.settings))
    ]
    if thin := [name for name, own in before.items() if any(group.small or not group.n for group in own.groups)]:
        doubts.append(f"How well it does on every group of {joined(thin, most=6)}: some have too few images.")
    relies = _verdict_list(verdicts)
    if any(item.verdict in reliance.FINDINGS for _, item in verdicts):
        relies.append(Text(reliance.NOT_PROOF, quiet=True))
    parts = [
        Part("The required accuracy", [Text(text) for text in gates]),
        advice(action),
        Part("What it relies on", relies),
        *(Part("After the remedy", _verdict_list(_verdicts(record, after))) for _, after in remedies),
        Part("How well it does", [_overview(models)]),
        sites.drop({f"{model} for {name}": pair for name, own in splits.items() for model, pair in own.items()}),
        limits(*doubts, "Whether it relies on anything that was not given as an attribute."),
    ]
    is_undecided = any(item.verdict == reliance.CANNOT_TELL for _, item in verdicts)
    next_step = compare.cross_validation_step(record, *compared.values()) if compared and is_undecided else []
    return Answer(" ".join(filter(None, headline)), parts, next_step)


def _results(compared: dict[str, ComparedMethods], method: str) -> Findings:
    return {name: own.methods[method].test for name, own in compared.items()}


def _verdicts(record: MultiLabelRecord, findings: Findings) -> list[tuple[str, reliance.AttributeVerdict]]:
    """Return each finding's verdict on each attribute, the most alarming first."""
    verdicts = [
        (name, verdict)
        for name, metrics in findings.items()
        for verdict in reliance.verdicts("the model", metrics, record.findings[name].data)
    ]
    return sorted(verdicts, key=lambda pair: list(reliance.HEADLINES).index(pair[1].verdict))


def _verdict_list(verdicts: list[tuple[str, reliance.AttributeVerdict]]) -> list[Block]:
    findings: dict[Cell, list[str]] = {}
    for name, item in verdicts:
        findings.setdefault(Cell(item.attribute, tags=(item.verdict,)), []).append(name)
    return [Facts([(cell, f"For {joined(names, most=8)}.") for cell, names in findings.items()])] if findings else []


def _failure(subject: str, findings: Findings) -> str:
    worst = [item for metrics in findings.values() if (item := worst_large_group(metrics))]
    if not worst:
        return f"There are too few images to tell whether {subject} fails on some group."
    lowest = min(worst, key=lambda item: item.accuracy)
    return capital(f"{subject} is least accurate on {images_of(lowest.group)}.")


def _worst_group(metrics: Metrics) -> Number:
    item = worst_large_group(metrics)
    return groups.accuracy(item.group) if item else Number(None)


def _overview(models: dict[str, Findings]) -> Table:
    columns = [Cell("Finding"), Cell("Positive images")]
    columns += [Cell(metric, model) for metric in ("AUROC", "Weakest group") for model in models]
    rows: list[list[Entry]] = []
    for name, first in next(iter(models.values())).items():
        results = [findings[name] for findings in models.values()]
        positives = sum(group.n for group in first.groups if group.label == name)
        aurocs = [Number(metrics.auroc, metrics.auroc_interval, "score") for metrics in results]
        rows.append([Cell(name, n=first.n), positives, *aurocs, *map(_worst_group, results)])
    means = [Number(MultiLabelMetrics.of(findings).macro_auroc, style="score") for findings in models.values()]
    rows.append([f"Mean of {count(len(rows), 'finding')}", "", *means, *("" for _ in models)])
    return Table("", columns, rows)


def details(run: Run, record: MultiLabelRecord, *, images: bool) -> list[Section]:
    compared, sections = _compared(record), []
    for name, own in record.findings.items():
        if isinstance(own, AuditRecord):
            parts, more = audit.answer(own).parts, audit.details(run, own, images=images)
        else:
            parts, more = compare.answer(own).parts, compare.evaluation(run, compared[name], images=images)
        sections.append(Section(name, [*(part for part in parts if part.title != ADVICE), *more]))
    if first := next(iter(compared.values()), None):
        sections += [
            _methods(compared, first),
            selection.cross_validation(first, with_figures=False),
            selection.methods(first),
        ]
    return sections


def _methods(compared: dict[str, ComparedMethods], first: ComparedMethods) -> Section:
    scores = {
        method: sum(own.methods[method].validation_score for own in compared.values()) / len(compared)
        for method in first.methods
    }
    rows: list[list[Entry]] = []
    for method in dict.fromkeys([*first.main, *sorted(scores, key=lambda method: -scores[method])]):
        findings = _results(compared, method)
        mean_auroc = Number(MultiLabelMetrics.of(findings).macro_auroc, style="score")
        worst = min(map(_worst_group, findings.values()), key=lambda number: (number.value is None, number.value))
        rows.append([first.model(method).cell, Number(scores[method]), mean_auroc, worst])
    lead = paragraph(f"{first.recommended.method} was saved because {selection.WHY_SAVED[first.basis]}.")
    title = f"Compared by the mean over the findings of validation {RULE_NAMES[first.record.select]}"
    table = Table(title, ["Method", "Validation", f"Mean {first.split} AUROC", f"Worst {first.split} group"], rows)
    return Section("The comparison", [*lead, table] if len(rows) > 1 else [])
