from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.metrics.cases import two_by_two, with_hits
from unskew.comparison.recommending import Choice, recommend
from unskew.data.grouping import train_like_rows
from unskew.data.splitting import assign_splits
from unskew.metrics.groups import Groups
from unskew.metrics.rules import Criterion
from unskew.selection.candidates import Candidate, best_threshold, sensitivity_threshold
from unskew.selection.ties import lowest_lead, standardised_lead, tied_with
from unskew.selection.validation import ValidationSet


def judge_of(sizes, min_group=1):
    return ValidationSet(np.arange(sum(sizes)), two_by_two(sizes), min_group, np.arange(sum(sizes)))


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
    assert np.bincount(ids[assign_splits(np.arange(130), ids, [0.8, 0.2], seed=0) == 1]).tolist() == [20, 2, 4]
    units = np.random.default_rng(0).integers(30, size=130)
    held = assign_splits(units, ids, [1, 1], seed=0) == 1
    assert held.any() and not set(units[held]) & set(units[~held])


def test_no_model_is_tied_unless_all_those_above_it_are():
    validation = judge_of([50] * 4)
    labels, rows = validation.groups.labels, np.arange(200).reshape(50, 4).T.ravel()  # spreads errors evenly
    wrong = {"best": rows < 40, "similar": rows < 50, "different": rows >= 148, "bad": rows < 120}
    predictions = {name: labels ^ mask for name, mask in wrong.items()}
    assert lowest_lead(predictions["best"], predictions["similar"], validation, "accuracy") > 0  # 10 rows to none
    assert lowest_lead(predictions["best"], predictions["different"], validation, "accuracy") <= 0  # 52 to 40
    assert tied_with("best", [(predictions, validation)], "accuracy") == ["similar", "different"]
    del predictions["different"]
    assert tied_with("best", [(predictions, validation)], "accuracy") == []


def test_a_lead_is_counted_in_standard_errors_of_whole_units():
    """Nine rows of one group favour the first model. That is three standard errors, or one if they are one patient."""
    validation = judge_of([10] * 4)
    predictions = {"first": validation.groups.labels, "second": validation.groups.labels ^ (np.arange(40) < 9)}
    assert standardised_lead("first", "second", [(predictions, validation)]) == pytest.approx(3)
    one_patient = replace(validation, units=np.arange(40) // 10)
    assert standardised_lead("first", "second", [(predictions, one_patient)]) == pytest.approx(1)


def fine_tuning_problem(**models):
    """Each model is its number of correct rows in groups of 200, 200, 200 and 20, and whether it is a frozen head."""
    validation, criterion = judge_of([200, 200, 200, 20], min_group=50), Criterion("as-given", "auto")
    groups = validation.groups
    data = SimpleNamespace(criterion=criterion, validation={"as-given": validation}, positive=1)
    data.selected_on, data.train = "attributes", groups
    candidates = {}
    for name, (hits, is_head) in models.items():
        is_right = np.concatenate([np.arange(size) < count for size, count in zip(groups.sizes, hits, strict=True)])
        logits = torch.eye(2)[np.where(is_right, groups.labels, 1 - groups.labels)]
        candidates[name] = Candidate(0, 0, 1, 1, logits, None, is_frozen_head=is_head)
    return [(candidates, data)]


@pytest.mark.parametrize(
    ("rare_hits", "is_head", "expected"), [(11, False, "downsample"), (10, False, "upsample"), (11, True, "upsample")]
)
def test_a_frozen_head_yields_only_to_a_fine_tuned_model_that_spares_its_worst_group(rare_hits, is_head, expected):
    rival = ([200, 200, 200, rare_hits], is_head)
    against_network = fine_tuning_problem(upsample=([110, 110, 110, 11], False), downsample=rival)
    against_head = fine_tuning_problem(upsample=([110, 110, 110, 11], True), downsample=rival)
    assert recommend(against_network).recommended == "downsample"
    assert recommend(against_head).recommended == expected


def test_fine_tuning_keeps_the_head_that_a_frozen_run_chose_on_evidence():
    problem = fine_tuning_problem(upsample=([150, 150, 150, 3], True), downsample=([140, 140, 140, 3], True))
    choice = recommend(problem, Choice("downsample", [], "evidence"))
    assert (choice.recommended, choice.basis) == ("downsample", "evidence")
    assert recommend(problem, Choice("downsample", [], "score")).recommended == "upsample"


def test_erm_wins_a_tie_on_the_worst_group_even_against_a_higher_mean():
    criterion, labels = Criterion("as-given", "worst-group"), np.repeat([0, 1], 4)
    groups = Groups(["a", "b"], [{}], labels, np.zeros(8, dtype=np.intp))
    validation = {"as-given": ValidationSet(np.arange(8), groups, 1, np.arange(8))}
    data = SimpleNamespace(criterion=criterion, validation=validation, positive=1)
    candidates = {
        name: Candidate(0, 0, 1, 1, torch.eye(2)[predictions], None)
        for name, predictions in {"upsample": [0, 0, 1, 1, 1, 1, 1, 1], "erm": [0, 0, 1, 1, 0, 1, 1, 1]}.items()
    }
    assert recommend([(candidates, data)]).recommended == "erm"
