"""Training one network for several findings. It has two logits per finding, so each is a problem of two classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from unskew.engine.learner import Weights
from unskew.engine.networks import NetworkLearner
from unskew.metrics.groups import Groups
from unskew.models.encoder import Classifier
from unskew.sampling.base import UniformSampler
from unskew.selection.candidates import Candidate, Scores, score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.sweep import SweepJob, epoch_sampler


class MaskedObjective(nn.ModuleList):
    """The mean of the findings' objectives, each on the rows whose target for that finding is not negative."""

    def forward(self, logits: Tensor, targets: Tensor, groups: Tensor) -> Tensor:
        """Map trials × rows × (2 · findings) logits, and rows × findings targets and groups, to a loss per trial."""
        total = logits.sum(dim=(1, 2)) * 0
        for index, (objective, own) in enumerate(zip(self, logits.split(2, dim=-1), strict=True)):
            if (known := targets[:, index] >= 0).any():
                total = total + objective(own[:, known], targets[known, index], groups[known, index])
        return total / len(self)


@dataclass(frozen=True)
class MultiLabelJob(SweepJob):
    """A sweep that selects on the mean of the findings' scores. `data` has every row that is labelled for any."""

    findings: Sequence[TrainingData]

    @classmethod
    def like(cls, job: SweepJob, findings: Sequence[TrainingData]) -> "MultiLabelJob":
        """Return the job that trains the trials of one finding's `job` for all findings together."""
        rows = torch.cat([one.rows for one in findings]).unique()
        data = replace(
            job.data,
            rows=rows,
            train=Groups(["any"], [{}], *np.zeros((2, len(rows)), dtype=np.intp)),
            units=rows.numpy(),
            validation_rows=torch.cat([one.validation_rows for one in findings]).unique(),
        )
        sampler = epoch_sampler(UniformSampler(len(rows), data.config.seed), data)
        return cls(job.title, job.method, data, job.trials, sampler, findings)

    def labels(self) -> Tensor:
        labels = torch.full((2, len(self.data), len(self.findings)), -1)
        for index, one in enumerate(self.findings):
            labels[:, torch.searchsorted(self.data.rows, one.rows), index] = torch.stack([one.targets, one.groups])
        return labels

    def objective(self) -> nn.Module:
        return MaskedObjective(self.method.objective(one, list(self.trials.values())) for one in self.findings)

    def score(self, logits: Tensor, trials: Sequence[int], epoch: int, among: Sequence[int] | None = None) -> Scores:
        parts = [self._score_finding(index, logits, trials, epoch) for index in range(len(self.findings))]
        means = {key: np.mean([part.by_criterion[key] for part in parts], axis=0) for key in self.data.criteria}
        best = {}
        for key, scores in means.items():
            ranks = list(zip(scores.tolist(), means[key._replace(select="group-mean")].tolist(), strict=True))
            index = max(among or range(len(logits)), key=ranks.__getitem__)
            best[key] = Candidate(*ranks[index], epoch, trials[index], logits[index].clone(), None)
        return Scores(means, parts[0].predictions, best)

    def for_finding(self, shared: FittedMethod, index: int) -> FittedMethod:
        """Return one finding's view of the sweep's selected networks, with a threshold of its own."""
        assert isinstance(shared.learner, NetworkLearner)
        best = {
            key: replace(self._score_finding(index, one.logits[None], [one.trial], one.epoch).best[key], key=one.key)
            for key, one in shared.best.items()
        }
        learner = FindingLearner(shared.learner.initial, shared.learner.source, finding=index)
        return replace(shared, learner=learner, best=best, selected_on=self.findings[index].selected_on)

    def _score_finding(self, index: int, logits: Tensor, trials: Sequence[int], epoch: int) -> Scores:
        one = self.findings[index]
        rows = torch.searchsorted(self.data.validation_rows, one.validation_rows)
        return score_models(logits[:, rows, 2 * index : 2 * index + 2], trials, epoch, one)


@dataclass
class FindingLearner(NetworkLearner):
    """Evaluates only one finding's two outputs of the shared network."""

    finding: int = 0

    def classifier(self, weights: Weights) -> Classifier:
        shared = super().classifier(weights)
        outputs = slice(2 * self.finding, 2 * self.finding + 2)
        shared.head.weight.data, shared.head.bias.data = shared.head.weight[outputs], shared.head.bias[outputs]
        return shared
