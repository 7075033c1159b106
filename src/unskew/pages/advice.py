"""The third sentence: what we recommend. Validation data makes the choice, and test data gives the figures."""

from unskew.metrics.results import Metrics
from unskew.pages.contest import Contest, spoken
from unskew.pages.evidence import near_chance
from unskew.pages.wording import estimate, joined, percent, points, span
from unskew.runs.record import AuditRecord


def method_advice(contest: Contest) -> str:
    best, classes = contest.recommended, len(contest.record.data.classes)
    name = spoken(best.method)
    if len(contest.methods) == 1:
        step = "run unskew compare to see whether another method does better on this data"
        if near_chance(best.test, classes):
            return f"Do not rely on this model, the only one that ran: {_like_guessing(best.test, classes)}; {step}."
        return f"Only {name} ran, so there is nothing to choose between: {step}."
    if all(near_chance(method.test, classes) for method in contest.methods.values()):
        return (
            f"Do not rely on any of these models yet: validation data chose {name}, but "
            f"{_like_guessing(best.test, classes)}, nor is any other method."
        )
    if best.method != contest.baseline.method:
        return _over_baseline(contest)
    if contest.has_baseline:
        return f"We recommend keeping {name}: no other method scored higher on validation data{_ties(contest)}."
    return (
        f"We recommend {name}, the best on validation data{_ties(contest)}; "
        "ordinary training (erm) did not run, so we cannot say what it gains."
    )


def audit_advice(record: AuditRecord) -> str:
    results, classes = record.results, len(record.data.classes)
    gaps = [verdict for verdict in results.verdicts if verdict.verdict == "gap"]
    unsure = [verdict.attribute for verdict in results.verdicts if verdict.verdict == "too-little-data"]
    if gaps:
        widest = max(gaps, key=lambda verdict: verdict.gap or 0)
        size = ""
        if widest.gap and widest.interval:
            size = f" (by up to {points(widest.gap)}, 95% interval {span(widest.interval)})"
        return (
            f"Within a class, accuracy depends on {joined(verdict.attribute for verdict in gaps)}{size}, so report "
            "it by group, and run unskew compare on the images to look for a remedy."
        )
    if classes > 1 and near_chance(results, classes):
        return f"Do not rely on this model yet: {_like_guessing(results, classes)}."
    if unsure:
        return (
            f"There is too little data to say whether accuracy depends on {joined(unsure, 'or')}, so gather more "
            "rows of the smallest groups before you rule that out."
        )
    if results.verdicts:
        return (
            f"Within a class, any gap by {joined((verdict.attribute for verdict in results.verdicts), 'or')} is "
            "within the tolerance, so there is nothing to remedy there; other attributes were not examined."
        )
    return "Name a column that you suspect with --attribute, such as a hospital or a scanner, and audit again."


def _over_baseline(contest: Contest) -> str:
    best, base = contest.recommended, contest.baseline
    name, base_name = spoken(best.method), spoken(base.method)
    after, before = (estimate(m.test.worst_group_accuracy, m.test.worst_group_interval) for m in (best, base))
    figures = f"its worst test group scores {after}, against {before} for {base.method}"
    if base.method in contest.tied:
        rivals = "any other method" if len(contest.tied) == len(contest.methods) - 1 > 1 else base_name
        return (
            f"Validation data chose {name} but cannot tell it from {rivals}, "
            f"so take it as a weak preference: {figures}."
        )
    if best.test.worst_group_accuracy <= base.test.worst_group_accuracy:
        return (
            f"Validation data clearly prefers {name} to {base_name}, "
            f"but the worst group gains nothing on test data: {figures}."
        )
    ties = f", though not {joined(contest.tied, 'or', most=3)}" if contest.tied else ""
    return f"We recommend {name}, which clearly beat {base.method} on validation data{ties}: {figures}."


def _ties(contest: Contest) -> str:
    if not contest.tied:
        return ""
    everyone = len(contest.tied) == len(contest.methods) - 1
    return f", which cannot tell it from {'any other method' if everyone else joined(contest.tied, 'or', most=3)}"


def _like_guessing(metrics: Metrics, classes: int) -> str:
    return (
        f"averaged over groups it scores {estimate(metrics.group_mean_accuracy, metrics.group_mean_interval)}, "
        f"which is not well clear of guessing ({percent(1 / classes)})"
    )
