import numpy as np
import pytest
from scipy import stats

from unskew.metrics.groups import Groups
from unskew.metrics.paired import paired_accuracy, paired_auroc, paired_differences


def two_scores(generator, patients, rows, gain=0.0):
    """Return labels, units and two models' scores, whose errors are shared in part by models and by patients."""
    units = np.repeat(np.arange(patients), rows)
    sick = units % 2 == 0
    noise = generator.normal(size=(3, patients))[:, units] + 0.7 * generator.normal(size=(3, len(units)))
    return sick, units, (noise[0] + noise[1:]) / np.sqrt(2.98) + np.outer([1, 1 + gain], sick - 0.5)


def test_accuracy_has_bonett_and_prices_interval_without_units():
    correct = np.repeat([[1, 1, 0, 0], [1, 0, 1, 0]], [60, 4, 16, 20], axis=1).astype(bool)
    found = paired_accuracy(correct, np.arange(100))
    half = 1.959964 * np.sqrt((22 / 102 - (12 / 102) ** 2) / 102)  # 16 + 1 gains and 4 + 1 losses among 100 + 2
    assert (found.first, found.second) == (0.64, 0.76)
    assert found.interval == pytest.approx((12 / 102 - half, 12 / 102 + half))


def test_the_auroc_difference_has_delongs_variance_without_units():
    sick, units, scores = two_scores(np.random.default_rng(0), 120, 1, gain=0.5)
    scores = scores.round(1)  # makes ties
    wins = (np.sign(scores[:, sick, None] - scores[:, None, ~sick]) + 1) / 2
    covariance = np.cov(wins.mean(axis=2)) / 60 + np.cov(wins.mean(axis=1)) / 60
    half = stats.t.ppf(0.975, 59) * np.sqrt(covariance[0, 0] + covariance[1, 1] - 2 * covariance[0, 1])
    first, second = wins.mean(axis=(1, 2))
    found = paired_auroc(scores, sick, units)
    assert (found.first, found.second) == pytest.approx((first, second))
    assert found.interval == pytest.approx((second - first - half, second - first + half))


def test_copies_of_a_patients_row_add_no_evidence():
    sick, units, scores = two_scores(np.random.default_rng(1), 60, 1, gain=1)
    copies, correct = np.repeat(units, 8), (scores > 0) == sick
    assert paired_auroc(scores[:, copies], sick[copies], copies).interval == pytest.approx(
        paired_auroc(scores, sick, units).interval
    )
    assert paired_accuracy(correct[:, copies], copies).interval == pytest.approx(
        paired_accuracy(correct, units).interval
    )


def test_two_perfect_rankings_of_a_few_patients_are_not_known_to_be_equal():
    low, high = paired_auroc(np.tile(np.arange(20.0), (2, 1)), np.arange(20) >= 10, np.arange(20)).interval
    assert low < -0.1 and high > 0.1


def coverage(patients, rows, gain, runs):
    """Return the shares of accuracy and AUROC intervals that contain the true difference."""
    generator, means = np.random.default_rng(0), np.array([1, 1 + gain])
    truths = np.diff(stats.norm.cdf(means / 2))[0], np.diff(stats.norm.cdf(means / np.sqrt(2)))[0]
    covered = []
    for _ in range(runs):
        sick, units, scores = two_scores(generator, patients, rows, gain)
        found = paired_accuracy((scores > 0) == sick, units), paired_auroc(scores, sick, units)
        covered.append([one.interval[0] <= truth <= one.interval[1] for one, truth in zip(found, truths, strict=True)])
    return np.mean(covered, axis=0)


def test_intervals_cover_the_true_difference_on_clustered_rows():
    assert all(0.92 <= share <= 0.995 for share in coverage(patients=40, rows=5, gain=0.5, runs=300))


def false_winners(patients, rows, runs):
    """Return the share of audits of two equally good models in which any comparison names a better one."""
    generator, found = np.random.default_rng(0), []
    for _ in range(runs):
        sick, units, scores = two_scores(generator, patients, rows)
        groups = Groups(["no", "yes"], [{"view": "AP"}, {"view": "PA"}], sick.astype(int), units // 2 % 2)
        models = [((own > 0).astype(int), own) for own in scores]
        differences = paired_differences(groups, models, units=units, positive="yes", tolerance=0.05, min_group=10)
        found.append(any(one.verdict.endswith("better") for one in differences))
    return np.mean(found)


def test_equal_models_rarely_get_a_winner():
    assert false_winners(patients=100, rows=3, runs=100) <= 0.07
