"""Operating points for two classes. A row is called positive when its margin exceeds the threshold."""

import math

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.intervals import Floats
from unskew.metrics.rules import Rule
from unskew.selection.validation import ValidationSet

MOST_CANDIDATES = 2000


def sensitivity_threshold(margins: Floats, is_positive: NDArray[np.bool_], sensitivity: float) -> float:
    """The strictest threshold at which at least this share of the positive rows is found."""
    positives = np.sort(margins[is_positive])[::-1]
    weakest = positives[math.ceil(round(sensitivity * len(positives), 9)) - 1]
    lower = margins[margins < weakest]
    return float((weakest + lower.max()) / 2 if len(lower) else weakest - 1)


def best_threshold(margins: Floats, positive: int, judge: ValidationSet, rule: Rule) -> float:
    """The threshold with the best score. Ties go to the group mean, then to the one nearest zero."""
    distinct = np.unique(margins)
    between = (distinct[:-1] + distinct[1:]) / 2
    candidates = np.append(between[:: math.ceil(len(distinct) / MOST_CANDIDATES)], 0.0)
    ids = judge.groups.ids
    hits = np.zeros((len(candidates), judge.groups.count))
    for group in np.flatnonzero(judge.sizes):
        called_negative = np.searchsorted(np.sort(margins[ids == group]), candidates, side="right")
        is_positive = group // len(judge.groups.subgroups) == positive
        hits[:, group] = judge.sizes[group] - called_negative if is_positive else called_negative
    order = np.lexsort((-np.abs(candidates), judge.score(hits, "group-mean"), judge.score(hits, rule)))
    return float(candidates[order[-1]])
