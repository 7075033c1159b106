"""The metrics of a diagnostic test, for all rows or for subgroups, with intervals that account for units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.concordance import RankedScores
from unskew.metrics.groups import Groups, Indices, Mask
from unskew.metrics.intervals import Floats, Tally
from unskew.metrics.results import ClassMetrics, Curves, Interval, ReliabilityBin, SubgroupMetrics

ROC_POINTS = 40
MAX_BINS = 10
ROWS_PER_BIN = 30
MAX_CURVES = 6  # per attribute, for its largest values
MIN_CURVE_ROWS = 5  # of each class


@dataclass(frozen=True)
class BinaryOutcomes:
    """Each row's true and predicted class, as whether it is the positive one."""

    actual: Mask
    predicted: Mask
    scores: Floats | None
    probabilities: Floats | None
    units: Indices | None

    def by_subgroup(self, groups: Groups) -> list[SubgroupMetrics]:
        """Return the metrics of each combination of attribute values in `groups`."""
        ids, count = groups.subgroup_ids, len(groups.subgroups)
        correct, everyone = self.actual == self.predicted, np.ones_like(self.actual)
        shares: dict[str, tuple[NDArray[Any], Mask]] = {
            "prevalence": (self.actual, everyone),
            "sensitivity": (correct, self.actual),
            "specificity": (correct, ~self.actual),
            "ppv": (correct, self.predicted),
            "npv": (correct, ~self.predicted),
        }
        if self.probabilities is not None:
            shares["brier"] = ((self.probabilities - self.actual) ** 2, everyone)
        means = {name: self._means(values, rows, ids, count) for name, (values, rows) in shares.items()}
        subgroups = []
        for index, rows in enumerate(_rows_by_id(ids, count)):
            fields: dict[str, Any] = {"auroc": None, "predicted_positives": self.predicted[rows].sum()}
            for name, found in means.items():
                fields[name], fields[f"{name}_interval"] = found[index]
            if self.scores is not None and len(rows):
                ranked = RankedScores(self.scores[rows], self._units(rows))
                fields["auroc"], fields["auroc_interval"] = ranked.auroc(self.actual[rows])
                fields["auprc"] = average_precision(self.actual[rows], self.scores[rows])
            if self.probabilities is not None and len(rows):
                fields["mean_probability"] = self.probabilities[rows].mean()
            fields |= {"precision": fields["ppv"], "recall": fields["sensitivity"]}
            subgroups.append(SubgroupMetrics(attributes=groups.subgroups[index], n=len(rows), **fields))
        return subgroups

    def curves(self, groups: Groups) -> list[Curves]:
        """Return the ROC and reliability curves of the largest subgroups that have enough rows of both classes."""
        if self.scores is None:
            return []
        rows_of = _rows_by_id(groups.subgroup_ids, len(groups.subgroups))
        usable = [
            index
            for index, rows in enumerate(rows_of)
            if np.bincount(self.actual[rows], minlength=2).min() >= MIN_CURVE_ROWS
        ]
        curves = []
        for index in sorted(sorted(usable, key=lambda index: -len(rows_of[index]))[:MAX_CURVES]):
            rows = rows_of[index]
            false_rates, true_rates = _roc(self.actual[rows], self.scores[rows])
            curves.append(
                Curves(
                    attributes=groups.subgroups[index],
                    false_positive_rates=false_rates,
                    true_positive_rates=true_rates,
                    reliability=self._reliability(rows),
                )
            )
        return curves

    def _reliability(self, rows: Indices) -> list[ReliabilityBin]:
        """Sort the rows into bins of about equal size by probability. Equal probabilities share a bin."""
        if self.probabilities is None:
            return []
        probabilities, count = self.probabilities[rows], int(np.clip(len(rows) // ROWS_PER_BIN, 2, MAX_BINS))
        bins = np.searchsorted(np.quantile(probabilities, np.arange(1, count) / count), probabilities)
        tally = Tally.of(self.actual[rows], bins, count, self._units(rows))
        low, high = (bound.round(3) for bound in tally.wilson())
        return [
            ReliabilityBin(
                n=tally.rows[index],
                predicted=probabilities[bins == index].mean().round(3),
                observed=tally.accuracy[index].round(3),
                interval=(low[index], high[index]),
            )
            for index in np.flatnonzero(tally.rows)
        ]

    def _means(
        self, values: NDArray[Any], rows: Mask, ids: Indices, count: int
    ) -> list[tuple[float, Interval] | tuple[None, None]]:
        """Return each subgroup's mean over `rows` of values from 0 to 1, with its Wilson interval."""
        tally = Tally.of(values[rows], ids[rows], count, self._units(rows))
        columns = zip(tally.rows, tally.accuracy, *tally.wilson(), strict=True)
        return [(mean, (low, high)) if n else (None, None) for n, mean, low, high in columns]

    def _units(self, rows: Indices | Mask) -> Indices | None:
        return None if self.units is None else self.units[rows]


def class_metrics(groups: Groups, class_scores: Floats, units: Indices | None) -> list[ClassMetrics]:
    """Compare each class with the rest, by its column of the rows × classes `class_scores`."""
    metrics = []
    for index, label in enumerate(groups.classes):
        in_class = groups.labels == index
        scores = class_scores[:, index]
        auroc, interval = RankedScores(scores, units).auroc(in_class)
        auprc = average_precision(in_class, scores)
        metrics.append(ClassMetrics(label=label, n=in_class.sum(), auroc=auroc, auroc_interval=interval, auprc=auprc))
    return metrics


def average_precision(actual: Mask, scores: Floats) -> float | None:
    """Return the mean over the positive rows of the precision at their score, or None if a class has no rows."""
    if actual.all() or not actual.any():
        return None
    ranks = np.unique(-scores, return_inverse=True)[1]
    positives = np.bincount(ranks, actual)
    precision = positives.cumsum() / np.bincount(ranks).cumsum()
    return min(1.0, float(precision @ positives / positives.sum()))


def _rows_by_id(ids: Indices, count: int) -> list[Indices]:
    return np.split(np.argsort(ids, kind="stable"), np.cumsum(np.bincount(ids, minlength=count))[:-1])


def _roc(actual: Mask, scores: Floats) -> tuple[list[float], list[float]]:
    """Return the corners of the ROC curve, or `ROC_POINTS` of them spread evenly along it if there are more."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.concatenate([[0], np.bincount(ranks, side).cumsum()]) for side in (~actual, actual))
    across, up = np.diff(false), np.diff(true)
    corners = np.concatenate([[True], across[1:] * up[:-1] != up[1:] * across[:-1], [True]])
    points = np.stack([false[corners] / false[-1], true[corners] / true[-1]])
    if points.shape[1] > ROC_POINTS:
        length = points.sum(axis=0)
        points = points[:, np.unique(np.searchsorted(length, np.linspace(0, 2, ROC_POINTS)))]
    return points[0].round(3).tolist(), points[1].round(3).tolist()
