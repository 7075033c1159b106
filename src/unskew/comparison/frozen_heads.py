"""Keeping a remedy's frozen head, unless fine-tuning has clearly beaten it.

Fine-tuning gives up the validation rows, and picks an epoch by them. With few rows, both cost more than it gains.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtri

from unskew.methods.base import Method
from unskew.metrics.intervals import ALPHA
from unskew.selection.candidates import Candidate, validation_predictions
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod


def has_frozen_head(method: Method, data: TrainingData) -> bool:
    """Return whether this is a convex remedy with one stage. The baseline stands for ordinary fine-tuning."""
    return method.is_convex and not method.overrides("fit") and not method.prepare(data).is_baseline


def as_network_candidates(
    heads: Mapping[str, Candidate], frozen: TrainingData, tuned: TrainingData
) -> dict[str, Candidate]:
    """Return each method's head as a model of the untrained network, with held-out logits for its validation rows."""
    order = frozen.validation_rows.argsort()
    positions = order[torch.searchsorted(frozen.validation_rows[order], tuned.validation_rows)]
    return {
        name: replace(head, epoch=0, trial=0, key="", logits=head.logits[positions], is_frozen_head=True)
        for name, head in heads.items()
    }


def keep_unless_beaten(head: Candidate, fitted: FittedMethod, data: TrainingData) -> FittedMethod:
    """Select the frozen head in place of the fine-tuned model, unless that one's likelihood is clearly higher.

    The fine-tuned model is the best of many epochs on these same rows, so the level has Bonferroni's correction.
    """
    tuned = fitted.best.get(data.criterion)
    tries = int(fitted.sweep.table()[data.criterion.key].count()) if tuned and fitted.sweep else 1
    needed = ndtri(1 - ALPHA / max(1, tries))
    if tuned is None or (may_replace(tuned, head, data) and _standardised_lead(tuned, head, data) > needed):
        return fitted
    return replace(fitted, best=fitted.best | {data.criterion: head})


def may_replace(rival: Candidate, model: Candidate, data: TrainingData) -> bool:
    """A frozen head yields only to a fine-tuned model whose worst validation group, however small, is no lower.

    Other heads lost to it on more rows. And a network that has memorised a rare group can gain on average at its cost.
    """
    if not model.is_frozen_head:
        return True
    validation = replace(data.validation[data.criterion.validation], min_group=1)
    predictions = np.stack([validation_predictions(one, data, data.criterion) for one in (rival, model)])
    rival_worst, model_worst = validation.score(validation.hits(predictions), "worst-group")
    return not rival.is_probe and bool(rival_worst >= model_worst)


def _standardised_lead(first: Candidate, second: Candidate, data: TrainingData) -> float:
    """Return by how many standard errors the first model has the lower loss. Each unit is one observation."""
    validation = data.validation[data.criterion.validation]
    losses = validation.adjusted_losses(torch.stack([first.logits, second.logits])[:, validation.rows])
    _, units = np.unique(validation.units, return_inverse=True)
    leads = np.bincount(units, (losses[1] - losses[0]).numpy())
    return float(leads.sum() / max(leads.std() * len(leads) ** 0.5, 1e-12)) if len(leads) > 1 else 0.0
