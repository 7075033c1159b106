"""Scoring validation predictions, so that settings, epochs and methods can be chosen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.rules import Rule


@dataclass(frozen=True)
class ValidationSet:
    """One set of validation rows. `rows` are their places among all the validation rows."""

    rows: Indices
    groups: Groups
    min_group: int
    units: Indices | None = None

    @cached_property
    def sizes(self) -> Indices:
        return self.groups.sizes

    def hits(self, predictions: NDArray[np.integer]) -> Floats:
        """Correct rows by group, for several models' predictions: models × rows -> models × groups."""
        ids, count = self.groups.ids, self.groups.count
        return np.stack([np.bincount(ids, correct, count) for correct in predictions == self.groups.labels])

    def score(self, hits: Floats, rule: Rule) -> Floats:
        """The figure that `rule` names: … × groups -> …. Rounded, so that equal fractions tie."""
        sizes = self.sizes
        if rule == "accuracy":
            return np.round(hits.sum(axis=-1) / sizes.sum(), 12)
        if rule == "worst-class":
            by_class = (len(self.groups.classes), len(self.groups.subgroups))
            hits, sizes = hits.reshape(*hits.shape[:-1], *by_class).sum(axis=-1), sizes.reshape(by_class).sum(axis=-1)
        deciding = deciding_groups(sizes, self.min_group, len(self.groups.classes))
        accuracy = hits[..., deciding] / sizes[deciding]
        return np.round(accuracy.mean(axis=-1) if rule == "group-mean" else accuracy.min(axis=-1), 12)


def deciding_groups(sizes: Indices, min_group: int, classes: int) -> NDArray[np.bool_]:
    """The groups with at least `min_group` rows.

    Where those cover fewer than two classes, always answering with one class would look perfect, so then each class's
    largest group decides too.
    """
    by_class = sizes.reshape(classes, -1)
    largest = by_class.max(axis=1, keepdims=True)
    enough = min_group if np.count_nonzero(largest >= min_group) > 1 else np.clip(largest, 1, min_group)
    return (by_class >= enough).ravel()
