"""The steps that `train`, `compare` and `pretrain` share, in this process or on Slurm."""

from contextlib import suppress
from functools import partial
from typing import Any, Protocol, get_args

from unskew.engine.hardware import Hardware
from unskew.engine.inputs import ReadImages
from unskew.engine.loggers import check_loggers
from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.experiments.cluster import SlurmExecutor
from unskew.experiments.dry_run import Costs
from unskew.experiments.inferring import Call
from unskew.experiments.workspace import RunStart, Workspace, choose_folder
from unskew.feedback import collect_warnings, note, silenced
from unskew.images.cache import SampledPixels, decode
from unskew.reports.saving import results_of
from unskew.runs import layout
from unskew.runs.reading import Run, open_run
from unskew.selection.settings import Effort, FitSettings
from unskew.settings import RunSettings


class Experiment(Protocol):
    """A command whose data and model are open and checked."""

    @property
    def needs_float32(self) -> bool: ...

    @property
    def wants_int8(self) -> bool: ...

    @property
    def splits_into_jobs(self) -> bool:
        """Whether its trials are worth a Slurm job each. If not, the whole run is one job."""

    def estimate(self, hardware: Hardware) -> Costs: ...

    def start(self, precision: str) -> RunStart: ...

    def run(self, start: RunStart, trainer: Trainer) -> Run | None:
        """Train whatever has not finished yet, and publish the results if `start` is a `Workspace`.

        Return the run, unless it was finished in another process.
        """


class Prepare(Protocol):
    def __call__(self, settings: Any, read_images: ReadImages, call: Call | None = None, /) -> Experiment:
        """Open and check the data and the model. `call` runs any heavy work on a cluster's node."""


@out_of_memory_as_error()
def run_command(name: str, prepare: Prepare, settings: RunSettings) -> Any:
    check_loggers(settings.loggers)
    with collect_warnings() as warnings:
        if settings.dry_run:
            estimate = _costs(prepare, settings).summed(warnings)
            return estimate.model_copy(update={"efforts": _seconds_by_effort(prepare, settings, estimate.seconds)})
        folder = choose_folder(settings, name)
        if folder and settings.on_slurm:
            _run_on_slurm(prepare, settings, SlurmExecutor(settings, folder, name))
            return results_of(open_run(folder))
        Hardware.check(settings)
        experiment = prepare(settings, decode)
        hardware = _in_precision_of(Hardware.start(settings), experiment)
        start, run = experiment.start(hardware.precision), None
        # Reading the images takes long enough for another run to have taken the folder's name.
        if (folder := hardware.broadcast(choose_folder(settings, name))) is None:
            run = experiment.run(start, Trainer(hardware))
        elif not (workspace := Workspace(**vars(start), folder=folder)).finished():
            if settings.out is None:
                note(f"Working in {folder}.")
            with hardware.rank_zero_only(workspace.locked()), workspace.trainer(hardware) as trainer:
                run = experiment.run(workspace, trainer)
        return results_of(run or open_run(folder))


def _costs(prepare: Prepare, settings: RunSettings) -> Costs:
    experiment = prepare(settings, SampledPixels)
    return experiment.estimate(_in_precision_of(Hardware.alone(settings), experiment))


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


def _run_on_slurm(prepare: Prepare, settings: RunSettings, executor: SlurmExecutor) -> None:
    """Coordinate the run from this process, and send all heavy work to jobs."""
    experiment = prepare(settings, executor.read_images, executor.call)
    start = experiment.start("32" if experiment.needs_float32 else executor.precision())
    workspace = Workspace(**vars(start), folder=executor.folder)
    if not workspace.finished():
        with workspace.locked():
            executor.attach(workspace)
            hardware = Hardware.start(HardwareSettings(device="cpu", precision="32"))
            trainer = Trainer(hardware, workspace.folder / layout.UNFINISHED, executor)
            if experiment.splits_into_jobs:
                experiment.run(workspace, trainer)
            else:
                trainer.call("The whole run", partial(_run_whole, experiment, workspace))


def _run_whole(experiment: Experiment, workspace: Workspace, trainer: Trainer) -> None:
    experiment.run(workspace, trainer)  # the run stays in the job, since its folder has it


def _in_precision_of(hardware: Hardware, experiment: Experiment) -> Hardware:
    if experiment.needs_float32:
        return hardware.in_float32()
    return hardware.with_int8() if experiment.wants_int8 else hardware
