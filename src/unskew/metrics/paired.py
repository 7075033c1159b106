"""Differences between two models on the same rows, with paired intervals that account for units."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import ALPHA, Floats, Tally, holm
from unskew.metrics.results import Interval, Result

MetricName = Literal["accuracy", "auroc", "sensitivity", "specificity"]
Outputs = tuple[Indices, Floats | None]  # a model's predicted classes, and its scores for the positive class


class Difference(Result):
    """One metric of two models on the same rows. `difference` is the second's value minus the first's."""

    metric: MetricName
    label: str | None  # the class, for the accuracy of one group
    attributes: dict[str, str]  # empty for all rows
    n: int
    first: float
    second: float
    difference: float
    interval: Interval  # 95%, for this difference alone
    p_value: float | None  # corrected for all the differences (Holm); None with fewer rows than --min-group
    verdict: Literal["first-better", "second-better", "no-difference", "too-little-data"]


@dataclass(frozen=True)
class PairedEstimate:
    n: int
    fewest: int  # the rows of the smaller class for an AUROC, and otherwise n
    first: float
    second: float
    interval: Interval
    p_value: float


def paired_differences(
    groups: Groups,
    models: Sequence[Outputs],
    *,
    units: Indices | None,
    positive: str | None,
    tolerance: float,
    min_group: int,
) -> list[Difference]:
    """Compare two models on all rows, for each attribute alone, for each subgroup and for each group."""
    correct = np.stack([predictions == groups.labels for predictions, _ in models])
    scored = [own for _, own in models if own is not None]
    scores = np.stack(scored) if len(scored) == 2 else None
    units = np.arange(len(groups.labels)) if units is None else units
    found: list[tuple[MetricName, str | None, dict[str, str], PairedEstimate]] = []
    for values, rows in _subgroups(groups):
        labels = groups.labels[rows]
        by_class = {
            groups.classes[label]: paired_accuracy(correct[:, own], units[own])
            for label in np.unique(labels)
            for own in [rows[labels == label]]
        }
        if not values:
            found.append(("accuracy", None, values, paired_accuracy(correct, units)))
        if positive is not None:
            if scores is not None and len(by_class) == 2:
                is_positive = labels == groups.classes.index(positive)
                found.append(("auroc", None, values, paired_auroc(scores[:, rows], is_positive, units[rows])))
            for name in sorted(by_class, key=lambda name: name != positive):
                found.append(("sensitivity" if name == positive else "specificity", None, values, by_class[name]))
        if len(values) == len(groups.subgroups[0]):
            found += [("accuracy", name, values, estimate) for name, estimate in by_class.items()]

    # A subgroup's sensitivity is also a group's accuracy. It is one object, and counts as one test.
    tests = {id(estimate): estimate.p_value for *_, estimate in found if estimate.fewest >= min_group}
    corrected = dict(zip(tests, holm(np.array([*tests.values()])), strict=True))
    return [_difference(*one, corrected.get(id(one[-1])), tolerance) for one in found]


def paired_accuracy(correct: np.ndarray, units: Indices) -> PairedEstimate:
    """Compare 2×N outcomes with Bonett and Price's (2012) interval, on the effective sample size."""
    change = correct[1].astype(float) - correct[0]
    n, ids = len(change), np.zeros_like(units)
    size = Tally.of(change, ids, 1, units).effective_size(spread=change.var(keepdims=True))[0]
    gains, losses = ((size * np.mean(change == sign) + 1) / (size + 2) for sign in (1, -1))
    error = np.sqrt((gains + losses - (gains - losses) ** 2) / (size + 2))
    interval = _interval(change.mean(), gains - losses, ndtri(1 - ALPHA / 2) * error)
    return PairedEstimate(n, n, correct[0].mean(), correct[1].mean(), interval, 2 * ndtr(-abs(gains - losses) / error))


def paired_auroc(scores: Floats, is_positive: np.ndarray, units: Indices) -> PairedEstimate:
    """Compare 2×N scores with Obuchowski's (1997) variance, which is DeLong's if each unit has one row."""
    n, sides = len(units), (is_positive, ~is_positive)
    frame = pd.DataFrame(scores.T)
    outscored = (frame.rank() - frame.groupby(is_positive).rank()).to_numpy().T  # rows of the other class
    placements = np.where(is_positive, outscored / sides[1].sum(), 1 - outscored / sides[0].sum())
    first, second = placements[:, is_positive].mean(axis=1)
    units, fewest = np.unique(units, return_inverse=True)[1], min(side.sum() for side in sides)
    a, b, k = *(len(np.unique(units[side])) for side in sides), units.max() + 1
    if min(a, b) < 2:
        return PairedEstimate(n, fewest, first, second, (-1.0, 1.0), 1.0)
    residuals = placements[1] - placements[0] - (second - first)
    high, low = (np.bincount(units, residuals * side) / side.sum() for side in sides)
    variance = high @ high * a / (a - 1) + low @ low * b / (b - 1) + 2 * high @ low * k / (k - 1)
    # Models that rank a few units alike have a variance of zero. Allow for one unit of each class that they do not.
    error, freedom = np.sqrt(max(variance, (0.5 / a) ** 2 + (0.5 / b) ** 2)), min(a, b) - 1
    interval = _interval(second - first, second - first, stdtrit(freedom, 1 - ALPHA / 2) * error)
    return PairedEstimate(n, fewest, first, second, interval, 2 * stdtr(freedom, -abs(second - first) / error))


def _interval(value: float, centre: float, half_width: float) -> Interval:
    return max(-1.0, min(value, centre - half_width)), min(1.0, max(value, centre + half_width))


def _subgroups(groups: Groups) -> Iterator[tuple[dict[str, str], Indices]]:
    """Yield the attribute values and the rows of the whole table, of each single value, and of each combination."""
    yield {}, np.arange(len(groups.labels))
    names = list(groups.subgroups[0])
    alone = [[name] for name in names] if len(names) > 1 else []
    for chosen in [*alone, names] if names else []:
        keys = pd.Series([tuple(subgroup[name] for name in chosen) for subgroup in groups.subgroups])
        codes, distinct = pd.factorize(keys)
        ids = codes[groups.subgroup_ids]
        for values, rows in zip(distinct, np.split(ids.argsort(), np.bincount(ids).cumsum()), strict=False):
            yield dict(zip(chosen, values, strict=True)), rows


def _difference(
    metric: MetricName,
    label: str | None,
    attributes: dict[str, str],
    estimate: PairedEstimate,
    p_value: float | None,
    tolerance: float,
) -> Difference:
    verdict, difference = "too-little-data", estimate.second - estimate.first
    if p_value is not None and p_value < ALPHA:
        verdict = "second-better" if difference > 0 else "first-better"
    elif p_value is not None and max(map(abs, estimate.interval)) <= tolerance:
        verdict = "no-difference"
    found = {"metric": metric, "label": label, "attributes": attributes, "difference": difference, "verdict": verdict}
    return Difference.model_validate(vars(estimate) | found | {"p_value": p_value})
