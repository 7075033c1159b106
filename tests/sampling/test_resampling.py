import pytest
import torch
from torch.utils.data import DataLoader

from unskew.sampling import DownsampleSampler, LearningSpeedSampler, UpsampleSampler
from unskew.sampling.base import RepeatedSampler, UniformSampler
from unskew.sampling.resampling import BoostedSampler

GROUPS = torch.tensor([0] * 6 + [1] * 2 + [3] * 3)  # no row is in group 2


def test_downsampling_cuts_every_group_to_the_smallest():
    sampler = DownsampleSampler(GROUPS)
    assert len(sampler) == len(set(sampler)) == 6
    assert GROUPS[sampler.draw(0)].bincount().tolist() == [2, 2, 0, 2]


def test_downsampling_cuts_once_a_run():
    sampler = DownsampleSampler(GROUPS.repeat(1, 5)[0][:-4])
    assert sorted(sampler.draw(0).tolist()) == sorted(sampler.draw(1).tolist())
    assert sampler.draw(0).tolist() != sampler.draw(1).tolist()


def test_upsampling_repeats_every_row_of_a_group_equally_up_to_the_largest():
    sampler = UpsampleSampler(GROUPS)
    assert len(sampler) == 18
    assert sampler.draw(0).bincount().tolist() == [1] * 6 + [3] * 2 + [2] * 3


def test_a_data_loader_gets_a_new_order_each_epoch():
    loader = DataLoader(range(11), sampler=UpsampleSampler(GROUPS), batch_size=18)
    assert next(iter(loader)).tolist() != next(iter(loader)).tolist()


@pytest.mark.parametrize(("rows", "expected"), [(33, [33]), (5, [5]), (34, [32, 2]), (65, [32, 33])])
def test_no_batch_is_a_lone_row_and_none_is_dropped(rows, expected):
    batches = UniformSampler(rows).batches(0, 32)
    assert [len(batch) for batch in batches] == expected
    assert sorted(torch.cat(batches).tolist()) == list(range(rows))


def test_boosted_rows_come_that_many_more_times():
    assert BoostedSampler(torch.tensor([False, True, False]), repeats=4).draw(0).bincount().tolist() == [1, 5, 1]


def test_a_repeated_sampler_makes_whole_passes():
    assert RepeatedSampler(UniformSampler(4), 3).draw(1).bincount().tolist() == [3] * 4


def test_a_repeated_sampler_passes_on_its_epoch_and_its_state():
    def repeated():
        return RepeatedSampler(LearningSpeedSampler(4, quantile=0, warmup_epochs=2, floor=0), passes=3)

    first, resumed = repeated(), repeated()
    first.sampler.update(range(4), [5.0, 1.0, 5.0, 5.0])
    assert [sorted(first) for _ in range(2)] == [sorted([0, 1, 2, 3] * 3)] * 2  # the warm-up is two long epochs
    resumed.load_state_dict(first.state_dict())
    assert list(resumed) == [1] * 12
    first.set_epoch(2)
    assert first.draw(2).tolist() == [1] * 12
