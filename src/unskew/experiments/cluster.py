"""Sending the steps of a run to Slurm jobs."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from unskew.engine.hardware import Hardware
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.slurm import Cluster, check_cluster
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.experiments.workspace import Workspace
from unskew.feedback import collect_warnings, current_warnings, logger, note, track, warn
from unskew.images.cache import Pixels, decode
from unskew.images.sources import ImageSource
from unskew.processes import started_processes
from unskew.reports.wording import count
from unskew.runs import layout
from unskew.runs.writing import admit_jobs, admitted, new_stamp
from unskew.settings import RunSettings

T = TypeVar("T")

MAX_ARRAY_SIZE = 1000  # Slurm's default limit


@dataclass(frozen=True)
class ClusterJob:
    """One function call on a compute node. It returns the result, the warnings, and the node's precision."""

    name: str
    function: Callable[[Trainer], Any]
    settings: RunSettings
    workspace: Workspace | None  # None for work that writes nothing into the run folder
    stamp: str
    directory: Path  # where relative paths start
    warnings: list[str]  # of the run so far

    def __call__(self) -> tuple[Any, list[str], str]:
        os.chdir(self.directory)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("submitit").propagate = False
        logger.setLevel(logging.INFO)
        with out_of_memory_as_error(), collect_warnings() as warnings, ExitStack() as stack:
            warnings += self.warnings
            trainer = Trainer(hardware := Hardware.start(self.settings))
            if self.workspace:
                stack.enter_context(hardware.rank_zero_only(admitted(self.workspace.folder, self.stamp, self.name)))
                trainer = stack.enter_context(self.workspace.trainer(hardware, self.name))
            return self.function(trainer), warnings, hardware.precision


class SlurmExecutor:
    """Submits functions as a job array, and waits for their results."""

    def __init__(self, settings: RunSettings, folder: Path, command: str) -> None:
        if started_processes().count > 1:
            raise UnskewError("--slurm starts its own processes. Give it without torchrun or srun, and with --devices.")
        check_cluster(settings)
        self.settings, self.folder, self.command, self.stamp = settings, folder, command, new_stamp()
        self.workspace: Workspace | None = None
        self._precision: str | None = None

    def __call__(self, description: str, functions: Mapping[str, Callable[[Trainer], T]]) -> list[T]:
        logs = self.folder / layout.LOGS / "slurm" / self.stamp
        if not logs.exists():
            note(f"Submitting jobs. Their logs go to {logs}.")
        cluster = Cluster[tuple[T, list[str], str]](self.settings, logs, f"unskew-{self.command}")
        # A job counts its own processes. Nodes may differ, so every job is given the run's precision.
        in_job = (self.workspace or self).settings.model_copy(update={"devices": None, "nodes": None})
        jobs = [
            ClusterJob(name, function, in_job, self.workspace, self.stamp, Path.cwd(), current_warnings())
            for name, function in functions.items()
        ]
        results = []
        with track(f"{description}: waiting for {count(len(jobs), 'job')}", len(jobs)) as advance:
            for start in range(0, len(jobs), MAX_ARRAY_SIZE):
                results += cluster.run({job.name: job for job in jobs[start : start + MAX_ARRAY_SIZE]}, advance)
        for text in dict.fromkeys(text for _, warnings, _ in results for text in warnings):
            warn(text)
        self._precision = results[0][2]
        return [value for value, _, _ in results]

    def call(self, description: str, function: Callable[[Trainer], T]) -> T:
        return self(description, {description: function})[0]

    def read_images(self, images: ImageSource, size: int) -> Pixels:
        return self("Reading images", {"images": lambda _: decode(images, size)})[0]

    def precision(self) -> str:
        """Return the precision that the compute nodes use."""
        if self._precision is None:
            self("Checking the hardware", {"hardware": lambda _: None})
        return str(self._precision)

    def attach(self, workspace: Workspace) -> None:
        """Let later jobs write into a run folder that this process has locked."""
        admit_jobs(workspace.folder, self.stamp)
        self.workspace = workspace
