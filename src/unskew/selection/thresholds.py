"""Decision thresholds for two classes. A row is predicted positive when its margin exceeds the threshold."""

import math

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.intervals import Floats
from unskew.metrics.rules import Rule
from unskew.selection.validation import ValidationSet

MAX_CANDIDATES = 2000


def sensitivity_threshold(margins: Floats, is_positive: NDArray[np.bool_], sensitivity: float) -> float:
    """Return the highest threshold that reaches this recall on the positive rows."""
    positives = np.sort(margins[is_positive])[::-1]
    weakest = positives[math.ceil(round(sensitivity * len(positives), 9)) - 1]
    lower = margins[margins < weakest]
    return float((weakest + lower.max()) / 2 if len(lower) else weakest - 1)


def best_threshold(margins: Floats, positive: int, validation: ValidationSet, rule: Rule) -> float:
    """Return the threshold with the best score. Ties go to the best group mean, then to the one nearest zero."""
    distinct = np.unique(margins)
    between = (distinct[:-1] + distinct[1:]) / 2
    candidates = np.append(between[:: math.ceil(len(distinct) / MAX_CANDIDATES)], 0.0)
    ids = validation.groups.ids
    hits = np.zeros((len(candidates), validation.groups.count))
    for group in np.flatnonzero(validation.sizes):
        predicted_negative = np.searchsorted(np.sort(margins[ids == group]), candidates, side="right")
        is_positive = group // len(validation.groups.subgroups) == positive
        hits[:, group] = validation.sizes[group] - predicted_negative if is_positive else predicted_negative
    order = np.lexsort((-np.abs(candidates), validation.score(hits, "group-mean"), validation.score(hits, rule)))
    return float(candidates[order[-1]])
