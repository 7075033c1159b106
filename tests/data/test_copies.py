"""Copies stay in one split or fold, and are left out of the user's own validation and test rows."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew
from tests.data.builders import noise, picture

ONE_FIT = {"epochs": 1, "learning_rate": 0.01, "weight_decay": 0.0}
SMALL = ONE_FIT | {"model": "mlp", "image_size": 4}
SCENE = np.arange(160) // 4  # each of 40 scenes is saved in four ways
LABELS = np.array(["a", "b"])[SCENE % 2]


def scene(seed):
    return Image.fromarray(noise(seed)).resize((48, 48), Image.Resampling.BICUBIC)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("copies"), []
    for seed in range(40):
        for size, quality in ((48, 95), (40, 75), (160, 60), (36, 85)):
            paths.append(str(folder / f"{seed}-{size}.jpg"))
            scene(seed).resize((size, size)).save(paths[-1], quality=quality)
    return np.array(paths)


def saved_rows(run):
    return pd.read_csv(run.folder / "splits.csv")


def are_together(parts, sets):
    return pd.Series(np.asarray(parts)).groupby(sets).nunique().max() == 1


def split_sizes(table, **options):
    return [split.n for split in unskew.inspect(table, **options).splits.values()]


def test_resized_copies_stay_in_one_split_or_fold_and_scan_agrees(paths, tmp_path):
    table = pd.DataFrame({"path": paths, "label": LABELS})
    scan = unskew.scan(table, model="mlp", image_size=4, out=tmp_path / "scan")
    splits = saved_rows(scan)["split"]
    assert are_together(splits, SCENE) and scan.duplicates == []
    assert splits.value_counts().to_dict() == {"train": 96, "validation": 32, "test": 32}
    assert are_together(saved_rows(unskew.train(table, folds=2, out=tmp_path / "folds", **SMALL))["fold"], SCENE)


def test_copies_in_a_fold_column_move_to_one_fold(tmp_path):
    features = np.random.default_rng(0).normal(size=(40, 8))[SCENE]
    table = pd.DataFrame({"label": LABELS, "fold": np.arange(160) % 2})
    run = unskew.train(table, features=features, folds=2, out=tmp_path, **ONE_FIT)
    assert are_together(saved_rows(run)["fold"], SCENE) and "80 rows change fold" in " ".join(run.warnings)


@pytest.mark.parametrize("kind", ["paths", "repeated paths", "images", "normalised tensor", "features"])
def test_the_estimator_keeps_copies_in_one_fold(paths, kind):
    options = SMALL
    if kind == "features":
        inputs, options = np.random.default_rng(0).normal(size=(40, 3))[SCENE], ONE_FIT
    elif kind == "images":
        inputs = [Image.open(path).copy() for path in paths]
    elif kind == "normalised tensor":
        inputs = torch.tensor(np.stack([Image.open(path).resize((24, 24)) for path in paths])).permute(0, 3, 1, 2)
        inputs, options = (
            inputs / 64 - 2,
            ONE_FIT | {"model": torch.nn.Sequential(torch.nn.AvgPool2d(12), torch.nn.Flatten())},
        )
    else:
        inputs = list(paths if kind == "paths" else paths[4 * SCENE])
    folds = unskew.RobustClassifier("erm", folds=2, **options).fit(inputs, LABELS).folds_
    assert are_together(folds, SCENE) and np.bincount(folds).tolist() == [80, 80]


def test_the_estimator_validates_on_no_copy_of_a_training_row():
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(100, 128)), generator.integers(2, size=100)
    repeated = unskew.RobustClassifier("erm", weight_decay=0.001).fit(X.repeat(6, axis=0), y.repeat(6)).results_
    assert repeated.methods["erm"].validation.accuracy < 0.8  # the labels are random
    given = unskew.RobustClassifier("erm", **ONE_FIT).fit(X[:70], y[:70], validation=(X[60:], y[60:])).results_
    assert given.methods["erm"].validation.n == 70 + 30  # training and validation rows take turns
    assert "10 of the 40 validation rows are copies" in given.warnings[0]


def test_copies_in_the_users_own_splits_are_left_out_of_the_later_one_and_counted(paths, tmp_path):
    table = pd.DataFrame({"path": paths[::4], "label": LABELS[::4]})
    table["split"] = np.repeat(["train", "validation", "test"], [20, 10, 10])
    identical = str(shutil.copy(paths[0], tmp_path / "identical.jpg"))
    copies = [(identical, "test"), (paths[1], "test"), (paths[8], "test"), (paths[81], "test"), (paths[17], "val")]
    table = pd.concat([table, pd.DataFrame(copies, columns=["path", "split"]).assign(label="a")])
    run = unskew.train(table, out=tmp_path / "run", **SMALL)
    assert (run.validation.n, run.test.n) == (10, 10) and saved_rows(run)["path"].tolist() == list(paths[::4])
    for warnings in (run.warnings, unskew.inspect(table).warnings):
        assert "4 of the 14 test rows are copies" in " ".join(warnings)
        assert "1 of the 11 validation rows are copies" in " ".join(warnings)
    assert len(unskew.scan(table, model="mlp", image_size=4, out=tmp_path / "scan").duplicates) == 5


def test_feature_rows_of_train_are_left_out_of_test_and_a_test_split_of_copies_is_refused(tmp_path):
    features = np.random.default_rng(0).normal(size=(100, 8))
    table = pd.DataFrame({"label": np.arange(100) % 2, "split": np.repeat(["train", "val", "test"], [60, 20, 20])})
    features[94:] = features[:6]
    assert unskew.train(table, features=features, out=tmp_path / "run", **ONE_FIT).test.n == 14
    features[80:] = features[:20]
    with pytest.raises(unskew.UnskewError, match="Every test row of DataFrame is a copy"):
        unskew.train(table, features=features, out=tmp_path / "refused", **ONE_FIT)


@pytest.mark.parametrize(
    "draw",
    [
        lambda generator: generator.integers(2, size=(1000, 10)),
        lambda generator: generator.integers(18, 90, size=(1000, 2)),
        lambda generator: generator.normal(size=(1000, 1)).round(2),
        lambda generator: np.eye(50)[generator.integers(50, size=1000)],
        lambda generator: generator.normal(size=(1000, 16)) * (generator.random((1000, 1)) < 0.95),
    ],
    ids=["binary", "two ages", "rounded", "one-hot", "some rows of zeros"],
)
def test_feature_rows_that_are_equal_by_chance_are_not_copies(draw):
    table = pd.DataFrame({"label": np.arange(1000) % 2, "split": np.repeat(["train", "val", "test"], [600, 200, 200])})
    assert "cop" not in " ".join(unskew.inspect(table, features=draw(np.random.default_rng(0))).warnings)


@pytest.mark.parametrize("repeated", [np.zeros((8, 8), dtype=np.uint8), noise(1000)], ids=["blank", "placeholder"])
def test_an_image_that_every_patient_has_does_not_join_them(tmp_path, repeated):
    files = [picture(tmp_path / f"{row}.png", noise(row) if row % 2 else repeated) for row in range(100)]
    table = pd.DataFrame({"path": map(str, files), "label": np.arange(100) // 50, "patient": np.arange(100) // 2})
    assert split_sizes(table, unit="patient") == [60, 20, 20]


def test_images_that_all_look_alike_are_not_copies(tmp_path):
    base = np.asarray(scene(0)) // 2
    files = [picture(tmp_path / f"{row}.png", base + noise(row, base.shape) // 32) for row in range(100)]
    inspection = unskew.inspect(pd.DataFrame({"path": map(str, files), "label": np.arange(100) % 2}))
    assert [split.n for split in inspection.splits.values()] == [60, 20, 20] and inspection.warnings == []


def test_inspect_names_an_image_that_is_in_two_class_folders(tmp_path):
    for row in range(100):
        picture(tmp_path / ("cat", "dog")[row % 2] / f"{row}.png", noise(row))
    picture(tmp_path / "cat/again.png", noise(2))
    assert unskew.inspect(tmp_path).warnings == []
    picture(tmp_path / "dog/stray.png", noise(0))
    [warning] = unskew.inspect(tmp_path).warnings
    assert 'The same image has different labels, such as: cat/0.png is "cat" and dog/stray.png is "dog".' in warning


def test_inspect_names_the_finding_in_which_copies_differ_and_ignores_an_unknown_one():
    features = np.random.default_rng(0).normal(size=(100, 8))
    features[1], features[3] = features[0], features[2]
    table = pd.DataFrame({"edema": [0, 1, 1, -1, *[0, 1] * 48], "mass": np.arange(100) // 50})
    warnings = " ".join(unskew.inspect(table, features=features, label=["edema", "mass"]).warnings)
    assert 'The same feature row has different labels, such as: 0 is "not edema" and 1 is "edema".' in warnings
