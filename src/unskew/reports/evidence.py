"""What the figures are strong enough to show."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.results import GroupMetrics, Interval, Metrics
from unskew.metrics.rules import TOLERANCE

FEW_ROWS = 10  # benchmarks set --min-group to 1, yet a sentence should still not lean on a handful of rows


@dataclass(frozen=True)
class Scored:
    """A group that has rows, and so an accuracy."""

    group: GroupMetrics
    accuracy: float
    interval: Interval

    @property
    def tiny(self) -> bool:
        return self.group.small or self.group.n < FEW_ROWS


@dataclass(frozen=True)
class Gap:
    weak: Scored
    strong: Scored

    @property
    def size(self) -> float:
        return self.strong.accuracy - self.weak.accuracy


def weakest_first(groups: Iterable[GroupMetrics]) -> list[Scored]:
    scored = [Scored(g, g.accuracy, g.interval) for g in groups if g.accuracy is not None and g.interval is not None]
    return sorted(scored, key=lambda item: item.accuracy)


def clear_gap(ranked: list[Scored]) -> Gap | None:
    """The weakest group that is behind the surest strong one by more than chance, allowing for every pair of groups.

    Among many equally good groups some two plain intervals are bound to part, so those would invent failures.
    It is set against a group of its own class where one is well ahead, since that is the mark of a shortcut.
    """
    if len(ranked) < 2:
        return None
    accuracy = np.array([item.accuracy for item in ranked])
    sizes = np.array([_effective_size(item) for item in ranked])
    pairs = len(ranked) * (len(ranked) - 1) / 2
    low, high = Tally(sizes, sizes, accuracy, accuracy * (1 - accuracy) / sizes).clopper_pearson(ALPHA / pairs)
    below, above = accuracy - low, high - accuracy
    strong = int(low.argmax())
    behind = accuracy[strong] - accuracy > np.hypot(below[strong], above)
    if not behind.any():
        return None
    weak = int(behind.argmax())
    own_class = np.array([item.group.label == ranked[weak].group.label for item in ranked])
    ahead = own_class & (accuracy - accuracy[weak] > np.maximum(np.hypot(below, above[weak]), TOLERANCE))
    return Gap(ranked[weak], ranked[int(np.where(ahead, low, -1).argmax()) if ahead.any() else strong])


def near_chance(metrics: Metrics, classes: int) -> bool:
    """Judged on the group mean, since plain accuracy rewards always naming the commonest class."""
    chance = 1 / classes
    return metrics.group_mean_interval[0] <= chance or metrics.group_mean_accuracy < chance + TOLERANCE


def _effective_size(item: Scored) -> float:
    """Wilson's formula solved for n, which recovers the allowance that the interval made for units."""
    bound = max(item.interval, key=lambda end: abs(end - item.accuracy))
    return float(ndtri(1 - ALPHA / 2) ** 2 * bound * (1 - bound) / (bound - item.accuracy) ** 2)
