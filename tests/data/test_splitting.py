import numpy as np
import pandas as pd
import pytest

from tests.data.builders import opened, scans
from unskew.errors import UnskewError


def sizes(dataset):
    return dataset.rows["split"].value_counts().to_dict()


def split_by_path(dataset):
    return dict(zip(dataset.rows["path"], dataset.rows["split"], strict=True))


def test_every_group_is_split_60_20_20(tmp_path):
    dataset = opened(scans(tmp_path, sizes=(50, 5, 10, 35)), attributes=["hospital"])
    counts = pd.crosstab(dataset.rows["split"], [dataset.rows["label"], dataset.attributes["hospital"]])
    assert counts.loc["train"].tolist() == [30, 3, 6, 21]
    assert counts.loc["validation"].tolist() == counts.loc["test"].tolist() == [10, 1, 2, 7]


def test_a_group_of_three_reaches_every_split_and_a_group_of_one_stays_in_train(tmp_path):
    splits = opened(scans(tmp_path, sizes=(3, 1, 20, 20)), attributes=["hospital"]).rows["split"]
    assert sorted(splits[:3]) == ["test", "train", "validation"]
    assert splits[3] == "train"


@pytest.mark.parametrize("seed", range(5))
def test_units_that_span_groups_stay_whole_and_groups_stay_near_their_shares(tmp_path, seed):
    patients = np.random.default_rng(seed).integers(0, 300, 1000)
    table = scans(tmp_path, sizes=(500, 40, 60, 400), patient=patients)
    dataset = opened(table, attributes=["hospital"], unit="patient", data_seed=seed)
    rows = dataset.rows
    assert rows.groupby(patients)["split"].nunique().max() == 1
    shares = pd.crosstab(rows["split"], [rows["label"], dataset.attributes["hospital"]], normalize="columns")
    assert shares.loc[["validation", "test"]].to_numpy() == pytest.approx(0.2, abs=0.06)


def test_an_image_listed_twice_stays_in_one_split(tmp_path):
    rows = opened(scans(tmp_path, path=[f"{row % 50}.png" for row in range(100)])).rows
    assert rows.groupby("path")["split"].nunique().max() == 1


def test_the_data_seed_decides_the_splits_and_the_order_of_rows_and_attributes_does_not(tmp_path):
    table = scans(tmp_path, sex=["F", "M"] * 50, patient=np.arange(100) % 70)
    flags = {"unit": "patient", "limit": 30}
    first = split_by_path(opened(table, attributes=["hospital", "sex"], **flags))
    pd.read_csv(table).sample(frac=1, random_state=0).to_csv(table, index=False)
    assert split_by_path(opened(table, attributes=["sex", "hospital"], **flags)) == first
    assert split_by_path(opened(table, attributes=["sex", "hospital"], data_seed=1, **flags)) != first


def test_a_missing_validation_split_is_cut_from_train_by_whole_units(tmp_path):
    stated = np.array(["train", "train", "test", "test"] * 50)
    dataset = opened(scans(tmp_path, (50,) * 4, split=stated, patient=np.arange(200) // 2), unit="patient")
    assert sizes(dataset) == {"train": 80, "validation": 20, "test": 100}
    assert ((dataset.rows["split"] == "test") == (stated == "test")).all()
    assert dataset.rows.groupby("unit")["split"].nunique().max() == 1


def test_rows_with_a_blank_split_never_join_the_users_test_rows(tmp_path, said):
    assert sizes(opened(scans(tmp_path, split=["test", ""] * 50))) == {"train": 40, "validation": 10, "test": 50}
    assert "blank in 50 of the rows" in said()


def test_a_row_with_a_blank_split_follows_its_unit(tmp_path):
    table = scans(tmp_path, split=["train", "val", "test", ""] * 25, patient=[1, 2, 3, 3] * 25)
    assert opened(table, unit="patient").rows["split"].tolist() == ["train", "validation", "test", "test"] * 25


def test_limit_samples_training_rows_alone_and_keeps_each_row_with_its_image(tmp_path):
    whole, limited = opened(scans(tmp_path)), opened(scans(tmp_path), limit=10)
    assert sizes(limited) == {"train": 10, "validation": 20, "test": 20}
    assert split_by_path(limited).items() <= split_by_path(whole).items()
    assert limited.images.paths.tolist() == [f"{tmp_path}/{path}" for path in limited.rows["path"]]
    assert len(opened(scans(tmp_path), limit=1000)) == 100


def test_limit_keeps_a_row_of_a_rare_class(tmp_path):
    assert opened(scans(tmp_path, sizes=(200, 0, 3, 0)), limit=2).classes == ["healthy", "sick"]


def test_a_limit_below_the_number_of_classes_is_refused(tmp_path):
    with pytest.raises(UnskewError, match="less than a row for each of 4 classes"):
        opened(scans(tmp_path, label=list("abcd") * 25), limit=3)
