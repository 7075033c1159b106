from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import ndtr
from unskew.comparison.methods import recommend
from unskew.metrics.halves import hold_out

from tests.metrics.cases import two_by_two, with_hits
from unskew.data.grouping import train_like_rows
from unskew.metrics.groups import Groups
from unskew.metrics.rules import Criterion
from unskew.selection.candidates import Candidate
from unskew.selection.fitted import FittedMethod
from unskew.selection.thresholds import best_threshold, sensitivity_threshold
from unskew.selection.ties import lowest_lead, tied_with
from unskew.selection.validation import ValidationSet


def judge_of(sizes, min_group=1):
    return ValidationSet(np.arange(sum(sizes)), two_by_two(sizes), min_group)


@pytest.mark.parametrize(
    ("rule", "expected"), [("worst-group", 0.5), ("worst-class", 0.7), ("group-mean", 0.8), ("accuracy", 50 / 60)]
)
def test_each_rule_scores_a_worked_example(rule, expected):
    assert judge_of([20, 20, 10, 10]).score(np.array([20, 16, 5, 9]), rule) == pytest.approx(expected)


def test_a_group_below_the_minimum_decides_nothing():
    assert judge_of([20, 3, 10, 10], min_group=10).score(np.array([20, 0, 8, 9]), "worst-group") == 0.8


def test_always_naming_the_only_large_class_does_not_look_perfect():
    assert judge_of([20, 20, 3, 2], min_group=10).score(np.array([20, 20, 0, 0]), "worst-group") == 0


@pytest.mark.parametrize(
    ("train", "validation", "expected"),
    [
        ([3498, 184, 56, 1057], [467, 466, 133, 133], [467, 25, 7, 133]),  # waterbirds
        ([22880, 1387, 4297, 66874], [2874, 182, 8535, 8276], [2874, 174, 532, 8276]),  # celeba-cut
        ([1000, 1, 10, 10], [20, 20, 5, 30], [20, 1, 5, 5]),
    ],
)
def test_train_like_validation_has_the_training_ratios(train, validation, expected):
    groups = two_by_two(validation)
    assert groups.take(train_like_rows(groups, np.array(train), seed=0)).sizes.tolist() == expected


@pytest.mark.parametrize(("size", "expected"), [(20, False), (2000, True)])
def test_ten_points_tell_two_models_apart_only_on_enough_rows(size, expected):
    judge = judge_of([size] * 4)
    better, worse = (with_hits(judge.groups, [size * share] * 4) for share in (0.9, 0.8))
    assert (lowest_lead(better, worse, judge, "worst-group") > 0) == expected
    assert lowest_lead(worse, better, judge, "worst-group") <= 0


def test_the_sensitivity_threshold_is_the_strictest_that_finds_enough():
    margins, positive = np.array([5.0, 4, 3, 2, 1, 0, 2.5]), np.array([1, 1, 1, 1, 1, 0, 0], dtype=bool)
    assert sensitivity_threshold(margins, positive, 0.6) == 2.75
    assert sensitivity_threshold(margins, positive, 0.61) == 1.5


def test_the_best_threshold_parts_classes_that_zero_does_not():
    judge = judge_of([2, 2, 2, 2])
    assert best_threshold(np.array([1.0, 2, 3, 4, 6, 7, 8, 9]), 1, judge, "worst-group") == 5


def test_held_out_rows_take_their_share_of_each_group_and_whole_units():
    ids = np.repeat([0, 1, 2], [100, 10, 20])
    assert np.bincount(ids[hold_out(ids, None, 0.2, seed=0)]).tolist() == [20, 2, 4]
    units = np.random.default_rng(0).integers(30, size=130)
    held = hold_out(ids, units, 0.5, seed=0)
    assert held.any() and not set(units[held]) & set(units[~held])


def test_no_model_is_tied_unless_all_those_above_it_are():
    validation = judge_of([50] * 4)
    labels, rows = validation.groups.labels, np.arange(200).reshape(50, 4).T.ravel()  # spreads errors evenly
    wrong = {"best": rows < 40, "similar": rows < 50, "different": rows >= 148, "bad": rows < 120}
    predictions = {name: labels ^ mask for name, mask in wrong.items()}
    assert lowest_lead(predictions["best"], predictions["similar"], validation, "accuracy") > 0  # 10 rows to none
    assert lowest_lead(predictions["best"], predictions["different"], validation, "accuracy") <= 0  # 52 to 40
    assert tied_with("best", predictions, validation, "accuracy") == ["similar", "different"]
    del predictions["different"]
    assert tied_with("best", predictions, validation, "accuracy") == []


def test_the_expected_worst_group_follows_a_simulation_of_its_definition():
    groups = Groups(["a", "b"], [{}], np.array([0, 0, 1, 1]), np.zeros(4, dtype=np.intp))
    scores = np.array([[-1.0, -3, 1, 3], [-3, -5, 0.5, 2.5]])  # each class's margins have a variance of 2
    logits = np.stack([np.zeros_like(scores), scores], axis=-1)
    z = np.array([[2, 2], [4, 1.5]]) / np.sqrt(2)
    drawn = np.random.default_rng(0).normal(z, np.sqrt((1 + z**2 / 2) / 2), size=(200_000, 2, 2))
    expected = ValidationSet(np.arange(4), groups, 1).expected_worst_group(logits)
    assert expected == pytest.approx(ndtr(drawn).min(axis=-1).mean(axis=0), abs=0.003)


def test_a_doubtful_small_group_costs_more_than_an_equally_doubtful_large_one():
    labels = np.repeat([0, 1], [6, 600])
    groups = Groups(["a", "b"], [{}], labels, np.zeros(606, dtype=np.intp))
    margins = np.resize([-1.0, 1.0], 606) + np.stack([1 + labels, 2 - labels])
    logits = np.stack([margins * (labels == 0), margins * (labels == 1)], axis=-1)
    weak_in_small, weak_in_large = ValidationSet(np.arange(606), groups, 1).expected_worst_group(logits)
    assert weak_in_small < weak_in_large - 0.02 and weak_in_large == pytest.approx(ndtr(1), abs=0.02)


def test_erm_wins_a_tie_on_the_worst_group_even_against_a_higher_mean():
    key, labels = Criterion("as-given", "worst-group"), np.repeat([0, 1], 4)
    groups = Groups(["a", "b"], [{}], labels, np.zeros(8, dtype=np.intp))
    data = SimpleNamespace(criterion=key, train=groups, validation={"as-given": ValidationSet(np.arange(8), groups, 1)})
    vars(data).update(selected_on="attributes", positive=1, selects_by_margins=False)
    fitted = {
        name: FittedMethod(None, {key: Candidate(0, 0, 1, 1, torch.eye(2)[predictions], None)}, "attributes")
        for name, predictions in {"upsample": [0, 0, 1, 1, 1, 1, 1, 1], "erm": [0, 0, 1, 1, 0, 1, 1, 1]}.items()
    }
    assert recommend(fitted, {}, data).recommended == "erm"
