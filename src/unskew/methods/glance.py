"""Groups inferred at a glance: from the errors of a linear model that sees each image much smaller.

A strong encoder gets most rows right even where they go against a shortcut, and its errors are as often hard rows. At a
quarter of the size it has little but a background or a tint to go by, so its surest errors are the rows that conflict.
"""

import torch
from torch import Tensor

from unskew.engine.linear import Standardiser, fit_linear
from unskew.methods.missed import Missed
from unskew.methods.problem import Problem
from unskew.metrics.halves import hold_out

WEIGHT_DECAY = 1.0
BIAS_SCALE = 10  # so that the decay hardly holds the bias
LEAST_LIFT = 3
MOST_ROWS = 10_000  # that one model is fitted on


def glance(problem: Problem, train: Tensor, validation: Tensor) -> Missed:
    """The surer half of each class's errors, given the small images' features."""
    standardise, classes = Standardiser(train), len(problem.train.classes)
    logits, head = _cross_fitted(standardise(train), problem)
    labels, validation_labels = (torch.from_numpy(g.labels) for g in (problem.train, problem.judges["as-given"].groups))
    margins = _margins(logits, labels)
    validation_margins = _margins(standardise(validation) @ head.T, validation_labels)
    cuts = torch.stack([margins[(labels == label) & (margins < 0)].nanmedian() for label in range(classes)])
    cuts = cuts.nan_to_num(0.0)
    surely = margins <= cuts[labels], validation_margins <= cuts[validation_labels]
    return Missed(surely[0].numpy(), surely[1].numpy(), validation_margins.numpy())


def misleads(glanced: Missed, problem: Problem) -> bool:
    """Whether a model that sees the images whole misses these rows far more than others.

    If not, what misleads that model is not seen at a glance.
    """
    logits, _ = _cross_fitted(problem.learner.inputs(problem.train_rows).cpu(), problem)
    wrong = logits.argmax(dim=1).numpy() != problem.train.labels
    return bool(glanced.train.any() and wrong[glanced.train].mean() > LEAST_LIFT * wrong.mean())


def _cross_fitted(features: Tensor, problem: Problem) -> tuple[Tensor, Tensor]:
    """Each training row's logits from a head that was fitted on the other half, and the mean of the two heads."""
    labels, classes = torch.from_numpy(problem.train.labels), len(problem.train.classes)
    second = torch.from_numpy(hold_out(problem.train.labels, problem.train_units, 0.5, problem.plan.seed))
    logits, mean = torch.zeros(len(features), classes), torch.zeros(classes, features.shape[1])
    for half in (second, ~second):
        if half.any():
            rows = half.nonzero()[:: 1 + int(half.sum()) // MOST_ROWS, 0]
            head = _class_balanced_head(features[rows], labels[rows], classes)
            logits[~half] = features[~half] @ head.T
            mean += head / 2
    return logits, mean


def _class_balanced_head(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    """The last feature is 1, for the bias."""
    weights, scale = 1 / labels.bincount()[labels], torch.ones(features.shape[1])
    scale[-1] = BIAS_SCALE
    start, decay = torch.zeros(classes, features.shape[1]), torch.tensor([WEIGHT_DECAY / 2])
    fits = fit_linear((features * scale)[None], labels[None], (weights / weights.sum())[None, None], start, l2=decay)
    return fits[0, 0] * scale


def _margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The label's lead over the best other class."""
    own = logits.gather(1, labels[:, None])[:, 0]
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1)
