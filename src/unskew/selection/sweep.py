"""A hyperparameter sweep: the jobs that train its trials, and their recorded results."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import Sampler

from unskew.engine.hardware import Hardware
from unskew.engine.networks import NetworkLearner
from unskew.engine.storage import Store
from unskew.engine.task import Job
from unskew.engine.trainer import train
from unskew.feedback import silenced
from unskew.sampling.base import EpochSampler
from unskew.sampling.repeated import RepeatedSampler
from unskew.sampling.seeded import SeededSampler
from unskew.selection.candidates import Best, Scores, best_of, score_models
from unskew.selection.data import TrainingData
from unskew.selection.grids import HEADS, Trial
from unskew.selection.task import History, SupervisedTask

if TYPE_CHECKING:
    from unskew.methods.base import Method

PROBE_EPOCHS = 6


@dataclass(frozen=True)
class SweepJob(Job):
    """Trains some trials of the sweep called `title`, and stores the weights that any criterion might select."""

    title: str
    method: Method
    data: TrainingData
    trials: dict[int, Trial]  # by their numbers within the sweep
    sampler: EpochSampler

    @property
    def name(self) -> str:
        return f"{self.data.prefix}{self.title}/{min(self.trials)}"

    @property
    def size(self) -> int:
        return self.data.config.epochs * len(self.sampler)

    def task(self, hardware: Hardware) -> Any:
        data = self.data
        if data.probe and data.grid.probe_pairs and (head := self._probe(hardware)) is not None:
            assert isinstance(data.learner, NetworkLearner)
            initial = data.learner.classifier(data.learner.with_head({}, head))
            data = replace(data, learner=replace(data.learner, initial=initial))
        return SupervisedTask(replace(self, data=data), hardware)

    def labels(self) -> Tensor:
        """Return the training rows' targets and groups, stacked."""
        return torch.stack([self.data.targets, self.data.groups])

    def objective(self) -> nn.Module:
        return self.method.objective(self.data, list(self.trials.values()))

    def score(self, logits: Tensor, trials: Sequence[int], epoch: int, among: Sequence[int] | None = None) -> Scores:
        return score_models(logits, trials, epoch, self.data, among)

    def results(self, task: SupervisedTask) -> dict[str, Any]:
        if task.hardware.bf16 and not self.data.frozen:
            task.history.best = self._in_float32(task)
        return task.weights | {self.name: task.history.state_dict()}

    def obsolete(self, store: Store) -> set[str]:
        """Return the weights that a finished job of this sweep has beaten. They would fill the disk or the memory."""
        finished = (key for key in store if key.removeprefix(f"{self.data.prefix}{self.title}/").isdigit())
        bests = [History.from_state(store[key]).best for key in finished]
        return {one.key for best in bests for one in best.values()} - {one.key for one in best_of(bests).values()}

    def _probe(self, hardware: Hardware) -> Tensor | None:
        """Return the best head that this job's own sampler and loss give on the frozen encoder, if any is finite."""
        learner, [trial] = self.data.probe, self.trials.values()
        assert learner is not None
        config = replace(HEADS.config, epochs=PROBE_EPOCHS, batch_size=learner.batch_size, seed=self.data.config.seed)
        data = replace(
            self.data, learner=learner, frozen=True, grid=replace(HEADS, config=config), keep_predictions=False
        )
        trials = {n: Trial(*pair, trial.values) for n, pair in enumerate(self.data.grid.probe_pairs, start=1)}
        task = SupervisedTask(
            replace(self, data=data, trials=trials, sampler=epoch_sampler(self.sampler, data)), hardware
        )
        train(task)
        best = task.history.best.get(data.criterion)
        return None if best is None else learner.standardise.fold(task.weights[best.key]["head"])

    def _in_float32(self, task: SupervisedTask) -> Best:
        """Score the best candidates again in float32, because that is how the saved model will run."""
        data = self.data
        with silenced():  # the sweep's own progress is on display
            logits = {
                key: data.learner.predict(one, data.validation_rows, task.hardware) for key, one in task.weights.items()
            }
        return {
            criterion: replace(
                self.score(logits[best.key][None], [best.trial], best.epoch).best[criterion], key=best.key
            )
            for criterion, best in task.history.best.items()
        }


