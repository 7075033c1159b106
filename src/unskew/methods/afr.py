"""Automatic feature reweighting (Qiu et al. 2023): refit ERM's head on fresh rows, with its doubts weighted up."""

import itertools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.engine.learner import Weights
from unskew.engine.linear import Standardiser, fit_linear
from unskew.methods.bench import Bench
from unskew.methods.candidates import Candidate, judge_models
from unskew.methods.catalog import METHODS
from unskew.methods.entries import Entry, from_weights
from unskew.methods.grids import Trial
from unskew.methods.names import ERM
from unskew.methods.problem import Problem
from unskew.methods.sweep import SweepJob, jobs_of, run_sweep, trials_of
from unskew.metrics.halves import hold_out

HELD_OUT = 0.2
GAMMAS = (0, 2, 4, 6, 8, 12)
ANCHORS = (0.001, 0.01, 0.1, 1)
MOST_ROWS = 10_000


def afr_weights(true_class_probability: Tensor, labels: Tensor, gamma: Tensor) -> Tensor:
    """For each γ, weights ∝ exp(−γ·p)/n_class that sum to one."""
    return (-gamma[:, None] * true_class_probability - labels.bincount()[labels].log()).softmax(dim=1)


def held_rows(problem: Problem) -> NDArray[np.bool_]:
    share = min(HELD_OUT, MOST_ROWS / len(problem.train_rows))
    held = hold_out(problem.train.labels, problem.train_units, share, problem.plan.seed)
    if not held.any():
        held[-1] = True
    return held


def first_stage_jobs(bench: Bench) -> list[SweepJob]:
    most = bench.problem.on_rows(np.flatnonzero(~held_rows(bench.problem)))
    return jobs_of("afr, first stage", METHODS[ERM], most, trials_of(METHODS[ERM], bench.grid))


def afr(bench: Bench) -> Entry:
    problem, learner, held = bench.problem, bench.problem.learner, held_rows(bench.problem)
    first = run_sweep(bench, first_stage_jobs(bench))
    if not first.best:
        return Entry.failed("afr", first.failures)
    erm = first.weights(first.best[problem.criterion._replace(select="accuracy")])

    plain, labels = (
        learner.features(erm, problem.train_rows[torch.from_numpy(held)]),
        torch.from_numpy(problem.train.labels[held]),
    )
    standardise = Standardiser(plain)
    features, start = standardise(plain), standardise.unfold(learner.head(erm))
    probability = (features @ start.T).softmax(dim=1)[torch.arange(len(labels)), labels]
    pairs = list(itertools.product(GAMMAS, ANCHORS))
    gammas, anchors = torch.tensor(pairs).T
    row_weights = afr_weights(probability, labels, gammas)
    [heads] = fit_linear(features[None], labels[None], row_weights[None], start, l2=anchors)
    logits = standardise(learner.features(erm, problem.validation_rows)) @ heads.mT

    def weights(candidate: Candidate) -> Weights:
        return learner.with_head(erm, standardise.fold(heads[candidate.trial - 1]))

    trials = {number: Trial(gamma=gamma, anchor=anchor) for number, (gamma, anchor) in enumerate(pairs, start=1)}
    return from_weights("afr", judge_models(logits, list(trials), 0, problem).best, weights, trials, problem)
