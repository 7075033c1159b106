"""A run as Slurm jobs. This process holds the folder and submits; all heavy work happens in the jobs.

One job tries to finish the run, and names the trials that it lacks. Those run as an array, and it tries again. Each
job replays the study from its start, and reads back what has finished.
"""

import logging
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from unskew.commands.settings import RunSettings
from unskew.commands.support.workspace import Command, Study, choose_folder, may_have_finished
from unskew.engine.slurm import Cluster, check_cluster
from unskew.errors import UnskewError, listing
from unskew.feedback import collect_warnings, logger, note, track, warn
from unskew.methods.bench import Deferred, run_here
from unskew.methods.jobs import Job
from unskew.processes import started_processes
from unskew.runs import layout
from unskew.runs.reading import open_run
from unskew.runs.record import AnyRecord
from unskew.runs.writing import admit_jobs, admitted, holding, new_stamp

LARGEST_ARRAY = 1000  # Slurm's default limit
WHOLE_RUN = "the run"


def run_on_cluster(command: Command, settings: RunSettings, warnings: list[str]) -> AnyRecord:
    if started_processes().count > 1:
        raise UnskewError("--slurm starts its own processes. Give it without torchrun or srun, and with --devices.")
    check_cluster(settings)
    command.check(settings)
    folder, stamp = choose_folder(settings, command.name), new_stamp()
    logs = folder / layout.LOGS / "slurm" / stamp
    in_jobs = settings.model_copy(update={"devices": None, "nodes": None})  # they count their own processes
    errand = Errand(command, in_jobs, folder, Path.cwd(), stamp, warnings)
    held = holding(folder, resume=settings.resume, overwrite=settings.overwrite)
    with nullcontext() if may_have_finished(settings, folder) else held as work:
        if work:
            admit_jobs(folder, stamp)
        note(f"Submitting jobs. Their logs go to {logs}.")
        _drive(Cluster(settings, logs, f"unskew-{command.name}"), errand)
    return open_run(folder).record


@dataclass(frozen=True)
class Report:
    """What a job sends back."""

    lacking: list[str]  # the jobs that must run before the run can finish
    precision: str
    warnings: list[str]


@dataclass(frozen=True)
class Errand:
    """What a job does: the training called `job`, or else as much of the whole run as needs none."""

    command: Command
    settings: RunSettings
    folder: Path
    directory: Path  # where relative paths start
    stamp: str
    warnings: list[str]
    job: str | None = None

    def __call__(self) -> Report:
        os.chdir(self.directory)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("submitit").propagate = False
        logger.setLevel(logging.INFO)
        with collect_warnings() as warnings:
            warnings += self.warnings
            study = self.command.prepare(self.settings, self.folder)
            workspace, lacking = study.workspace, []
            if not workspace.finished():
                with workspace.hardware.rank_zero_only(admitted(self.folder, self.stamp, self.job or WHOLE_RUN)):
                    lacking = self._train(study, self.job) if self.job else self._complete(study, warnings)
            return Report(lacking, workspace.hardware.precision, warnings)

    def _complete(self, study: Study, warnings: list[str]) -> list[str]:
        def defer(description: str, jobs: Sequence[Job], work: Path) -> None:
            raise Deferred([job.name for job in jobs])

        study.workspace.claim()
        try:
            with nullcontext() if study.sweep else study.workspace.logged():
                study.complete(study.workspace, defer, warnings)
        except Deferred as later:
            return later.names
        return []

    def _train(self, study: Study, name: str) -> list[str]:
        def only_ours(description: str, jobs: Sequence[Job], work: Path) -> None:
            if ours := [job for job in jobs if job.name == name]:
                with study.workspace.logged(name):
                    run_here(f"Training {name}", ours, work)
                raise _Trained
            raise Deferred([job.name for job in jobs])

        assert study.sweep
        study.workspace.check_claim()
        with suppress(_Trained, Deferred):  # a job that was requeued after its last epoch is not asked for again
            study.sweep(study.workspace, only_ours)
        return []


class _Trained(Exception):
    """Ends a job's replay of the study."""


def _drive(cluster: Cluster[Report], errand: Errand) -> None:
    def run(description: str, errands: list[Errand]) -> list[Report]:
        with track(description, len(errands)) as advance:
            reports = cluster.run({errand.job or WHOLE_RUN: errand for errand in errands}, advance)
        for text in dict.fromkeys(text for report in reports for text in report.warnings):
            warn(text)
        return reports

    done: set[str] = set()
    while (report := run("Waiting for the run's own job", [errand])[0]).lacking:
        if again := [name for name in report.lacking if name in done]:
            raise UnskewError(
                f"The jobs for {listing(again, 4, '; ')} ended well, but their work is not in {errand.folder}. "
                "Give an --out that every node shares."
            )
        # Nodes may differ in their hardware, and a run has one precision.
        errand = replace(errand, settings=errand.settings.model_copy(update={"precision": report.precision}))
        names = report.lacking[:LARGEST_ARRAY]
        run(f"Waiting for {len(names):,} training job{'s' * (len(names) > 1)}", [replace(errand, job=n) for n in names])
        done.update(names)
