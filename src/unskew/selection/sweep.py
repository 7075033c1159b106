"""A hyperparameter sweep: the jobs that train its trials, and their recorded results."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import pandas as pd
import torch
from torch import Tensor, nn
from torch.utils.data import Sampler

from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner, apply_heads
from unskew.engine.networks import NetworkLearner
from unskew.engine.storage import Store
from unskew.engine.task import Job
from unskew.engine.trainer import train
from unskew.feedback import silenced
from unskew.metrics.groups import Indices
from unskew.sampling.base import EpochSampler, RepeatedSampler, SeededSampler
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

    def solve(self, hardware: Hardware) -> tuple[dict[str, Any], dict[str, float]] | None:
        """Fit convex heads by the solver. A row counts as often as the sampler draws it in an epoch."""
        data, numbers, trials = self.data, list(self.trials), list(self.trials.values())
        if not data.grid.is_solved:
            return None
        assert isinstance(data.learner, HeadLearner)
        rows, counts = self.sampler.draw(0).unique(return_counts=True)
        is_label = data.targets[rows] == torch.arange(len(data.train.classes))[:, None]
        labels = hardware.send(is_label * (counts / counts.float().mean())).T
        groups, last_losses = hardware.send(data.groups[rows]), torch.zeros(len(trials))

        @cache
        def objective(indices: tuple[int, ...]) -> nn.Module:
            return self.method.objective(data, [trials[index] for index in indices]).to(hardware.device)

        def loss(logits: Tensor, indices: tuple[int, ...]) -> Tensor:
            losses = objective(indices)(logits, labels, groups)
            last_losses[list(indices)] = losses.detach().cpu()
            return losses

        heads = data.learner.solve(data.rows[rows], loss, [trial.pair()[1] for trial in trials], trials[0].feature_set)
        scores = self.score(apply_heads(heads, data.learner.raw_features[data.validation_rows]), numbers, 1)
        by_trial = {(number, 1): head.clone() for number, head in zip(numbers, heads, strict=True)}
        best = {key: replace(chosen, head=by_trial[chosen.trial, 1]) for key, chosen in scores.best.items()}
        history = History([last_losses], heads=by_trial if data.keep_heads else {}, best=best)
        history.set_scores(scores)
        return {self.name: history.state_dict()}, history.metrics(data.prefix + self.title, numbers, data)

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
        data = replace(self.data, learner=learner, frozen=True, grid=replace(HEADS, config=config))
        trials = {n: Trial(*pair, trial.values) for n, pair in enumerate(self.data.grid.probe_pairs, start=1)}
        task = SupervisedTask(
            replace(self, data=data, trials=trials, sampler=epoch_sampler(self.sampler, data)), hardware
        )
        train(task)
        best = task.history.best.get(data.criterion)
        return None if best is None else task.weights[best.key]["head"]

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
    numbered = list(enumerate(trials, start=first))
    if data.only_trials is not None and title == method.name:
        numbered = [(number, trial) for number, trial in numbered if number in data.only_trials]
    parts = [numbered]
    if data.grid.is_solved:  # one call of the solver reads one set of features
        parts = [[pair for pair in numbered if pair[1].feature_set == index] for index in (0, 1)]
    width, sampler = data.learner.trials_per_job, epoch_sampler(sampler, data)
    return [
        SweepJob(title, method, data, dict(part[at : at + width]), sampler)
        for part in parts
        for at in range(0, len(part), width)
    ]


def epoch_sampler(sampler: Sampler[int], data: TrainingData) -> EpochSampler:
    """Make any torch sampler reproducible, and repeat it until an epoch has the learner's minimum number of steps."""
    seeded = sampler if isinstance(sampler, EpochSampler) else SeededSampler(sampler, data.config.seed)
    passes = math.ceil(data.learner.min_steps / math.ceil(len(seeded) / data.config.batch_size))
    return seeded if passes == 1 or data.grid.is_solved else RepeatedSampler(seeded, passes)


class Sweep:
    """The recorded results of one sweep's finished jobs. `best` is empty if every trial diverged."""

    def __init__(self, jobs: Sequence[SweepJob], store: Store) -> None:
        self.jobs, self.criteria = jobs, jobs[0].data.criteria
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

    def with_scores(self, scores: dict[int, tuple[list[int], Scores]], data: TrainingData) -> Sweep:
        """Return this sweep of one fold with the scores of all folds, given each epoch's trials and their scores."""
        sweep = copy.copy(self)
        sweep.criteria, sweep.histories = data.criteria, []
        for job, history in zip(self.jobs, self.histories, strict=True):
            pooled = replace(history, scores=[], predictions=None)
            for epoch in range(1, len(history.losses) + 1):
                pooled.scores.append(torch.full((len(job.trials), len(data.criteria)), torch.nan))
                numbers, epoch_scores = scores.get(epoch, ([], None))
                if epoch_scores and set(job.trials) <= set(numbers):
                    indices = [numbers.index(number) for number in job.trials]
                    pooled.set_scores(epoch_scores.take(indices))
            sweep.histories.append(pooled)
        return sweep

    def metrics(self, data: TrainingData) -> dict[str, float]:
        """Return each trial's last loss and validation score, for the loggers."""
        metrics: dict[str, float] = {}
        for job, history in zip(self.jobs, self.histories, strict=True):
            metrics |= history.metrics(data.prefix + job.title, list(job.trials), data) if history.losses else {}
        return metrics

    def table(self) -> pd.DataFrame:
        """Return one row per trial and epoch. Scores are blank for an epoch that was not validated."""
        columns = [criterion.key for criterion in self.criteria]
        rows: list[dict[str, Any]] = [
            {"method": self.jobs[0].title, "trial": number, **self.trials[number].settings(), "epoch": epoch + 1}
            | {"loss": float(history.losses[epoch][index])}
            | dict(zip(columns, history.scores[epoch][index].tolist(), strict=True))
            for history, index, number, epochs in self._trials()
            for epoch in range(epochs)
        ]
        return pd.DataFrame(rows)

    def last_predictions(self) -> dict[int, Indices]:
        """Return the validation predictions of each trial that did not diverge, after its last epoch."""
        return {
            number: history.predictions[index].long().numpy()
            for history, index, number, _ in self._trials()
            if history.predictions is not None and number not in history.diverged
        }

    def _trials(self) -> Iterator[tuple[History, int, int, int]]:
        """Yield each trial's history, its index there, its number, and how many epochs it finished."""
        for job, history in zip(self.jobs, self.histories, strict=True):
            for index, number in enumerate(job.trials):
                yield history, index, number, history.diverged.get(number, len(history.losses) + 1) - 1
