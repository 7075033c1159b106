"""Add a method from outside the package, and compare it with two built-in ones on synthetic embeddings."""

import numpy as np
import torch

import unskew


@unskew.register_method
class Reweight(unskew.Method):
    """Weight each row's loss by a negative power of the size of its group."""

    needs = unskew.Attributes.TRAIN
    grid = {"power": (0.5, 1)}  # noqa: RUF012

    def objective(self, data, trials):
        return WeightedLoss(torch.stack([data.group_sizes.clamp(min=1) ** -float(trial["power"]) for trial in trials]))


class WeightedLoss(torch.nn.Module):
    """The weighted mean cross-entropy of several trials at once. `weights` is trials × groups."""

    def __init__(self, weights):
        super().__init__()
        self.register_buffer("weights", weights)

    def forward(self, logits, targets, groups):
        losses = torch.nn.functional.cross_entropy(logits.mT, targets.expand(len(logits), -1), reduction="none")
        weights = self.weights[:, groups]
        return (weights * losses).sum(dim=1) / weights.sum(dim=1)


def embeddings(rows, correlation, seed):
    """Return a noisy feature that follows the label, and a clean one that follows the hospital."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=rows)
    hospital = np.where(generator.random(rows) < correlation, labels, 1 - labels)
    return np.c_[labels, 3 * hospital] + generator.normal(scale=0.5, size=(rows, 2)), labels, hospital


def main():
    features, labels, hospital = embeddings(4000, correlation=0.95, seed=0)
    classifier = unskew.RobustClassifier(method=["erm", "group-dro", "reweight"], epochs=5)
    classifier.fit(features, labels, attributes=hospital, validation=embeddings(1000, correlation=0.5, seed=1))
    for name, result in classifier.results_.methods.items():
        print(f"{name}: worst validation group {result.validation.worst_group_accuracy:.0%}")
    return classifier


if __name__ == "__main__":
    main()
