"""`--dry-run`: the trials that a command would train, with their time and disk space estimated from a few steps."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from torch import nn

from unskew.comparison.selecting import data_for_methods
from unskew.comparison.setup import Inputs, Setup
from unskew.engine.features import cached_width, for_encoding, uncached_count
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, Source, evaluate
from unskew.engine.timing import evaluation_time, training_time
from unskew.engine.trainer import Trainer
from unskew.feedback import silenced
from unskew.images.cache import Pixels, SampledPixels, cached
from unskew.methods.base import Method
from unskew.methods.xrm import TwinJob, twin_jobs
from unskew.metrics.rules import CRITERIA
from unskew.models.architecture import USUAL_SIZE
from unskew.models.encoder import Encoder
from unskew.pretraining.task import ContrastiveTask
from unskew.results import ChosenSettings, Estimate, PlannedTrial, Stage
from unskew.selection.data import FOLDS, InferredGroups, TrainingData
from unskew.selection.halving import by_sweep, planned_epochs
from unskew.selection.sweep import SweepJob

READING, ENCODING = "Reading images", "Encoding images"
BYTES_PER_ROW = 400  # in a run's tables
SOLVED_ROWS = 2000  # the most rows on which the solver is timed
CHECKPOINT_COPIES = 4  # weights and momentum, in the old checkpoint and in the one being written


@dataclass
class Costs:
    trials: list[PlannedTrial] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by stage
    cache_bytes: int = 0
    run_bytes: int = 0
    fits: int = 1
    stopped_trials: int = 0

    def summed(self, warnings: list[str]) -> Estimate:
        stages = [Stage(name=name, seconds=seconds) for name, seconds in self.seconds.items()]
        return Estimate(**vars(self) | {"seconds": sum(self.seconds.values())}, stages=stages, warnings=warnings)


def sweep_costs(setup: Setup, methods: Sequence[Method], source: Source, hardware: Hardware) -> Costs:
    """Time the first label's sweeps on stand-in features, and count how often the plan repeats them."""
    costs, encoder, test_rows = Costs(), setup.model.encoder, len(setup.grouping.rows("test"))
    features = torch.as_tensor(source) if encoder.architecture.takes_vectors else None
    decoded = _count_reading(costs, source.pixels) if isinstance(source, CachedImages) else None
    if features is None and setup.needs_features(methods):
        features = torch.randn(len(source), encoder.width, generator=torch.Generator().manual_seed(0))
        rows = setup.encoded_rows.numpy()
        if count := len(rows) if decoded is None else uncached_count(encoder, decoded, rows, hardware):
            costs.seconds[ENCODING] = count * _encoding_time(encoder, source, hardware)
            costs.cache_bytes += count * cached_width(encoder) * 4 if isinstance(source, CachedImages) else 0
    network = None if setup.frozen else setup.network(source)
    if network and (tokens := network.tokens) is not None:
        costs.seconds[ENCODING] += len(tokens.rows) * _encoding_time(encoder, tokens.images, hardware)
        tokens.values = torch.randn(tokens.shape).expand(len(tokens.rows), -1, -1)  # any values take the same time
    problems = setup.problems(setup.plan[-1], Inputs(source, network, features), hardware)
    given = _planned_data(methods, data := next(iter(problems.values())))
    jobs = _planned_jobs(methods, data, given)
    stages = {job.title for job in jobs}
    for method in methods:
        if given[method.name].grid.uses_solver:
            costs.seconds[method.name] += _solving_time(method, given[method.name], hardware)
            stages.add(method.name)
    times: dict[object, tuple[float, float]] = {}
    for job, epochs in (pair for sweep in by_sweep(jobs) for pair in zip(sweep, planned_epochs(sweep), strict=True)):
        config, validation_rows = job.data.config, len(job.data.validation_rows)
        for number, trial in job.trials.items():
            settings = ChosenSettings(trial=number, **trial.settings())
            costs.trials.append(PlannedTrial(method=job.title, settings=settings, epochs=config.epochs, rows=job.size))
        costs.stopped_trials += epochs < config.epochs
        if job.data.grid.uses_solver:
            continue
        # A network's step takes the same time under any objective, but the step of many heads does not.
        if (kind := (job.title if setup.frozen else type(job), len(job.trials))) not in times:
            times[kind] = _times_per_row(job, hardware)
        evaluated = math.ceil(epochs / config.validate_every) * validation_rows
        if isinstance(job, TwinJob):
            evaluated = len(job.data) + validation_rows
        elif job.title not in costs.seconds:
            evaluated += test_rows
        costs.seconds[job.title] += epochs * len(job.sampler) * times[kind][0] + evaluated * times[kind][1]
    sweeps = len(problems) if setup.frozen else 1  # findings share a network
    costs.fits = sweeps * len(setup.plan) * (FOLDS + 1 if data.cross_validates else 1)
    # The folds of a cross-validation and its refit together see each row as many times as there are folds.
    passes = (
        sum(len(fold.train) for fold in setup.plan) / len(setup.plan[-1].train) * (FOLDS if data.cross_validates else 1)
    )
    costs.seconds |= {stage: costs.seconds[stage] * passes * sweeps for stage in stages}
    copies = len(CRITERIA) * (len({job.title for job in jobs}) + 1) + CHECKPOINT_COPIES  # one best model per criterion
    costs.run_bytes = _bytes(encoder) * (1 if setup.frozen else 1 + copies) + BYTES_PER_ROW * len(source)
    return costs


