"""The summary of `audit`.

The first two parts compare any two groups, while a verdict compares two values of one attribute within a class. If only
one of them finds a gap, the summary explains how both can be true.
"""

from unskew.reports.evidence import classes_without, clear_gap, weakest_first
from unskew.reports.sentences.failure import failure, near_chance_clause
from unskew.reports.wording import capital, class_names, count, joined, points, span
from unskew.results import Audit
from unskew.runs.record import AuditRecord


def sentences(record: AuditRecord) -> list[str]:
    results = record.results
    causes = _attributes_with(results, "gap")
    finding = f"The model’s accuracy depends on {joined(causes)}." if causes else ""
    opening = failure(
        f"the model “{results.model}”" if results.model else "the model",
        results,
        "test row" if results.split else "row",
        finding,
    )
    return [*opening, _advice(results, len(record.data.classes))]


def gate_text(audit: Audit, flag: str = "--min-worst-group") -> str:
    """Say whether each model's worst group reached --min-worst-group, and what that result rests on."""
    if audit.passed is None:
        return ""
    ranked = weakest_first(audit.groups)
    text = f"Passed: the worst group reaches {flag}." if audit.passed else f"Failed: the worst group is below {flag}."
    if ranked[0].group.small:
        text += f" This check counts every group, and that one has only {count(ranked[0].group.n, 'row')}."
    if missing := classes_without(audit, ranked):
        text += f" There are no rows to check for {class_names(missing)}."
    text = f"“{audit.model}”: {text}" if audit.model else text
    return f"{text} {gate_text(audit.second, flag)}" if audit.second else text


def _advice(results: Audit, classes: int) -> str:
    if causes := _attributes_with(results, "gap"):
        surest = max((one for one in results.verdicts if one.verdict == "gap"), key=lambda one: one.interval or (0, 0))
        return (
            f"Within a class, accuracy depends on {joined(causes)}: in the class “{surest.label}”, {surest.attribute} "
            f"“{surest.worse}” is {points(surest.gap or 0)} (95% interval {span(surest.interval or (0, 1))}) behind "
            f"“{surest.better}”. Report accuracy by group, and run unskew compare on the images to look for a remedy."
        )
    if guessing := near_chance_clause(results, classes):
        return f"Do not rely on this model: it {guessing}."
    if not results.verdicts:
        return "Name a column that you suspect with --attribute, such as a hospital or a scanner, and audit again."
    if unsure := _attributes_with(results, "too-little-data"):
        finding = f"there is too little data to say whether accuracy depends on {joined(unsure, 'or')}"
        lacking = sorted({label for one in results.verdicts for label in one.uncompared_classes})
        step = f"gather more rows of {class_names(lacking) if lacking else 'the smallest groups'}"
    else:
        finding = f"any gap by {joined(_attributes_with(results, 'no-gap'), 'or')} is within the tolerance"
        step = "look to other attributes, which were not examined"
    if (gap := clear_gap(results.groups)) is None:
        return capital(f"within a class, {finding}: {step}.")
    if gap.weak.group.label != gap.strong.group.label:
        return f"Those two groups are of different classes; within a class, {finding}: {step}."
    return f"Report accuracy by group, though no one attribute explains that gap: taken singly, {finding}."


def _attributes_with(results: Audit, verdict: str) -> list[str]:
    return [one.attribute for one in results.verdicts if one.verdict == verdict]
