"""Least-squares concept erasure, or LEACE (Belrose et al. 2023)."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Sampler

from unskew.engine.heads import CHUNK_ROWS, HeadLearner
from unskew.methods.base import Attributes, Conditions, Method
from unskew.methods.registry import register_method
from unskew.metrics.groups import MISSING, Groups
from unskew.sampling.resampling import UpsampleSampler
from unskew.selection.data import TrainingData
from unskew.selection.sweep import SweepJob


@register_method
class Erase(Method):
    """Remove from the features every direction that reveals an attribute within a class, and then train with equal
    weight on each class."""

    needs = Attributes.TRAIN
    is_convex = True

    def obstacle(self, conditions: Conditions) -> str | None:
        if self.group_source:
            return "it erases named attributes, and inferred groups have none"
        return None if conditions.frozen else "it needs a frozen encoder"

    def sampler(self, data: TrainingData, seed: int) -> Sampler[int]:
        return UpsampleSampler(data.targets, seed)

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        assert isinstance(data.learner, HeadLearner)
        source, residuals = data.learner.source, attribute_residuals(data.train, data.min_group)
        chunks = zip(data.rows.split(CHUNK_ROWS), residuals.split(CHUNK_ROWS), strict=True)
        covariance = torch.stack([source[rows].cpu().T @ part for rows, part in chunks]).sum(dim=0) / len(data)
        return super().jobs(replace(data, learner=data.learner.erasing(covariance)))


def attribute_residuals(groups: Groups, min_group: int) -> Tensor:
    """Return rows × values indicators of every attribute's values, minus their means within each class.

    Without that centring, an attribute that is correlated with the label would take the label with it. A blank
    attribute gives zeros, and a value with fewer than `min_group` rows is left out because its direction is noise.
    """
    labels, columns = groups.labels, [np.zeros(len(groups.labels), dtype=np.float32)]
    for name in groups.subgroups[0]:
        values = np.array([subgroup[name] for subgroup in groups.subgroups])[groups.subgroup_ids]
        known = values != MISSING
        for value, count in zip(*np.unique(values[known], return_counts=True), strict=True):
            if count >= min_group:
                means = np.bincount(labels, values == value) / np.bincount(labels, known).clip(min=1)
                columns.append((((values == value) - means[labels]) * known).astype(np.float32))
    return torch.from_numpy(np.stack(columns, axis=1))
