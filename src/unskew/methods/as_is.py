"""The user's own classifier, as a baseline."""

from unskew.engine.trainer import Trainer
from unskew.methods.base import Conditions, Method
from unskew.methods.registry import register_method
from unskew.selection.candidates import score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.sweep import SweepJob


@register_method
class AsIs(Method):
    """Evaluate your own model without training it."""

    def obstacle(self, conditions: Conditions) -> str | None:
        if not conditions.has_original:
            return "it is your own classifier, and needs --weights"
        if conditions.has_folds:
            return "with --folds it would be tested on rows that it may have been trained on"
        return None

    def jobs(self, data: TrainingData) -> list[SweepJob]:
        return []

    def fit(self, trainer: Trainer, data: TrainingData) -> FittedMethod:
        learner, rows = data.original, data.validation_rows
        assert learner is not None
        logits = trainer.call("Evaluating your model", lambda worker: learner.predict({}, rows, worker.hardware))
        return FittedMethod(learner, score_models(logits[None], [0], 0, data).best, data.selected_on)
