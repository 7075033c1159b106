"""Deep feature reweighting (Kirichenko et al. 2023)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unskew.data.splitting import assign_splits
from unskew.engine.heads import Standardiser
from unskew.engine.solver import solve
from unskew.engine.trainer import Trainer
from unskew.feedback import track
from unskew.methods.base import Attributes, Method
from unskew.methods.downsample import balanced_size
from unskew.methods.erm import ERM
from unskew.methods.registry import register_method
from unskew.metrics.groups import Mask
from unskew.metrics.rules import ValidationKind
from unskew.objectives.cross_entropy import row_losses
from unskew.sampling.base import mixed_seed
from unskew.sampling.resampling import DownsampleSampler
from unskew.selection.candidates import Best, Candidate, apply_threshold, predict_classes, score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod, Heads
from unskew.selection.grids import Trial
from unskew.selection.sweep import SweepJob
from unskew.selection.validation import ValidationSet

INVERSE_L1 = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
TRIALS = {number: Trial(values={"inverse_l1": value}) for number, value in enumerate(INVERSE_L1, start=1)}
REFITS, TUNING_REFITS = 20, 4
MAX_ROWS = 4000  # in one balanced subset
MAX_SEPARATE_WORK = 2**27  # refits × rows × inputs × classes; above this, the refits are solved as one


@register_method
class DFR(Method):
    """Deep feature reweighting: keep the features of ordinary training, and fit a new last layer on validation rows,
    equally many from each group. A smaller C keeps fewer features.

    Each validation row is scored by heads that were fitted on the other half of the validation set. The head that is
    saved is fitted on both halves. In cross-validation, the folds take the place of the halves.
    """

    needs = Attributes.VALIDATION
    is_convex = True

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        if data.frozen:  # the features are then the same whatever ERM learns
            return []
        # Attributes break ties in ERM's selection, so the variants that may not see them need a sweep of their own.
        jobs = ERM().jobs(ERM().prepare(data))
        return [replace(job, title="dfr, first stage") if self.group_source else job for job in jobs]

    def fit(self, trainer: Trainer, data: TrainingData) -> FittedMethod:
        if data.frozen:
            key, raw = "", data.learner.features({}, data.validation_rows, trainer.hardware)
        elif (first := super().fit(trainer, data)).best:
            erm = first.best[data.criterion._replace(select="accuracy")]
            key, raw = erm.key, first.features(erm, data.validation_rows, trainer)
        else:
            return first
        best: Best = {}
        with track(f"Refitting {self.name}", len(data.validation)) as advance:
            for kind in data.validation:
                refitted, heads = _refit(raw, data, kind)
                best |= {criterion: replace(candidate, key=key) for criterion, candidate in refitted.items()}
                advance(1)
        return FittedMethod(data.learner, best, data.selected_on, TRIALS, heads=heads)


def _refit(raw: Tensor, data: TrainingData, kind: ValidationKind) -> tuple[Best, Heads]:
    """Tune the penalty on the halves of one validation set, and fit the heads on all of it."""
    validation, seed = data.validation[kind], data.config.seed
    standardise = Standardiser(raw[validation.rows])
    features = standardise(raw)
    if data.keep_heads:  # cross-validation tunes the penalty
        numbers = sorted(data.only_trials or TRIALS)
        heads = standardise.for_raw(_fit_heads(features, validation, None, REFITS, numbers, seed))
        return {}, {(number, 0): head for number, head in zip(numbers, heads, strict=True)}

    in_second = assign_splits(validation.units, validation.groups.ids, [1, 1], seed) == 1
    logits = torch.zeros(len(TRIALS), len(features), len(data.train.classes))
    for half in filter(np.any, (in_second, ~in_second)):
        heads = _fit_heads(features, validation, half, TUNING_REFITS, list(TRIALS), seed)
        logits[:, validation.rows[~half]] = features[validation.rows[~half]] @ heads.mT
    best = score_models(logits, list(TRIALS), 0, replace(data, validation={kind: validation})).best

    numbers = sorted({candidate.trial for candidate in best.values()})
    heads = _fit_heads(features, validation, None, REFITS, numbers, seed)
    _, thresholds = predict_classes(features @ heads.mT, data, validation)
    for criterion, candidate in best.items():
        index = numbers.index(candidate.trial)
        lowered = _lower_threshold(candidate, thresholds[index], data.positive)
        best[criterion] = replace(lowered, head=standardise.for_raw(heads)[index])
    return best, {}


def _lower_threshold(candidate: Candidate, threshold: float | None, positive: int | None) -> Candidate:
    """Lower the threshold until the saved head also reaches the sensitivity, and keep the held-out predictions.

    It is never raised: the saved head was fitted on these rows, so its margins on new rows will be smaller.
    """
    if candidate.threshold is None or threshold is None or threshold >= candidate.threshold:
        return candidate
    logits = apply_threshold(candidate.logits, candidate.threshold - threshold, positive)
    return replace(candidate, logits=logits, threshold=threshold)


def _fit_heads(
    features: Tensor, validation: ValidationSet, among: Mask | None, refits: int, trials: Sequence[int], seed: int
) -> Tensor:
    """Return each trial's mean head over several group-balanced subsets of some rows of the validation set."""
    indices = np.arange(len(validation.rows)) if among is None else np.flatnonzero(among)
    groups = validation.groups.take(indices)
    largest = max(1, MAX_ROWS // int(np.count_nonzero(groups.sizes)))
    size, ids = min(balanced_size(groups.sizes, validation.min_group), largest), torch.from_numpy(groups.ids)
    subsets = torch.stack([DownsampleSampler(ids, mixed_seed(seed, n), group_size=size).rows for n in range(refits)])
    drawn, positions = subsets.unique(return_inverse=True)
    weights = torch.zeros(refits, len(drawn)).scatter_(1, positions, 1.0)
    if weights.numel() * features.shape[1] * len(groups.classes) > MAX_SEPARATE_WORK:
        weights = weights.mean(dim=0, keepdim=True)
    labels = torch.from_numpy(groups.labels)[drawn]
    row_weights = weights.repeat(len(trials), 1)
    l1 = 1 / torch.tensor([TRIALS[number]["inverse_l1"] for number in trials]).repeat_interleave(len(weights))

    def loss(logits: Tensor, heads: tuple[int, ...]) -> Tensor:
        return (row_losses(logits, labels) * row_weights[list(heads)]).sum(dim=1)

    start = torch.zeros(len(groups.classes), features.shape[1])
    heads = solve(features[validation.rows[indices[drawn]]], loss, start, 0 * l1, l1)
    return heads.unflatten(0, (len(trials), -1)).mean(dim=1)
