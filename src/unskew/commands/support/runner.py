"""The course that `train`, `compare` and `pretrain` share, in this process or on a cluster."""

from dataclasses import replace

from unskew.commands.settings import RunSettings
from unskew.commands.support.cluster import run_on_cluster
from unskew.commands.support.workspace import Command, choose_folder
from unskew.engine.hardware import Hardware
from unskew.engine.loggers import check_loggers
from unskew.engine.memory import out_of_memory_as_error
from unskew.feedback import collect_warnings, note
from unskew.methods.bench import run_here
from unskew.metrics.results import Result
from unskew.runs.record import AnyRecord


@out_of_memory_as_error()
def conduct(command: Command, settings: RunSettings) -> Result:
    check_loggers(settings.loggers)
    if not settings.dry_run:
        return _run(command, settings).results
    with collect_warnings() as warnings:
        return command.estimate(settings, Hardware.alone(settings)).summed(warnings)


def _run(command: Command, settings: RunSettings) -> AnyRecord:
    with collect_warnings() as warnings:
        folder = choose_folder(settings, command.name)
        if settings.on_slurm:
            return run_on_cluster(command, settings, warnings)
        Hardware.check(settings)
        study = command.prepare(settings, folder)
        # Reading the images takes long enough for another run to have taken the name.
        folder = study.workspace.hardware.broadcast(choose_folder(settings, command.name))
        workspace = replace(study.workspace, folder=folder)
        if finished := workspace.finished():
            return finished
        if settings.out is None:
            note(f"Working in {folder}.")
        with workspace.held(), workspace.logged():
            return study.complete(workspace, run_here, warnings)
