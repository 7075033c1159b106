import numpy as np
import pytest

from unskew.datasets.synthetic import Variant, correlate, make_splits, stratified_sample

CLASSES = np.arange(6000) % 10


def drawn(aligned, seed=0):
    draw = Variant("set", aligned, seed)
    splits = make_splits(CLASSES, 5000, 0.2, draw)
    return splits, correlate(CLASSES, splits, 10, draw)


def test_each_class_gives_its_part_of_a_pick():
    classes = np.repeat([0, 1, 2], [600, 300, 100])
    assert np.bincount(classes[stratified_sample(classes, 0.05, np.random.default_rng(0))]).tolist() == [30, 15, 5]


@pytest.mark.parametrize(
    ("aligned", "train", "validation"), [(1, 0, 0), (0.987, 52, 13), (0.1, 3600, 900), (0, 4000, 1000)]
)
def test_the_share_of_conflicting_rows_is_exact(aligned, train, validation):
    splits, values = drawn(aligned)
    assert [(values != CLASSES)[splits == split].sum() for split in ("train", "validation")] == [train, validation]


def test_conflicting_rows_take_each_of_the_other_nine_values():
    splits, values = drawn(0)
    counts = np.bincount(((values - CLASSES) % 10)[splits == "train"])
    assert counts[0] == 0
    assert counts[1:] == pytest.approx([4000 / 9] * 9, rel=0.15)


def test_aligned_moves_neither_splits_nor_test_rows_and_the_seed_moves_both():
    (splits, values), (same_splits, same), (other_splits, other) = drawn(0.95), drawn(0.5), drawn(0.95, seed=1)
    assert np.array_equal(splits, same_splits)
    assert np.array_equal(values[5000:], same[5000:])
    assert not np.array_equal(splits, other_splits)
    assert not np.array_equal(values[5000:], other[5000:])
