import io
import math

import pytest
import torch
from torch.utils.data import DataLoader

from unskew.errors import UnskewError
from unskew.feedback import collect_warnings
from unskew.sampling.base import UniformSampler
from unskew.sampling.learning_speed import LearningSpeedSampler, learning_speeds, sampling_weights

SPEEDS = [0.5, 0.6, 0.7, 0.8, 0.9]
PAPER = {"quantile": 0.25, "steepness": 10, "smoothing": 1, "warmup_epochs": 1, "update_every": 1, "floor": 0}


def after_one_epoch(speeds, **settings):
    sampler = LearningSpeedSampler(len(speeds), **PAPER | settings)
    sampler.update(range(len(speeds)), speeds)
    sampler.set_epoch(1)
    return sampler


def test_speed_is_the_exponential_of_the_cosine():
    first = torch.tensor([[2.0, 0], [1, 0], [3, 4]], requires_grad=True)
    second = torch.tensor([[5.0, 0], [0, 1], [-1, 0]])
    with torch.autocast("cpu", dtype=torch.bfloat16):
        speeds = learning_speeds(first.bfloat16(), second.bfloat16(), 0.5)
    assert speeds.tolist() == pytest.approx([math.exp(2), 1, math.exp(-1.2)])
    assert not speeds.requires_grad
    assert learning_speeds(first, second, None).tolist() == pytest.approx([1, 0, -0.6])


def test_rows_well_above_the_threshold_are_never_drawn():
    weights = sampling_weights(torch.tensor(SPEEDS), quantile=0.25, steepness=10)
    assert weights.tolist() == pytest.approx([1.6, 0.6, 0, 0, 0])


@pytest.mark.parametrize(("quantile", "threshold"), [(0, 1), (0.1, 1.3), (0.5, 3), (1, 8)])
def test_the_threshold_is_interpolated(quantile, threshold):
    weights = sampling_weights(torch.tensor([8.0, 1, 4, 2]), quantile=quantile, steepness=0)
    assert weights.tolist() == pytest.approx([threshold] * 4)


def test_the_threshold_is_found_past_two_to_the_24_rows():
    speeds = torch.arange(-(2**23), 2**23 + 3, dtype=torch.float32)
    assert sampling_weights(speeds, quantile=0.5, steepness=0)[0] == 1


def test_probabilities_support_and_effective_size():
    sampler = after_one_epoch(SPEEDS)
    assert sampler.probabilities.tolist() == pytest.approx([8 / 11, 3 / 11, 0, 0, 0])
    assert (sampler.support, sampler.effective_size) == pytest.approx((0.4, 121 / 73 / 5))


def test_the_floor_mixes_in_uniform_draws():
    sampler = after_one_epoch(SPEEDS, floor=0.45)
    assert sampler.probabilities.tolist() == pytest.approx([0.49, 0.24, 0.09, 0.09, 0.09])
    assert sampler.support == 1


def test_all_zero_weights_stay_uniform_with_a_warning():
    with collect_warnings() as warnings:
        sampler = after_one_epoch([-0.2, -0.2, 0.5, 0.9], quantile=0.1)
    assert sampler.probabilities.tolist() == [0.25] * 4
    assert ["weight is zero" in text for text in warnings] == [True]


def test_a_collapse_says_once_what_to_change():
    with collect_warnings() as warnings:
        after_one_epoch(SPEEDS)
        assert not warnings
        sampler = after_one_epoch(list(range(1, 101)), quantile=0.01)
        sampler.set_epoch(2)
    assert sampler.support == 0.02
    assert ["Raise the floor" in text for text in warnings] == [True]


def test_a_loop_that_forgets_to_update_is_told():
    sampler = LearningSpeedSampler(4, warmup_epochs=0)
    with collect_warnings() as warnings:
        list(sampler)
        assert not warnings
        assert sorted(sampler) == [0, 1, 2, 3]
    assert ["sampler.update" in text for text in warnings] == [True]


def test_a_row_is_smoothed_once_an_epoch_from_its_first_measurement():
    sampler = LearningSpeedSampler(4, smoothing=0.1)
    sampler.update([0, 1, 0], [1, 5, 2])
    sampler.update([0], [6])
    assert sampler.speeds.tolist() == pytest.approx([3, 5, math.nan, math.nan], nan_ok=True)
    sampler.set_epoch(1)
    sampler.update([0, 2], [10, 7])
    sampler.set_epoch(1)
    sampler.update([0, 1, 2], [16, math.nan, math.inf])
    assert sampler.speeds.tolist() == pytest.approx([4, 5, 7, math.nan], nan_ok=True)


