"""Deep feature reweighting (Kirichenko et al. 2023): a new head, fitted on group-balanced validation rows."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from unskew.engine.learner import Weights
from unskew.engine.linear import Standardiser, fit_linear
from unskew.methods.candidates import Candidate, decide, judge_models, shifted
from unskew.methods.catalog import balanced_size
from unskew.methods.entries import Entry, from_weights
from unskew.methods.grids import Trial
from unskew.methods.problem import Problem
from unskew.metrics.groups import Indices
from unskew.metrics.halves import hold_out
from unskew.metrics.rules import Criterion
from unskew.sampling.base import mixed_seed
from unskew.sampling.downsample import DownsampleSampler
from unskew.selection.validation import ValidationSet

INVERSE_L1 = (1, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)
REFITS, TUNING_REFITS = 20, 4
MOST_ROWS = 4000  # in one balanced subset; the refits together still see many more
MOST_VALUES = 2**25  # in the subsets that are fitted at once


def dfr(problem: Problem, erm: Weights) -> Entry:
    """Each validation row is scored by heads that were fitted on the other half, and the chosen head on both."""
    plain = problem.learner.features(erm, problem.validation_rows)
    best: dict[Criterion, Candidate] = {}
    heads: dict[int, Tensor] = {}
    for place, (kind, judge) in enumerate(problem.judges.items()):
        standardise = Standardiser(plain[judge.rows])
        features, seed = standardise(plain), problem.plan.seed
        second = hold_out(judge.groups.ids, judge.units, 0.5, seed)
        logits = torch.zeros(len(INVERSE_L1), len(features), len(judge.groups.classes))
        for half in (second, ~second):
            if half.any():
                scored = judge.rows[~half]
                logits[:, scored] = (
                    features[scored] @ _averaged(features, judge, np.flatnonzero(half), TUNING_REFITS, seed).mT
                )
        judged = judge_models(logits, range(1, len(INVERSE_L1) + 1), 0, replace(problem, judges={kind: judge}))
        full = _averaged(features, judge, np.arange(len(judge.rows)), REFITS, seed)
        heads[place], (_, thresholds) = standardise.fold(full), decide(features @ full.mT, problem, judge)
        for criterion, candidate in judged.best.items():
            best[criterion] = replace(_lowered(candidate, thresholds[candidate.trial - 1], problem), variant=place)

    def weights(candidate: Candidate) -> Weights:
        return problem.learner.with_head(erm, heads[candidate.variant][candidate.trial - 1])

    trials = {number: Trial(inverse_l1=value) for number, value in enumerate(INVERSE_L1, start=1)}
    return replace(from_weights("dfr", best, weights, trials, problem), fitted_on_validation=True)


def _lowered(candidate: Candidate, full_threshold: float | None, problem: Problem) -> Candidate:
    """Lower the threshold until the saved head also reaches `--sensitivity`, keeping the held-out predictions.

    It is never raised: the saved head was fitted on these rows, so its margins on new rows will be smaller.
    """
    if candidate.threshold is None or full_threshold is None or full_threshold >= candidate.threshold:
        return candidate
    logits = shifted(candidate.logits, candidate.threshold - full_threshold, problem.positive)
    return replace(candidate, logits=logits, threshold=full_threshold)


def _averaged(features: Tensor, judge: ValidationSet, places: Indices, refits: int, seed: int) -> Tensor:
    """For each C, the mean of the heads of many balanced subsets of these of the judge's rows."""
    groups = judge.groups.take(places)
    size = min(balanced_size(groups.sizes, judge.min_group), max(1, MOST_ROWS // int(np.count_nonzero(groups.sizes))))
    ids = torch.from_numpy(groups.ids)
    subsets = torch.stack([DownsampleSampler(ids, mixed_seed(seed, n), group_size=size).rows for n in range(refits)])
    rows, labels = torch.from_numpy(judge.rows[places])[subsets], torch.from_numpy(groups.labels)[subsets]
    start, l1 = torch.zeros(len(groups.classes), features.shape[1]), 1 / torch.tensor(INVERSE_L1)
    at_once = max(1, MOST_VALUES // (subsets.shape[1] * max(features.shape[1], len(l1) * len(start))))
    fits = [
        fit_linear(features[some], of_some, torch.ones(len(some), len(l1), some.shape[1]), start, l1=l1)
        for some, of_some in zip(rows.split(at_once), labels.split(at_once), strict=True)
    ]
    return torch.cat(fits).mean(dim=0)
