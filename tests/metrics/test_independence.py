import numpy as np
import pandas as pd
import pytest

from unskew.metrics.groups import Groups
from unskew.metrics.independence import aligned_rows


def aligned_groups(sizes):
    """`sizes` is classes × attribute values. Returns the (class, value) pairs whose rows are aligned."""
    cells = [cell for cell, size in np.ndenumerate(sizes) for _ in range(size)]
    labels, values = (pd.Series(part).astype(str) for part in zip(*cells, strict=True))
    aligned = aligned_rows(Groups.of(labels, pd.DataFrame({"place": values}), sorted(set(labels))))
    return None if aligned is None else {cell for cell, kind in zip(cells, aligned, strict=True) if kind}


def test_each_class_is_aligned_with_its_own_value():
    assert aligned_groups([[90, 5, 5], [5, 5, 90], [5, 90, 5]]) == {(0, 0), (1, 2), (2, 1)}


def test_a_group_need_not_be_the_largest_of_its_class():
    # As in CelebA, where most people who are not blond are women too.
    assert aligned_groups([[716, 669], [229, 14]]) == {(0, 1), (1, 0)}


def test_an_empty_group_does_no_harm():
    assert aligned_groups([[50, 0], [10, 40]]) == {(0, 0), (1, 1)}


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param([[80, 20], [40, 10]], id="independent"),
        pytest.param([[55, 45], [45, 55]], id="chance"),
        pytest.param([[50, 0], [0, 50]], id="nothing-conflicts"),
        pytest.param([[50, 5]], id="one-class"),
        pytest.param([[50], [5]], id="one-value"),
    ],
)
def test_without_both_kinds_of_rows_there_is_no_answer(sizes):
    assert aligned_groups(sizes) is None


def test_without_attributes_there_is_no_answer():
    labels = pd.Series(["a", "b"] * 20)
    assert aligned_rows(Groups.of(labels, pd.DataFrame(index=labels.index), ["a", "b"])) is None
