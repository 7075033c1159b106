"""`unskew reproduce`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack, overload

from unskew.commands.options import PathLike, ReproduceOptions
from unskew.commands.pretrain import prepare as prepare_pretraining
from unskew.commands.pretrain import pretrain
from unskew.commands.train import train
from unskew.engine.hardware import Hardware
from unskew.engine.loggers import check_loggers
from unskew.engine.slurm import Cluster, check_cluster
from unskew.errors import GatedDataError, UnskewError
from unskew.experiments import preparing
from unskew.experiments.dry_run import ENCODING, READING, Costs
from unskew.feedback import collect_warnings, note, silenced, track, warn
from unskew.files import digest, remove
from unskew.images.cache import SampledPixels
from unskew.papers.cells import RecipeCell, Step, cells_of, chosen
from unskew.papers.departures import departures
from unskew.papers.recipe import STEP_SETTINGS, Recipe, RecipeFile
from unskew.papers.tabulating import Finished
from unskew.reports.saving import results_of, write_run
from unskew.results import Estimate, Reproduction
from unskew.runs import layout, writing
from unskew.runs.provenance import TRAINING_LIBRARIES, command_line, versions
from unskew.runs.reading import Run, is_run, open_run
from unskew.runs.record import DataSummary, ReproduceRecord
from unskew.settings import PretrainSettings, ReproduceSettings, Scale, TrainSettings

FORWARDED_SETTINGS = {"root", "device", "devices", "nodes", "precision", "compile", "deterministic", "loggers"}


@overload
def reproduce(recipe: PathLike, *, dry_run: Literal[True], **options: object) -> Estimate: ...
@overload
def reproduce(
    recipe: PathLike, *, scale: Scale | None = None, out: PathLike | None = None, **options: Unpack[ReproduceOptions]
) -> Reproduction: ...
def reproduce(  # type: ignore[misc]
    recipe: PathLike, *, scale: Scale | None = None, out: PathLike | None = None, **options: Unpack[ReproduceOptions]
) -> object:
    """Rerun the experiments of a paper, and tabulate the results beside the published ones.

    Args:
        recipe: A recipe's name, or a TOML file.
        scale: "paper" for the published settings, "cpu" for what two cores can run, or "smoke" for a quick test.
        out: The folder to create. The default is a new one under `runs/`.
        **options: The command's other flags, with `_` for `-`. With `dry_run=True`, the result is an estimate.

    Returns:
        One row per published number, and the ways in which the runs depart from the paper.

    Example:
        >>> unskew.reproduce("recipe.toml", out="runs/recipe").scale
        'paper'
    """
    settings = ReproduceSettings.parse({"scale": scale, "out": out, **options})
    file = RecipeFile.find(os.fspath(recipe))
    scaled = file.at(settings.scale)
    folder = _choose_folder(settings, file)
    check_loggers(settings.loggers)
    (check_cluster if settings.on_slurm else Hardware.check)(settings)
    all_cells = cells_of(scaled, settings.seeds or scaled.seeds, file.path.parent)
    asked = chosen(all_cells, settings.only, scaled)
    kept = [cell for cell in all_cells if _keeps_runs(settings) and cell.has_finished(folder)]
    shared = settings.model_dump(include=FORWARDED_SETTINGS, exclude_unset=True)
    with collect_warnings() as warnings:
        cells = _runnable(asked, scaled, settings, folder)
        if settings.dry_run:
            return _estimate(cells, folder, settings, shared).summed(warnings)
        with silenced():  # each run reports its own device
            hardware = Hardware.start(ReproduceSettings(device="cpu") if settings.on_slurm else settings)
        folder = hardware.broadcast(folder)
        replace = settings.overwrite or settings.resume
        with hardware.rank_zero_only(writing.lock_folder(folder, resume=settings.resume, overwrite=replace)):
            if not _keeps_runs(settings):
                hardware.on_rank_zero(lambda: _drop_runs(folder))
            machines = _run(cells, folder, settings, shared)
            finished = Finished(scaled, [cell for cell in all_cells if cell in cells or cell in kept], folder)
            results = Reproduction(
                recipe=file.path.stem,
                title=scaled.title or file.path.stem,
                scale=settings.scale,
                hardware=machines,
                rows=finished.rows(),
                departures=departures(scaled, file.at("paper")),
                folder=folder,
                warnings=warnings + finished.warnings(),
            )
            hardware.on_rank_zero(lambda: _publish(os.fspath(recipe), settings, finished, results))
    return results_of(open_run(folder)) if hardware.is_rank_zero else results


def _keeps_runs(settings: ReproduceSettings) -> bool:
    return settings.resume or not settings.overwrite


def _choose_folder(settings: ReproduceSettings, file: RecipeFile) -> Path:
    if settings.out is None:
        return writing.unused_folder(f"{file.path.stem}-{settings.scale}")
    folder = settings.out.expanduser()
    if settings.resume and not settings.overwrite and is_run(folder):
        before = open_run(folder).record
        if not isinstance(before, ReproduceRecord):
            raise UnskewError(f"{folder} holds a run of {before.command}. Give another --out.")
        was = {"the recipe": before.results.recipe, "--scale": before.results.scale}
        writing.check_same(folder, was, {"the recipe": file.path.stem, "--scale": settings.scale})
    elif not settings.dry_run:
        writing.check_free(folder, overwrite=settings.overwrite)
    return folder


def _runnable(cells: list[RecipeCell], recipe: Recipe, settings: ReproduceSettings, folder: Path) -> list[RecipeCell]:
    """Return the cells whose data is available, after checking that their data and models can be opened."""
    absent = {name for name, data in recipe.data.items() if data.skip}
    shared, tried = settings.model_dump(include={"root"}, exclude_none=True), set()
    for cell in cells:
        if cell.seed != cells[0].seed or cell.data in absent:
            continue
        first, last = (cell.steps[index].arguments(folder, shared) for index in (0, -1))
        is_new = (kind := (cell.data, len(cell.steps), first.get("model"), first.get("sampler"))) not in tried
        tried.add(kind)
        try:
            with silenced():
                if is_new and len(cell.steps) == 1:
                    preparing.prepare(TrainSettings.parse(first), SampledPixels)
                else:
                    preparing.check_data(TrainSettings.parse(last))
                if is_new and len(cell.steps) > 1:
                    prepare_pretraining(PretrainSettings.parse(first), SampledPixels)
        except GatedDataError as error:
            warn(f"Nothing can run on {cell.data}, so its rows stay blank. {error}")
            absent.add(cell.data)
    return [cell for cell in cells if cell.data not in absent]


def _steps(cells: list[RecipeCell]) -> list[Step]:
    """Return the cells' steps without repeats, since two classifiers on one encoder share its pretraining."""
    return list({step.folder: step for cell in cells for step in cell.steps}.values())


