"""The models that validation can select, and how their logits become predictions.

With two classes, a row is predicted positive when its margin exceeds the threshold.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.rules import Criterion, Rule
from unskew.selection.data import TrainingData
from unskew.selection.validation import ValidationSet

MAX_THRESHOLDS = 2000


@dataclass(frozen=True)
class Candidate:
    """One trial at one epoch, scored under one criterion. Both count from 1, and are 0 where they do not apply."""

    score: float
    group_mean: float
    epoch: int
    trial: int
    logits: Tensor  # for all validation rows
    threshold: float | None  # on the positive class's logit minus the other's
    key: str = ""  # of its weights in the trainer's store; empty for the learner's initial weights
    head: Tensor | None = None  # replaces the last layer of those weights
    is_frozen_head: bool = False  # whether a fine-tuning run took this model from a fit on the frozen features

    @property
    def is_probe(self) -> bool:
        """Whether this is a network before its first epoch, with the head that its frozen features gave."""
        return self.is_frozen_head or (self.epoch == 0 and self.head is None and bool(self.key))

    @property
    def rank(self) -> tuple[float, float, int, int]:
        """The sort key. Ties go to the group mean, the later epoch and then the earlier trial."""
        return self.score, self.group_mean, self.epoch, -self.trial


Best = dict[Criterion, Candidate]


@dataclass(frozen=True)
class Scores:
    """The validation scores of several models, their predictions for all validation rows, and the best of them."""

    by_criterion: dict[Criterion, Floats]
    predictions: Indices
    best: Best

    def take(self, models: list[int]) -> "Scores":
        by_criterion = {criterion: scores[models] for criterion, scores in self.by_criterion.items()}
        return replace(self, by_criterion=by_criterion, predictions=self.predictions[models])


def score_models(
    logits: Tensor, trials: Sequence[int], epoch: int, data: TrainingData, among: Sequence[int] | None = None
) -> Scores:
    """Score models × validation rows × classes logits under every criterion. Only models in `among` can be best."""
    scores, predictions, best = {}, {}, {}
    for kind, validation in data.validation.items():
        predictions[kind], thresholds = predict_classes(logits, data, validation)
        hits = validation.hits(predictions[kind])
        means = validation.score(hits, "group-mean")
        likelihood = validation.likelihood if data.is_baseline else validation.adjusted_likelihood
        for rule in data.rules:
            values = likelihood(logits[:, validation.rows]) if rule == "auto" else validation.score(hits, rule)
            index, rank = highest(values, means, among)
            criterion = Criterion(kind, rule)
            scores[criterion] = values
            best[criterion] = Candidate(*rank, epoch, trials[index], logits[index].clone(), thresholds[index])
    return Scores(scores, next(iter(predictions.values())), best)


def highest(scores: Floats, group_means: Floats, among: Sequence[int] | None) -> tuple[int, tuple[float, float]]:
    """Return the index of the best model, and its score and group mean."""
    ranks = list(zip(scores.tolist(), group_means.tolist(), strict=True))
    index = max(among or range(len(ranks)), key=ranks.__getitem__)
    return index, ranks[index]


def best_of(several: Iterable[Best]) -> Best:
    """Return the highest-ranking candidate under each criterion."""
    winners: Best = {}
    for best in several:
        for criterion, candidate in best.items():
            if criterion not in winners or candidate.rank > winners[criterion].rank:
                winners[criterion] = candidate
    return winners


def apply_threshold(logits: Tensor, threshold: float | None, positive: int | None) -> Tensor:
    """Subtract the threshold from the positive class's logit (or bias), so that the largest is the prediction."""
    if threshold is not None and positive is not None:
        logits = logits.clone()
        logits[..., positive] -= threshold
    return logits


def with_best_threshold(candidate: Candidate, data: TrainingData, criterion: Criterion) -> Candidate:
    assert data.positive is not None
    validation = data.validation[criterion.validation]
    margins = margins_of(candidate.logits.double(), data.positive).numpy()[validation.rows]
    threshold = best_threshold(margins, data.positive, validation, criterion.select)
    return rescore(replace(candidate, threshold=threshold), data, criterion)


def validation_predictions(candidate: Candidate, data: TrainingData, criterion: Criterion) -> Indices:
    predictions = apply_threshold(candidate.logits, candidate.threshold, data.positive).argmax(dim=-1).numpy()
    return predictions[data.validation[criterion.validation].rows]


def rescore(candidate: Candidate, data: TrainingData, criterion: Criterion) -> Candidate:
    """Score the candidate's predictions on the validation groups of `data`, keeping its threshold."""
    validation = data.validation[criterion.validation]
    hits = validation.hits(validation_predictions(candidate, data, criterion)[None])
    [score] = validation.score(hits, criterion.select).tolist()
    return replace(candidate, score=score, group_mean=float(validation.score(hits, "group-mean")[0]))


def predict_classes(
    logits: Tensor, data: TrainingData, validation: ValidationSet
) -> tuple[Indices, list[float | None]]:
    """Return each model's predictions for a validation set, and its threshold if a sensitivity is required."""
    if data.sensitivity is None or data.positive is None:
        return logits.numpy()[:, validation.rows].argmax(axis=-1), [None] * len(logits)
    margins = margins_of(logits.double(), data.positive).numpy()[:, validation.rows]
    is_positive = validation.groups.labels == data.positive
    thresholds = [sensitivity_threshold(margin, is_positive, data.sensitivity) for margin in margins]
    return np.where(margins > np.array(thresholds)[:, None], data.positive, 1 - data.positive), [*thresholds]


def margins_of(logits: Tensor, positive: int | None) -> Tensor:
    """Return the positive class's logit minus the negative one's. There must be two classes."""
    assert positive is not None
    return logits[..., positive] - logits[..., 1 - positive]


def sensitivity_threshold(margins: Floats, is_positive: NDArray[np.bool_], sensitivity: float) -> float:
    """Return the highest threshold that reaches this recall on the positive rows."""
    positives = np.sort(margins[is_positive])[::-1]
    weakest = positives[math.ceil(round(sensitivity * len(positives), 9)) - 1]
    lower = margins[margins < weakest]
    return float((weakest + lower.max()) / 2 if len(lower) else weakest - 1)


def best_threshold(margins: Floats, positive: int, validation: ValidationSet, rule: Rule) -> float:
    """Return the threshold with the best score. Ties go to the best group mean, then to the one nearest zero."""
    distinct = np.unique(margins)
    between = (distinct[:-1] + distinct[1:]) / 2
    thresholds = np.append(between[:: math.ceil(len(distinct) / MAX_THRESHOLDS)], 0.0)
    ids = validation.groups.ids
    hits = np.zeros((len(thresholds), validation.groups.count))
    for group in np.flatnonzero(validation.sizes):
        predicted_negative = np.searchsorted(np.sort(margins[ids == group]), thresholds, side="right")
        is_positive = group // len(validation.groups.subgroups) == positive
        hits[:, group] = validation.sizes[group] - predicted_negative if is_positive else predicted_negative
    order = np.lexsort((-np.abs(thresholds), validation.score(hits, "group-mean"), validation.score(hits, rule)))
    return float(thresholds[order[-1]])
