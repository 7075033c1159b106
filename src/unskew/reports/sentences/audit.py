"""The sentences of `audit`.

The first two compare any two groups, and a verdict two values of one attribute within a class. Where only one of them
finds a gap, the sentences say how both can be true.
"""

from unskew.reports.evidence import Gap, clear_gap, weakest_first
from unskew.reports.sentences.failure import failure, like_guessing
from unskew.reports.wording import capital, joined, points, quoted, span
from unskew.results import Audit
from unskew.runs.record import AuditRecord


def sentences(record: AuditRecord) -> list[str]:
    results = record.results
    ranked = weakest_first(results.groups)
    gap, causes = clear_gap(ranked), _judged(results, "gap")
    what, how_much = failure("The model", results, "test row" if results.split else "row")
    if causes and gap is None:
        what = f"The model’s accuracy depends on {joined(causes)}, and is lowest in {quoted(ranked[0].group)}."
    return [what, how_much, _advice(results, gap, len(record.data.classes))]


def _advice(results: Audit, gap: Gap | None, classes: int) -> str:
    if causes := _judged(results, "gap"):
        widest = max((one for one in results.verdicts if one.verdict == "gap"), key=lambda one: one.gap or 0)
        size = ""
        if widest.gap and widest.interval:
            size = f", by up to {points(widest.gap)} (95% interval {span(widest.interval)})"
        return (
            f"Within a class, accuracy depends on {joined(causes)}{size}: report it by group, and run unskew compare "
            "on the images to look for a remedy."
        )
    if guessing := like_guessing(results, classes):
        return f"Do not rely on this model: it {guessing}."
    if not results.verdicts:
        return "Name a column that you suspect with --attribute, such as a hospital or a scanner, and audit again."
    if unsure := _judged(results, "too-little-data"):
        finding = f"there is too little data to say whether accuracy depends on {joined(unsure, 'or')}"
        step = "gather more rows of the smallest groups"
    else:
        finding = f"any gap by {joined(_judged(results, 'no-gap'), 'or')} is within the tolerance"
        step = "look to other attributes, which were not examined"
    if gap is None:
        return capital(f"within a class, {finding}: {step}.")
    if gap.weak.group.label != gap.strong.group.label:
        return f"Those two groups are of different classes; within a class, {finding}: {step}."
    return f"Report accuracy by group, though no one attribute explains that gap: taken singly, {finding}."


def _judged(results: Audit, verdict: str) -> list[str]:
    return [one.attribute for one in results.verdicts if one.verdict == verdict]
