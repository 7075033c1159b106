"""`glance` infers groups from the errors of a linear model that sees only low-resolution thumbnails.

A strong encoder classifies most rows correctly even where they contradict a shortcut, so its errors are often just
hard examples. At a quarter of the resolution, little remains but the background or a tint. The most confident errors
there are the rows that contradict the shortcut.
"""

import torch
from torch import Tensor

from unskew.engine.hardware import Hardware
from unskew.engine.linear import Standardiser, fit_linear
from unskew.metrics.halves import hold_out
from unskew.selection.data import TrainingData
from unskew.selection.inferred import InferredGroups

WEIGHT_DECAY = 1.0
BIAS_SCALE = 10  # so that weight decay has almost no effect on the bias
MIN_ERROR_RATIO = 3
MAX_ROWS = 10_000  # that one model is fitted on


def glance_groups(data: TrainingData, hardware: Hardware) -> InferredGroups | None:
    """Return the more confident half of each class's errors on thumbnails, or None if there are no thumbnails."""
    if data.thumbnail_features is None:
        return None
    features = data.thumbnail_features(hardware, torch.cat([data.rows, data.validation_rows]))
    standardise, labels = Standardiser(features[: len(data)]), data.targets
    logits, head = _cross_fit(standardise(features[: len(data)]), data)
    validation_labels = torch.from_numpy(data.validation["as-given"].groups.labels)
    margins = _margins(logits, labels)
    validation_margins = _margins(standardise(features[len(data) :]) @ head.T, validation_labels)
    medians = [margins[(labels == label) & (margins < 0)].nanmedian() for label in range(len(data.train.classes))]
    cutoffs = torch.stack(medians).nan_to_num(0.0)
    train, validation = margins <= cutoffs[labels], validation_margins <= cutoffs[validation_labels]
    return InferredGroups(train.numpy(), validation.numpy(), validation_margins.numpy())


def affects_full_model(inferred: InferredGroups, data: TrainingData) -> bool:
    """Return whether a linear model on the full images also errs far more often on the inferred minority."""
    logits, _ = _cross_fit((data.probe or data.learner).source[data.rows].cpu(), data)
    wrong = logits.argmax(dim=1).numpy() != data.train.labels
    return bool(inferred.train.any() and wrong[inferred.train].mean() > MIN_ERROR_RATIO * wrong.mean())


def _cross_fit(features: Tensor, data: TrainingData) -> tuple[Tensor, Tensor]:
    """Return each training row's logits from a head fitted on the other half, and the mean of the two heads."""
    classes = len(data.train.classes)
    in_second = torch.from_numpy(hold_out(data.train.labels, data.units, 0.5, data.config.seed))
    logits, mean = torch.zeros(len(features), classes), torch.zeros(classes, features.shape[1])
    for half in filter(torch.any, (in_second, ~in_second)):
        rows = half.nonzero()[:: 1 + int(half.sum()) // MAX_ROWS, 0]
        head = _class_balanced_head(features[rows], data.targets[rows], classes)
        logits[~half] = features[~half] @ head.T
        mean += head / 2
    return logits, mean


def _class_balanced_head(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Fit a logistic regression in which every class has the same weight. The last feature is 1, for the bias."""
    weights, scale = 1 / labels.bincount()[labels], torch.ones(features.shape[1])
    scale[-1] = BIAS_SCALE
    start, decay = torch.zeros(classes, features.shape[1]), torch.tensor([WEIGHT_DECAY / 2])
    fits = fit_linear((features * scale)[None], labels[None], (weights / weights.sum())[None, None], start, l2=decay)
    return fits[0, 0] * scale


def _margins(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the true class's logit minus the largest other logit."""
    own = logits.gather(1, labels[:, None])[:, 0]
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1)
