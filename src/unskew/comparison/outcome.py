"""What a comparison has selected, and the predictions and models that follow from it."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from unskew.comparison.recommending import Candidates, Choice
from unskew.data.dataset import ONLY_LABEL
from unskew.engine.trainer import Trainer
from unskew.metrics.groups import Indices
from unskew.models.architecture import Calibration
from unskew.models.encoder import Classifier
from unskew.selection.calibration import calibrate
from unskew.selection.candidates import Candidate, apply_threshold, margins_of
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod

# A method's rows × classes logits. Under `DECISION` the largest is the prediction, and under `RISK` their softmax is
# calibrated. Under each criterion's `key` are the decision logits of the model that it would select.
Outputs = dict[str, Tensor]
DECISION, RISK = "decision", "risk"


@dataclass(frozen=True)
class OutOfFold:
    """The outputs for the rows of all test folds, each from the models that were selected without its fold."""

    rows: Indices
    by_method: dict[str, Outputs]
    recommended: Outputs  # each fold's come from its own recommended method


@dataclass(frozen=True)
class LabelFits:
    """The methods that were fitted for one label or finding. The validation groups of `data` have ranked them."""

    data: TrainingData
    fitted: dict[str, FittedMethod]
    out_of_fold: OutOfFold | None = None
    _calibrations: dict[tuple[str, int, int, float | None], Calibration] = field(default_factory=dict)

    @property
    def candidates(self) -> Candidates:
        return {name: fitted.best[self.data.criterion] for name, fitted in self.fitted.items()}

    def calibration(self, method: str, candidate: Candidate | None = None) -> Calibration:
        """Return the map from a candidate's decision logits to risks. The user's own model keeps its probabilities."""
        candidate, data = candidate or self.candidates[method], self.data
        if (key := (method, candidate.trial, candidate.epoch, candidate.threshold)) not in self._calibrations:
            classes = len(data.train.classes)
            scale, offsets = 1.0, np.zeros(classes)
            if method != "as-is":
                validation = data.validation[data.criterion.validation]
                prevalence = np.bincount(data.train.labels, minlength=classes) / len(data)
                logits = candidate.logits[validation.rows].double().numpy()
                scale, offsets = calibrate(logits, validation.groups.labels, prevalence)
            if candidate.threshold is not None:
                offsets[data.positive] += scale * candidate.threshold
            self._calibrations[key] = Calibration(scales=[scale] * classes, offsets=offsets.tolist())
        return self._calibrations[key]

    def outputs(self, method: str, rows: Indices, trainer: Trainer) -> Outputs:
        """Return the outputs of a method's final models."""
        fitted, data = self.fitted[method], self.data
        raw = fitted.logits_by_criterion(torch.from_numpy(rows), trainer)
        others = {
            criterion.key: apply_threshold(raw[criterion], candidate.threshold, data.positive)
            for criterion, candidate in fitted.best.items()
        }
        return others | self._selected_outputs(method, raw[data.criterion])

    def held_out_outputs(self, method: str, rows: Indices, trainer: Trainer | None = None) -> Outputs:
        """Return outputs for validation rows, from models that were not fitted on them.

        A row that is masked for this finding was never validated, and needs the `trainer` to predict it.
        """
        candidate, validated = self.candidates[method], self.data.validation_rows.numpy()
        order = validated.argsort()
        positions = order[np.searchsorted(validated, rows, sorter=order).clip(max=len(order) - 1)]
        logits, is_masked = candidate.logits[positions], validated[positions] != rows
        if is_masked.any():
            assert trainer is not None
            logits[is_masked] = self.fitted[method].logits(candidate, torch.from_numpy(rows[is_masked]), trainer)
        return self._selected_outputs(method, logits)

    def classifier(self, method: str, trainer: Trainer) -> Classifier:
        """Return a method's model, with its threshold in the bias, so that its largest logit is its prediction."""
        fitted, candidate = self.fitted[method], self.candidates[method]
        model = fitted.learner.classifier(fitted.weights(candidate, trainer))
        model.head.bias.data = apply_threshold(model.head.bias.data, candidate.threshold, self.data.positive)
        model.calibration = self.calibration(method)
        return model

    def _selected_outputs(self, method: str, logits: Tensor) -> Outputs:
        decision = apply_threshold(logits, self.candidates[method].threshold, self.data.positive)
        return {DECISION: decision, RISK: self.calibration(method).apply(decision.double())}


@dataclass(frozen=True)
class MethodComparison:
    """`labels` has an entry per finding, or else one under ONLY_LABEL. Methods that only diverged are left out."""

    labels: dict[str, LabelFits]
    choice: Choice
    recommended_by_fold: list[str] = field(default_factory=list)

    @property
    def methods(self) -> list[str]:
        return list(next(iter(self.labels.values())).fitted)

    def classifier(self, method: str, trainer: Trainer) -> Classifier:
        """Return a method's model. For findings it has one logit each, which is above zero for a positive."""
        if ONLY_LABEL in self.labels:
            return self.labels[ONLY_LABEL].classifier(method, trainer)
        heads, scales, offsets = [], [], []
        for label in self.labels.values():
            binary, calibration = label.classifier(method, trainer), label.calibration(method)
            head = torch.cat([binary.head.weight, binary.head.bias[:, None]], dim=1).detach()
            heads.append(margins_of(head.T, label.data.positive))
            scales.append(calibration.scales[0])
            offsets.append(float(margins_of(torch.tensor(calibration.offsets), label.data.positive)))
        model, head = Classifier(binary.encoder, list(self.labels), multi_label=True), torch.stack(heads)
        model.head.load_state_dict({"weight": head[:, :-1], "bias": head[:, -1]})
        model.calibration = Calibration(scales=scales, offsets=offsets)
        return model.eval()
