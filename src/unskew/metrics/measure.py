"""Computing `Metrics` from predictions."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats, Tally, shared_unit_inflation, weighted_mean, worst_interval
from unskew.metrics.results import GroupMetrics, GroupSize, Interval, Metrics, SubgroupMetrics


def measure(
    groups: Groups,
    predictions: Indices,
    *,
    units: Indices | None = None,
    train_sizes: Indices | None = None,
    positive: str | None = None,
    scores: Floats | None = None,
    min_group: int = 1,
) -> Metrics:
    """Evaluate predicted class indices against `groups.labels`. Higher `scores` favour the class `positive`."""
    correct, ids = predictions == groups.labels, groups.ids
    tally = Tally.of(correct, ids, groups.count, units)

    def mean_with(weights: Floats) -> tuple[float, Interval]:
        return weighted_mean(tally, weights, shared_unit_inflation(tally, weights, correct, ids, units))

    present = (tally.rows > 0).astype(float)
    group_mean, group_mean_interval = mean_with(present)
    train_weights = present * (0 if train_sizes is None else train_sizes)
    train_weighted, train_weighted_interval = mean_with(train_weights) if train_weights.any() else (None, None)
    overall_low, overall_high = Tally.of(correct, np.zeros_like(ids), 1, units).wilson()
    by_group = _by_group(groups, tally, train_sizes, min_group, has_units=units is not None)
    worst = by_group[int(np.nanargmin(tally.accuracy))]
    return Metrics(
        n=len(correct),
        units=None if units is None else len(np.unique(units)),
        accuracy=float(correct.mean()),
        accuracy_interval=(overall_low[0], overall_high[0]),
        group_mean_accuracy=group_mean,
        group_mean_interval=group_mean_interval,
        train_weighted_accuracy=train_weighted,
        train_weighted_interval=train_weighted_interval,
        worst_group_accuracy=float(np.nanmin(tally.accuracy)),
        worst_group_interval=worst_interval(tally),
        worst_group=GroupSize(label=worst.label, attributes=worst.attributes, n=worst.n),
        groups=by_group,
        positive=positive,
        subgroups=[] if positive is None else _by_subgroup(groups, predictions, groups.classes.index(positive), scores),
    )


def auroc(is_positive: NDArray[np.bool_], scores: Floats, ids: Indices, count: int) -> list[float | None]:
    """Return the AUROC of each of `count` sets of rows, counting ties as half, or None if a set lacks a class."""
    ranks = pd.Series(scores).groupby(ids).rank().to_numpy()
    positives, negatives = np.bincount(ids, is_positive, count), np.bincount(ids, ~is_positive, count)
    wins = np.bincount(ids, ranks * is_positive, count) - positives * (positives + 1) / 2
    return _shares(wins, positives * negatives)


def _by_group(
    groups: Groups, tally: Tally, train_sizes: Indices | None, min_group: int, *, has_units: bool
) -> list[GroupMetrics]:
    low, high = tally.wilson()
    return [
        GroupMetrics(
            label=groups.key(group)[0],
            attributes=groups.key(group)[1],
            n=n,
            units=tally.units[group] if has_units else None,
            accuracy=tally.accuracy[group] if n else None,
            interval=(low[group], high[group]) if n else None,
            small=0 < n < min_group,
            unseen=train_sizes is not None and bool(train_sizes[group] == 0),
        )
        for group, n in enumerate(tally.rows.tolist())
    ]


def _by_subgroup(groups: Groups, predictions: Indices, positive: int, scores: Floats | None) -> list[SubgroupMetrics]:
    ids, count = groups.subgroup_ids, len(groups.subgroups)
    actual, predicted = groups.labels == positive, predictions == positive
    rows = np.bincount(ids, minlength=count)
    positives, predicted_counts, hits = (
        np.bincount(ids, mask, count) for mask in (actual, predicted, actual & predicted)
    )
    aurocs = [None] * count if scores is None else auroc(actual, scores, ids, count)
    columns = zip(
        _shares(positives, rows), aurocs, _shares(hits, predicted_counts), _shares(hits, positives), strict=True
    )
    return [
        SubgroupMetrics(attributes=values, n=n, prevalence=prevalence, auroc=area, precision=precision, recall=recall)
        for values, n, (prevalence, area, precision, recall) in zip(groups.subgroups, rows, columns, strict=True)
    ]


def _shares(parts: NDArray[np.number], wholes: NDArray[np.number]) -> list[float | None]:
    return [float(part / whole) if whole else None for part, whole in zip(parts, wholes, strict=True)]
