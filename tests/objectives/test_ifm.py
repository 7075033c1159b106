import pytest
import torch

from unskew.errors import UnskewError
from unskew.objectives.ifm import IFM


def slow_perturbed_loss(first, second, rows, temperature, epsilon):
    views, owners, count = [*first, *second], [*rows, *rows], len(first)
    total = 0
    for anchor, view in enumerate(views):
        cosines = [view @ other / (view.norm() * other.norm()) for other in views]
        positive = ((cosines[(anchor + count) % (2 * count)] - epsilon) / temperature).exp()
        negatives = sum(
            ((cosine + epsilon) / temperature).exp()
            for cosine, owner in zip(cosines, owners, strict=True)
            if owner != owners[anchor]
        )
        total -= (positive / (positive + negatives)).log()
    return total / (2 * count)


def test_two_orthogonal_images():
    assert IFM(0.5, 0.1)(torch.eye(2), torch.eye(2)).item() == pytest.approx(0.289361, abs=1e-6)


def test_without_a_perturbation_it_is_nt_xent():
    assert IFM(0.5, 0)(torch.eye(2), torch.eye(2)).item() == pytest.approx(0.239545, abs=1e-6)


@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4], [9, 2, 9, 9, 5]])
def test_loss_and_gradient_are_those_of_the_formula(rows):
    views = torch.randn(2, 5, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = IFM(0.2, 0.15)(*views, torch.tensor(rows))
    expected = sum(slow_perturbed_loss(*views.double(), rows, 0.2, epsilon) for epsilon in (0, 0.15)) / 2
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(torch.autograd.grad(loss, views), torch.autograd.grad(expected, views))


def test_a_negative_epsilon_is_refused():
    with pytest.raises(UnskewError, match="epsilon"):
        IFM(epsilon=-0.1)
