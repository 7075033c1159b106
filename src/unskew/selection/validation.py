"""Scoring validation predictions, in order to select hyperparameters, epochs and methods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.rules import Rule

LEVELS = 200  # of accuracy, in a numerical integral
POOLING_ROWS = 10  # the weight, in rows, of all groups' variance in the estimate of one group's


@dataclass(frozen=True)
class ValidationSet:
    """All or some of the validation rows, with their groups. `rows` are indices among all validation rows."""

    rows: Indices
    groups: Groups
    min_group: int
    units: Indices | None = None

    @cached_property
    def sizes(self) -> Indices:
        return self.groups.sizes

    def hits(self, predictions: NDArray[np.integer]) -> Floats:
        """Count the correct predictions of several models in each group: models × rows -> models × groups."""
        ids, count = self.groups.ids, self.groups.count
        return np.stack([np.bincount(ids, correct, count) for correct in predictions == self.groups.labels])

    def score(self, hits: Floats, rule: Rule) -> Floats:
        """Return the metric that `rule` names for each model's `hits`, rounded so that equal fractions tie."""
        sizes = self.sizes
        if rule == "accuracy":
            return np.round(hits.sum(axis=-1) / sizes.sum(), 12)
        if rule == "worst-class":
            by_class = (len(self.groups.classes), len(self.groups.subgroups))
            hits, sizes = hits.reshape(*hits.shape[:-1], *by_class).sum(axis=-1), sizes.reshape(by_class).sum(axis=-1)
        deciding = deciding_groups(sizes, self.min_group, len(self.groups.classes))
        accuracy = hits[..., deciding] / sizes[deciding]
        return np.round(accuracy.mean(axis=-1) if rule == "group-mean" else accuracy.min(axis=-1), 12)

    def expected_worst_group(self, logits: Floats) -> Floats:
        """Estimate each model's worst-group accuracy on new rows, from models × rows × classes logits.

        A row's margin is its label's logit minus the largest other one. If a group's margins are normally distributed,
        its accuracy is Φ(z), where z is their mean over their standard deviation. From n rows, z is known only up to a
        variance of (1 + z²/2)/n, so a small group needs a larger z than a large one to be trusted as much.
        """
        is_label = self.groups.labels[:, None] == np.arange(logits.shape[-1])
        margins = logits[:, is_label] - np.where(is_label, -np.inf, logits).max(axis=-1)
        deciding = np.flatnonzero(deciding_groups(self.sizes, self.min_group, len(self.groups.classes)))
        parts, sizes = [margins[:, self.groups.ids == group] for group in deciding], self.sizes[deciding, None]
        means, squares = np.stack([one.mean(axis=1) for one in parts]), sizes * [one.var(axis=1) for one in parts]
        pooled = squares.sum(axis=0) / max(1, (sizes - 1).sum())
        deviations = np.sqrt((squares + POOLING_ROWS * pooled) / (sizes - 1 + POOLING_ROWS))
        z = means / np.maximum(deviations, 1e-12)
        errors = np.sqrt((1 + z**2 / 2) / sizes)
        # The mean of the lowest accuracy is the integral, over all levels, of the chance that every group is above it.
        levels = ndtri((np.arange(LEVELS) + 0.5) / LEVELS)[:, None, None]
        return np.round(ndtr((z - levels) / errors).prod(axis=1).mean(axis=0), 12)


def deciding_groups(sizes: Indices, min_group: int, classes: int) -> NDArray[np.bool_]:
    """Return a mask of the groups that count in selection: those with at least `min_group` rows.

    If those cover fewer than two classes, a constant prediction would look perfect. In that case the largest group of
    each class counts as well.
    """
    by_class = sizes.reshape(classes, -1)
    largest = by_class.max(axis=1, keepdims=True)
    enough = min_group if np.count_nonzero(largest >= min_group) > 1 else np.clip(largest, 1, min_group)
    return (by_class >= enough).ravel()
