"""Where methods have their training done. What has finished is read back from disk, so a method may be run again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from unskew.feedback import track
from unskew.methods.grids import Grid
from unskew.methods.jobs import Job
from unskew.methods.problem import Problem

# Given a description, the unfinished jobs and the work folder. It runs them all, or raises `Deferred`.
Runner = Callable[[str, Sequence[Job], Path], None]


class Deferred(Exception):
    """Jobs that are left to other processes. The study is run again once they have finished."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(names)
        self.names = list(names)


def run_here(description: str, jobs: Sequence[Job], work: Path) -> None:
    with track(description, sum(job.rows for job in jobs)) as advance:
        for job in jobs:
            job.run(work, advance)


@dataclass(frozen=True)
class Bench:
    problem: Problem
    grid: Grid
    work: Path
    runner: Runner = run_here

    def run(self, description: str, jobs: Sequence[Job]) -> None:
        finished = self.problem.hardware.broadcast([job.is_finished(self.work) for job in jobs])
        if left := [job for job, done in zip(jobs, finished, strict=True) if not done]:
            self.runner(description, left, self.work)
