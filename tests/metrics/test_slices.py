from dataclasses import replace

import numpy as np
import pytest

from unskew.metrics.slices import Axis, MeasurementSearch, Outcomes, assign, confirm, propose

ROWS = 1200


def world(seed, lure=0.0, noise=0.0, classes=2):
    """A model that reads the class, and leans on a shortcut by `lure`. `noise` of the labels are random."""
    generator = np.random.default_rng(seed)
    truth, shortcut = generator.integers(classes, size=(2, ROWS))
    features = generator.standard_normal((ROWS, 40)).astype(np.float32)
    features[np.arange(ROWS), truth] += 4 if lure else 10
    features[np.arange(ROWS), classes + shortcut] += 4
    logits = features[:, :classes] + np.float32(lure) * features[:, classes : 2 * classes]
    wrong = (truth + generator.integers(1, classes, ROWS)) % classes
    labels = np.where(generator.random(ROWS) < noise, wrong, truth)
    return Outcomes(features, labels, logits, np.arange(ROWS)), truth != shortcut


def measurement_search(rows, prior):
    return MeasurementSearch(rows, np.ones(len(rows.labels), dtype=bool), prior)


def search(rows):
    fitting = np.arange(len(rows.labels)) % 2 == 0
    own, has_measurements = rows.take(fitting), rows.measurements is not None
    regions = propose(own, measurement_search(own, np.ones(own.measurements.shape[1])) if has_measurements else None)
    return regions, np.array(confirm(regions, rows.take(~fitting))) <= 0.05


@pytest.mark.parametrize("classes", [2, 3])
def test_the_rows_that_go_against_a_shortcut_are_found_in_every_class(classes):
    rows, conflicting = world(0, lure=0.8, classes=classes)
    regions, confirmed = search(rows)
    slices = assign(regions, rows)
    assert {regions[place].label for place in np.flatnonzero(confirmed)} == set(range(classes))
    assert conflicting[np.isin(slices, np.flatnonzero(confirmed))].mean() > 0.95


@pytest.mark.parametrize(("noise", "classes"), [(0.05, 2), (0.2, 2), (0.1, 4)])
def test_random_label_noise_is_proposed_but_hardly_ever_confirmed(noise, classes):
    found = [search(world(seed, noise=noise, classes=classes)[0]) for seed in range(20)]
    assert all(regions for regions, _ in found)
    assert sum(confirmed.any() for _, confirmed in found) <= 3


def test_a_model_without_errors_has_no_slices():
    assert propose(world(0)[0]) == []


def test_many_rows_of_a_few_units_confirm_nothing():
    rows, conflicting = world(0, lure=0.8)
    regions = propose(rows)
    few = Outcomes(rows.features, rows.labels, rows.logits, rows.labels * 2 + conflicting)
    assert min(confirm(regions, rows)) < 0.001
    assert min(confirm(regions, few)) > 0.05


def test_a_mark_on_part_of_one_class_is_confirmed_though_the_other_class_has_errors_too():
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=ROWS)
    marked = (labels == 0) & (generator.random(ROWS) < 0.6)
    features = generator.standard_normal((ROWS, 10)).astype(np.float32)
    features[:, 0] += 10 * marked
    says_first = marked | (generator.random(ROWS) < 0.5)
    rows = Outcomes(features, labels, np.float32(np.stack([says_first, ~says_first], axis=1)), np.arange(ROWS))
    regions, confirmed = search(rows)
    found = np.isin(assign(regions, rows), np.flatnonzero(confirmed))
    assert found.sum() > 100 and (~marked & (labels == 0))[found].mean() > 0.95


def test_a_slice_reaches_to_the_edge_of_a_mark_so_that_two_hundred_rows_confirm_it():
    """The model's own boundary lies among the unmarked rows, and a cut there would look like wrong labels."""

    def is_found(seed):
        generator = np.random.default_rng(seed)
        labels = generator.integers(2, size=200)
        marked = (labels == 0) & (generator.random(200) < 0.7)
        lean = np.float32(5 * marked + generator.standard_normal(200) - 0.7)
        rows = Outcomes(np.stack([lean, -lean], axis=1), labels, np.stack([lean, -lean], axis=1), np.arange(200))
        regions, confirmed = search(rows)
        found = np.isin(assign(regions, rows), np.flatnonzero(confirmed)) & (labels == 0)
        return found.any() and (~marked)[found].mean() > 0.7

    assert sum(map(is_found, range(10))) >= 8


def test_a_model_that_has_only_a_shortcut_is_told_from_wrong_labels_by_its_training_rows():
    def rows(seed, aligned):
        generator = np.random.default_rng(seed)
        labels = generator.integers(2, size=200)
        marked = (labels == 1) == (generator.random(200) < aligned)
        features = np.float32(generator.standard_normal((200, 2)) + 8 * np.stack([~marked, marked], axis=1))
        return Outcomes(features, labels, features, np.arange(200))

    regions, fresh = propose(rows(0, aligned=0.5)), rows(1, aligned=0.5)
    assert min(confirm(regions, fresh, training=rows(2, aligned=0.95))) < 0.001
    assert min(confirm(regions, fresh, training=rows(2, aligned=0.5))) > 0.05
    assert min(confirm(regions, fresh)) > 0.05


def measured(rows, seed, *columns):
    """Add these measurements, after 60 that mean nothing."""
    unrelated = np.random.default_rng(seed + 1000).standard_normal((len(rows.labels), 60))
    return replace(rows, measurements=np.float32(np.column_stack([unrelated, *columns])))


def hidden_mark(seed, count=200):
    """70% of class 0 has a mark that the model follows and the features lack."""
    generator = np.random.default_rng(seed)
    labels = generator.integers(2, size=count)
    marked = (labels == 0) & (generator.random(count) < 0.7)
    lean = np.float32(4 * marked + generator.standard_normal(count) - 1)
    features = generator.standard_normal((count, 20)).astype(np.float32)
    return Outcomes(features, labels, np.stack([lean, -lean], axis=1), np.arange(count)), marked


def test_a_measurement_finds_a_mark_that_the_features_lack():
    rows, marked = hidden_mark(0)
    assert not search(rows)[1].any()
    rows = measured(rows, 0, marked)
    regions, confirmed = search(rows)
    [index] = np.flatnonzero(confirmed)
    assert (regions[index].direction, regions[index].threshold) == (Axis(60, -1), -0.5)
    assert ((assign(regions, rows) == index) == ~marked & (rows.labels == 0)).all()


def test_the_prior_decides_between_measurements_that_are_equally_good():
    rows, marked = hidden_mark(0)
    rows = measured(rows, 0, marked, marked)
    for column in (60, 61):
        prior = np.where(np.arange(62) == column, 100.0, 1)
        assert propose(rows, measurement_search(rows, prior))[0].direction.column == column


def test_measurements_that_show_the_true_class_do_not_confirm_label_noise():
    found = []
    for seed in range(20):
        rows = world(seed, noise=0.1)[0]
        found.append(search(measured(rows, seed, rows.features[:, 0], rows.predictions)))
    assert all(isinstance(regions[0].direction, Axis) for regions, _ in found)
    assert sum(confirmed.any() for _, confirmed in found) <= 2
