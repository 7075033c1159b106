"""`unskew train` and `unskew compare`: the first is the second with one method."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np

from unskew.commands.settings import CompareSettings, TrainSettings
from unskew.commands.support import artifacts
from unskew.commands.support.dry_run import Costs, sweep_costs
from unskew.commands.support.initial_model import supervised_start, warn_of_seen_images, with_splits_of
from unskew.commands.support.lineup import Lineup, check_names, choose_methods
from unskew.commands.support.problem import Setup
from unskew.commands.support.provenance import TRAINING_LIBRARIES, command_line, summarise, versions
from unskew.commands.support.runner import conduct
from unskew.commands.support.scoring import balanced_diagnosis, recommend, score
from unskew.commands.support.sweeping import run_methods
from unskew.commands.support.workspace import Command, Data, Study, Workspace
from unskew.data.cache import decode
from unskew.data.grouping import Grouping
from unskew.data.sample import SampledPixels
from unskew.datasets.opening import min_group_of, open_data
from unskew.engine.hardware import Hardware
from unskew.files import digest
from unskew.methods.bench import Runner
from unskew.methods.names import AS_IS, ERM
from unskew.models.storage import describe_model, save_model
from unskew.results import Comparison, Estimate, Training
from unskew.runs import layout
from unskew.runs.record import AnyRecord, CompareRecord, TrainRecord


@overload
def train(data: Data, *, dry_run: Literal[True], **options: Any) -> Estimate: ...
@overload
def train(data: Data, **options: Any) -> Training: ...
def train(data: Data, **options: Any) -> Any:
    """Train one `method`, tuned on validation data. The options are the command's flags, with `_` for `-`."""
    return conduct(_command("train"), TrainSettings.parse({"data": os.fspath(data), **options}))


@overload
def compare(data: Data, *, dry_run: Literal[True], **options: Any) -> Estimate: ...
@overload
def compare(data: Data, **options: Any) -> Comparison: ...
def compare(data: Data, **options: Any) -> Any:
    """Train every method that applies, and recommend one. The options are the command's flags, with `_` for `-`."""
    return conduct(_command("compare"), CompareSettings.parse({"data": os.fspath(data), **options}))


def set_up(settings: TrainSettings | CompareSettings, *, sampled: bool = False) -> tuple[Setup, Lineup]:
    """Open the data and the model. Whatever is wrong with either shows here, before any training.

    With `sampled`, a few images stand in for all of them.
    """
    asked, grouping = check_data(settings)
    dataset = grouping.dataset
    grouping.warn_of_thin_groups()
    start = supervised_start(settings, dataset, grouping.positive)
    start.encoder.check_size()
    pixels = (SampledPixels if sampled else decode)(dataset.images, start.encoder.image_size)
    if not sampled:
        warn_of_seen_images(start, dataset, pixels)
    setup = Setup(settings, grouping, start, pixels)
    return setup, choose_methods(asked, settings, grouping, can_glance=setup.small_encoder is not None)


def check_data(settings: TrainSettings | CompareSettings) -> tuple[list[str], Grouping]:
    """The methods that were asked for, and the data, if that allows them. It needs no model, and reads no image."""
    asked = [settings.method] if isinstance(settings, TrainSettings) else settings.methods
    check_names(asked)
    dataset = with_splits_of(settings.model, open_data(settings))
    grouping = Grouping(dataset, min_group_of(settings), settings.data_seed, settings.validation, settings.blind)
    choose_methods(asked, settings, grouping, can_glance=True)
    grouping.check_validation(settings.select)
    return asked, grouping


def _command(name: str) -> Command:
    return Command(name, partial(set_up, sampled=True), partial(_prepare, name), _estimate)


def _estimate(settings: TrainSettings | CompareSettings, hardware: Hardware) -> Costs:
    setup, lineup = set_up(settings, sampled=True)
    return sweep_costs(setup, lineup, _with_precision(hardware, setup))


