import math

import pytest
import torch

from unskew.errors import UnskewError
from unskew.objectives.nt_xent import NTXent


def slow_nt_xent(first, second, rows, temperature):
    views, owners, count = [*first, *second], [*rows, *rows], len(first)

    def similarity(a, b):
        return (views[a] @ views[b] / (views[a].norm() * views[b].norm()) / temperature).exp()

    total = 0
    for anchor in range(2 * count):
        positive = similarity(anchor, (anchor + count) % (2 * count))
        negatives = sum(similarity(anchor, other) for other in range(2 * count) if owners[other] != owners[anchor])
        total -= (positive / (positive + negatives)).log()
    return total / (2 * count)


def test_two_orthogonal_images():
    assert NTXent(0.5)(torch.eye(2), torch.eye(2)).item() == pytest.approx(0.239545, abs=1e-6)


def test_equal_embeddings_leave_a_guess_among_seven():
    assert NTXent()(torch.ones(4, 3), torch.ones(4, 3), torch.arange(4)).item() == pytest.approx(math.log(7))


def test_a_twin_is_not_a_negative():
    views = torch.eye(2)[[0, 0, 1]]
    assert NTXent()(views, views, torch.tensor([7, 7, 3])).item() == pytest.approx(0.3039, abs=1e-4)
    assert NTXent()(views, views).item() == pytest.approx(0.9342, abs=1e-4)


@pytest.mark.parametrize("temperature", [0.05, 0.5])
@pytest.mark.parametrize("rows", [[0, 1, 2, 3, 4], [9, 2, 9, 9, 5]])
def test_loss_and_gradient_are_those_of_the_formula(rows, temperature):
    views = torch.randn(2, 5, 6, generator=torch.Generator().manual_seed(0), requires_grad=True)
    loss = NTXent(temperature)(*views, torch.tensor(rows))
    expected = slow_nt_xent(*views.double(), rows, temperature)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(torch.autograd.grad(loss, views), torch.autograd.grad(expected, views))


def test_a_batch_of_one_image_teaches_nothing():
    views = torch.rand(2, 3, 4, requires_grad=True)
    loss = NTXent()(*views, torch.tensor([5, 5, 5]))
    loss.backward()
    assert loss == 0
    assert not views.grad.any()


def test_autocast_does_not_lower_the_precision():
    views = torch.randn(2, 8, 16, generator=torch.Generator().manual_seed(0)).bfloat16()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        loss = NTXent(0.1)(*views)
    assert loss.dtype == torch.float32
    assert loss.item() == pytest.approx(slow_nt_xent(*views.double(), range(8), 0.1).item(), rel=1e-5)


def test_mistakes_are_named():
    with pytest.raises(UnskewError, match="temperature"):
        NTXent(0)
    with pytest.raises(UnskewError, match=r"\(3, 2\), \(4, 2\)"):
        NTXent()(torch.ones(3, 2), torch.ones(4, 2))
    with pytest.raises(UnskewError, match=r"\(6,\)"):
        NTXent()(torch.ones(3, 2), torch.ones(3, 2), torch.arange(6))
