import pytest
import torch
from torch.utils.data import DataLoader

from unskew.errors import UnskewError
from unskew.sampling.conditional import ConditionalSampler

VALUES = torch.tensor([7] * 80 + [-1] * 17 + [3] * 3)[torch.randperm(100, generator=torch.Generator().manual_seed(0))]


def many_batches():
    sampler = ConditionalSampler(VALUES, 8)
    return torch.stack([batch for epoch in range(100) for batch in sampler.batches(epoch, 8)])


def test_a_batch_holds_one_value_and_values_are_equally_likely():
    values = VALUES[many_batches()]
    assert values.shape == (1300, 8)
    assert (values == values[:, :1]).all()
    assert (values[:, 0].unique(return_counts=True)[1] / 1300).tolist() == pytest.approx([1 / 3] * 3, abs=0.04)


def test_rows_repeat_only_where_a_value_has_too_few():
    batches = many_batches()
    for batch in batches:
        counts = sorted(batch.unique(return_counts=True)[1].tolist())
        assert counts == ([2, 3, 3] if VALUES[batch[0]] == 3 else [1] * 8)
    assert len(batches.unique()) == 100


def test_a_data_loader_cuts_the_same_batches():
    sampler = ConditionalSampler(VALUES, 8, seed=4)
    loader = DataLoader(range(100), batch_size=8, sampler=sampler)
    assert len(sampler) == 104
    for epoch in range(2):
        assert torch.equal(torch.stack(list(loader)), torch.stack(ConditionalSampler(VALUES, 8, 4).batches(epoch, 8)))
    assert not torch.equal(sampler.draw(0), sampler.draw(1))
    assert not torch.equal(sampler.draw(0), ConditionalSampler(VALUES, 8, seed=5).draw(0))


def test_fewer_rows_than_a_batch_make_one_batch():
    (batch,) = ConditionalSampler(torch.zeros(3, dtype=torch.int64), 32).batches(0, 32)
    assert sorted(batch.tolist()) == [0, 1, 2]


def test_mistakes_are_named():
    with pytest.raises(UnskewError, match="one attribute value a row"):
        ConditionalSampler(torch.zeros(4, 2), 2)
    with pytest.raises(UnskewError, match="batch size"):
        ConditionalSampler(VALUES, 0)
