"""Computing `Metrics` from predictions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from unskew.metrics.clinical import BinaryOutcomes, class_metrics
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats, Tally, shared_unit_inflation, weighted_mean, worst_interval
from unskew.metrics.reliance import reliance_table
from unskew.metrics.results import AttributeMetrics, DiagnosticMetrics, GroupMetrics, GroupSize, Interval, Metrics

OTHER_ANSWER = "(no class)"


def measure(
    groups: Groups,
    predictions: Indices,
    *,
    units: Indices | None = None,
    train_sizes: Indices | None = None,
    positive: str | None = None,
    positive_is_arbitrary: bool = False,
    scores: Floats | None = None,
    probabilities: Floats | None = None,
    class_scores: Floats | None = None,
    numbers: Mapping[str, Floats] | None = None,
    min_group: int = 1,
    findings: int = 1,
    accuracy_only: bool = False,
) -> Metrics:
    """Evaluate predicted class indices against `groups.labels`.

    Args:
        groups: Each row's class and attribute values.
        predictions: Each row's predicted class index.
        units: Each row's unit, as a non-negative integer.
        train_sizes: The number of training rows in each group.
        positive: The positive class, if there are two classes.
        positive_is_arbitrary: Whether the other class could as well have been called positive.
        scores: Higher scores favour the class `positive`. Without one, they favour each row's own class.
        probabilities: The probability of the class `positive`, for calibration.
        class_scores: Rows × classes probabilities or log odds, for each class's AUROC. With two classes, `scores`
            is enough.
        numbers: The values of continuous attributes, whose bands are in `groups`.
        min_group: Groups with fewer rows are marked as small, and decide no verdict.
        findings: The number of findings in a multi-label run, for which the reliance table is corrected.
        accuracy_only: Leave out everything but the accuracies, which is much faster.
    """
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
    metrics = Metrics(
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
        positive_is_arbitrary=positive_is_arbitrary,
        subgroups=[],
    )
    if accuracy_only:
        return metrics

    details = _largest_class(groups, units) | _reliance(groups, scores, units, numbers, min_group, findings)
    details["confusion"] = _confusion(groups, predictions)
    if class_scores is None and scores is not None and positive is not None and len(groups.classes) == 2:
        class_scores = np.stack([scores if label == positive else -scores for label in groups.classes], axis=1)
    if class_scores is not None:
        details["by_class"] = class_metrics(groups, class_scores, units)
    alone = {name: groups.by_attribute(name) for name in groups.subgroups[0]}
    outcomes = None
    if positive is not None:
        index = groups.classes.index(positive)
        outcomes = BinaryOutcomes(groups.labels == index, predictions == index, scores, probabilities, units)
        [overall] = outcomes.by_subgroup(groups.by_class())
        details |= {name: getattr(overall, name) for name in DiagnosticMetrics.model_fields}
        details["subgroups"] = outcomes.by_subgroup(groups) if alone else [overall]
        details["curves"] = [curves for own in (groups.by_class(), *alone.values()) for curves in outcomes.curves(own)]
    details["by_attribute"] = [
        AttributeMetrics(
            attribute=name,
            groups=_by_group(
                own,
                Tally.of(correct, own.ids, own.count, units),
                _pooled_sizes(groups, name, train_sizes),
                min_group,
                has_units=units is not None,
            ),
            subgroups=outcomes.by_subgroup(own) if outcomes else [],
        )
        for name, own in alone.items()
        if len(alone) > 1
    ]
    return Metrics(**dict(metrics) | details)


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


def _pooled_sizes(groups: Groups, name: str, sizes: Indices | None) -> Indices | None:
    """Add up the sizes of the groups that share a class and a value of one attribute."""
    if sizes is None:
        return None
    one_row_each = Groups(groups.classes, groups.subgroups, *np.divmod(np.arange(groups.count), len(groups.subgroups)))
    return np.bincount(one_row_each.by_attribute(name).ids, sizes).astype(np.intp)


def _confusion(groups: Groups, predictions: Indices) -> dict[str, dict[str, int]]:
    """Count the rows by label and prediction. The prediction -1 stands for an answer that is none of the classes."""
    answers = [*groups.classes, OTHER_ANSWER]
    pairs, counts = np.unique(np.stack([groups.labels, predictions]), axis=1, return_counts=True)
    confusion: dict[str, dict[str, int]] = {}
    for (label, prediction), n in zip(pairs.T, counts.tolist(), strict=True):
        confusion.setdefault(groups.classes[label], {})[answers[prediction]] = n
    return confusion


def _largest_class(groups: Groups, units: Indices | None) -> dict[str, Any]:
    largest = np.bincount(groups.labels).argmax()
    tally = Tally.of(groups.labels == largest, np.zeros_like(groups.labels), 1, units)
    return {
        "largest_class": groups.classes[largest],
        "largest_class_accuracy": tally.accuracy[0],
        "largest_class_interval": tuple(bound[0] for bound in tally.wilson()),
    }


def _reliance(
    groups: Groups,
    scores: Floats | None,
    units: Indices | None,
    numbers: Mapping[str, Floats] | None,
    min_group: int,
    tables: int,
) -> dict[str, Any]:
    if not groups.subgroups[0]:
        return {"reliance_note": "Reliance was not measured, because these rows have no attribute."}
    if scores is None:
        return {"reliance_note": "Reliance was not measured, because it needs scores and there are only predictions."}
    if table := reliance_table(groups, scores, units=units, numbers=numbers, min_group=min_group, tables=tables):
        return {"reliance": table}
    return {"reliance_note": "Reliance cannot be measured, because no attribute varies within a class."}
