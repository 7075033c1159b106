"""A model that validation may choose, and how it turns logits into predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from unskew.methods.problem import Problem
from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.rules import RULES, Criterion
from unskew.selection.thresholds import best_threshold, sensitivity_threshold
from unskew.selection.validation import ValidationSet


@dataclass(frozen=True)
class Candidate:
    """One trial at one epoch, as one criterion sees it. Both count from 1, and are 0 where a method has none."""

    score: float
    group_mean: float
    epoch: int
    trial: int
    logits: Tensor  # for all the validation rows
    threshold: float | None  # on the positive class's lead in logit
    variant: int = 0  # tells apart the models that one trial makes for different validation rows

    @property
    def rank(self) -> tuple[float, float, int, int]:
        """Ties go to the group mean, then to the later epoch, then to the earlier trial."""
        return self.score, self.group_mean, self.epoch, -self.trial


def shifted(logits: Tensor, threshold: float | None, positive: int | None) -> Tensor:
    """Logits (or a head's bias) with the threshold folded in, so that the largest is still the prediction."""
    if threshold is not None and positive is not None:
        logits = logits.clone()
        logits[..., positive] -= threshold
    return logits


def decide(logits: Tensor, problem: Problem, judge: ValidationSet) -> tuple[Indices, list[float | None]]:
    """Each model's predictions for the judge's rows, and its threshold if `--sensitivity` asks for one."""
    if problem.sensitivity is None or problem.positive is None:
        return logits.numpy()[:, judge.rows].argmax(axis=-1), [None] * len(logits)
    margins = _margins(logits, problem.positive)[:, judge.rows]
    is_positive = judge.groups.labels == problem.positive
    thresholds = [sensitivity_threshold(margin, is_positive, problem.sensitivity) for margin in margins]
    return np.where(margins > np.array(thresholds)[:, None], problem.positive, 1 - problem.positive), [*thresholds]


@dataclass(frozen=True)
class Judged:
    scores: dict[Criterion, Floats]  # of each model
    predictions: Indices  # of each model, for the first judge's rows
    best: dict[Criterion, Candidate]


def judge_models(
    logits: Tensor, numbers: Sequence[int], epoch: int, problem: Problem, among: Sequence[int] | None = None
) -> Judged:
    """Score models × validation rows × classes under every criterion. Only the places in `among` can be the best."""
    scores, predictions, best = {}, [], {}
    for kind, judge in problem.judges.items():
        predicted, thresholds = decide(logits, problem, judge)
        predictions.append(predicted)
        hits = judge.hits(predicted)
        means = judge.score(hits, "group-mean").tolist()
        for rule in RULES:
            scores[Criterion(kind, rule)] = judge.score(hits, rule)
            ranks = list(zip(scores[Criterion(kind, rule)].tolist(), means, strict=True))
            place = max(among or range(len(logits)), key=ranks.__getitem__)
            best[Criterion(kind, rule)] = Candidate(
                *ranks[place], epoch, numbers[place], logits[place].clone(), thresholds[place]
            )
    return Judged(scores, predictions[0], best)


def with_best_threshold(candidate: Candidate, problem: Problem, criterion: Criterion) -> Candidate:
    assert problem.positive is not None
    judge = problem.judges[criterion.validation]
    margins = _margins(candidate.logits, problem.positive)[judge.rows]
    threshold = best_threshold(margins, problem.positive, judge, criterion.select)
    return rescored(replace(candidate, threshold=threshold), problem, criterion)


def validation_predictions(candidate: Candidate, problem: Problem, judge: ValidationSet) -> Indices:
    return shifted(candidate.logits, candidate.threshold, problem.positive).argmax(dim=-1).numpy()[judge.rows]


def rescored(candidate: Candidate, problem: Problem, criterion: Criterion) -> Candidate:
    judge = problem.judges[criterion.validation]
    hits = judge.hits(validation_predictions(candidate, problem, judge)[None])[0]
    score, group_mean = (float(judge.score(hits, rule)) for rule in (criterion.select, "group-mean"))
    return replace(candidate, score=score, group_mean=group_mean)


def _margins(logits: Tensor, positive: int) -> Floats:
    return (logits[..., positive].double() - logits[..., 1 - positive].double()).numpy()
