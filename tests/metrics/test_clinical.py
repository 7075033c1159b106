import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as reference

from benchmarks.reliance import cohort
from unskew.metrics.concordance import RankedScores
from unskew.metrics.groups import Groups
from unskew.metrics.measure import measure


def measured(labels, scores, sites=None, **options):
    sites = np.zeros_like(labels) if sites is None else sites
    groups = Groups(["well", "sick"], [{"site": "x"}, {"site": "y"}], labels, sites)
    return measure(groups, (scores > 0.5).astype(int), positive="sick", scores=scores, **options)


def slow_delong(labels, scores):
    """DeLong, DeLong and Clarke-Pearson (1988), pair by pair."""
    kernel = np.array([[(x > y) + (x == y) / 2 for y in scores[labels == 0]] for x in scores[labels == 1]])
    variance = kernel.mean(axis=1).var(ddof=1) / kernel.shape[0] + kernel.mean(axis=0).var(ddof=1) / kernel.shape[1]
    return kernel.mean(), np.sqrt(variance)


def drawn(seed, rows=150):
    generator = np.random.default_rng(seed)
    labels = (generator.random(rows) < 0.35).astype(int)
    return labels, (0.25 * labels + 0.75 * generator.random(rows)).round(1 + seed), generator.integers(2, size=rows)


@pytest.mark.parametrize("units", [None, np.arange(150)])
@pytest.mark.parametrize("seed", range(4))
def test_the_auroc_interval_is_delong_s_when_each_unit_has_one_row(seed, units):
    labels, scores, sites = drawn(seed)
    found = measured(labels, scores, sites, units=units)
    for one, rows in ((found, sites < 2), (found.subgroups[1], sites == 1)):
        area, error = slow_delong(labels[rows], scores[rows])
        assert one.auroc == pytest.approx(area)
        assert one.auroc_interval == pytest.approx(stats.norm.interval(0.95, area, error))


def test_copies_of_a_patient_s_image_do_not_narrow_the_auroc_interval():
    labels, scores, _ = drawn(1)
    found = measured(labels.repeat(5), scores.repeat(5), units=np.arange(150).repeat(5))
    area, error = slow_delong(labels, scores)
    assert found.auroc_interval == pytest.approx(stats.t.interval(0.95, labels.sum() - 1, area, error), abs=0.002)


def test_a_perfect_auroc_has_an_interval_that_narrows_with_the_patients():
    def lower(per_class):
        labels = np.arange(2).repeat(per_class)
        found = measured(labels, np.linspace(0, 1, 2 * per_class))
        assert (found.auroc, found.auroc_interval[1]) == (1, 1)
        return found.auroc_interval[0]

    assert 0 == lower(1) < lower(3) < 0.5 < lower(4) < 0.9 < lower(50) < 1


def test_the_rates_and_the_calibration_are_those_of_other_libraries():
    labels, scores, _ = drawn(2)
    found = measured(labels, scores, probabilities=scores)
    tn, fp, fn, tp = reference.confusion_matrix(labels, scores > 0.5).ravel()
    counts = {"sensitivity": (tp, fn), "specificity": (tn, fp), "ppv": (tp, fp), "npv": (tn, fn)}
    for name, (right, wrong) in counts.items():
        assert getattr(found, name) == pytest.approx(right / (right + wrong))
        wilson = stats.binomtest(right, right + wrong).proportion_ci(method="wilson")
        assert getattr(found, f"{name}_interval") == pytest.approx(tuple(wilson))
    assert found.brier == pytest.approx(reference.brier_score_loss(labels, scores))
    assert (found.largest_class, found.largest_class_accuracy) == ("well", pytest.approx(1 - labels.mean()))
    bins = found.curves[0].reliability
    assert sum(one.n * one.observed for one in bins) == pytest.approx(labels.sum(), abs=0.1)
    assert sum(one.n * one.predicted for one in bins) == pytest.approx(scores.sum(), abs=0.1)
    assert measured(labels, scores).brier is None


@pytest.mark.parametrize(("seed", "rows"), [(0, 40), (4, 20_000)])
def test_the_stored_roc_curve_is_short_and_encloses_the_auroc(seed, rows):
    labels, scores, _ = drawn(seed, rows)
    curves = measured(labels, scores).curves[0]
    assert len(curves.true_positive_rates) <= 40
    area = reference.auc(curves.false_positive_rates, curves.true_positive_rates)
    assert area == pytest.approx(reference.roc_auc_score(labels, scores), abs=0.002)


def test_the_auroc_interval_covers_when_a_few_patients_hold_most_images():
    generator, covered = np.random.default_rng(0), []
    for _ in range(300):
        units, labels, scores = cohort(generator, 60, uneven=True)
        low, high = RankedScores(scores - (labels - 0.5), units).auroc(labels == 1)[1]
        covered.append(low <= stats.norm.cdf(1 / np.sqrt(2)) <= high)  # the classes are one standard deviation apart
    assert 0.92 <= np.mean(covered) <= 0.99