def pretraining_costs(task: ContrastiveTask) -> Costs:
    costs, settings, pixels = Costs(), task.settings, task.pixels
    _count_reading(costs, pixels)
    rows = settings.epochs * len(task.sampler)
    for _, grouped in itertools.groupby(range(settings.epochs), task.view_size):
        epochs = list(grouped)
        task.epoch = epochs[0]
        costs.seconds["Pretraining"] += len(epochs) * len(task.sampler) * training_time(task)
    per_view = _encoding_time(task.encoder, CachedImages(pixels), task.hardware)
    if settings.measure == "exact":
        costs.seconds["Measuring speeds"] = 2 * per_view * rows / task.measure_every
    costs.seconds["The spectrum"] = per_view * len(pixels)
    chosen = ChosenSettings(trial=1, learning_rate=settings.learning_rate, weight_decay=settings.weight_decay)
    method = f"{settings.objective}, {settings.sampler}"
    costs.trials = [PlannedTrial(method=method, settings=chosen, epochs=settings.epochs, rows=rows)]
    speeds = 3 * 4 * rows  # float32, in both checkpoints and in the run
    costs.run_bytes = (1 + CHECKPOINT_COPIES) * _bytes(task.model) + speeds + BYTES_PER_ROW * len(pixels)
    return costs


def _planned_data(methods: Sequence[Method], data: TrainingData) -> dict[str, TrainingData]:
    """Return the data of each method. Every tenth row stands in for the minority that would be inferred."""
    classes = len(data.train.classes)
    labels = (data.train.labels, data.validation["as-given"].groups.labels)
    guess = InferredGroups(*((values + (np.arange(len(values)) % 10 == 0)) % classes for values in labels))
    return data_for_methods(methods, data, dict.fromkeys(("xrm", "early"), guess))


def _solving_time(method: Method, data: TrainingData, hardware: Hardware) -> float:
    """Return the seconds of one fit of a method's convex heads, from a fit on some of the rows."""
    sample = data.subset(np.random.default_rng(0).permutation(len(data))[:SOLVED_ROWS])
    start = time.perf_counter()
    with silenced():
        method.fit(Trainer(hardware), sample.validated_on(np.arange(len(sample))))
    return (time.perf_counter() - start) * len(data) / len(sample)


def _planned_jobs(methods: Sequence[Method], data: TrainingData, given: dict[str, TrainingData]) -> list[SweepJob]:
    jobs: list[SweepJob] = [*twin_jobs(data)] if any(method.group_source == "xrm" for method in methods) else []
    for method in methods:
        jobs += method.jobs(given[method.name]) + method.later_jobs(given[method.name])
    return list({job.name: job for job in jobs}.values())


def _count_reading(costs: Costs, pixels: Pixels) -> Pixels | None:
    """Add the cost of decoding the images, or return them if the cache has them."""
    assert isinstance(pixels, SampledPixels)
    decoded = cached(pixels.images, pixels.size)
    if decoded is None:
        costs.seconds[READING] = len(pixels) * pixels.seconds_an_image
        costs.cache_bytes += len(pixels) * 3 * pixels.size**2
    return decoded


def _encoding_time(encoder: Encoder, source: Source, hardware: Hardware) -> float:
    encode = partial(evaluate, for_encoding(encoder, hardware), source, hardware=hardware)
    rows = torch.arange(min(len(source), hardware.evaluation_batch(encoder.image_size or USUAL_SIZE)))
    seconds = evaluation_time(encode, rows, hardware)
    encoder.cpu()
    return seconds


def _times_per_row(job: SweepJob, hardware: Hardware) -> tuple[float, float]:
    """Return the seconds per row in training and in evaluation."""
    task, data = job.task(hardware), job.data
    rows = data.validation_rows[: 2048 if data.frozen else data.config.batch_size]
    predict = partial(evaluate, task.model, task.inputs, hardware=hardware)
    return training_time(task), evaluation_time(predict, rows, hardware)


def _bytes(network: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in network.state_dict().values())
