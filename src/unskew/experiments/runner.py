"""The steps that `train`, `compare` and `pretrain` share, in this process or on Slurm."""

import logging
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar, get_args

from unskew.engine.hardware import Hardware
from unskew.engine.loggers import check_loggers
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.slurm import Cluster, check_cluster
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.experiments.dry_run import Costs
from unskew.experiments.workspace import Workspace, choose_folder
from unskew.feedback import collect_warnings, current_warnings, logger, note, silenced, track, warn
from unskew.images.cache import Pixels, SampledPixels, decode
from unskew.images.sources import ImageSource
from unskew.metrics.results import Result
from unskew.processes import started_processes
from unskew.reports.wording import count
from unskew.runs import layout
from unskew.runs.reading import open_run
from unskew.runs.writing import admit_jobs, admitted, new_stamp
from unskew.selection.settings import Effort, FitSettings
from unskew.settings import RunSettings

T = TypeVar("T")

MAX_ARRAY_SIZE = 1000  # Slurm's default limit

ReadImages = Callable[[ImageSource, int], Pixels]  # decodes images at a size: here, in a Slurm job, or only a sample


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


class Experiment(Protocol):
    """A command whose data and model are open and checked."""

    @property
    def needs_float32(self) -> bool: ...

    @property
    def splits_into_jobs(self) -> bool:
        """Whether its trials are worth a Slurm job each. If not, the whole run is one job."""

    def estimate(self, hardware: Hardware) -> Costs: ...

    def workspace(self, folder: Path, precision: str) -> Workspace: ...

    def run(self, workspace: Workspace, trainer: Trainer) -> None:
        """Train whatever has not finished yet, and publish the results."""


Prepare = Callable[[Any, ReadImages], Experiment]


@out_of_memory_as_error()
def run_command(name: str, prepare: Prepare, settings: RunSettings) -> Result:
    check_loggers(settings.loggers)
    with collect_warnings() as warnings:
        if settings.dry_run:
            estimate = _costs(prepare, settings).summed(warnings)
            return estimate.model_copy(update={"efforts": _seconds_by_effort(prepare, settings, estimate.seconds)})
        folder = choose_folder(settings, name)
        if settings.on_slurm:
            return _run_on_slurm(prepare, settings, SlurmExecutor(settings, folder, name))
        Hardware.check(settings)
        experiment = prepare(settings, decode)
        hardware = _limited(Hardware.start(settings), experiment)
        # Reading the images takes long enough for another run to have taken the folder's name.
        workspace = experiment.workspace(hardware.broadcast(choose_folder(settings, name)), hardware.precision)
        if not workspace.finished():
            if settings.out is None:
                note(f"Working in {workspace.folder}.")
            with hardware.rank_zero_only(workspace.locked()), workspace.trainer(hardware) as trainer:
                experiment.run(workspace, trainer)
        return open_run(workspace.folder).record.results


def _costs(prepare: Prepare, settings: RunSettings) -> Costs:
    experiment = prepare(settings, SampledPixels)
    return experiment.estimate(_limited(Hardware.alone(settings), experiment))


def _seconds_by_effort(prepare: Prepare, settings: RunSettings, default_seconds: float) -> dict[str, float]:
    """Estimate every effort that can run, unless the user has chosen one."""
    if not isinstance(settings, FitSettings) or "effort" in settings.model_fields_set:
        return {}
    seconds = {}
    for effort in get_args(Effort):
        with silenced(), suppress(UnskewError), out_of_memory_as_error():
            other = settings.model_copy(update={"effort": effort})
            is_default = effort == settings.effort
            seconds[effort] = default_seconds if is_default else sum(_costs(prepare, other).seconds.values())
    return seconds


def _run_on_slurm(prepare: Prepare, settings: RunSettings, executor: SlurmExecutor) -> Result:
    """Coordinate the run from this process, and send all heavy work to jobs."""
    experiment = prepare(settings, executor.read_images)
    workspace = experiment.workspace(executor.folder, "32" if experiment.needs_float32 else executor.precision())
    if not workspace.finished():
        with workspace.locked():
            executor.attach(workspace)
            hardware = Hardware.start(HardwareSettings(device="cpu", precision="32"))
            trainer = Trainer(hardware, workspace.folder / layout.UNFINISHED, executor)
            if experiment.splits_into_jobs:
                experiment.run(workspace, trainer)
            else:
                trainer.call("The whole run", partial(experiment.run, workspace))
    return open_run(workspace.folder).record.results


def _limited(hardware: Hardware, experiment: Experiment) -> Hardware:
    return hardware.in_float32() if experiment.needs_float32 else hardware
