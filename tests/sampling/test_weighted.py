import pytest
import torch

from unskew.sampling.learning_speed import independent_draw, systematic_draw


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_independent_draws_follow_the_weights():
    rows = independent_draw(torch.tensor([0.0, 1, 0, 3, 0]), 10_000, seeded())
    assert rows.unique().tolist() == [1, 3]
    assert (rows == 3).float().mean().item() == pytest.approx(0.75, abs=0.015)


def test_systematic_counts_are_the_expected_ones_rounded_without_bias():
    expected = torch.tensor([0, 0.25, 2, 3.75, 0])
    counts = torch.stack([systematic_draw(expected, 6, seeded(seed)).bincount(minlength=5) for seed in range(1000)])
    assert counts.unique(dim=0).tolist() == [[0, 0, 2, 4, 0], [0, 1, 2, 3, 0]]
    assert counts[:, 1].float().mean().item() == pytest.approx(0.25, abs=0.04)


def test_a_systematic_draw_keeps_no_pattern_of_the_rows():
    assert 200 < (systematic_draw(torch.ones(1000), 500, seeded()) % 2).sum() < 300
    assert (systematic_draw(torch.ones(100), 1000, seeded()).diff() == 0).sum() < 30


@pytest.mark.parametrize("draw", [independent_draw, systematic_draw])
def test_rows_past_two_to_the_24_are_drawn(draw):
    weights = torch.zeros(2**24 + 2)
    weights[[5, -1]] = 1
    assert draw(weights, 100, seeded()).unique().tolist() == [5, 2**24 + 1]
