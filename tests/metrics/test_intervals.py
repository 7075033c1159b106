import numpy as np
import pytest
from scipy.stats import binomtest

from tests.metrics.cases import two_by_two, with_hits
from unskew.metrics.intervals import Tally, worst_interval
from unskew.metrics.verdicts import attribute_verdicts

TRUTHS = np.linspace(0.8, 0.99, 20)


def interval(right, rows, units=None, alpha=0.05):
    tally = Tally.of(np.arange(rows) < right, np.zeros(rows, dtype=int), 1, units)
    return [float(bound[0]) for bound in tally.wilson(alpha)]


def simulated(generator, truth, patients, scans, correlation):
    """Each scan's correctness. A patient has an accuracy of their own, from a beta distribution about the truth."""
    strength = 1 / correlation - 1
    own = generator.beta(truth * strength, (1 - truth) * strength, patients)
    return generator.random(patients * scans) < own.repeat(scans)


def coverage(patients, scans, correlation, repeats=1000):
    generator, covered = np.random.default_rng(0), []
    ids, units = np.arange(repeats).repeat(patients * scans), np.arange(repeats * patients).repeat(scans)
    for truth in TRUTHS:
        correct = simulated(generator, truth, repeats * patients, scans, correlation)
        low, high = Tally.of(correct, ids, repeats, units).wilson()
        covered.append(np.mean((low <= truth) & (truth <= high)))
    return np.mean(covered)


def false_gaps(patients, scans, correlation, repeats=25):
    generator, groups = np.random.default_rng(0), two_by_two([patients * scans] * 4)
    units, verdicts = np.arange(4 * patients).repeat(scans), []
    for truth in TRUTHS.repeat(repeats):
        correct = simulated(generator, truth, 4 * patients, scans, correlation)
        verdicts += attribute_verdicts(groups, np.where(correct, groups.labels, 1 - groups.labels), units=units)
    return np.mean([verdict.verdict == "gap" for verdict in verdicts])


def test_wilson_intervals_of_perfect_scores():
    assert interval(3, 3) == pytest.approx([0.4385, 1], abs=1e-4)
    assert interval(16, 16) == pytest.approx([0.8064, 1], abs=1e-4)


@pytest.mark.parametrize(("right", "rows"), [(0, 7), (1, 2), (5, 10), (97, 100)])
def test_wilson_intervals_are_scipys(right, rows):
    assert interval(right, rows) == pytest.approx(list(binomtest(right, rows).proportion_ci(method="wilson")))


def test_copies_of_one_row_add_nothing():
    assert interval(80, 100, units=np.arange(10).repeat(10)) == pytest.approx(interval(8, 10))


def test_the_worst_group_runs_from_the_lowest_bound_to_the_lowest_corrected_one():
    groups = two_by_two([100, 4, 100, 100])
    tally = Tally.of(with_hits(groups, [70, 3, 90, 95]) == groups.labels, groups.ids, 4)
    assert worst_interval(tally) == pytest.approx((interval(3, 4)[0], interval(70, 100, alpha=0.05 / 4)[1]))


@pytest.mark.parametrize(
    ("patients", "scans", "correlation"), [(10, 1, 0.5), (20, 10, 0.1), (20, 10, 0.5), (20, 10, 0.9)]
)
def test_intervals_cover_the_truth_and_verdicts_invent_no_gap(patients, scans, correlation):
    assert coverage(patients, scans, correlation) >= 0.92
    assert false_gaps(patients, scans, correlation) <= 0.06


@pytest.mark.parametrize(
    ("size", "hits", "expected"),
    [
        (200, [190, 150, 180, 180], "gap"),
        (5000, [4500, 4510, 4000, 4020], "no-gap"),
        (10, [10, 7, 9, 9], "too-little-data"),
    ],
)
def test_verdicts_compare_values_within_a_class(size, hits, expected):
    groups = two_by_two([size] * 4)
    (verdict,) = attribute_verdicts(groups, with_hits(groups, hits))
    assert verdict.verdict == expected
    assert verdict.gap == pytest.approx(max(abs(hits[0] - hits[1]), abs(hits[2] - hits[3])) / size)
    assert verdict.interval[0] <= verdict.gap <= verdict.interval[1]
