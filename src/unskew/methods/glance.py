"""Groups inferred at a glance: from the errors of a linear model that sees each image much smaller.

A strong encoder gets most rows right even where they go against a shortcut, and its errors are as often hard rows. At a
quarter of the size it has little but a background or a tint to go by, so its surest errors are the rows that conflict.
"""

import torch
from torch import Tensor

from unskew.methods.problem import Problem
from unskew.methods.xrm import Missed
from unskew.metrics.halves import hold_out
from unskew.training.linear import Standardiser, fit_linear

WEIGHT_DECAY = 1.0
BIAS_SCALE = 10  # so that the decay hardly holds the bias
LEAST_LIFT = 3
MOST_ROWS = 10_000  # that one model is fitted on


def misleads_twins(glanced: Missed, twins: Missed) -> bool:
    """Whether XRM's twins miss these rows far more than others. If not, their shortcut is not seen at a glance."""
    return bool(glanced.train.any() and twins.train[glanced.train].mean() > LEAST_LIFT * twins.train.mean())


def glance(problem: Problem, train: Tensor, validation: Tensor) -> Missed:
    """The surer half of each class's errors, given the small images' features.

    Each training row is judged by a model that was fitted on the other half.
    """
    standardise, groups, seed = Standardiser(train), problem.train, problem.plan.seed
    train, validation = standardise(train), standardise(validation)
    train[:, -1] = validation[:, -1] = BIAS_SCALE
    labels, classes = torch.from_numpy(groups.labels), len(groups.classes)
    second = torch.from_numpy(hold_out(groups.labels, problem.train_units, 0.5, seed))
    logits, validation_logits = torch.zeros(len(train), classes), torch.zeros(len(validation), classes)
    for half in (second, ~second):
        if half.any():
            rows = half.nonzero()[:: 1 + int(half.sum()) // MOST_ROWS, 0]
            head = _class_balanced_head(train[rows], labels[rows], classes)
            logits[~half] = train[~half] @ head.T
            validation_logits += validation @ head.T / 2
    validation_labels = torch.from_numpy(problem.judges["as-given"].groups.labels)
    margins = _margins(logits, labels)
    cuts = torch.stack([margins[(labels == label) & (margins < 0)].nanmedian() for label in range(classes)])
    cuts = cuts.nan_to_num(0.0)
    surely = margins <= cuts[labels], _margins(validation_logits, validation_labels) <= cuts[validation_labels]
    return Missed(surely[0].numpy(), surely[1].numpy())


def _class_balanced_head(features: Tensor, labels: Tensor, classes: int) -> Tensor:
    weights = 1 / labels.bincount()[labels]
    start, decay = torch.zeros(classes, features.shape[1]), torch.tensor([WEIGHT_DECAY / 2])
    return fit_linear(features[None], labels[None], (weights / weights.sum())[None, None], start, l2=decay)[0, 0]


def _margins(logits: Tensor, labels: Tensor) -> Tensor:
    """The label's lead over the best other class."""
    own = logits.gather(1, labels[:, None])[:, 0]
    return own - logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1)
