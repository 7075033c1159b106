"""Empirical risk minimisation, the baseline, and the same with a tuned decision threshold."""

from dataclasses import replace

from unskew.methods.base import Conditions, Method
from unskew.methods.registry import register_method
from unskew.selection.candidates import Best, with_best_threshold
from unskew.selection.data import TrainingData
from unskew.selection.sweep import SweepJob


@register_method
class ERM(Method):
    """Train in the ordinary way, with the same weight on every row."""

    is_convex = True

    def prepare(self, data: TrainingData) -> TrainingData:
        return replace(super().prepare(data), is_baseline=True)


@register_method
class ThresholdedERM(ERM):
    """Train in the ordinary way, and use the decision threshold that is best on the validation set."""

    name = "erm+threshold"

    def obstacle(self, conditions: Conditions) -> str | None:
        if conditions.classes != 2:
            return "it needs two classes"
        return "--sensitivity already sets every threshold" if conditions.has_sensitivity else None

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        return ERM().jobs(data)

    def adjust(self, best: Best, data: TrainingData) -> Best:
        return {criterion: with_best_threshold(best[criterion], data, criterion) for criterion in best}
