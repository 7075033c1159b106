"""Just train twice (Liu et al. 2021): train briefly, then again with that model's errors repeated."""

from dataclasses import replace

import torch
from torch import Tensor

from unskew.methods.bench import Bench
from unskew.methods.catalog import METHODS, Method, cross_entropy
from unskew.methods.entries import Entry, swept
from unskew.methods.grids import Trial
from unskew.methods.names import ERM
from unskew.methods.sweep import SweepJob, jobs_of, run_sweep, trials_of
from unskew.sampling.boosted import BoostedSampler

BRIEF_SHARE = 0.1  # of the epochs


def jtt(bench: Bench) -> Entry:
    problem = bench.problem
    first = run_sweep(bench, brief_jobs(bench))
    if not first.best:
        return Entry.failed("jtt", first.failures)
    logits = problem.learner.predict(first.weights(first.best[problem.criterion]), problem.train_rows)
    errors = logits.argmax(dim=1) != torch.from_numpy(problem.train.labels)
    return swept(run_sweep(bench, boosted_jobs(bench, errors)))


def brief_jobs(bench: Bench) -> list[SweepJob]:
    """A model that has had the time and the freedom to learn its training rows by heart has no errors to offer."""
    problem, grid = bench.problem, bench.grid
    epochs = max(1, round(BRIEF_SHARE * grid.epochs))
    brief = replace(problem, plan=replace(problem.plan, epochs=epochs), validate_every=epochs)
    trial = Trial(*min(grid.pairs, key=lambda pair: abs(pair[1] - 1)))
    return jobs_of("jtt, first stage", METHODS[ERM], brief, [trial])


def boosted_jobs(bench: Bench, errors: Tensor) -> list[SweepJob]:
    problem, grid = bench.problem, bench.grid
    odds = int((~errors).sum()) / max(1, int(errors.sum()))
    jobs: list[SweepJob] = []
    for place, repeats in enumerate(dict.fromkeys(max(1, round(share * odds) - 1) for share in grid.error_shares)):
        trials = [replace(trial, repeats=repeats) for trial in trials_of(METHODS[ERM], grid)]
        jobs += jobs_of("jtt", _boosting(errors, repeats), problem, trials, first=1 + place * len(trials))
    return jobs


def _boosting(errors: Tensor, repeats: int) -> Method:
    return Method(lambda problem: BoostedSampler(errors, repeats, problem.plan.seed), cross_entropy)
