"""The paired differences between two audited models, worded for the page and the terminal."""

from unskew.metrics.groups import group_name, subgroup_name
from unskew.metrics.paired import Difference
from unskew.reports.wording import capital, change, count, joined, percent
from unskew.results import Audit

METRICS = {"accuracy": "accuracy", "auroc": "AUROC", "sensitivity": "sensitivity", "specificity": "specificity"}
COLUMNS = ("Metric", "First", "Second", "Difference", "Verdict")
VERDICTS = {
    "first-better": "First is better",
    "second-better": "Second is better",
    "no-difference": "About equal",
    "too-little-data": "Cannot tell",
}


def models_of(audit: Audit) -> list[Audit]:
    return [audit, audit.second] if audit.second else [audit]


def which_is_which(audit: Audit) -> str:
    first, second = models_of(audit)
    return f"The first model is “{first.model}” and the second is “{second.model}”. Differences are second minus first."


def by_table(audit: Audit) -> dict[str, list[Difference]]:
    """Return the differences under the titles of their tables."""
    tables: dict[str, list[Difference]] = {"All rows": [], "By subgroup": [], "Accuracy by group": []}
    for one in audit.differences:
        title = "Accuracy by group" if one.label is not None else "By subgroup" if one.attributes else "All rows"
        tables[title].append(one)
    return {title: rows for title, rows in tables.items() if rows}


def row_name(one: Difference) -> str:
    if one.label is not None:
        return group_name(one.label, one.attributes)
    return capital(METRICS[one.metric]) + (f", {subgroup_name(one.attributes)}" if one.attributes else "")


def figures(one: Difference) -> tuple[str, str, str, str]:
    """Return the two models' values, their difference and its interval."""
    if one.metric == "auroc":
        difference, low, high = (f"{value:+.3f}".replace("-", "−") for value in (one.difference, *one.interval))
        return f"{one.first:.3f}", f"{one.second:.3f}", difference, f"{low} to {high}"
    difference, low, high = map(change, (one.difference, *one.interval))
    return percent(one.first), percent(one.second), f"{difference} points", f"{low} to {high}"


def verdict_reason(one: Difference) -> str:
    """Say why there is no verdict, where the interval alone does not show it."""
    if one.p_value is None:
        return "too few rows"
    excludes_zero = one.interval[0] > 0 or one.interval[1] < 0
    return "could be chance among this many comparisons" if excludes_zero and one.verdict == "too-little-data" else ""


def finding(audit: Audit) -> str:
    """Say where each model is clearly better, or that the rows cannot tell them apart."""
    first, second = (f"“{model.model}”" for model in models_of(audit))
    # With two classes, a group's accuracy repeats a sensitivity or a specificity.
    has_sensitivity = any(one.metric in ("sensitivity", "specificity") for one in audit.differences)
    distinct = [one for one in audit.differences if one.label is None or not has_sensitivity]
    parts = []
    for name, verdict in ((second, "second-better"), (first, "first-better")):
        if wins := [_described(one) for one in distinct if one.verdict == verdict]:
            parts.append(f"{name} is clearly better in {joined(wins)}.")
    main = next((one for one in distinct if one.metric == "auroc"), distinct[0])
    before, after, difference, interval = figures(main)
    overall = (
        f"Overall, {METRICS[main.metric]} is {before} for {first} and {after} for {second}, a difference of "
        f"{difference} (95% interval {interval})."
    )
    unsure = sum(one.verdict == "too-little-data" for one in distinct)
    if parts:
        parts += [f"We cannot tell in {count(unsure, 'other comparison')}."] if unsure else []
    elif unsure:
        parts = [f"We cannot tell whether {first} or {second} is better. That does not show that they are equal."]
    else:
        parts = [f"{first} and {second} are about equal: every difference is within the tolerance."]
    return " ".join([*parts, overall])


def _described(one: Difference) -> str:
    if one.label is not None:
        return f"accuracy on “{row_name(one)}”"
    metric = METRICS[one.metric]
    return f"{metric} for “{subgroup_name(one.attributes)}”" if one.attributes else f"overall {metric}"
