"""The steps that `train`, `compare` and `pretrain` share, in this process or on Slurm."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Protocol, get_args

from unskew.commands.settings import RunSettings
from unskew.commands.support.cluster import SlurmExecutor
from unskew.commands.support.dry_run import Costs
from unskew.commands.support.workspace import Workspace, choose_folder
from unskew.data.cache import Pixels, decode
from unskew.data.sample import SampledPixels
from unskew.data.sources import ImageSource
from unskew.engine.hardware import Hardware
from unskew.engine.loggers import check_loggers
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import collect_warnings, note, silenced
from unskew.metrics.results import Result
from unskew.runs import layout
from unskew.runs.reading import open_run
from unskew.selection.settings import Effort, FitSettings

ReadImages = Callable[[ImageSource, int], Pixels]  # decodes images at a size: here, in a Slurm job, or only a sample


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
