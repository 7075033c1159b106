"""Fitting a method's linear heads once per fold, selecting on their pooled predictions, and refitting on all rows."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray

from unskew.engine.callbacks import LogMetrics
from unskew.engine.trainer import Trainer
from unskew.feedback import silenced
from unskew.metrics.rules import Criterion
from unskew.selection.candidates import best_of, score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod, Heads

if TYPE_CHECKING:
    from unskew.methods.base import Method


def cross_validate(method: Method, trainer: Trainer, data: TrainingData) -> FittedMethod:
    """Return the heads that are refitted on all rows. Their validation logits are the out-of-fold ones."""
    pooled = _fit_folds(method, trainer, data)
    selected = frozenset(candidate.trial for candidate in pooled.best.values()) if method.is_convex else None
    _, heads = _fit_heads(method, trainer, replace(data, only_trials=selected), np.ones(len(data), dtype=bool))
    best = {
        criterion: replace(candidate, head=heads.get((candidate.trial, candidate.epoch)))
        for criterion, candidate in pooled.best.items()
    }
    has_diverged = any(candidate.head is None for candidate in best.values())
    return replace(pooled, best={} if has_diverged else best)


def _fit_folds(method: Method, trainer: Trainer, data: TrainingData) -> FittedMethod:
    """Select on the pooled out-of-fold predictions. The selected candidates have no heads yet."""
    folds = data.validation_folds()
    masks = [folds == fold for fold in np.unique(folds)]
    fits = [_fit_heads(method, trainer, data, ~mask) for mask in masks]
    in_every_fold = set.intersection(*(set(heads) for _, heads in fits))
    scores = {}
    for epoch in sorted({epoch for _, epoch in in_every_fold}):
        trials = sorted(trial for trial, trial_epoch in in_every_fold if trial_epoch == epoch)
        logits = torch.empty(len(trials), len(data.train.classes), len(data)).mT
        for mask, (_, heads) in zip(masks, fits, strict=True):
            stacked = torch.stack([heads[trial, epoch] for trial in trials])
            logits[:, mask] = data.learner.predict({"head": stacked}, data.rows[mask], trainer.hardware)
        scores[epoch] = trials, score_models(logits, trials, epoch, data)
    best = method.adjust(best_of(epoch_scores.best for _, epoch_scores in scores.values()), data)
    first, _ = fits[0]
    if sweep := first.sweep and first.sweep.with_scores(scores, data):
        sweep.jobs = [replace(job, data=data) for job in sweep.jobs]  # frees the first fold's copy of the rows
        LogMetrics(trainer.loggers).log(sweep.metrics(data), data.config.epochs)
    return FittedMethod(data.learner, best, data.selected_on, first.trials, first.failures, sweep)


def _fit_heads(
    method: Method, trainer: Trainer, data: TrainingData, rows: NDArray[np.bool_]
) -> tuple[FittedMethod, Heads]:
    """Fit the method on these rows alone. They are its validation set too, so that it sees no row of another fold."""
    indices = validated = np.flatnonzero(rows)
    if data.grid.uses_solver and not method.overrides("fit"):  # nothing reads the scores, so a row per group will do
        validated = indices[np.unique(data.train.ids[indices], return_index=True)[1]]
    subset = replace(
        data.validated_on(validated).subset(indices),
        # A group that is large enough to set the size of downsampling should do so in every fold alike.
        min_group=max(1, int(data.min_group * rows.mean())),
        criterion=Criterion("as-given", "accuracy"),  # the cheapest, since only the pooled folds select
        rules=("accuracy",),
        sensitivity=None,
        keep_heads=True,
    )
    in_memory = Trainer(trainer.hardware)
    with silenced():
        fitted = method.fit(in_memory, subset)
    return fitted, fitted.all_heads(subset.criterion, in_memory)
