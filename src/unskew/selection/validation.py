"""Scoring validation predictions, in order to select hyperparameters, epochs and methods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.rules import Rule
from unskew.objectives.balanced_adjustment import BalancedAdjustment
from unskew.objectives.cross_entropy import row_losses

NEWTON_STEPS = 4
MAX_ROW_LOSS = 12.0  # a row whose class a fold never trained on must not decide the selection


@dataclass(frozen=True)
class ValidationSet:
    """All or some of the validation rows, with their groups. `rows` are indices among all validation rows."""

    rows: Indices
    groups: Groups
    min_group: int
    units: Indices
    prior_groups: Groups | None = None  # finer groups that tell how likely each label is, if they are inferred

    @cached_property
    def sizes(self) -> Indices:
        return self.groups.sizes

    def hits(self, predictions: NDArray[np.integer]) -> Floats:
        """Count the correct predictions of several models in each group: models × rows -> models × groups."""
        ids, count = self.groups.ids, self.groups.count
        return np.stack([np.bincount(ids, correct, count) for correct in predictions == self.groups.labels])

    def score(self, hits: Floats, rule: Rule) -> Floats:
        """Return the metric that `rule` names for each model's `hits`, rounded so that equal fractions tie.

        For "auto" it is the mean accuracy of all groups, however small.
        """
        sizes = self.sizes
        if rule == "accuracy":
            return np.round(hits.sum(axis=-1) / sizes.sum(), 12)
        if rule == "worst-class":
            by_class = (len(self.groups.classes), len(self.groups.subgroups))
            hits, sizes = hits.reshape(*hits.shape[:-1], *by_class).sum(axis=-1), sizes.reshape(by_class).sum(axis=-1)
        deciding = deciding_groups(sizes, 1 if rule == "auto" else self.min_group, len(self.groups.classes))
        accuracy = hits[..., deciding] / sizes[deciding]
        return np.round(accuracy.mean(axis=-1) if rule in ("auto", "group-mean") else accuracy.min(axis=-1), 12)

    def likelihood(self, logits: Tensor) -> Floats:
        """Return each model's geometric mean probability of the labels, from models × rows × classes logits."""
        losses = row_losses(logits, torch.from_numpy(self.groups.labels))
        return (-losses.clamp(max=MAX_ROW_LOSS).mean(dim=1)).exp().double().numpy()

    def adjusted_likelihood(self, logits: Tensor) -> Floats:
        """Like `likelihood`, but from the adjusted losses."""
        return (-self.adjusted_losses(logits).sum(dim=1)).exp().double().numpy()

    def adjusted_losses(self, logits: Tensor) -> Tensor:
        """Return models × rows losses, with the rows reweighted and the labels' prior given the attributes added.

        A model then gains nothing from the shortcut, and every row informs the score, not only the rare ones. Its
        logits first get the scale that suits them best, because a strong penalty shrinks them and changes no decision.
        """
        groups = self.prior_groups or self.groups
        labels, ids = torch.from_numpy(groups.labels), torch.from_numpy(groups.ids)
        adjustment = BalancedAdjustment(torch.from_numpy(groups.sizes).view(len(groups.classes), -1))
        weights = adjustment.weights[ids] / len(ids)
        offsets = adjustment.offsets[groups.subgroup_ids].T
        logits = logits.mT.contiguous()  # with the rows last, the softmax is vectorised over them
        of_label = logits.gather(1, labels.expand(len(logits), 1, -1))[:, 0]
        scale = torch.zeros(len(logits), 1, 1)
        for _ in range(NEWTON_STEPS):
            weighted = torch.addcmul(offsets, scale, logits).softmax(dim=1).mul_(logits)
            mean = weighted.sum(dim=1)
            variance = weighted.mul_(logits).sum(dim=1) - mean.square()
            step = (of_label - mean) @ weights / (variance @ weights).clamp(min=1e-20)
            scale = (scale + step[:, None, None]).clamp(min=0)
        losses = row_losses(torch.addcmul(offsets, scale, logits).mT, labels)
        return losses.clamp(max=MAX_ROW_LOSS) * weights


def deciding_groups(sizes: Indices, min_group: int, classes: int) -> NDArray[np.bool_]:
    """Return a mask of the groups that count in selection: those with at least `min_group` rows.

    If those cover fewer than two classes, a constant prediction would look perfect. In that case the largest group of
    each class counts as well.
    """
    by_class = sizes.reshape(classes, -1)
    largest = by_class.max(axis=1, keepdims=True)
    enough = min_group if np.count_nonzero(largest >= min_group) > 1 else np.clip(largest, 1, min_group)
    return (by_class >= enough).ravel()