def sweep_jobs(
    title: str, method: Method, data: TrainingData, trials: Sequence[Trial], sampler: Sampler[int], first: int = 1
) -> list[SweepJob]:
    """Divide trials, numbered from `first`, into jobs that the learner can train side by side."""
    numbered, width = list(enumerate(trials, start=first)), data.learner.trials_per_job
    sampler = epoch_sampler(sampler, data)
    return [
        SweepJob(title, method, data, dict(numbered[at : at + width]), sampler) for at in range(0, len(trials), width)
    ]


def epoch_sampler(sampler: Sampler[int], data: TrainingData) -> EpochSampler:
    """Make any torch sampler reproducible, and repeat it until an epoch has the learner's minimum number of steps."""
    seeded = sampler if isinstance(sampler, EpochSampler) else SeededSampler(sampler, data.config.seed)
    passes = math.ceil(data.learner.min_steps / math.ceil(len(seeded) / data.config.batch_size))
    return seeded if passes == 1 else RepeatedSampler(seeded, passes)


class Sweep:
    """The recorded results of one sweep's finished jobs. `best` is empty if every trial diverged."""

    def __init__(self, jobs: Sequence[SweepJob], store: Store) -> None:
        self.jobs = jobs
        self.histories = [History.from_state(store[job.name]) for job in jobs]
        self.trials = {number: trial for job in jobs for number, trial in job.trials.items()}
        self.best = best_of(history.best for history in self.histories)

    @property
    def failures(self) -> list[str]:
        return [
            f"trial {number} (learning rate {self.trials[number].learning_rate or 'automatic'}, weight decay "
            f"{self.trials[number].weight_decay:g}) diverged: its loss or outputs were NaN or infinite in epoch {epoch}"
            for history in self.histories
            for number, epoch in history.diverged.items()
        ]

    def set_scores(self, trials: Sequence[int], epoch: int, scores: Scores) -> None:
        """Replace the recorded validation scores of these trials at one epoch with cross-validated ones."""
        by_trial = dict(zip(trials, np.stack(list(scores.by_criterion.values()), axis=1), strict=True))
        for history, index, number, epochs in self._trials():
            if epoch <= epochs:
                history.scores[epoch - 1][index] = torch.as_tensor(by_trial.get(number, torch.nan))

    def table(self) -> pd.DataFrame:
        """Return one row per trial and epoch. Scores are blank for an epoch that was not validated."""
        columns = [f"{kind}:{rule}" for kind, rule in self.jobs[0].data.criteria]
        rows: list[dict[str, Any]] = [
            {"method": self.jobs[0].title, "trial": number, **self.trials[number].settings(), "epoch": epoch + 1}
            | {"loss": float(history.losses[epoch][index])}
            | dict(zip(columns, history.scores[epoch][index].tolist(), strict=True))
            for history, index, number, epochs in self._trials()
            for epoch in range(epochs)
        ]
        return pd.DataFrame(rows)

    def validation_predictions(self) -> dict[int, NDArray[np.integer]]:
        """Return each trial's predictions, as validated epochs × validation rows."""
        found = {
            number: [predictions[index] for epoch, predictions in history.predictions.items() if epoch <= epochs]
            for history, index, number, epochs in self._trials()
        }
        return {number: torch.stack(by_epoch).numpy() for number, by_epoch in found.items() if by_epoch}

    def _trials(self) -> Iterator[tuple[History, int, int, int]]:
        """Yield each trial's history, its index there, its number, and how many epochs it finished."""
        for job, history in zip(self.jobs, self.histories, strict=True):
            for index, number in enumerate(job.trials):
                yield history, index, number, history.diverged.get(number, len(history.losses) + 1) - 1
