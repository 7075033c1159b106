import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.data.builders import noise, opened, picture, pictures, scans
from unskew.data import splitting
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


@pytest.mark.parametrize("seed", range(4))
def test_train_is_the_largest_split_when_units_are_unequal(tmp_path, seed):
    patients = np.repeat(list("abcde"), [40, 30, 10, 10, 10])
    table = scans(tmp_path, label=["x", "y"] * 50, patient=patients)
    assert sizes(opened(table, unit="patient", data_seed=seed)) == {"train": 70, "validation": 20, "test": 10}


def twins(folder, spelling, **columns):
    """Return a table in which rows 2k and 2k+1 show one image, the second under `spelling`."""
    paths = []
    for pair in range(20):
        first = picture(folder / f"{pair}.jpg", noise(pair, (128, 128, 3)))
        with Image.open(first) as image:
            image.save(folder / f"{pair}.bmp")
        paths += [first.name, spelling.format(pair=pair, folder=folder)]
    return scans(folder, (20, 0, 20, 0), path=paths, patient=range(40), **columns)


@pytest.mark.parametrize(
    ("spelling", "flags", "columns"),
    [
        ("{pair}.jpg", {"unit": "patient"}, {}),
        ("./{pair}.jpg", {}, {}),
        ("{folder}/{pair}.jpg", {"labelled": False}, {}),
        ("{pair}.bmp", {"unit": "patient"}, {}),
        ("{pair}.bmp", {}, {"split": ["test"] * 2 + ["train"] * 38}),
        ("{pair}.bmp", {}, {"split": ["val"] * 2 + ["train"] * 38}),
        ("{pair}.bmp", {}, {"split": ["train", "", "val", "", "test", "", "train", ""] * 5}),
    ],
)
def test_rows_that_show_one_image_stay_in_one_split(tmp_path, spelling, flags, columns):
    splits = opened(twins(tmp_path, spelling, **columns), **flags).rows["split"].tolist()
    assert splits[::2] == splits[1::2]
    assert set(splits) == {"train", "validation", "test"}


def test_images_are_decoded_once_for_splitting(tmp_path, monkeypatch):
    pictures(tmp_path, [f"{row:04d}.png" for row in range(98)])  # the last two files are missing
    read, original = [], Image.open
    monkeypatch.setattr(Image, "open", lambda *args, **kwargs: read.append(1) or original(*args, **kwargs))
    opened(scans(tmp_path))
    assert len(set(opened(scans(tmp_path), data_seed=1).clusters())) == 100
    assert len(read) == 98


@pytest.mark.parametrize("seed", range(12))
def test_any_units_and_shared_images_give_whole_ordered_splits_in_any_row_order(tmp_path, seed):
    generator = np.random.default_rng(seed)
    unit_sizes = np.ceil(generator.pareto(1.0, generator.integers(9, 16)) * 3).clip(2, 40).astype(int)
    patients = np.repeat(np.arange(len(unit_sizes)), unit_sizes)
    images = np.arange(len(patients))
    images[generator.choice(len(images), 3, replace=False)] = generator.choice(len(images), 3)
    for row, image in enumerate(images):
        picture(tmp_path / f"{row:04d}.png", noise(image))
    table = scans(tmp_path, (len(images), 0, 0, 0), label=np.arange(len(images)) % 2, patient=patients)
    dataset = opened(table, unit="patient", data_seed=seed)
    for together in (patients, images):
        assert dataset.rows.groupby(together)["split"].nunique().max() == 1
    assert sizes(dataset)["train"] == max(sizes(dataset).values())
    pd.read_csv(table, dtype=str).sample(frac=1, random_state=seed).to_csv(table, index=False)
    assert split_by_path(opened(table, unit="patient", data_seed=seed)) == split_by_path(dataset)


@pytest.mark.parametrize("shares", [[0.8, 0.2], [0.6, 0.2, 0.2], [1] * 5])
def test_assign_splits_divides_each_group_in_any_shares(shares):
    generator = np.random.default_rng(0)
    clusters, groups = generator.zipf(1.3, 2000) % 400 * 7, generator.integers(0, 4, 2000)
    clusters = np.where(clusters < 30, generator.integers(0, 400, 2000) * 7, clusters)
    splits = splitting.assign_splits(clusters, groups, shares, seed=0)
    assert pd.Series(splits).groupby(clusters).nunique().max() == 1
    found = pd.crosstab(groups, splits, normalize="index").to_numpy()
    assert found == pytest.approx(np.tile(np.divide(shares, sum(shares)), (4, 1)), abs=0.08)


def test_equal_folds_share_out_groups_that_are_smaller_than_the_number_of_folds():
    folds = splitting.assign_splits(np.arange(40), np.arange(40) // 2, [1] * 5, seed=0)
    assert np.bincount(folds).tolist() == [8] * 5