def test_update_keeps_its_own_copy():
    sampler, rows, speeds = LearningSpeedSampler(2), torch.tensor([0]), torch.tensor([1.0])
    sampler.update(rows, speeds)
    sampler.update(rows.add_(1), speeds.add_(1))
    assert sampler.speeds.tolist() == [1, 2]


def test_rows_never_measured_keep_their_uniform_chance():
    sampler = after_one_epoch([math.nan] * 5 + SPEEDS)
    assert sampler.probabilities.tolist() == pytest.approx([0.1] * 5 + [4 / 11, 1.5 / 11, 0, 0, 0])


@pytest.mark.parametrize("calls_set_epoch", [False, True])
def test_probabilities_are_renewed_on_schedule_in_a_plain_loop(calls_set_epoch):
    sampler = LearningSpeedSampler(8, **PAPER | {"quantile": 0, "warmup_epochs": 3, "update_every": 2})
    drawn = []
    for epoch in range(8):
        if calls_set_epoch:
            sampler.set_epoch(epoch)
        drawn.append({row for batch in DataLoader(range(8), 3, sampler=sampler) for row in batch.tolist()})
        sampler.update(range(8), [1 if row == epoch else 2 for row in range(8)])
    assert drawn == [set(range(8))] * 3 + [{2}, {2}, {4}, {4}, {6}]


def test_the_warm_up_is_the_uniform_samplers():
    sampler, uniform = LearningSpeedSampler(50, seed=3), UniformSampler(50, seed=3)
    assert [list(sampler), list(sampler)] == [list(uniform), list(uniform)]


def test_independent_draws_miss_a_third_of_the_rows_even_when_uniform():
    rows = LearningSpeedSampler(10_000, draws="independent").draw(0)
    assert len(rows.unique()) / len(rows) == pytest.approx(1 - 1 / math.e, abs=0.01)


@pytest.mark.parametrize(("draws", "tolerance"), [("systematic", 0.002), ("independent", 0.02)])
def test_a_draw_follows_from_the_seed_the_epoch_and_the_probabilities(draws, tolerance):
    sampler, same, other = (after_one_epoch(SPEEDS * 1000, draws=draws, seed=seed) for seed in (1, 1, 2))
    rows = sampler.draw(4)
    assert rows.dtype == torch.int64
    assert ((rows % 5).bincount() / 5000).tolist() == pytest.approx([8 / 11, 3 / 11], abs=3 * tolerance)
    assert not torch.equal(rows, same.draw(5))
    assert torch.equal(rows, same.draw(4))
    assert not torch.equal(rows, other.draw(4))


@pytest.mark.parametrize("stop", range(1, 6))
def test_a_resumed_sampler_goes_on_as_if_never_stopped(stop):
    def run(sampler, epochs):
        for _ in range(epochs):
            rows = torch.tensor(list(sampler))
            sampler.update(rows, 2 + (rows * torch.arange(40)).sin())
        return sampler

    whole, before, after = (LearningSpeedSampler(40, warmup_epochs=2, update_every=2) for _ in range(3))
    file = io.BytesIO()
    torch.save(run(before, stop).state_dict(), file)
    after.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    torch.testing.assert_close(run(after, 6 - stop).state_dict(), run(whole, 6).state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size", 0),
        ("quantile", 10),
        ("steepness", -1),
        ("smoothing", 0),
        ("warmup_epochs", -1),
        ("update_every", 0),
        ("floor", math.nan),
        ("draws", "stratified"),
    ],
)
def test_a_setting_out_of_range_is_named(name, value):
    with pytest.raises(UnskewError, match=name):
        LearningSpeedSampler(**{"size": 5, name: value})


def test_rows_that_do_not_fit_are_named():
    sampler = LearningSpeedSampler(5)
    with pytest.raises(UnskewError, match="6 rows"):
        sampler.load_state_dict(LearningSpeedSampler(6).state_dict())
    with pytest.raises(UnskewError, match="one speed per row"):
        sampler.update([0, 1], [0.5])
    sampler.update([5], [0.5])
    with pytest.raises(UnskewError, match="row 5"):
        sampler.set_epoch(1)
