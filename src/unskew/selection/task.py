"""Supervised training of one or more trials side by side, with validation after each epoch."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from unskew.augment.parameters import ViewParameters, draw_parameters
from unskew.augment.presets import AUGMENTATIONS
from unskew.augment.views import apply_parameters
from unskew.engine.frozen_blocks import FrozenTokens
from unskew.engine.hardware import Hardware
from unskew.engine.learner import Weights
from unskew.engine.sources import Batch, Source, evaluate, fetch, load_inputs
from unskew.engine.task import Task
from unskew.metrics.rules import Criterion
from unskew.sampling.base import mixed_seed
from unskew.selection.candidates import Best, Candidate, Scores, best_of
from unskew.selection.data import TrainingData

if TYPE_CHECKING:
    from unskew.selection.sweep import SweepJob


@dataclass
class History:
    """What a job has recorded. Each tensor belongs to one epoch, and has one row per trial."""

    losses: list[Tensor] = field(default_factory=list)
    scores: list[Tensor] = field(default_factory=list)  # one column per criterion
    predictions: Tensor | None = None  # of the last validated epoch, with one column per validation row
    diverged: dict[int, int] = field(default_factory=dict)  # by trial, the epoch in which it became NaN or infinite
    heads: dict[tuple[int, int], Tensor] = field(default_factory=dict)  # by trial and epoch, if all are kept
    best: Best = field(default_factory=dict)

    def set_scores(self, scores: Scores) -> None:
        """Record the validation scores of the last epoch."""
        self.scores[-1:] = [torch.from_numpy(np.stack(list(scores.by_criterion.values()), axis=1))]
        self.predictions = torch.from_numpy(scores.predictions).to(torch.int16)

    def metrics(self, title: str, numbers: list[int], data: TrainingData) -> dict[str, float]:
        """Return each trial's last loss and validation score, for the loggers."""
        scores = self.scores[-1][:, data.criteria.index(data.criterion)]
        return {
            f"{title}/trial-{number}/{name}": float(values[index])
            for name, values in (("loss", self.losses[-1]), ("validation", scores))
            for index, number in enumerate(numbers)
            if number not in self.diverged and values[index].isfinite()
        }

    def state_dict(self) -> dict[str, Any]:
        return vars(self) | {"best": {tuple(criterion): vars(best) for criterion, best in self.best.items()}}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        best = {Criterion(*criterion): Candidate(**fields) for criterion, fields in state["best"].items()}
        return replace(cls(**state), best=best)


