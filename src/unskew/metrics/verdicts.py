"""Tests of whether accuracy differs between the values of an attribute, and whether it is high enough."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import Field

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.results import GroupMetrics, GroupSize, Interval, Result
from unskew.metrics.rules import TOLERANCE


class Verdict(Result):
    """Whether accuracy differs between two values of an attribute within a class.

    A `gap` verdict describes the comparison with the highest lower bound. The others describe the largest difference.
    """

    attribute: str
    verdict: Literal["gap", "no-gap", "too-little-data"]
    gap: float | None = None
    interval: Interval | None = None
    label: str | None = None
    better: str | None = None
    worse: str | None = None
    better_n: int | None = None
    worse_n: int | None = None
    small_groups: list[GroupSize] = Field(default_factory=list)  # left out for having fewer rows than --min-group
    uncompared_classes: list[str] = Field(default_factory=list)  # those without two values that have enough rows


@dataclass(frozen=True)
class Gate:
    """The outcome of --min-worst-group."""

    below: list[str]  # the names of the groups whose accuracy is too low, worst first
    unchecked: list[str]  # the classes with too few rows to evaluate
    has_two_classes: bool

    @property
    def passed(self) -> bool:
        return self.has_two_classes and not (self.below or self.unchecked)


def check_gate(groups: list[GroupMetrics], accuracy: float, min_group: int) -> Gate:
    """Check each group of `min_group` rows or more. A class without such a group is checked as a whole."""
    accuracies: dict[str, float] = {}
    unchecked = []
    classes = list(dict.fromkeys(group.label for group in groups))
    for label in classes:
        of_class = [group for group in groups if group.label == label]
        rows = sum(group.n for group in of_class)
        if large := [group for group in of_class if group.n >= min_group]:
            accuracies |= {group.name: group.accuracy or 0.0 for group in large}
        elif rows >= min_group:
            accuracies[label] = sum(round((group.accuracy or 0) * group.n) for group in of_class) / rows
        else:
            unchecked.append(label)
    below = sorted((name for name in accuracies if accuracies[name] < accuracy), key=accuracies.__getitem__)
    return Gate(below, unchecked, len(classes) > 1)


def attribute_verdicts(
    groups: Groups,
    predictions: Indices,
    *,
    units: Indices | None = None,
    tolerance: float = TOLERANCE,
    min_group: int = 1,
) -> list[Verdict]:
    """Return one verdict per attribute, pooling the rows over all other attributes."""
    return [_verdict(name, groups, predictions, units, tolerance, min_group) for name in groups.subgroups[0]]


def _verdict(
    name: str, groups: Groups, predictions: Indices, units: Indices | None, tolerance: float, min_group: int
) -> Verdict:
    value_of_subgroup, values = pd.factorize(pd.Series([subgroup[name] for subgroup in groups.subgroups]))
    shape = (len(groups.classes), len(values))
    ids = groups.labels * len(values) + value_of_subgroup[groups.subgroup_ids]
    tally = Tally.of(predictions == groups.labels, ids, shape[0] * shape[1], units)
    rows, accuracy = tally.rows.reshape(shape), tally.accuracy.reshape(shape)
    large = rows >= min_group
    values_per_class = large.sum(axis=1)
    undecided = Verdict(
        attribute=name,
        verdict="too-little-data",
        small_groups=[
            GroupSize(label=groups.classes[label], attributes={name: values[value]}, n=rows[label, value])
            for label, value in np.argwhere(~large & (rows > 0))
        ],
        uncompared_classes=[groups.classes[label] for label in np.flatnonzero(values_per_class < 2)],
    )
    comparisons = int((values_per_class * (values_per_class - 1) // 2).sum())
    if not comparisons:
        return undecided

    # Newcombe's interval for each difference, with Bonferroni's correction so that all hold at once.
    low, high = (bound.reshape(shape) for bound in tally.clopper_pearson(ALPHA / comparisons))
    below, above = accuracy - low, high - accuracy
    pairs, highest = [], 0.0
    for label, value in np.argwhere(large & (values_per_class > 1)[:, None]):
        others = np.flatnonzero(large[label] & (np.arange(len(values)) != value))
        lead = accuracy[label, value] - accuracy[label, others]
        lower = lead - np.hypot(below[label, value], above[label, others])
        upper = lead + np.hypot(above[label, value], below[label, others])
        highest = max(highest, upper.max())
        pairs += [(lower[i], lead[i], upper[i], label, value, others[i]) for i in (lower.argmax(), lead.argmax())]

    lower, gap, upper, label, better, worse = max(pairs)
    verdict = "gap"
    if lower <= 0:
        _, gap, _, label, better, worse = max(pairs, key=lambda pair: pair[1])
        lower, upper = 0.0, highest
        verdict = "no-gap" if upper <= tolerance and not undecided.uncompared_classes else "too-little-data"
    found = {
        "verdict": verdict,
        "gap": gap,
        "interval": (lower, min(upper, 1.0)),
        "label": groups.classes[label],
        "better": values[better],
        "worse": values[worse],
        "better_n": rows[label, better],
        "worse_n": rows[label, worse],
    }
    return Verdict.model_validate(dict(undecided) | found)
