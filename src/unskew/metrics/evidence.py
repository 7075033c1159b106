"""Which claims the metrics support. Groups with fewer rows than --min-group support none."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from unskew.metrics.intervals import ALPHA, Tally, weighted_mean
from unskew.metrics.results import GroupMetrics, Interval, Metrics
from unskew.metrics.rules import TOLERANCE


@dataclass(frozen=True)
class GroupAccuracy:
    """A group that has rows, and therefore an accuracy."""

    group: GroupMetrics
    accuracy: float
    interval: Interval


@dataclass(frozen=True)
class Gap:
    weak: GroupAccuracy
    strong: GroupAccuracy
    others: int  # the number of further groups that are significantly behind, by more than the tolerance

    @property
    def size(self) -> float:
        return self.strong.accuracy - self.weak.accuracy


def weakest_first(groups: Iterable[GroupMetrics]) -> list[GroupAccuracy]:
    found = [GroupAccuracy(g, g.accuracy, g.interval) for g in groups if g.accuracy is not None and g.interval]
    return sorted(found, key=lambda item: item.accuracy)


def large_groups(groups: Iterable[GroupMetrics]) -> list[GroupAccuracy]:
    """Return the groups with at least --min-group rows, weakest first."""
    return weakest_first(group for group in groups if not group.small)


def classes_without(metrics: Metrics, groups: list[GroupAccuracy]) -> list[str]:
    """Return the classes that none of `groups` belongs to."""
    return sorted({group.label for group in metrics.groups} - {item.group.label for item in groups})


def clear_gap(groups: Iterable[GroupMetrics]) -> Gap | None:
    """Return the weakest group that is significantly behind the group with the highest lower bound.

    The test is corrected for all pairs, because among many equal groups some two plain intervals will not overlap.
    If a group of the same class is well ahead, the gap is measured against it, since that suggests a shortcut.
    """
    ranked = large_groups(groups)
    if len(ranked) < 2:
        return None
    tally = _tally(ranked)
    low, high = tally.clopper_pearson(ALPHA / (len(ranked) * (len(ranked) - 1) / 2))
    accuracy = tally.accuracy
    below, above = accuracy - low, high - accuracy
    strong = int(low.argmax())
    behind = accuracy[strong] - accuracy > np.hypot(below[strong], above)
    if not behind.any():
        return None
    weak = int(behind.argmax())
    own_class = np.array([item.group.label == ranked[weak].group.label for item in ranked])
    ahead = own_class & (accuracy - accuracy[weak] > np.maximum(np.hypot(below, above[weak]), TOLERANCE))
    reference = int(np.where(ahead, low, -1).argmax()) if ahead.any() else strong
    far_behind = behind & (accuracy[strong] - accuracy > TOLERANCE)
    return Gap(ranked[weak], ranked[reference], others=int(far_behind[weak + 1 :].sum()))


def clearly_drops(validation: Metrics, test: Metrics) -> bool:
    """Return whether accuracy is lower on the test rows, by more than the tolerance and than Newcombe's 95% margin."""
    margin = np.hypot(validation.accuracy - validation.accuracy_interval[0], test.accuracy_interval[1] - test.accuracy)
    return bool(validation.accuracy - test.accuracy > max(margin, TOLERANCE))


def worst_large_group(metrics: Metrics) -> GroupAccuracy | None:
    """Return the weakest of the large groups, or None if they cover fewer than two classes."""
    ranked = large_groups(metrics.groups)
    return ranked[0] if len({item.group.label for item in ranked}) > 1 else None


def doubtful_group(metrics: Metrics) -> GroupAccuracy | None:
    """Without a clear gap, return a group that may still be weak, or None if the intervals rule that out."""
    ranked = weakest_first(metrics.groups)
    large = large_groups(metrics.groups)
    if len(large) < 2 or large[0].accuracy - ranked[0].accuracy > TOLERANCE:
        return next((item for item in ranked if item.group.small), ranked[0])
    if max(item.interval[1] for item in large) - min(item.interval[0] for item in large) > TOLERANCE:
        return ranked[0] if ranked[0].accuracy < large[0].accuracy else large[0]
    unevaluated = classes_without(metrics, large)
    return next((item for item in ranked if item.group.label in unevaluated), None)


def mean_of_large_groups(metrics: Metrics) -> tuple[float, Interval] | None:
    """Return the group-mean accuracy over the large groups, or None if they cover fewer than two classes."""
    ranked = large_groups(metrics.groups)
    if worst_large_group(metrics) is None:
        return None
    if not any(group.small for group in metrics.groups):
        return metrics.group_mean_accuracy, metrics.group_mean_interval
    return weighted_mean(_tally(ranked), np.ones(len(ranked)))


def _tally(groups: list[GroupAccuracy]) -> Tally:
    """Recover each group's effective size by solving Wilson's formula for n, which keeps the correction for units."""
    accuracy = np.array([item.accuracy for item in groups])
    bound = np.array([max(item.interval, key=lambda end: abs(end - item.accuracy)) for item in groups])
    sizes = ndtri(1 - ALPHA / 2) ** 2 * bound * (1 - bound) / (bound - accuracy) ** 2
    return Tally(sizes, sizes, accuracy, accuracy * (1 - accuracy) / sizes, sizes)
