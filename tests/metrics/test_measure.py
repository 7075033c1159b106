import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from tests.metrics.cases import two_by_two, with_hits
from unskew.metrics.groups import Groups
from unskew.metrics.measure import measure


def test_the_four_accuracies_of_a_worked_example():
    groups = two_by_two([20, 20, 10, 10])
    metrics = measure(groups, with_hits(groups, [20, 16, 5, 9]), train_sizes=np.array([3498, 184, 56, 1057]))
    assert metrics.accuracy == pytest.approx(0.8333, abs=1e-4)
    assert metrics.group_mean_accuracy == pytest.approx(0.8)
    assert metrics.train_weighted_accuracy == pytest.approx(0.9644, abs=1e-4)
    assert metrics.worst_group_accuracy == 0.5
    assert metrics.worst_group.name == "b (site x)"
    for name in ("group_mean", "train_weighted", "worst_group"):
        low, high = getattr(metrics, f"{name}_interval")
        assert 0 < low < getattr(metrics, f"{name}_accuracy") < high < 1


def test_a_group_without_rows_has_no_accuracy_and_is_not_the_worst():
    groups = two_by_two([10, 0, 10, 10])
    metrics = measure(groups, with_hits(groups, [9, 0, 8, 7]))
    assert (metrics.groups[1].n, metrics.groups[1].accuracy, metrics.groups[1].interval) == (0, None, None)
    assert metrics.worst_group_accuracy == 0.7
    assert metrics.group_mean_accuracy == pytest.approx(0.8)


def test_a_group_without_training_rows_is_marked_unseen_and_a_thin_one_small():
    groups = two_by_two([10, 3, 10, 10])
    metrics = measure(groups, groups.labels, train_sizes=np.array([5, 5, 0, 5]), min_group=10)
    assert [group.unseen for group in metrics.groups] == [False, False, True, False]
    assert [group.small for group in metrics.groups] == [False, True, False, False]


def test_a_subgroup_with_one_class_has_no_auroc():
    groups = two_by_two([4, 4, 0, 4])
    metrics = measure(groups, groups.labels, positive="b", scores=groups.labels.astype(float))
    assert [subgroup.auroc for subgroup in metrics.subgroups] == [None, 1.0]
    assert (metrics.subgroups[0].recall, metrics.subgroups[0].precision, metrics.positive) == (None, None, "b")


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_neither_the_order_of_rows_nor_of_attributes_changes_the_worst_group(seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame(generator.choice(["0", "1"], (24, 4)), columns=["label", "sex", "site", "prediction"])

    def worst(rows, attributes):
        groups = Groups.of(rows["label"], rows[attributes], ["0", "1"])
        return measure(groups, rows["prediction"].astype(int).to_numpy()).worst_group

    assert worst(frame, ["sex", "site"]) == worst(frame.sample(frac=1, random_state=seed), ["site", "sex"])


def test_bands_and_numbers_are_listed_by_size():
    ages = pd.DataFrame({"age": ["65+", "<40", "(missing)", "40-65", "100+"]})
    groups = Groups.of(pd.Series(["a"] * 5), ages, ["a"])
    assert [subgroup["age"] for subgroup in groups.subgroups] == ["<40", "40-65", "65+", "100+", "(missing)"]


def test_the_confusion_matrix_counts_rows_by_label_and_prediction():
    groups = two_by_two([20, 20, 10, 10])
    predictions = with_hits(groups, [20, 16, 5, 9])
    predictions[0] = -1
    assert measure(groups, predictions).confusion == {"a": {"(no class)": 1, "a": 35, "b": 4}, "b": {"a": 6, "b": 14}}


@pytest.mark.parametrize("digits", [1, 9])  # one digit gives many ties
def test_each_class_has_the_auroc_and_auprc_of_scikit_learn(digits):
    generator = np.random.default_rng(0)
    labels = generator.integers(3, size=200)
    scores = (generator.normal(size=(200, 4)) + np.eye(4)[labels]).round(digits)
    groups = Groups(["a", "b", "c", "absent"], [{}], labels, np.zeros_like(labels))
    *present, absent = measure(groups, scores.argmax(axis=1), class_scores=scores).by_class
    assert (absent.n, absent.auroc, absent.auprc) == (0, None, None)
    for index, metrics in enumerate(present):
        assert metrics.auroc == pytest.approx(roc_auc_score(labels == index, scores[:, index]))
        assert metrics.auprc == pytest.approx(average_precision_score(labels == index, scores[:, index]))


def test_two_classes_get_an_auprc_overall_by_subgroup_and_for_either_class():
    groups = two_by_two([40, 30, 10, 20])
    scores = (np.random.default_rng(0).normal(size=100) + groups.labels).round(1)
    metrics = measure(groups, (scores > 0).astype(int), positive="b", scores=scores)
    at_x = groups.subgroup_ids == 0
    assert metrics.auprc == metrics.by_class[1].auprc == pytest.approx(average_precision_score(groups.labels, scores))
    assert metrics.by_class[0].auprc == pytest.approx(average_precision_score(1 - groups.labels, -scores))
    assert metrics.subgroups[0].auprc == pytest.approx(average_precision_score(groups.labels[at_x], scores[at_x]))