def _run_step(step: Step, folder: Path, shared: dict[str, Any]) -> Any:
    command: Any = pretrain if step.command == "pretrain" else train
    return command(**step.arguments(folder, shared))


def _drop_runs(folder: Path) -> None:
    for command in STEP_SETTINGS:
        for run in list(folder.glob(f"{layout.RUNS}/*/*/seed-*/{command}")):
            remove(run)


@dataclass(frozen=True)
class RecipeJob:
    """Steps that run in order, in this process or as one cluster job. Each resumes where it stopped."""

    steps: list[Step]
    folder: Path
    shared: dict[str, Any]
    directory: Path  # where relative paths start

    def __call__(self) -> str:
        """Run the steps, and return a description of the hardware."""
        os.chdir(self.directory)
        for number, step in enumerate(self.steps, start=1):
            note(f"Run {number} of {len(self.steps)}: {step.folder}")
            _run_step(step, self.folder, self.shared | {"resume": True})
        with silenced():
            return Hardware.start(ReproduceSettings(**self.shared)).description


def _run(cells: list[RecipeCell], folder: Path, settings: ReproduceSettings, shared: dict[str, Any]) -> str:
    if not settings.on_slurm or not cells:
        outcomes = [RecipeJob(_steps(cells), folder, shared, Path.cwd())()]
    else:
        in_jobs = {key: value for key, value in shared.items() if key not in ("devices", "nodes")}
        in_jobs["device"] = settings.requested_device
        chains: dict[str, list[RecipeCell]] = {}
        for cell in cells:
            chains.setdefault(cell.steps[0].folder, []).append(cell)
        jobs = {chain[0].name: RecipeJob(_steps(chain), folder, in_jobs, Path.cwd()) for chain in chains.values()}
        logs = folder / layout.LOGS / "slurm" / writing.new_stamp()
        note(f"Submitting jobs. Their logs go to {logs}.")
        with track(f"Waiting for {len(jobs):,} jobs", len(jobs)) as advance:
            outcomes = Cluster[str](settings, logs, "unskew-reproduce").run(jobs, advance)
    return "; ".join(dict.fromkeys(outcomes))


def _estimate(cells: list[RecipeCell], folder: Path, settings: ReproduceSettings, shared: dict[str, Any]) -> Costs:
    """Estimate the cost by timing one seed of each run. Training on an encoder that does not exist yet is left out."""
    total, timed = Costs(), dict[str, Estimate]()
    counted_steps, counted_inputs = set[str](), set[tuple[object, ...]]()
    for cell in cells:
        step = cell.steps[0]
        if step.folder in counted_steps or (_keeps_runs(settings) and step.has_finished(folder)):
            continue
        kind = f"{cell.method} on {cell.data}"
        if kind not in timed:
            note(f"Timing {kind}")
            # A step that names its effort is estimated for that one only.
            effort = {"effort": step.options.get("effort", "balanced")} if step.command == "train" else {}
            with silenced():
                timed[kind] = _run_step(step, folder, shared | effort | {"dry_run": True})
        inputs = cell.data, step.options.get("model"), step.options.get("image_size")  # these are cached once
        estimate, first = timed[kind], inputs not in counted_inputs
        total.trials += [trial.model_copy(update={"run": cell.name}) for trial in estimate.trials]
        cached_stages = () if first else (READING, ENCODING)
        total.seconds[kind] += sum(stage.seconds for stage in estimate.stages if stage.name not in cached_stages)
        total.cache_bytes += estimate.cache_bytes * first
        total.stopped_trials += estimate.stopped_trials
        total.run_bytes += estimate.run_bytes
        counted_steps.add(step.folder)
        counted_inputs.add(inputs)
    return total


def _publish(name: str, settings: ReproduceSettings, finished: Finished, results: Reproduction) -> None:
    fingerprint = digest(*(record.data.fingerprint for record in finished.records.values()))
    record = ReproduceRecord(
        command_line=command_line("reproduce", [name], settings, results.folder),
        settings=settings.model_dump(mode="json"),
        versions=versions(TRAINING_LIBRARIES),
        data=DataSummary(
            name=results.recipe, fingerprint=fingerprint, classes=[], attributes=[], has_units=False, splits={}
        ),
        results=results,
        encoders=finished.encoders(),
        balanced=finished.balanced(),
    )
    assert results.folder is not None
    with writing.publishing(results.folder) as staged:
        write_run(Run(results.folder, record), staged)
