"""Empirical risk minimisation, the baseline."""

from dataclasses import replace

from unskew.methods.base import Method
from unskew.methods.registry import register_method
from unskew.selection.data import TrainingData


@register_method
class ERM(Method):
    """Train in the ordinary way, with the same weight on every row."""

    is_convex = True

    def prepare(self, data: TrainingData) -> TrainingData:
        return replace(super().prepare(data), is_baseline=True)