def _with_precision(hardware: Hardware, setup: Setup) -> Hardware:
    """Keep a frozen encoder in float32 under `--sensitivity`, because the saved model must reach that recall."""
    return hardware.in_float32() if setup.frozen and setup.settings.sensitivity is not None else hardware


def _prepare(command: str, settings: TrainSettings | CompareSettings, folder: Path) -> Study:
    setup, lineup = set_up(settings)
    return Study(
        _workspace(command, folder, setup, _with_precision(Hardware.start(settings), setup)),
        partial(_complete, setup, lineup),
        lambda workspace, runner: run_methods(lineup.methods, setup, workspace.hardware, workspace.work, runner),
    )


def _workspace(command: str, folder: Path, setup: Setup, hardware: Hardware) -> Workspace:
    grouping, encoder = setup.grouping, setup.start.encoder
    dataset = grouping.dataset
    defaults = {
        "model": setup.start.name,
        "image_size": encoder.image_size,
        "freeze": setup.frozen,
        "fine_tune": not setup.frozen,
        "epochs": setup.grid.epochs,
        "batch_size": setup.grid.batch_size,
        "min_group": grouping.min_group,
        "positive": grouping.positive,
        "precision": hardware.precision,
    }
    data = summarise(dataset, setup.pixels, grouping.sizes())
    own = setup.start.own
    weights = (
        digest(encoder.fingerprint(), own.encoder.fingerprint(), own.head.weight.tolist())
        if own
        else encoder.fingerprint()
    )
    return Workspace(command, folder, setup.settings.model_copy(update=defaults), data, weights, hardware)


def _complete(setup: Setup, lineup: Lineup, workspace: Workspace, runner: Runner, warnings: list[str]) -> AnyRecord:
    settings, grouping, pixels = setup.settings, setup.grouping, setup.pixels
    entries, problem = run_methods(lineup.methods, setup, workspace.hardware, workspace.work, runner)
    chosen, tied = recommend(entries, problem)
    scored = {entry.method: score(entry, problem, grouping) for entry in entries}
    baseline = next(name for name in (AS_IS, ERM, chosen.method) if name in scored)

    def write(staged: Path) -> AnyRecord:
        model, dataset = chosen.model(problem), grouping.dataset
        save_model(model, staged / layout.MODEL)
        trained_on = pixels.digests[dataset.where("train")]
        artifacts.write_rows(staged, dataset, np.concatenate([trained_on, setup.start.seen(pixels.size)]))
        artifacts.write_predictions(staged, dataset, scored[chosen.method])
        artifacts.write_history(staged, entries)
        record: dict[str, Any] = {
            "command_line": command_line(workspace.command, [settings.data], settings, workspace.folder),
            "settings": workspace.stored(),
            "versions": versions(TRAINING_LIBRARIES),
            "data": workspace.data,
            "start_fingerprint": workspace.weights,
            "model": describe_model(model),
            "frozen": setup.frozen,
            "validation": settings.validation,
            "select": settings.select,
            "errors_of": baseline,
            "errors": [] if settings.no_images else artifacts.keep_errors(staged, grouping, pixels, scored[baseline]),
            "balanced": balanced_diagnosis(entries, grouping),
        }
        saved: dict[str, Any] = {"folder": workspace.folder, "warnings": warnings}
        if workspace.command == "train":
            return TrainRecord(**record, results=Training(**dict(scored[chosen.method].result), **saved))
        diverged = {name: "every trial diverged" for name in lineup.methods if name not in scored}
        methods = {name: method.result for name, method in scored.items()}
        results = Comparison(
            recommended=chosen.method,
            tied=tied,
            selected_on=problem.selected_on,
            methods=methods,
            skipped=lineup.skipped | diverged,
            **saved,
        )
        return CompareRecord(**record, results=results)

    return workspace.publish(write)
