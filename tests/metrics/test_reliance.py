import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.reliance import false_findings, power
from unskew.metrics.concordance import RankedScores, separation_bound, separation_p_value
from unskew.metrics.groups import Groups
from unskew.metrics.measure import measure
from unskew.metrics.reliance import reliance_table


def slow_concordance(variable, scores):
    higher = variable[:, None] > variable
    return ((scores[:, None] > scores) + 0.5 * (scores[:, None] == scores))[higher].mean()


def slow_jackknife(variable, scores, units):
    without = np.array([slow_concordance(variable[units != k], scores[units != k]) for k in np.unique(units)])
    return math.sqrt((len(without) - 1) / len(without) * ((without - without.mean()) ** 2).sum())


def table_of(scores, units=None, min_group=1, **attributes):
    groups = Groups.of(pd.Series(["a"] * len(scores)), pd.DataFrame(attributes).astype(str), ["a"])
    return reliance_table(groups, np.asarray(scores, dtype=float), units=units, min_group=min_group)


@pytest.mark.parametrize("seed", range(6))
def test_shifts_and_errors_are_those_of_counting_every_pair(seed):
    generator = np.random.default_rng(seed)
    units = 3 * generator.integers(12, size=60) if seed % 2 else np.arange(60)
    numbers = generator.integers(3 + 9 * seed, size=60).astype(float)
    scores = (generator.normal(size=60) + numbers / numbers.max()).round(1)
    ranked, mask = RankedScores(scores, units), numbers > numbers.mean()
    for found, variable in ((ranked.of_numbers(numbers), numbers), (ranked.of_mask(mask), mask * 1)):
        assert found.value == pytest.approx(slow_concordance(variable, scores))
        assert found.error == pytest.approx(slow_jackknife(variable, scores, units))


def test_one_comparison_has_the_t_interval_with_the_smaller_side_s_units():
    generator = np.random.default_rng(0)
    units = np.repeat(np.arange(20), 3)
    scores = generator.normal(size=60) + 0.5 * (units < 8)
    [row] = table_of(scores, units, view=np.where(units < 8, "AP", "PA"))
    half = stats.t.ppf(0.975, 7) * slow_jackknife((units < 8) * 1, scores, units)
    assert (row.value, row.versus, row.n, row.other_n) == ("AP", "PA", 24, 36)
    assert row.interval == pytest.approx((row.shift - half, row.shift + half))


@pytest.mark.parametrize("seed", range(10))
def test_the_verdicts_are_holm_s_and_agree_with_the_intervals(seed):
    generator = np.random.default_rng(seed)
    attributes = {f"a{n}": generator.integers(2, size=80) for n in range(6)}
    scores = generator.normal(size=80) + sum(0.25 * n * values for n, values in enumerate(attributes.values()))
    p_values = {}
    for name, values in attributes.items():
        t = abs(slow_concordance(values, scores) - 0.5) / slow_jackknife(values, scores, np.arange(80))
        p_values[name] = 2 * stats.t.sf(t, np.bincount(values).min() - 1)
    expected = set()
    for name in sorted(p_values, key=p_values.get):
        if p_values[name] >= 0.05 / (6 - len(expected)):
            break
        expected.add(name)
    table = table_of(scores, **attributes)
    assert {row.attribute for row in table[: len(expected)]} == expected
    assert {row.attribute for row in table if row.verdict == "relies"} == expected
    assert {row.attribute for row in table if not row.interval[0] <= 0.5 <= row.interval[1]} == expected


@pytest.mark.parametrize(("patients", "verdict"), [(1, "too-little-data"), (3, "too-little-data"), (4, "relies")])
def test_perfect_separation_counts_patients_and_not_images(patients, verdict):
    # Of the orders of 3 + 3 patients, 2 in 20 separate them. Of 4 + 4, it is 2 in 70.
    units = np.repeat(np.arange(2 * patients), 50)
    [row] = table_of(np.arange(len(units)), units, site=units >= patients)
    assert (row.shift, row.verdict, row.interval[1]) == (1, verdict, 1)
    assert row.interval[0] < 0.6


def test_the_separation_bound_is_the_exact_rank_test_at_one_half():
    assert separation_p_value(4, 6) == pytest.approx(2 / math.comb(10, 4))
    assert separation_bound(4, 6, 2 / math.comb(10, 4)) == pytest.approx(0.5)


def test_a_small_group_that_happens_to_have_one_score_is_no_finding():
    # One in five rows scores 1, so ten rows all score 0 about one time in nine.
    scores = np.r_[np.zeros(10), np.tile([0, 0, 0, 0, 1], 400)]
    assert table_of(scores, rare=np.arange(2010) < 10)[0].verdict == "too-little-data"


def test_no_reliance_needs_enough_rows_and_a_small_group_is_not_tested():
    generator = np.random.default_rng(0)
    scores, site = generator.normal(size=2005), np.r_[np.arange(2000) % 2, [2] * 5]
    table = table_of(scores + 9 * (site == 2), site=site, min_group=10)
    assert [row.verdict for row in table] == ["no-reliance", "no-reliance", "too-little-data"]
    assert (table[-1].value, table[-1].shift, table[-1].interval) == ("2", 1, (0, 1))
    assert table_of(np.zeros(8), site=np.arange(8) % 2)[0].verdict == "too-little-data"


def test_an_attribute_that_only_follows_the_label_is_no_reliance():
    generator = np.random.default_rng(0)
    labels = np.arange(6000) % 2
    groups = Groups(["a", "b"], [{"site": "x"}, {"site": "y"}], labels, labels ^ (generator.random(6000) < 0.2))
    table = measure(groups, labels, positive="b", scores=3 * labels + generator.normal(size=6000)).reliance
    assert [row.verdict for row in table] == ["no-reliance"] * 2


def test_unrelated_attributes_are_seldom_reported_and_the_table_finds_more_than_the_gap():
    assert false_findings(100, 40) <= 0.07
    by_table, by_gap = power(50)
    assert by_table > by_gap + 0.2
