"""Running the methods of a line-up."""

from pathlib import Path

import torch
from torch import Tensor

from unskew.errors import UnskewError, listing
from unskew.feedback import track, warn
from unskew.methods import entries
from unskew.methods.catalog import AS_IS, ERM, METHODS, THRESHOLDED
from unskew.methods.entries import Entry
from unskew.methods.grids import Grid
from unskew.methods.problem import Problem
from unskew.methods.supervised import Job
from unskew.methods.sweep import Sweep, is_finished, jobs_of, run_job
from unskew.study.posing import Setup
from unskew.training.features import cached_features


def plan_jobs(methods: list[str], grid: Grid, side_by_side: int) -> dict[str, list[Job]]:
    """The jobs of each method that has to be trained."""
    trained = dict.fromkeys(ERM if name == THRESHOLDED else name for name in methods if name in (*METHODS, THRESHOLDED))
    return {name: jobs_of(name, grid, side_by_side) for name in trained}


def run_methods(methods: list[str], setup: Setup, problem: Problem, grid: Grid, work: Path) -> list[Entry]:
    """An entry for each method of which a trial finished."""
    jobs = plan_jobs(methods, grid, problem.learner.side_by_side)
    _train(jobs, problem, work)
    found = {name: entries.swept(name, Sweep(of_method, work), problem) for name, of_method in jobs.items()}
    failures = [f"{name}, {failure}" for name, entry in found.items() for failure in entry.failures]
    if failures:
        warn(f"Some trials ended early: {listing(failures, 4, '; ')}.")
    found = {name: entry for name, entry in found.items() if entry.best}
    if THRESHOLDED in methods and ERM in found:
        found[THRESHOLDED] = entries.thresholded(found[ERM], problem)
    if AS_IS in methods:
        found[AS_IS] = _as_is(setup, problem)
    if not found:
        raise UnskewError("Every trial diverged in its first epoch. Give a lower --learning-rate.")
    return [found[name] for name in methods if name in found]


def _train(jobs: dict[str, list[Job]], problem: Problem, work: Path) -> None:
    hardware = problem.hardware
    left = hardware.leaders([job for of_method in jobs.values() for job in of_method if not is_finished(job, work)])
    if not left:
        return
    rows = problem.plan.epochs * sum(len(job.sampler(problem)) for job in left)
    trials = sum(len(job.trials) for job in left)
    with track(f"Training {trials:,} trial{'s' * (trials > 1)}", rows) as advance:
        for job in left:
            run_job(job, problem, work, advance)
            finished = [other for other in jobs[job.method] if is_finished(other, work)]
            hardware.by_leader(Sweep(finished, work).drop_beaten_weights)


def _as_is(setup: Setup, problem: Problem) -> Entry:
    own = setup.start.own
    assert own is not None

    @torch.no_grad()
    def logits_of(rows: Tensor) -> Tensor:
        return own.head(cached_features(own.encoder, setup.pixels, rows.numpy(), problem.hardware))

    return entries.as_is(own, logits_of, problem)
