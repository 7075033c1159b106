"""The first two parts of a summary: which group the model fails on, and by how much."""

from unskew.metrics.results import GroupMetrics, Metrics
from unskew.metrics.rules import TOLERANCE
from unskew.reports.evidence import (
    GroupAccuracy,
    classes_without,
    clear_gap,
    large_groups,
    mean_of_large_groups,
    weakest_first,
)
from unskew.reports.wording import capital, class_names, count, estimate, from_units, percent, quoted


def failure(subject: str, metrics: Metrics, noun: str, finding: str = "") -> tuple[str, str]:
    """Describe the weakest group. `finding` is what to say first if no single group is clearly weak."""
    ranked, gap = weakest_first(metrics.groups), clear_gap(metrics.groups)
    lowest = ranked[0]
    kind = "group" if lowest.group.attributes else "class"
    overall = f"against {percent(metrics.accuracy)} of all {metrics.n:,}"
    how_much = f"In {quoted(lowest.group)} it gets {_share_right(lowest, noun)}, {overall}."
    if len(ranked) == 1:
        what = f"{subject} cannot be compared across groups, because every {noun} is in {quoted(lowest.group)}."
        how_much = f"It gets {_share_right(lowest, noun)}."
    elif gap:
        is_lowest = gap.weak.accuracy == lowest.accuracy
        verb = (
            "is a little weaker on" if gap.size < TOLERANCE else "fails most on" if is_lowest else "is clearly weak on"
        )
        caveat = f", though it has only {_size(gap.weak.group, noun)}" if gap.weak.tiny else ""
        what = f"{subject} {verb} the {kind} {quoted(gap.weak.group)}{caveat}."
        what += "" if is_lowest else f" {_cannot_tell('it', lowest, noun)}"
        how_much = (
            f"In {f'that {kind}' if is_lowest else quoted(gap.weak.group)} it gets {_share_right(gap.weak, noun)}, "
            f"against {percent(gap.strong.accuracy)} of {gap.strong.group.n:,} in {quoted(gap.strong.group)}."
        )
    elif finding:
        what = finding + (f" {_cannot_tell('it', lowest, noun)}" if lowest.group.small else "")
        if large := large_groups(metrics.groups):
            how_much = f"In {quoted(large[0].group)} it gets {_share_right(large[0], noun)}, {overall}."
    elif (doubtful := _doubtful(metrics)) is None:
        what = f"{subject} does about equally well on every {kind} that has enough {noun}s to evaluate."
    else:
        what = _cannot_tell(subject, doubtful, noun)
        how_much = f"In that {kind} it gets {_share_right(doubtful, noun)}, {overall}."
    if missing := classes_without(metrics, ranked):
        unknown = f"We cannot tell how {subject} does on {class_names(missing)}"
        what = f"{unknown}: there are no such {noun}s, so add some. {capital(what)}"
    if kind == "class":
        what += " Without attributes, a weak group within a class would go unnoticed."
    return capital(what), how_much


def near_chance_clause(metrics: Metrics, classes: int) -> str:
    """Return a clause saying that the group-mean accuracy is near chance, or "" if it is not."""
    mean = mean_of_large_groups(metrics)
    if mean is None or (mean[1][0] > 1 / classes and mean[0] >= 1 / classes + TOLERANCE):
        return ""
    return f"averages {estimate(*mean)} over the groups, not clearly better than guessing ({100 / classes:.3g}%)"


def _doubtful(metrics: Metrics) -> GroupAccuracy | None:
    """Return a group that may be weak, or None if the intervals rule out a gap above the tolerance."""
    ranked, large = weakest_first(metrics.groups), large_groups(metrics.groups)
    if len(large) < 2 or large[0].accuracy - ranked[0].accuracy > TOLERANCE:
        return next(item for item in ranked if item.group.small)
    if max(item.interval[1] for item in large) - min(item.interval[0] for item in large) > TOLERANCE:
        return ranked[0] if ranked[0].accuracy < large[0].accuracy else large[0]
    unevaluated = classes_without(metrics, large)
    return next((item for item in ranked if item.group.label in unevaluated), None)


def _cannot_tell(subject: str, item: GroupAccuracy, noun: str) -> str:
    group = item.group
    kind = "group" if group.attributes else "class"
    reason = f"it has only {_size(group, noun)}"
    if not item.tiny:
        reason = f"its {_size(group, noun)} are too few to show or rule out a gap"
    merge = ", or merge rare attribute values with --map" if group.small and group.attributes else ""
    return (
        f"We cannot tell whether {subject} is weaker on the {kind} {quoted(group)}: {reason}. "
        f"To find out, add {noun}s of that {kind}{merge}."
    )


def _size(group: GroupMetrics, noun: str) -> str:
    return count(group.n, noun) + from_units(group.units)


def _share_right(item: GroupAccuracy, noun: str) -> str:
    right = round(item.accuracy * item.group.n)
    units = f" ({from_units(item.group.units).strip()})" if item.group.units else ""
    return f"{right:,} of {count(item.group.n, noun)} correct{units}, or {estimate(item.accuracy, item.interval)}"
