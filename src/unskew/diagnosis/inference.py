"""Inferring an attribute for every row from the answers for a few.

A linear head reads the encoder's early layers, where backgrounds, styles and marks show. It is fitted to the answers,
and then refitted on other rows too, by expectation-maximisation, in which a label counts as evidence of the value.
The head itself never sees the label of a row that it predicts, and nothing is fitted on a test row.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from unskew.data.dataset import Data
from unskew.data.splitting import assign_splits
from unskew.engine.solver import solve
from unskew.methods.early import DIRECTIONS, main_directions, weak_head
from unskew.metrics.groups import Indices, Mask
from unskew.metrics.intervals import ALPHA, Floats
from unskew.metrics.results import Interval

EARLY_DIRECTIONS, FINAL_DIRECTIONS = 128, 16
FINAL_WEIGHT, WEAK_WEIGHT = 0.5, 2.0  # the spread of those inputs, where that of the early directions is 1
FIRST_PENALTY, REFIT_PENALTY = 0.01, 0.003
REFITS, PRIOR_STEPS = 2, 8
SAMPLED_ROWS = 3000  # without an answer, on which the head is refitted
WEAK_ROWS = 20_000
FOLDS = 4
GRID = 60  # temperatures, and as many quantiles of the prior of the untold share
MEAN_UNTOLD_SHARE = 0.04
PERMUTATIONS = 999
UNKNOWN = -1


@dataclass(frozen=True)
class AttributeInputs:
    """What an attribute is inferred from. It does not depend on the answers, so it is computed once."""

    inputs: Tensor  # rows × inputs, of which the last is 1
    labels: Tensor
    is_usable: Mask  # whether a row may be fitted on, which a test row may not
    units: Indices
    surprise: Floats  # the loss of a weak model of the label, which is high for rows that go against a shortcut

    @classmethod
    def of(cls, data: Data, features: Tensor, width: int) -> Self:
        """`features` has `width` final features, and then any of early layers."""
        is_usable, units = (data.rows["split"] != "test").to_numpy(), data.clusters()
        usable = np.flatnonzero(is_usable)
        sample = torch.from_numpy(np.sort(np.random.default_rng(0).permutation(usable)[:WEAK_ROWS]))
        has_early_layers = features.shape[1] > width
        rows = torch.arange(len(data))
        early = main_directions(features[:, width * has_early_layers :], sample, rows, EARLY_DIRECTIONS)
        parts = [early[:, :-1]]
        if has_early_layers:
            parts.append(FINAL_WEIGHT * main_directions(features[:, :width], sample, rows, FINAL_DIRECTIONS)[:, :-1])
        labels, surprise = torch.zeros(len(data), dtype=torch.long), np.zeros(len(data))
        if data.test_folds is None:  # with test folds, every label is a test row's
            labels[usable] = torch.from_numpy(pd.factorize(data.rows["label"].iloc[usable], sort=True)[0])
            logits = _weak_logits(early, labels, sample, torch.from_numpy(units % FOLDS))
            surprise = functional.cross_entropy(logits, labels, reduction="none").double().numpy()
            centred = logits - logits.mean(dim=1, keepdim=True)
            parts.append(WEAK_WEIGHT * centred / centred[sample].std().clamp(min=1e-6))
        return cls(functional.pad(torch.cat(parts, dim=1), (0, 1), value=1.0), labels, is_usable, units, surprise)


@dataclass(frozen=True)
class Inference:
    """Each row's probability of each value, and how well the same procedure predicts answers that it did not see."""

    probabilities: Tensor
    held_out: Tensor  # for each row with an answer, the probability of that answer; NaN for the others
    accuracy: float
    interval: Interval
    beats_chance: bool

    @property
    def values(self) -> Indices:
        return self.probabilities.argmax(dim=1).numpy()

    @property
    def margins(self) -> Floats:
        best, second = self.probabilities.topk(2).values.T
        return (best - second).double().numpy()


def infer(attribute: AttributeInputs, answers: Indices, value_count: int) -> Inference | None:
    """Infer every row's value from `answers`, which are `UNKNOWN` for most. Fewer than two values give None."""
    is_answered = (answers != UNKNOWN) & attribute.is_usable
    if len(np.unique(answers[is_answered])) < 2:
        return None
    answered = np.flatnonzero(is_answered)
    others = np.random.default_rng(0).permutation(np.flatnonzero(attribute.is_usable & ~is_answered))[:SAMPLED_ROWS]
    rows, targets = np.concatenate([answered, others]), torch.from_numpy(answers[answered])
    folds = torch.from_numpy(assign_splits(attribute.units[answered], answers[answered], [1] * FOLDS, 0))
    # One head is fitted without each fold of the answers, and the last on them all.
    is_known = torch.zeros(FOLDS + 1, len(rows), dtype=torch.bool)
    is_known[:, : len(answered)] = folds != torch.arange(FOLDS + 1)[:, None]
    one_hot = functional.pad(functional.one_hot(targets, value_count).float(), (0, 0, 0, len(others)))
    heads = _fit_heads(attribute.inputs[rows], attribute.labels[rows], one_hot, is_known)

    logits = attribute.inputs @ heads[-1].T
    by_fold = (attribute.inputs[answered] @ heads.mT)[folds, torch.arange(len(answered))]
    population = logits[others if len(others) else answered]
    low, accuracy, high = _accuracy_quantiles(by_fold, targets, population)
    # Rows are asked because the head needs them, so holding them out understates it, and fitting them overstates it.
    interval = low, max(high, _accuracy_quantiles(logits[answered], targets, population)[-1])
    probabilities, by_fold = logits.softmax(dim=1), by_fold.softmax(dim=1)
    held_out = torch.full((len(answers),), torch.nan)
    held_out[answered] = by_fold.gather(1, targets[:, None])[:, 0]
    return Inference(
        probabilities, held_out, accuracy, interval, _beats_chance(by_fold, targets, attribute.labels[answered])
    )


