import math

import pytest
import torch
from torch.nn import functional

from unskew.objectives import GroupDRO, LogitAdjustment, MarginScaling
from unskew.objectives.cross_entropy import CrossEntropy
from unskew.objectives.cross_risk import CrossRisk


def with_losses(*losses):
    """A row for each group in turn, whose cross-entropy is as given."""
    leads = torch.tensor([-math.log(math.expm1(loss)) for loss in losses])
    return (
        torch.stack([leads, torch.zeros_like(leads)], dim=1),
        torch.zeros(len(losses), dtype=int),
        torch.arange(len(losses)),
    )


@pytest.mark.parametrize(("group", "expected"), [(0, 0.1269), (1, 0.3133)])
def test_margin_scaling_shrinks_only_a_minority_rows_logits(group, expected):
    loss = MarginScaling([False, True], 0.5)(torch.tensor([[2.0, 0]]), torch.tensor([0]), torch.tensor([group]))
    assert loss.item() == pytest.approx(expected, abs=1e-4)


def test_group_dro_weights_the_loss_with_the_new_weights():
    objective = GroupDRO([10, 10], step_size=1)
    assert objective(*with_losses(1, 2)).item() == pytest.approx(1.7311, abs=1e-4)
    assert objective.weights.tolist() == pytest.approx([0.2689, 0.7311], abs=1e-4)


def test_the_adjustment_favours_the_small_group():
    objective = GroupDRO([100, 4], adjustment=1, step_size=1)
    objective(*with_losses(1, 1))
    assert objective.weights.tolist() == pytest.approx([0.4013, 0.5987], abs=1e-4)


def test_group_dro_stays_finite_with_huge_losses_and_absent_groups():
    objective = GroupDRO([10, 10, 10, 0], step_size=1)
    assert all(objective(*with_losses(1, 100)).isfinite() for _ in range(500))
    assert objective.weights.tolist() == pytest.approx([0, 1, 0, 0])


def test_the_weights_carry_no_gradient():
    logits, labels, groups = with_losses(1, 2)
    logits.requires_grad_()
    (got,) = torch.autograd.grad(GroupDRO([10, 10], step_size=1)(logits, labels, groups), logits)
    losses = functional.cross_entropy(logits, labels, reduction="none")
    (expected,) = torch.autograd.grad(losses @ torch.tensor([0.2689, 0.7311]), logits)
    assert torch.allclose(got, expected, atol=1e-4)


def test_the_weights_rest_in_evaluation_and_are_saved():
    objective, restored = GroupDRO([10, 10], step_size=1), GroupDRO([10, 10])
    objective(*with_losses(1, 2))
    objective.eval()(*with_losses(9, 1))
    restored.load_state_dict(objective.state_dict())
    assert restored.weights.tolist() == pytest.approx([0.2689, 0.7311], abs=1e-4)


def test_logit_adjustment_adds_the_smoothed_log_prior_of_the_rows_attribute():
    objective = LogitAdjustment([[8, 0], [0, 2]], tau=1)  # priors (.9, .1) and (.25, .75)
    losses = [
        objective(torch.zeros(1, 2), torch.tensor([group // 2]), torch.tensor([group])).item() for group in range(4)
    ]
    assert losses == pytest.approx([-math.log(prior) for prior in (0.9, 0.25, 0.1, 0.75)], abs=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda value: CrossEntropy(),
        lambda value: MarginScaling([False, True, True, False], value),
        lambda value: GroupDRO([9, 2, 3, 7], value, step_size=0.5),
        lambda value: LogitAdjustment([[9, 2], [3, 7]], value),
    ],
)
def test_models_side_by_side_get_the_losses_that_each_would_alone(make):
    logits, groups = torch.randn(3, 12, 2, generator=torch.Generator().manual_seed(0)), torch.arange(12) % 4
    values = [0.1, 0.5, 2.0]
    alone = [make(value)(own, groups // 2, groups).item() for value, own in zip(values, logits, strict=True)]
    assert make(values)(logits, groups // 2, groups).tolist() == pytest.approx(alone)


def test_a_twin_learns_its_own_rows_and_flips_the_others_by_its_confidence():
    sure, unsure = [0, math.log(9)], [0, math.log(1.5)]  # of class 1: flips with chances .8 and .2
    logits = torch.tensor([[[0.0, 0], [0, 0], sure], [sure, unsure, [math.log(3), 0]]])
    objective = CrossRisk(torch.tensor([0, 0, 1]), in_second=torch.tensor([False, False, True]), pairs=1)
    loss = objective(logits, torch.arange(3), chances=torch.full((3,), 0.5))
    assert loss.item() == pytest.approx((math.log(2) + math.log(4)) / 2)  # each class counts half
    assert objective.labels.tolist() == [[1, 0, 1]]
