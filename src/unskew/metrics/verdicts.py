"""Whether accuracy differs between an attribute's values."""

from typing import Literal

import numpy as np
import pandas as pd

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.results import Interval, Result
from unskew.metrics.rules import TOLERANCE


class Verdict(Result):
    """The largest gap in accuracy between two of an attribute's values within one class, and where it lies."""

    attribute: str
    verdict: Literal["gap", "no-gap", "too-little-data"]
    gap: float | None = None
    interval: Interval | None = None
    label: str | None = None
    better: str | None = None
    worse: str | None = None


def judge_attributes(
    groups: Groups, predictions: Indices, *, units: Indices | None = None, tolerance: float = TOLERANCE
) -> list[Verdict]:
    """A verdict an attribute, each over all values of the other attributes."""
    return [_judge(name, groups, predictions, units, tolerance) for name in groups.subgroups[0]]


def _judge(name: str, groups: Groups, predictions: Indices, units: Indices | None, tolerance: float) -> Verdict:
    value_of_subgroup, values = pd.factorize(pd.Series([subgroup[name] for subgroup in groups.subgroups]))
    shape = (len(groups.classes), len(values))
    ids = groups.labels * len(values) + value_of_subgroup[groups.subgroup_ids]
    tally = Tally.of(predictions == groups.labels, ids, shape[0] * shape[1], units)
    present = (tally.rows > 0).reshape(shape)
    values_of_class = present.sum(axis=1)
    comparisons = int((values_of_class * (values_of_class - 1) // 2).sum())
    if not comparisons:
        return Verdict(attribute=name, verdict="too-little-data")

    # Newcombe's interval for each difference, with Bonferroni's correction so that all hold at once.
    accuracy = tally.accuracy.reshape(shape)
    low, high = (bound.reshape(shape) for bound in tally.clopper_pearson(ALPHA / comparisons))
    below, above = accuracy - low, high - accuracy
    at_least = at_most = 0.0
    for label, value in np.argwhere(present & (values_of_class > 1)[:, None]):
        others = present[label] & (np.arange(len(values)) != value)
        lead = accuracy[label, value] - accuracy[label, others]
        at_least = max(at_least, (lead - np.hypot(below[label, value], above[label, others])).max())
        at_most = max(at_most, (lead + np.hypot(above[label, value], below[label, others])).max())

    compared = np.flatnonzero(values_of_class > 1)
    gaps = np.nanmax(accuracy[compared], axis=1) - np.nanmin(accuracy[compared], axis=1)
    widest = compared[gaps.argmax()]
    ranked = np.argsort(accuracy[widest], kind="stable")[: values_of_class[widest]]  # NaN sorts last
    return Verdict(
        attribute=name,
        verdict="gap" if at_least > 0 else "no-gap" if at_most <= tolerance else "too-little-data",
        gap=gaps.max(),
        interval=(at_least, min(at_most, 1.0)),
        label=groups.classes[widest],
        better=values[ranked[-1]],
        worse=values[ranked[0]],
    )
