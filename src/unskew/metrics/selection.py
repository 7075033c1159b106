"""Scoring validation predictions, so that settings, epochs and methods can be chosen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.rules import Rule


@dataclass(frozen=True)
class Judge:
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


def train_like_rows(validation: Groups, train_sizes: Indices, seed: int) -> Indices:
    """Cut validation rows to the training proportions within each class (Nguyen et al., Table 2).

    The group that is largest in training keeps all its rows. Where it has none to keep, its class is left whole.
    """
    train_by_class = train_sizes.reshape(len(validation.classes), -1)
    sizes = validation.sizes.reshape(train_by_class.shape)
    anchor = np.take_along_axis(sizes, train_by_class.argmax(axis=1, keepdims=True), axis=1)
    wanted = np.floor(anchor * train_by_class / train_by_class.max(axis=1, keepdims=True) + 0.5)
    quota = np.where(anchor > 0, np.maximum(wanted, 1), sizes).ravel()

    ids = validation.ids
    shuffled = np.random.default_rng(seed).permutation(len(ids))
    by_group = shuffled[np.argsort(ids[shuffled], kind="stable")]
    place_in_group = np.arange(len(ids)) - np.searchsorted(ids[by_group], ids[by_group])
    return np.sort(by_group[place_in_group < quota[ids[by_group]]])
