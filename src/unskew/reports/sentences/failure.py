"""The first two sentences: what fails, and by how much."""

from unskew.metrics.results import Metrics
from unskew.metrics.rules import TOLERANCE
from unskew.reports.evidence import Scored, clear_gap, near_chance, weakest_first
from unskew.reports.wording import count, estimate, percent, quoted


def failure(subject: str, metrics: Metrics, noun: str) -> tuple[str, str]:
    ranked = weakest_first(metrics.groups)
    lowest, gap = ranked[0], clear_gap(ranked)
    kind = "group" if lowest.group.attributes else "class"
    unseen = "" if lowest.group.attributes else "; without attributes, a weak group within a class would go unseen"
    if len(ranked) == 1:
        return (
            f"{subject} cannot be compared across groups, because every {noun} is in {quoted(lowest.group)}.",
            f"It gets {_share_right(lowest, noun)}.",
        )
    if gap is None:
        return (
            f"{subject} has no {kind} that is clearly weaker than another: the lowest is "
            f"{quoted(lowest.group)}, {_doubt(lowest, noun)}{unseen}.",
            f"In that {kind} it gets {_share_right(lowest, noun)}, against {percent(metrics.accuracy)} of all "
            f"{metrics.n:,}.",
        )
    verb = "is a little weaker on" if gap.size < TOLERANCE else "fails most on"
    caveat = f", though it has only {count(gap.weak.group.n, noun)}" if gap.weak.tiny else ""
    where = f"that {kind}"
    if gap.weak.accuracy > lowest.accuracy:
        verb = "is clearly weak on" if gap.size >= TOLERANCE else verb
        caveat += f"; {quoted(lowest.group)} scores lower still, {_doubt(lowest, noun)}"
        where = quoted(gap.weak.group)
    return (
        f"{subject} {verb} the {kind} {quoted(gap.weak.group)}{caveat}{unseen}.",
        f"In {where} it gets {_share_right(gap.weak, noun)}, against {percent(gap.strong.accuracy)} of "
        f"{gap.strong.group.n:,} in {quoted(gap.strong.group)}.",
    )


def like_guessing(metrics: Metrics, classes: int) -> str:
    """A clause that says so, or nothing where the model is well clear of guessing."""
    if classes < 2 or not near_chance(metrics, classes):
        return ""
    return (
        f"averages {estimate(metrics.group_mean_accuracy, metrics.group_mean_interval)} over the groups, "
        f"not well clear of guessing ({100 / classes:.3g}%)"
    )


def _share_right(item: Scored, noun: str) -> str:
    right = round(item.accuracy * item.group.n)
    return f"{right:,} of {count(item.group.n, noun)} right, or {estimate(item.accuracy, item.interval)}"


def _doubt(item: Scored, noun: str) -> str:
    if item.tiny:
        return f"but it has only {count(item.group.n, noun)}, too few to judge"
    return "but chance could explain that"
