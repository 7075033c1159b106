"""`early+`: inferring an attribute from a weak model that sees only the encoder's early layers.

A shortcut such as a background, a tint or a mark shows in those layers, and what makes the class mostly does not. The
weak model's held-out prediction, with its confidence, stands in for the attribute. This is close to uLA (Tsirigotis et
al. 2023) and to logit correction (Liu et al. 2023).
"""

import numpy as np
import torch
from scipy.special import rel_entr
from torch import Tensor, nn

from unskew.engine.heads import STATISTICS_ROWS, Standardiser
from unskew.engine.solver import solve
from unskew.methods.lff import generalised
from unskew.metrics.groups import Indices
from unskew.models.initial import seeded
from unskew.objectives.cross_entropy import row_losses
from unskew.selection.data import InferredGroups, TrainingData

DIRECTIONS, FINAL_DIRECTIONS = 64, 12  # of the early layers, and of the features where there are no early layers
PENALTY = 10.0  # on the summed loss
CONFIDENCE_QUANTILES = (0.08, 0.25)  # among the rows with one prediction, these divide the levels of confidence
LEVELS = len(CONFIDENCE_QUANTILES) + 1
MIN_BITS = 0.13  # of information about the label. With two classes, that is an accuracy of 71%
MIN_ERROR_DEPTH = 0.7


def early_groups(data: TrainingData) -> InferredGroups:
    """Return the weak model's prediction for each row, made without that row."""
    classes, labels, folds = len(data.train.classes), data.targets, torch.from_numpy(data.validation_folds())
    inputs = _main_directions(data, torch.cat([data.rows, data.validation_rows]))
    train, validation = inputs[: len(data)], inputs[len(data) :]
    logits, validation_logits = torch.zeros(len(train), classes), torch.zeros(len(validation), classes)
    for fold in folds.unique():
        head = weak_head(train[folds != fold], labels[folds != fold], classes)
        logits[folds == fold] = train[folds == fold] @ head.T
        validation_logits += validation @ head.T / len(folds.unique())

    predictions = logits.argmax(dim=1)
    may_be_shortcut = _bits(predictions.numpy(), data.train.labels, classes) >= MIN_BITS
    if not data.has_early_layers:
        # The main directions of final features mostly hold the class itself, and a model of the class errs only near
        # its boundary. One that follows a shortcut is about as sure of its errors as of the rest.
        best, second = logits.topk(2).values.T
        margins, is_wrong = best - second, predictions != labels
        may_be_shortcut &= bool(margins[is_wrong].nanmedian() / margins[~is_wrong].nanmedian() >= MIN_ERROR_DEPTH)
    values = _values(logits, logits)
    validation_values = values if data.cross_validates else _values(validation_logits, logits)
    return InferredGroups(values, validation_values, LEVELS, may_be_shortcut)


def _values(logits: Tensor, train_logits: Tensor) -> Indices:
    """Return each row's predicted class times `LEVELS`, plus its level of confidence among the training rows."""
    confidence, predictions = logits.log_softmax(dim=1).max(dim=1)
    train_confidence, train_predictions = train_logits.log_softmax(dim=1).max(dim=1)
    values = predictions * LEVELS
    for predicted in train_predictions.unique():
        edges = train_confidence[train_predictions == predicted].quantile(torch.tensor(CONFIDENCE_QUANTILES))
        values[predictions == predicted] += torch.bucketize(confidence[predictions == predicted], edges)
    return values.numpy()


def _main_directions(data: TrainingData, rows: Tensor) -> Tensor:
    """Return the weak model's inputs for these rows."""
    assert data.early_features is not None
    classes, width = len(data.train.classes), data.early_features.shape[1]
    count = max(DIRECTIONS, 2 * classes)
    if not data.has_early_layers:
        count = max(classes - 1, min(FINAL_DIRECTIONS, width // 16))
    return main_directions(data.early_features, data.rows, rows, count, scales=data.has_early_layers)


def main_directions(features: Tensor, fitted: Tensor, rows: Tensor, count: int, *, scales: bool = True) -> Tensor:
    """Return the coordinates of `rows` along the main directions of the `fitted` rows, and a 1 for the bias."""
    sample = features[fitted[:: 1 + len(fitted) // STATISTICS_ROWS]]
    standardise = Standardiser(sample, same_scale=True)
    if not scales:
        standardise.scale.fill_(1)
    with seeded(0):
        _, lengths, axes = torch.svd_lowrank(standardise(sample)[:, :-1], min(count + 10, *sample.shape), niter=3)
    axes = axes[:, :count] / (lengths[:count].square().mean() / len(sample)).sqrt().clamp(min=1e-20)
    parts = [standardise(features[chunk])[:, :-1] @ axes for chunk in rows.split(STATISTICS_ROWS)]
    return nn.functional.pad(torch.cat(parts), (0, 1), value=1.0)


def weak_head(inputs: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Fit a class-balanced head by generalised cross-entropy, which ignores the rows that contradict an easy rule."""
    weights = nn.functional.normalize(1 / labels.bincount()[labels], p=1, dim=0)

    def loss(logits: Tensor, _: object) -> Tensor:
        return generalised(row_losses(logits, labels)) @ weights

    weight_decay = PENALTY / max(len(labels), 500)
    [head] = solve(inputs, loss, torch.zeros(classes, inputs.shape[1]), torch.tensor([weight_decay]))
    return head


def _bits(predictions: Indices, labels: Indices, classes: int) -> float:
    """Return the mutual information of predictions and labels, as if all classes were equally common."""
    counts = np.bincount(labels * classes + predictions, minlength=classes**2).reshape(classes, classes)
    given_label = counts[counts.any(axis=1)] / counts.sum(axis=1, keepdims=True)[counts.any(axis=1)]
    return float(rel_entr(given_label, given_label.mean(axis=0)).sum(axis=1).mean() / np.log(2))
