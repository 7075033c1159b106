import numpy as np
import pytest

from tests.data.builders import scans, unsplit
from unskew.data.associations import attribute_strengths, identical_images, suggested_attributes

SICK = np.arange(200) >= 100


def training(folder, flags=(), sizes=(80, 20, 20, 80), **columns):
    return unsplit(scans(folder, sizes, **{"split": "train"} | columns), **dict(flags))


def flags_of(dataset):
    return [suggestion.flag for suggestion in suggested_attributes(dataset)]


def test_the_strength_of_an_attribute_matches_a_count_by_hand(tmp_path):
    [strength] = attribute_strengths(training(tmp_path, {"attributes": ["hospital"]}, sizes=(50, 10, 10, 30)))
    assert (strength.n, strength.accuracy, strength.baseline) == (100, 0.8, 0.6)
    assert strength.balanced_accuracy == pytest.approx((50 / 60 + 30 / 40) / 2)
    phi = (50 * 30 - 10 * 10) / (60 * 40)
    assert strength.cramers_v == pytest.approx(np.sqrt((phi**2 - 1 / 99) / (1 - 1 / 99)))


def test_correlated_columns_are_suggested_strongest_first_and_numbers_in_bands(tmp_path):
    age = 20 + np.arange(200) % 30 + 25 * SICK
    dataset = training(tmp_path, age=age, sex=["F", "M"] * 100, serial=range(200))
    assert flags_of(dataset) == ["--attribute age:38,55", "--attribute hospital"]


def test_a_column_that_is_already_an_attribute_is_not_suggested(tmp_path):
    assert flags_of(training(tmp_path, {"attributes": ["hospital"]})) == []


def test_test_rows_suggest_nothing(tmp_path):
    split = np.where(np.arange(200) % 100 < 20, "train", "test")
    site = np.where(SICK & (split == "test"), "b", ["a", "a", "a", "b"] * 50)
    assert "--attribute site" not in flags_of(training(tmp_path, split=split, site=site))


def test_thirty_random_columns_give_no_suggestion(tmp_path):
    columns = {f"c{place}": np.random.default_rng(place).integers(0, 3, 200) for place in range(30)}
    assert flags_of(training(tmp_path, sizes=(50,) * 4, **columns)) == []


def test_ten_patients_with_twenty_scans_each_are_not_taken_for_200_cases(tmp_path):
    columns = {"sizes": (80, 20, 40, 60), "patient": np.arange(200) // 20}
    assert "--attribute hospital" in flags_of(training(tmp_path, {"unit": "none"}, **columns))
    assert flags_of(training(tmp_path, **columns)) == []


def test_a_hospital_that_determines_every_label_is_warned_of(tmp_path, said):
    assert flags_of(training(tmp_path, sizes=(100, 0, 0, 100))) == []
    assert said().startswith("hospital determines the label of every")


def test_the_labels_own_column_is_no_finding(tmp_path, said):
    flags = {"label": "grade", "positive": "c", "attributes": ["hospital"]}
    assert flags_of(training(tmp_path, flags, label="x", grade=list("abcd") * 50)) == []
    assert "determines" not in said()


def test_copies_are_reported_only_across_splits_and_unread_images_are_not_copies(tmp_path, said):
    splits = ["train", "test", "train", "train", "train", "test"]
    dataset = training(tmp_path, sizes=(6, 0, 0, 0), split=splits)
    copies = identical_images(dataset, np.array([b"a", b"a", b"b", b"b", b"", b""], dtype="S16"))
    assert copies == [["0000.png", "0001.png"]]
    assert said().startswith("An identical image is in train and in test: 0000.png = 0001.png")
    assert identical_images(dataset, np.zeros(6, dtype="S16")) == []
