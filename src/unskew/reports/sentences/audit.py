"""The summary of `audit`.

The first two parts compare any two groups, while a verdict compares two values of one attribute within a class. If only
one of them finds a gap, the summary explains how both can be true.
"""

from collections.abc import Mapping
from typing import Any

from unskew.data.settings import USER_MIN_GROUP
from unskew.metrics.verdicts import check_gate
from unskew.reports.evidence import classes_without, clear_gap, weakest_first
from unskew.reports.sentences.failure import failure, near_chance_clause
from unskew.reports.wording import capital, class_names, count, joined, points, quoted, span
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


def gate_text(audit: Audit, settings: Mapping[str, Any]) -> str:
    """Say whether each model passed --min-worst-group, and what that result rests on."""
    if audit.passed is None:
        return ""
    accuracy, min_group = settings["min_worst_group"], settings.get("min_group") or USER_MIN_GROUP
    gate, flag = check_gate(audit.groups, accuracy, min_group), f"--min-worst-group {accuracy:g}"
    if audit.passed:
        text = f"Passed: the worst group reaches {flag}."
    elif gate.below:
        text = f"Failed: the worst group, “{gate.below[0]}”, is below {flag}."
    else:
        text = f"Failed: the rows do not show that every class reaches {flag}."
    if absent := classes_without(audit, weakest_first(audit.groups)):
        text += f" There are no rows to check for {class_names(absent)}."
    elif gate.unchecked:
        text += f" The check needs at least {count(min_group, 'row')} of {class_names(gate.unchecked)}."
    elif not gate.has_two_classes:
        text += " The check needs rows of a second class."
    elif small := [quoted(group) for group in audit.groups if group.small]:
        text += f" Too small to evaluate, with fewer than {count(min_group, 'row')}: {joined(small)}."
    text = f"“{audit.model}”: {text}" if audit.model else text
    return f"{text} {gate_text(audit.second, settings)}" if audit.second else text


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
