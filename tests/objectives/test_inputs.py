"""The shapes and labels that every supervised objective takes or refuses."""

import re

import pytest
import torch

from unskew.objectives import GroupDRO, LogitAdjustment, MarginScaling
from unskew.objectives.cross_entropy import CrossEntropy

EVERY_OBJECTIVE = pytest.mark.parametrize(
    "objective",
    [
        CrossEntropy(),
        GroupDRO([5, 1, 1, 5]).eval(),
        LogitAdjustment([[5, 1], [1, 5]]),
        MarginScaling([False, True] * 2, 0.5),
    ],
    ids=lambda objective: type(objective).__name__,
)
LABELS, GROUPS = torch.tensor([0, 0, 1, 1]), torch.arange(4)


@EVERY_OBJECTIVE
@pytest.mark.parametrize(
    ("logits", "labels"),
    [
        ((4, 1), LABELS),
        ((4,), LABELS),
        ((4, 2), LABELS[:3]),
        ((4, 2), LABELS[:1]),
        ((4, 2), LABELS[:, None]),
        ((4, 2), LABELS.float()),
        ((4, 2), torch.ones(4, 1)),
    ],
)
def test_wrong_logits_or_labels_are_refused_with_their_shapes(objective, logits, labels):
    with pytest.raises(ValueError, match=re.escape(f"logits {logits}, labels {tuple(labels.shape)}")):
        objective(torch.zeros(logits), labels, GROUPS)


@pytest.mark.parametrize(
    ("objective", "classes", "groups"),
    [
        (GroupDRO([5, 1, 1, 5]), 2, GROUPS[:1]),
        (GroupDRO([5, 1, 1, 5], adjustment=[0, 1]), 2, GROUPS),
        (LogitAdjustment([[5, 1], [1, 5]]), 2, GROUPS[:1]),
        (LogitAdjustment([[5, 1], [1, 5]]), 3, GROUPS),
        (MarginScaling([False, True] * 2, 0.5), 2, GROUPS[:, None]),
    ],
)
def test_groups_classes_and_models_must_fit_the_logits(objective, classes, groups):
    with pytest.raises(ValueError, match=re.escape(f"groups {tuple(groups.shape)}")):
        objective(torch.zeros(4, classes), LABELS, groups)


@EVERY_OBJECTIVE
def test_soft_labels_give_the_same_mixture_of_the_losses(objective):
    logits = torch.randn(4, 2, generator=torch.Generator().manual_seed(0))
    soft = 0.7 * torch.eye(2)[LABELS] + 0.3 * torch.eye(2)[1 - LABELS]
    mixture = 0.7 * objective(logits, LABELS, GROUPS) + 0.3 * objective(logits, 1 - LABELS, GROUPS)
    torch.testing.assert_close(objective(logits, soft, GROUPS), mixture)


def test_soft_labels_give_each_model_the_loss_that_torch_does():
    generator = torch.Generator().manual_seed(0)
    logits, soft = torch.randn(2, 5, 3, generator=generator), torch.randn(5, 3, generator=generator).softmax(1)
    expected = torch.stack([torch.nn.functional.cross_entropy(model, soft) for model in logits])
    torch.testing.assert_close(CrossEntropy()(logits, soft), expected)