class SupervisedTask(Task):
    def __init__(self, job: SweepJob, hardware: Hardware) -> None:
        data, self.numbers, self.trials = job.data, list(job.trials), list(job.trials.values())
        self.title, self.method, self.data = data.prefix + job.title, job.method, data
        self.config, self.hardware = data.config, hardware
        self.model, self.optimizer = data.create(self.trials * job.method.models_per_trial, hardware)
        self.sampler, self.objective = copy.deepcopy(job.sampler), job.objective()
        self.labels, self.score = job.labels(), job.score
        self.has_own_loss = job.method.overrides("loss")
        self.history = History()
        self.weights: dict[str, Weights] = {}  # of the best candidates, by their keys

    @cached_property
    def inputs(self) -> Source:
        """The source of the batches. It may be costly, and a job that only stores its results never needs it."""
        return self.data.learner.training_source(self.hardware)

    def loss(self, model: nn.Module, rows: Tensor) -> Tensor:
        """Fetch the batch and draw its augmentation on the host. The rest runs on the device, and may be compiled."""
        hardware, data = self.hardware, self.data
        targets, groups = hardware.send(self.labels.index_select(1, rows))
        if self.method.overrides("transform"):
            # A transform may mix rows, so every process transforms the whole batch with the same random numbers.
            generator = self._generator(rows)
            source = data.learner.source if isinstance(self.inputs, FrozenTokens) else self.inputs
            inputs = _augmented(*self._fetch(source, rows, torch.arange(len(rows)), generator))
            batch = self._transformed(Batch(rows, inputs, targets, groups), generator)
            batch, parameters = batch._replace(inputs=hardware.shard(batch.inputs)), None
        else:
            inputs, parameters = self._fetch(self.inputs, rows, hardware.shard(torch.arange(len(rows))))
            batch = Batch(rows, inputs, targets, groups)
        return (self._device_loss if data.frozen else self.compiled(self._device_loss, rows))(model, batch, parameters)

    def _transformed(self, batch: Batch, generator: torch.Generator) -> Batch:
        """Run the method's transform on the CPU, where `generator` and the training data are, unless it declines."""
        if self.method.transforms_on_device:
            return self.method.transform(batch, self.data, generator)
        index, *others = self.method.transform(Batch(*(part.cpu() for part in batch)), self.data, generator)
        return Batch(index, *map(self.hardware.send, others))

    def _fetch(
        self, source: Source, rows: Tensor, positions: Tensor, generator: torch.Generator | None = None
    ) -> tuple[Tensor, ViewParameters | None]:
        """Return the inputs at these positions of the batch, and the parameters of their augmentation, if any."""
        indices = self.data.rows.index_select(0, rows.index_select(0, positions))
        if self.config.augment == "none":
            return load_inputs(source, indices, self.hardware), None
        images, recipe = fetch(source, indices, self.hardware), AUGMENTATIONS[self.config.augment]
        height, width = images.shape[-2:]
        parameters = draw_parameters(recipe, len(rows), height, width, generator or self._generator(rows))
        return images, parameters[positions].sent(self.hardware.send)

    def _device_loss(self, model: nn.Module, batch: Batch, parameters: ViewParameters | None) -> Tensor:
        batch = batch._replace(inputs=_augmented(batch.inputs, parameters))
        logits = self.forward(model, batch.inputs, len(batch.targets))
        if self.has_own_loss:
            return torch.stack([self.method.loss(logits[n], batch, self.trials[n]) for n in range(len(logits))])
        return self.objective(logits, batch.targets, batch.groups)

    def _generator(self, rows: Tensor) -> torch.Generator:
        return torch.Generator().manual_seed(mixed_seed(self.config.seed, self.epoch, *rows[:4].tolist()))

    def end_epoch(self, loss: Tensor) -> bool:
        data, history = self.data, self.history
        due = self.epoch % self.config.validate_every == 0 or self.epoch == self.config.epochs
        logits = evaluate(self.model, self.inputs, data.validation_rows, self.hardware) if due else None
        logits = None if logits is None else logits[: len(self.trials)]
        finite = (loss if logits is None else loss + logits.sum(dim=(1, 2))).isfinite().tolist()
        for number, is_finite in zip(self.numbers, finite, strict=True):
            if not is_finite:
                history.diverged.setdefault(number, self.epoch)
        healthy = [index for index, number in enumerate(self.numbers) if number not in history.diverged]
        if not healthy:
            return False
        history.losses.append(loss)
        history.scores.append(torch.full((len(self.numbers), len(data.criteria)), torch.nan, dtype=torch.float64))
        if logits is not None:
            self._validate(logits.nan_to_num(), healthy)
        return True

    def validate_start(self) -> None:
        """Make the initial weights a candidate."""
        logits = evaluate(self.model.eval(), self.inputs, self.data.validation_rows, self.hardware)
        self._keep_best(self.score(logits[: len(self.trials)], self.numbers, 0))

    def metrics(self) -> dict[str, float]:
        return self.history.metrics(self.title, self.numbers, self.data)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"history": self.history.state_dict(), "weights": self.weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.history, self.weights = History.from_state(state["history"]), state["weights"]

    def _validate(self, logits: Tensor, healthy: list[int]) -> None:
        history = self.history
        scores = self.score(logits, self.numbers, self.epoch, healthy)
        history.set_scores(scores)
        if self.data.keep_heads:
            heads = self.data.learner.weights(self.model, healthy)["head"]  # type: ignore[arg-type]
            history.heads |= {
                (self.numbers[index], self.epoch): head for index, head in zip(healthy, heads, strict=True)
            }
        self._keep_best(scores)

    def _keep_best(self, scores: Scores) -> None:
        history = self.history
        latest = {
            criterion: replace(best, key=f"{self.title}/weights-{best.trial}-{best.epoch}")
            for criterion, best in scores.best.items()
        }
        history.best = best_of([history.best, latest])
        self.weights = {
            key: self.weights.get(key) or self.data.learner.weights(self.model, self.numbers.index(trial))
            for key, trial in {best.key: best.trial for best in history.best.values()}.items()
        }


def _augmented(inputs: Tensor, parameters: ViewParameters | None) -> Tensor:
    return inputs if parameters is None else apply_parameters(inputs, parameters, inputs.shape[-1])