def _weak_logits(early: Tensor, labels: Tensor, sample: Tensor, folds: Tensor) -> Tensor:
    """Return a weak model's logits of the label for every row, each from a head that was fitted without its fold."""
    classes = int(labels.max()) + 1
    inputs = torch.cat([early[:, :-1][:, : max(DIRECTIONS, 2 * classes)], early[:, -1:]], dim=1)
    logits = torch.zeros(len(inputs), classes)
    for fold in folds.unique():
        if len(fitted := sample[folds[sample] != fold]):
            logits[folds == fold] = inputs[folds == fold] @ weak_head(inputs[fitted], labels[fitted], classes).T
    return logits


def _fit_heads(inputs: Tensor, labels: Tensor, one_hot: Tensor, is_known: Tensor) -> Tensor:
    """Return heads × values × inputs. Each head knows the answers of its own rows in `is_known`."""
    known = is_known[..., None]
    heads = _fit(inputs, one_hot * known, FIRST_PENALTY)
    # The answers together weigh as much as all other rows.
    shares = torch.where(known, 1 / known.sum(dim=1, keepdim=True), 1 / (~known).sum(dim=1, keepdim=True))
    by_label = functional.one_hot(labels).float()
    for _ in range(REFITS):
        logits = inputs @ heads.mT
        log_prior = torch.zeros(len(heads), by_label.shape[1], one_hot.shape[1])  # of a value, given a label
        for _ in range(PRIOR_STEPS):
            posterior = one_hot.where(known, (logits + log_prior[:, labels]).softmax(dim=2))
            log_prior = (by_label.T @ posterior + 1).log().log_softmax(dim=2)
        heads = _fit(inputs, posterior * shares, REFIT_PENALTY)
    return heads


def _fit(inputs: Tensor, targets: Tensor, penalty: float) -> Tensor:
    """Fit a head to each of heads × rows × values weights, with all values equal. One without weight is ruled out."""
    totals = targets.sum(dim=1, keepdim=True)
    is_present = totals > 1e-8
    weights = targets / totals.clamp(min=1e-8) / is_present.sum(dim=2, keepdim=True).clamp(min=1)

    def loss(logits: Tensor, heads: tuple[int, ...]) -> Tensor:
        return -(weights[list(heads)] * logits.log_softmax(dim=2)).sum(dim=(1, 2))

    heads = solve(inputs, loss, torch.zeros(targets.shape[2], inputs.shape[1]), torch.full((len(targets),), penalty))
    heads[..., -1].masked_fill_(~is_present[:, 0], -1e4)
    return heads


def _accuracy_quantiles(logits: Tensor, targets: Tensor, population: Tensor) -> list[float]:
    """Return the bounds and the median of the accuracy over all rows, whose logits are `population`.

    Mostly hard rows are asked, so counting would be unfair. The answers show instead how the chance of being right
    follows from the logits: by a temperature, and a share of rows whose value they do not tell.
    """
    scales = torch.logspace(-1, 1, GRID)[:, None, None]
    shares = -MEAN_UNTOLD_SHARE * torch.linspace(1, 1e-3, GRID).log().clamp(min=-1 / MEAN_UNTOLD_SHARE)
    shares, chance = shares[:, None, None], 1 / logits.shape[1]
    of_answers = (scales * logits).softmax(dim=2)[:, torch.arange(len(targets)), targets]
    likelihoods = ((1 - shares) * of_answers + shares * chance).clamp(min=1e-9).log().sum(dim=2)
    confidence = (scales * population).softmax(dim=2).amax(dim=2).mean(dim=1, keepdim=True)
    accuracies = ((1 - shares) * confidence + shares * chance).flatten().numpy()
    posterior = likelihoods.flatten().softmax(dim=0).numpy()
    quantiles = np.quantile(accuracies, [ALPHA / 2, 0.5, 1 - ALPHA / 2], weights=posterior, method="inverted_cdf")
    return quantiles.clip(max=1).tolist()


def _beats_chance(held_out: Tensor, targets: Tensor, labels: Tensor) -> bool:
    """Test whether held-out predictions tell the answers apart within a class, so that the label cannot stand in."""
    order = labels.argsort(stable=True)
    probabilities, answers, classes = held_out[order].numpy(), targets[order].numpy(), labels[order].numpy()
    rows, random = np.arange(len(answers)), np.random.default_rng(0)
    shuffles = (np.argsort(classes + random.random(len(rows))) for _ in range(PERMUTATIONS))
    observed = probabilities[rows, answers].sum()
    as_good = sum(probabilities[rows, answers[shuffle]].sum() >= observed - 1e-6 for shuffle in shuffles)
    return bool((as_good + 1) / (PERMUTATIONS + 1) <= ALPHA)
