"""Deep feature reweighting (Kirichenko et al. 2023)."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unskew.engine.linear import Standardiser, fit_linear
from unskew.engine.trainer import Trainer
from unskew.methods.base import Attributes, Method
from unskew.methods.downsample import balanced_size
from unskew.methods.erm import ERM
from unskew.methods.registry import register_method
from unskew.metrics.groups import Indices
from unskew.metrics.halves import hold_out
from unskew.sampling.base import mixed_seed
from unskew.sampling.downsample import DownsampleSampler
from unskew.selection.candidates import Best, Candidate, apply_threshold, predict_classes, score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.grids import Trial
from unskew.selection.sweep import SweepJob
from unskew.selection.validation import ValidationSet

INVERSE_L1 = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
REFITS, TUNING_REFITS = 20, 4
MAX_ROWS = 4000  # in one balanced subset; the refits together still see many more
MAX_VALUES = 2**23  # in the subsets that are fitted at once


@register_method
class DFR(Method):
    """Deep feature reweighting: keep the features of ordinary training, and fit a new last layer on validation rows,
    equally many from each group. A smaller C keeps fewer features.

    Each validation row is scored by heads that were fitted on the other half of the validation set. The head that is
    saved is fitted on both halves. In cross-validation, the folds take the place of the halves.
    """

    needs = Attributes.VALIDATION

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        # Attributes break ties in ERM's selection, so the variants that may not see them need a sweep of their own.
        return [replace(job, title="dfr, first stage") if self.group_source else job for job in ERM().jobs(data)]

    def fit(self, trainer: Trainer, data: TrainingData) -> FittedMethod:
        first = super().fit(trainer, data)
        if not first.best:
            return first
        erm = first.best[data.criterion._replace(select="accuracy")]
        raw, seed = first.features(erm, data.validation_rows, trainer), data.config.seed
        trials = {number: Trial(values={"inverse_l1": value}) for number, value in enumerate(INVERSE_L1, start=1)}
        best: Best = {}
        for kind, validation in data.validation.items():
            standardise = Standardiser(raw[validation.rows])
            features = standardise(raw)
            in_second = hold_out(validation.groups.ids, validation.units, 0.5, seed)
            logits = torch.zeros(len(trials), len(features), len(data.train.classes))
            for half in [] if data.keep_heads else filter(np.any, (in_second, ~in_second)):
                heads, other = _fit_heads(features, validation, np.flatnonzero(half), TUNING_REFITS, seed), ~half
                logits[:, validation.rows[other]] = features[validation.rows[other]] @ heads.mT
            heads = _fit_heads(features, validation, np.arange(len(validation.rows)), REFITS, seed)
            _, thresholds = predict_classes(features @ heads.mT, data, validation)
            scores = score_models(logits, list(trials), 0, replace(data, validation={kind: validation}))
            for criterion, one in scores.best.items():
                one = _lower_threshold(one, thresholds[one.trial - 1], data.positive)
                best[criterion] = replace(one, key=erm.key, head=standardise.fold(heads[one.trial - 1]))
        every = {(number, 0): head for number, head in zip(trials, standardise.fold(heads), strict=True)}
        return FittedMethod(data.learner, best, data.selected_on, trials, heads=every, fitted_on_validation=True)


def _lower_threshold(candidate: Candidate, threshold: float | None, positive: int | None) -> Candidate:
    """Lower the threshold until the saved head also reaches the sensitivity, and keep the held-out predictions.

    It is never raised: the saved head was fitted on these rows, so its margins on new rows will be smaller.
    """
    if candidate.threshold is None or threshold is None or threshold >= candidate.threshold:
        return candidate
    logits = apply_threshold(candidate.logits, candidate.threshold - threshold, positive)
    return replace(candidate, logits=logits, threshold=threshold)


def _fit_heads(features: Tensor, validation: ValidationSet, indices: Indices, refits: int, seed: int) -> Tensor:
    """Return, for each C, the mean head over several group-balanced subsets of these rows of the validation set."""
    groups = validation.groups.take(indices)
    largest = max(1, MAX_ROWS // int(np.count_nonzero(groups.sizes)))
    size, ids = min(balanced_size(groups.sizes, validation.min_group), largest), torch.from_numpy(groups.ids)
    subsets = torch.stack([DownsampleSampler(ids, mixed_seed(seed, n), group_size=size).rows for n in range(refits)])
    rows, labels = torch.from_numpy(validation.rows[indices])[subsets], torch.from_numpy(groups.labels)[subsets]
    start, l1 = torch.zeros(len(groups.classes), features.shape[1]), 1 / torch.tensor(INVERSE_L1)
    at_once = max(1, MAX_VALUES // (subsets.shape[1] * max(features.shape[1], len(l1) * len(start))))
    fits = [
        fit_linear(features[some], targets, torch.ones(len(some), len(l1), some.shape[1]), start, l1=l1)
        for some, targets in zip(rows.split(at_once), labels.split(at_once), strict=True)
    ]
    return torch.cat(fits).mean(dim=0)
