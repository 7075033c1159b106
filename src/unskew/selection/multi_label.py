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
from unskew.selection.candidates import Candidate, Scores, highest, score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.sweep import SweepJob, epoch_sampler


class MaskedObjective(nn.ModuleList):
    """The mean of the findings' objectives, each on the rows whose target for that finding is not negative."""

    def forward(self, logits: Tensor, targets: Tensor, groups: Tensor) -> Tensor:
        """Map trials × rows × (2 · findings) logits, and rows × findings targets and groups, to a loss per trial."""
        total = logits.sum(dim=(1, 2)) * 0
        for index, (objective, pair) in enumerate(zip(self, logits.split(2, dim=-1), strict=True)):
            if (known := targets[:, index] >= 0).any():
                total = total + objective(pair[:, known], targets[known, index], groups[known, index])
        return total / len(self)


@dataclass(frozen=True)
class MultiLabelJob(SweepJob):
    """A sweep that selects on the mean of the findings' scores. `data` has every row that is labelled for any."""

    findings: Sequence[TrainingData]

    @classmethod
    def like(cls, job: SweepJob, findings: Sequence[TrainingData]) -> "MultiLabelJob":
        """Return the job that trains the trials of one finding's `job` for all findings together."""
        rows = torch.cat([finding.rows for finding in findings]).unique()
        data = replace(
            job.data,
            rows=rows,
            train=Groups(["any"], [{}], *np.zeros((2, len(rows)), dtype=np.intp)),
            units=rows.numpy(),
            validation_rows=torch.cat([finding.validation_rows for finding in findings]).unique(),
        )
        sampler = epoch_sampler(UniformSampler(len(rows), data.config.seed), data)
        return cls(job.title, job.method, data, job.trials, sampler, findings)

    def labels(self) -> Tensor:
        labels = torch.full((2, len(self.data), len(self.findings)), -1)
        for index, finding in enumerate(self.findings):
            positions = torch.searchsorted(self.data.rows, finding.rows)
            labels[:, positions, index] = torch.stack([finding.targets, finding.groups])
        return labels

    def objective(self) -> nn.Module:
        return MaskedObjective(self.method.objective(finding, list(self.trials.values())) for finding in self.findings)

    def score(self, logits: Tensor, trials: Sequence[int], epoch: int, among: Sequence[int] | None = None) -> Scores:
        parts = [self._score_finding(index, logits, trials, epoch) for index in range(len(self.findings))]
        means = {key: np.mean([part.by_criterion[key] for part in parts], axis=0) for key in self.data.criteria}
        best = {}
        for criterion, scores in means.items():
            index, rank = highest(scores, means[criterion._replace(select="group-mean")], among)
            best[criterion] = Candidate(*rank, epoch, trials[index], logits[index].clone(), None)
        return Scores(means, parts[0].predictions, best)

    def for_finding(self, shared: FittedMethod, index: int) -> FittedMethod:
        """Return one finding's view of the sweep's selected networks, with a threshold of its own."""
        assert isinstance(shared.learner, NetworkLearner)
        best = {}
        for criterion, candidate in shared.best.items():
            scores = self._score_finding(index, candidate.logits[None], [candidate.trial], candidate.epoch)
            best[criterion] = replace(scores.best[criterion], key=candidate.key)
        learner = FindingLearner(shared.learner.initial, shared.learner.source, finding=index)
        return replace(shared, learner=learner, best=best, selected_on=self.findings[index].selected_on)

    def _score_finding(self, index: int, logits: Tensor, trials: Sequence[int], epoch: int) -> Scores:
        rows = torch.searchsorted(self.data.validation_rows, self.findings[index].validation_rows)
        return score_models(logits[:, rows, 2 * index : 2 * index + 2], trials, epoch, self.findings[index])


@dataclass
class FindingLearner(NetworkLearner):
    """Evaluates only one finding's two outputs of the shared network."""

    finding: int = 0

    def classifier(self, weights: Weights) -> Classifier:
        shared = super().classifier(weights)
        outputs = slice(2 * self.finding, 2 * self.finding + 2)
        shared.head.weight.data, shared.head.bias.data = shared.head.weight[outputs], shared.head.bias[outputs]
        return shared
