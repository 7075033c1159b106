"""`--dry-run`: the trials that a command would train, and their time and disk from a few timed steps."""

import math
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path

import torch
from torch import nn

from unskew.commands.support.lineup import Lineup
from unskew.commands.support.problem import GLANCE_FACTOR, Setup, pose
from unskew.data.cache import Pixels, cached
from unskew.data.sample import SampledPixels
from unskew.engine.features import uncached_count
from unskew.engine.hardware import Hardware
from unskew.engine.images import outputs_for, place
from unskew.engine.timing import evaluation_pace, training_pace
from unskew.methods.bench import Bench
from unskew.methods.contrastive import ContrastiveTask
from unskew.methods.forecast import Forecast
from unskew.methods.jobs import Job
from unskew.methods.xrm import TwinJob
from unskew.metrics.rules import CRITERIA
from unskew.models.encoder import Encoder
from unskew.results import ChosenSettings, Estimate, PlannedTrial, Stage

READING, ENCODING = "Reading images", "Encoding images"
BYTES_A_ROW = 400  # in a run's tables
CHECKPOINT_COPIES = 4  # weights and momentum, in the old checkpoint and in the one being written


@dataclass
class Costs:
    """Seconds are by stage."""

    trials: list[PlannedTrial] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    cache_bytes: int = 0
    run_bytes: int = 0

    def summed(self, warnings: list[str]) -> Estimate:
        return Estimate(
            trials=self.trials,
            stages=[Stage(name=name, seconds=seconds) for name, seconds in self.seconds.items()],
            seconds=sum(self.seconds.values()),
            cache_bytes=self.cache_bytes,
            run_bytes=self.run_bytes,
            warnings=warnings,
        )


def sweep_costs(setup: Setup, lineup: Lineup, hardware: Hardware) -> Costs:
    """The quick refits of DFR and AFR are left out."""
    costs, encoder, pixels = Costs(), setup.start.encoder, setup.pixels
    decoded, features = _reading(costs, pixels), None
    if setup.frozen:
        if lacking := len(pixels) if decoded is None else uncached_count(encoder, decoded, hardware):
            costs.seconds[ENCODING] = lacking * _encoding_pace(encoder, pixels, hardware)
            costs.cache_bytes += lacking * encoder.width * 4
        features = torch.randn(len(pixels), encoder.width, generator=torch.Generator().manual_seed(0))
    jobs = Forecast(Bench(*pose(setup, hardware, features), Path()), lineup.methods).jobs()
    if setup.small_encoder and ENCODING in costs.seconds and any(isinstance(job, TwinJob) for job in jobs):
        share = (1 - len(setup.grouping.rows("test")) / len(pixels)) / GLANCE_FACTOR**2
        costs.seconds[ENCODING] *= 1 + share
        costs.cache_bytes += round(share * costs.cache_bytes)
    test_rows = len(setup.grouping.rows("test"))
    paces: dict[object, tuple[float, float]] = {}
    for job in jobs:
        problem = job.problem
        # A network's step costs the same under any objective; that of many heads does not.
        kind = job.title if setup.frozen else type(job), len(job.trials)
        if kind not in paces:
            paces[kind] = _paces(job, hardware.evaluation_batch(1 if setup.frozen else pixels.size))
        judged = math.ceil(problem.plan.epochs / problem.validate_every) * len(problem.validation_rows)
        if isinstance(job, TwinJob):
            judged = len(problem.train_rows) + len(problem.validation_rows)
        elif job.title not in costs.seconds:
            judged += test_rows
        costs.seconds[job.title] += job.rows * paces[kind][0] + judged * paces[kind][1]
        costs.trials += [
            PlannedTrial(
                method=job.title,
                settings=ChosenSettings(trial=number, **asdict(trial)),
                epochs=problem.plan.epochs,
                rows=job.rows,
            )
            for number, trial in job.trials.items()
        ]
    kept = len(CRITERIA) * (len({job.title for job in jobs}) + 1) + CHECKPOINT_COPIES  # a best model a criterion
    costs.run_bytes = _bytes(encoder) * (1 if setup.frozen else 1 + kept) + BYTES_A_ROW * len(pixels)
    return costs


def pretraining_costs(task: ContrastiveTask, hardware: Hardware) -> Costs:
    costs, settings, pixels = Costs(), task.settings, task.pixels
    _reading(costs, pixels)
    rows = settings.epochs * len(task.sampler)
    costs.seconds["Pretraining"] = rows * training_pace(task, task.plan, hardware)
    a_view = _encoding_pace(task.encoder, pixels, hardware)
    if settings.measure == "exact":
        costs.seconds["Measuring speeds"] = 2 * a_view * rows / task.measure_every
    costs.seconds["The spectrum"] = a_view * len(pixels)
    chosen = ChosenSettings(trial=1, learning_rate=settings.learning_rate, weight_decay=settings.weight_decay)
    method = f"{settings.objective}, {settings.sampler}"
    costs.trials = [PlannedTrial(method=method, settings=chosen, epochs=settings.epochs, rows=rows)]
    speeds = 3 * 4 * rows  # float32, in both checkpoints and in the run
    costs.run_bytes = (1 + CHECKPOINT_COPIES) * _bytes(task.model) + speeds + BYTES_A_ROW * len(pixels)
    return costs


def _reading(costs: Costs, pixels: Pixels) -> Pixels | None:
    """Count the decoding, unless the cache has the images: then return them."""
    assert isinstance(pixels, SampledPixels)
    decoded = cached(pixels.images, pixels.size)
    if decoded is None:
        costs.seconds[READING] = len(pixels) * pixels.seconds_an_image
        costs.cache_bytes += len(pixels) * 3 * pixels.size**2
    return decoded


def _encoding_pace(encoder: Encoder, pixels: Pixels, hardware: Hardware) -> float:
    encode = partial(outputs_for, place(encoder, hardware), pixels, hardware=hardware)
    return evaluation_pace(encode, torch.arange(hardware.evaluation_batch(pixels.size)), hardware)


def _paces(job: Job, batch_size: int) -> tuple[float, float]:
    """Seconds a row, in training and in evaluation."""
    problem, task = job.problem, job.task()
    training = training_pace(task, problem.plan, problem.hardware)
    logits = partial(problem.learner.logits, task.model.eval())
    return training, evaluation_pace(logits, problem.validation_rows[:batch_size], problem.hardware)


def _bytes(network: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in network.state_dict().values())
