"""A hyperparameter sweep: the jobs that train its trials, and their recorded results."""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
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
        if not data.grid.uses_solver:
            return None
        assert isinstance(data.learner, HeadLearner)
        rows, counts = self.sampler.draw(0).unique(return_counts=True)
        is_label = data.targets[rows] == torch.arange(len(data.train.classes))[:, None]
        weighted_labels = hardware.send(is_label * (counts / counts.float().mean())).T
        groups = hardware.send(data.groups[rows])
        last_losses = torch.zeros(len(trials))

        @cache
        def objective(indices: tuple[int, ...]) -> nn.Module:
            return self.method.objective(data, [trials[index] for index in indices]).to(hardware.device)

        def loss(logits: Tensor, indices: tuple[int, ...]) -> Tensor:
            losses = objective(indices)(logits, weighted_labels, groups)
            last_losses[list(indices)] = losses.detach().cpu()
            return losses

        decays = [trial.weight_decay or 0.0 for trial in trials]
        heads = data.learner.solve(data.rows[rows], loss, decays, trials[0].feature_set)
        scores = self.score(apply_heads(heads, data.learner.raw_features[data.validation_rows]), numbers, 1)
        by_trial = {(number, 1): head.clone() for number, head in zip(numbers, heads, strict=True)}
        best = {key: replace(chosen, head=by_trial[chosen.trial, 1]) for key, chosen in scores.best.items()}
        history = History([last_losses], heads=by_trial if data.keep_heads else {}, best=best)
        history.set_scores(scores)
        return {self.name: history.state_dict()}, history.metrics(data.prefix + self.title, numbers, data)

    def task(self, hardware: Hardware) -> Any:
        """Return the task. A pretrained network starts from its best linear probe, which competes as epoch 0.

        Fine-tuning can memorise the small groups within an epoch, and no weight or offset on their loss then acts.
        The baseline stands for ordinary fine-tuning, so it always takes a trained epoch.
        """
        learner, head = self.data.learner, self._probe(hardware)
        if head is None:
            return SupervisedTask(self, hardware)
        assert isinstance(learner, NetworkLearner)
        learner = replace(learner, initial=learner.classifier(learner.with_head({}, head)))
        task = SupervisedTask(replace(self, data=replace(self.data, learner=learner)), hardware)
        if not self.data.is_baseline:
            task.validate_start()
        return task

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
        stored = {candidate.key for best in bests for candidate in best.values()}
        return stored - {candidate.key for candidate in best_of(bests).values()}

    def _probe(self, hardware: Hardware) -> Tensor | None:
        """Return the best head that this job's own sampler and loss give on the frozen encoder, if there is one."""
        if (learner := self.data.probe) is None:
            return None
        [trial] = self.trials.values()
        config = replace(HEADS.config, epochs=PROBE_EPOCHS, batch_size=learner.batch_size, seed=self.data.config.seed)
        data = replace(self.data, learner=learner, frozen=True, grid=replace(HEADS, config=config))
        trials = {number: Trial(*pair, trial.values) for number, pair in enumerate(HEADS.pairs, start=1)}
        job = replace(self, data=data, trials=trials, sampler=epoch_sampler(self.sampler, data))
        train(task := SupervisedTask(job, hardware))
        best = task.history.best.get(data.criterion)
        return None if best is None else task.weights[best.key]["head"]

    def _in_float32(self, task: SupervisedTask) -> Best:
        """Score the best candidates again in float32, because that is how the saved model will run."""
        learner, rows, best = self.data.learner, self.data.validation_rows, {}
        with silenced():  # the sweep's own progress is on display
            logits = {key: learner.predict(weights, rows, task.hardware) for key, weights in task.weights.items()}
        for criterion, candidate in task.history.best.items():
            scores = self.score(logits[candidate.key][None], [candidate.trial], candidate.epoch)
            best[criterion] = replace(scores.best[criterion], key=candidate.key)
        return best


def sweep_jobs(
    title: str, method: Method, data: TrainingData, trials: Sequence[Trial], sampler: Sampler[int], first: int = 1
) -> list[SweepJob]:
    """Divide trials, numbered from `first`, into jobs that the learner can train side by side."""
    by_features = defaultdict(list)  # one call of the solver reads one set of features
    for number, trial in enumerate(trials, start=first):
        if data.only_trials is None or title != method.name or number in data.only_trials:
            by_features[trial.feature_set if data.grid.uses_solver else 0].append((number, trial))
    width, sampler = data.learner.trials_per_job, epoch_sampler(sampler, data)
    return [
        SweepJob(title, method, data, dict(numbered[start : start + width]), sampler)
        for _, numbered in sorted(by_features.items())
        for start in range(0, len(numbered), width)
    ]


def epoch_sampler(sampler: Sampler[int], data: TrainingData) -> EpochSampler:
    """Make any torch sampler reproducible, and repeat it until an epoch has the learner's minimum number of steps."""
    seeded = sampler if isinstance(sampler, EpochSampler) else SeededSampler(sampler, data.config.seed)
    passes = math.ceil(data.learner.min_steps / math.ceil(len(seeded) / data.config.batch_size))
    return seeded if passes == 1 or data.grid.uses_solver else RepeatedSampler(seeded, passes)


class Sweep:
    """The recorded results of one sweep's finished jobs."""

    def __init__(self, jobs: Sequence[SweepJob], store: Store) -> None:
        self.jobs, self.criteria = jobs, jobs[0].data.criteria
        self.histories = [History.from_state(store[job.name]) for job in jobs]
        self.trials = {number: trial for job in jobs for number, trial in job.trials.items()}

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
        columns, rows = [criterion.key for criterion in self.criteria], []
        for job, history in zip(self.jobs, self.histories, strict=True):
            for index, (number, trial) in enumerate(job.trials.items()):
                settings = {"method": job.title, "trial": number, **trial.settings()}
                for epoch in range(1, history.diverged.get(number, len(history.losses) + 1)):
                    scores = dict(zip(columns, history.scores[epoch - 1][index].tolist(), strict=True))
                    rows.append({**settings, "epoch": epoch, "loss": float(history.losses[epoch - 1][index]), **scores})
        return pd.DataFrame(rows)

    def last_predictions(self) -> dict[int, Indices]:
        """Return the validation predictions of each trial that did not diverge, after its last epoch."""
        return {
            number: history.predictions[index].long().numpy()
            for job, history in zip(self.jobs, self.histories, strict=True)
            for index, number in enumerate(job.trials)
            if history.predictions is not None and number not in history.diverged
        }
