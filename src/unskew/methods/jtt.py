"""Just train twice (Liu et al. 2021)."""

import torch
from torch import Tensor

from unskew.engine.trainer import Trainer
from unskew.methods.base import Attributes, Method
from unskew.methods.registry import register_method
from unskew.sampling.resampling import BoostedSampler
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.grids import Trial
from unskew.selection.halving import with_halving
from unskew.selection.sweep import SweepJob, sweep_jobs

FIRST_STAGE_SHARE = 0.1  # of the epochs
ERROR_WEIGHTS, NETWORK_ERROR_WEIGHTS = (0.5, 1, 2), (1,)  # the repeated errors' total, relative to the other rows


@register_method
class JTT(Method):
    """Just train twice: train briefly, then train again with the first model's errors repeated."""

    needs = Attributes.NONE
    is_convex = True

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        """Return a short, regularised first stage. A model that memorised the training set would make no errors."""
        epochs = max(1, round(FIRST_STAGE_SHARE * data.config.epochs))
        trial = Trial(*min(data.grid.pairs, key=lambda pair: abs(pair[1] - 1)))
        brief = data.with_config(epochs=epochs, validate_every=epochs)
        return sweep_jobs("jtt, first stage", self, brief, [trial], self.sampler(data, data.config.seed))

    def later_jobs(self, data: TrainingData, errors: Tensor | None = None) -> list[SweepJob]:
        errors = torch.arange(len(data)) % 10 == 0 if errors is None else errors
        odds = int((~errors).sum()) / max(1, int(errors.sum()))
        weights = ERROR_WEIGHTS if data.frozen else NETWORK_ERROR_WEIGHTS
        jobs = []
        for index, repeats in enumerate(dict.fromkeys(max(1, round(weight * odds) - 1) for weight in weights)):
            trials = data.grid.trials({"repeats": [repeats]})
            sampler = BoostedSampler(errors, repeats, data.config.seed)
            jobs += sweep_jobs(self.name, self, data, trials, sampler, first=1 + index * len(trials))
        return jobs

    def fit(self, trainer: Trainer, data: TrainingData) -> FittedMethod:
        first = super().fit(trainer, data)
        if not first.best:
            return first
        errors = first.logits(first.best[data.criterion], data.rows, trainer).argmax(dim=1) != data.targets
        jobs = self.later_jobs(data, errors)
        trainer.run(with_halving(jobs, trainer), "Training jtt")
        return FittedMethod.from_jobs(jobs, trainer)
