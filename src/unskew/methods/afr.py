"""Automatic feature reweighting (Qiu et al. 2023)."""

import itertools
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.engine.heads import Standardiser
from unskew.engine.solver import solve
from unskew.engine.trainer import Trainer
from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.objectives.cross_entropy import row_losses
from unskew.selection.candidates import score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.grids import Trial
from unskew.selection.sweep import SweepJob, sweep_jobs

HELD_OUT_SHARE, MAX_HELD_OUT_ROWS = 0.2, 10_000
GAMMAS = (0, 2, 4, 6, 8, 12)
ANCHORS = (0.001, 0.01, 0.1, 1)  # the weight of the penalty on the distance from ERM's head


@register_method
class AFR(Method):
    """Automatic feature reweighting: refit the last layer on held-out training rows, with more weight on those that the
    model gets wrong (γ) and a penalty on moving away from the old layer (λ)."""

    needs = Attributes.NONE
    is_convex = True

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        held = _held_out(data)
        # In cross-validation a method has no validation set of its own, so the held-out rows select the first stage.
        rest = (data.validated_on(np.flatnonzero(held)) if data.keep_heads else data).subset(np.flatnonzero(~held))
        rest = replace(rest, criterion=rest.criterion._replace(select="accuracy"))  # as `fit` selects it
        return sweep_jobs("afr, first stage", self, rest, data.grid.trials({}), self.sampler(rest, data.config.seed))

    def fit(self, trainer: Trainer, data: TrainingData) -> FittedMethod:
        first = super().fit(trainer, data)
        if not first.best:
            return first
        erm = first.best[data.criterion._replace(select="accuracy")]
        held = data.subset(np.flatnonzero(_held_out(data)))
        raw = first.features(erm, torch.cat([held.rows, data.validation_rows]), trainer)
        standardise = Standardiser(raw[: len(held)])
        features = standardise(raw[: len(held)])
        start = standardise.for_standardised(data.learner.head(first.weights(erm, trainer)))

        probability = (features @ start.T).softmax(dim=1)[torch.arange(len(held)), held.targets]
        pairs = list(itertools.product(GAMMAS, ANCHORS))
        gammas, anchors = torch.tensor(pairs).T
        row_weights = afr_weights(probability, held.targets, gammas)

        def loss(logits: Tensor, indices: tuple[int, ...]) -> Tensor:
            return (row_losses(logits, held.targets) * row_weights[list(indices)]).sum(dim=1)

        heads = solve(features, loss, start, 2 * anchors)

        trials = {n: Trial(values={"gamma": gamma, "anchor": anchor}) for n, (gamma, anchor) in enumerate(pairs, 1)}
        scores = score_models(standardise(raw[len(held) :]) @ heads.mT, list(trials), 0, data)
        by_trial = {(number, 0): head for number, head in zip(trials, standardise.for_raw(heads), strict=True)}
        best = {}
        for criterion, candidate in scores.best.items():
            best[criterion] = replace(candidate, key=erm.key, head=by_trial[candidate.trial, 0])
        return FittedMethod(data.learner, best, data.selected_on, trials, heads=by_trial)


def afr_weights(true_class_probability: Tensor, labels: Tensor, gamma: Tensor) -> Tensor:
    """Return, for each γ, row weights proportional to exp(−γ·p)/n_class that sum to one."""
    return (-gamma[:, None] * true_class_probability - labels.bincount()[labels].log()).softmax(dim=1)


def _held_out(data: TrainingData) -> NDArray[np.bool_]:
    held = data.hold_out(min(HELD_OUT_SHARE, MAX_HELD_OUT_ROWS / len(data)))
    if not held.any():
        held[-1] = True
    return held
