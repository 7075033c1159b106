import shutil

import numpy as np
import pandas as pd
import pytest

from tests.trees import cifar10_tree, mnist_tree, waterbirds_tree
from unskew import feedback
from unskew.data.settings import DataSettings
from unskew.datasets import published
from unskew.datasets.catalog import BENCHMARKS
from unskew.errors import UnskewError
from unskew.io.saving import splits_frame


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return waterbirds_tree(cifar10_tree(mnist_tree(tmp_path_factory.mktemp("root"))))


@pytest.fixture
def own_folder(root, tmp_path, monkeypatch):
    """A user's folder of two classes, which happens to have a benchmark's name."""
    monkeypatch.chdir(tmp_path)
    source = next((root / "waterbirds").iterdir())
    return shutil.copytree(source, tmp_path / "colored-mnist", ignore=shutil.ignore_patterns("*.csv"))


def write_splits(dataset, path):
    splits_frame(dataset).to_csv(path, index=False)
    return path


def test_default_models_and_views():
    defaults = {name: (row.model, row.views, row.aligned) for name, row in BENCHMARKS.items()}
    assert defaults == {
        "colored-mnist": ("mlp", "digits", 0.9),
        "ten-color-mnist": ("small-cnn", "digits", 0.95),
        "corrupted-cifar10": ("small-cnn", None, 0.95),
        "waterbirds": (None, None, None),
        "celeba": (None, "celeba", None),
        "celeba-cut": (None, "celeba", None),
        "mimic-cxr": (None, "mimic-cxr", None),
    }


def test_a_name_is_the_benchmark_unless_written_as_a_path(own_folder, root, opened):
    assert opened("colored-mnist", root).classes == ["0-4", "5-9"]
    for path in ("./colored-mnist", "colored-mnist/", own_folder):
        assert opened(path).classes == ["002.Laysan_Albatross", "010.Red_winged_Blackbird"]


def test_a_mistyped_name_gets_the_nearest_and_the_list(opened):
    with pytest.raises(UnskewError, match=r"Did you mean waterbirds\? The benchmarks are: colored-mnist, .*mimic-cxr"):
        opened("Waterbird")


@pytest.mark.parametrize("path", ["scans.csv", "./waterbirds", "some/folder"])
def test_a_missing_path_is_not_taken_for_a_benchmark(path, tmp_path, monkeypatch, opened):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UnskewError, match=f"no table or folder {path}"):
        opened(path)


@pytest.mark.parametrize(
    ("name", "flags", "flag"),
    [
        ("waterbirds", {"aligned": 0.9}, "--aligned"),
        ("colored-mnist", {"label": "digit"}, "--label"),
        ("colored-mnist", {"attributes": "digit"}, "--attribute"),
        ("waterbirds", {"where": "y=1", "map": "y:1=0"}, "--where, --map"),
        ("celeba", {"unit": "person"}, "--unit"),
        ("celeba-cut", {"label": "Smiling"}, "--label"),
        ("mimic-cxr", {"split": "fold"}, "--split"),
        ("corrupted-cifar10", {"image": "img"}, "--image"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused_before_anything_is_fetched(name, flags, flag, tmp_path, opened):
    with pytest.raises(UnskewError, match=f"^{flag} cannot be used with .*{name}"):
        opened(name, tmp_path, **flags)


def test_aligned_is_refused_on_a_users_data(own_folder, opened):
    (own_folder / "scans.csv").write_text("path,label\n")
    for data in (own_folder, own_folder / "scans.csv"):
        with pytest.raises(UnskewError, match="--aligned cannot be used"):
            opened(data, aligned=0.9)


def test_the_positive_class_can_be_set_where_there_are_two(root, opened):
    assert opened("waterbirds", root, positive="landbird").positive == "landbird"
    with pytest.raises(UnskewError, match='It has: "landbird", "waterbird"'):
        opened("waterbirds", root, positive="1")
    with pytest.raises(UnskewError, match="two classes"):
        opened("ten-color-mnist", root, positive="1")


def test_the_root_is_the_flag_then_the_variable_then_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(published, "user_data_path", lambda name: tmp_path / name)
    monkeypatch.setenv("UNSKEW_DATA", str(tmp_path / "variable"))
    assert published.benchmark_root(DataSettings(data="celeba", root=tmp_path / "flag")).name == "flag"
    assert published.benchmark_root(DataSettings(data="celeba")).name == "variable"
    monkeypatch.delenv("UNSKEW_DATA")
    assert published.benchmark_root(DataSettings(data="celeba")).name == "unskew"


@pytest.mark.parametrize(
    ("name", "folder"),
    [
        ("colored-mnist", "mnist"),
        ("corrupted-cifar10", "cifar10"),
        ("corrupted-cifar10", "cifar10/plain_text"),
        ("waterbirds", "waterbirds"),
        ("waterbirds", "waterbirds/waterbird_complete95_forest2water2"),
    ],
)
def test_the_root_may_be_the_data_sets_own_folder_and_is_never_written(name, folder, root, opened):
    before = sorted(root.rglob("*"))
    usual, direct = opened(name, root), opened(name, root / folder)
    assert direct.rows.equals(usual.rows)
    assert np.array_equal(direct.images.read(3, 16), usual.images.read(3, 16))
    assert sorted(root.rglob("*")) == before


def test_limit_takes_training_rows_and_keeps_their_images(root, opened):
    whole, limited = opened("ten-color-mnist", root), opened("ten-color-mnist", root, limit=100)
    assert [len(limited.where(split)) for split in ("train", "test")] == [100, 100]
    row = int(limited.rows["path"][50].rpartition("/")[2])
    assert np.array_equal(limited.images.read(50, 28), whole.images.read(row, 28))


@pytest.mark.parametrize(
    ("name", "aligned"), [("colored-mnist", 1), ("ten-color-mnist", 0.00001), ("corrupted-cifar10", 0.995)]
)
def test_a_runs_splits_are_valid_data(name, aligned, root, tmp_path, opened):
    first = opened(name, root, aligned=aligned, data_seed=3, limit=100)
    again = opened(write_splits(first, tmp_path / "splits.csv"), root, attributes=list(first.attributes))
    assert again.root is None
    pd.testing.assert_frame_equal(again.rows, first.rows, check_dtype=False)  # pandas 2 has two types for text
    pd.testing.assert_frame_equal(again.attributes, first.attributes, check_dtype=False)
    assert again.images.fingerprint() == first.images.fingerprint()
    assert np.array_equal(again.images.read(77, 28), first.images.read(77, 28))


@pytest.mark.parametrize(
    ("path", "message"), [("seed-1/00000", "mixes the images of"), ("seed-0/99999", "image 99999 .* only 400")]
)
def test_made_paths_that_cannot_be_made_are_named(path, message, root, tmp_path, opened):
    splits = write_splits(opened("colored-mnist", root), tmp_path / "splits.csv")
    splits.write_text(splits.read_text().replace("seed-0/00000", path))
    with pytest.raises(UnskewError, match=message):
        opened(splits, root)


def test_splits_from_a_copy_in_another_order_are_warned_of(root, tmp_path, opened):
    dataset = opened("corrupted-cifar10", root)
    dataset.rows["label"] = np.roll(dataset.rows["label"], 1)
    with feedback.collect_warnings() as warnings:
        opened(write_splits(dataset, tmp_path / "splits.csv"), root)
    assert any("another order" in warning for warning in warnings)


def test_a_benchmark_and_its_saved_table_take_measured_attributes(root, tmp_path, opened):
    both = opened("colored-mnist", root, attributes=["color", "image.color"])
    assert len(both.attributes.drop_duplicates()) == 2 == both.attributes["image.color"].nunique()
    saved = write_splits(opened("colored-mnist", root, attributes="color"), tmp_path / "splits.csv")
    assert opened(saved, root, attributes=["color", "image.color"]).attributes.equals(both.attributes)
    birds = opened("waterbirds", root, attributes="image.aspect_ratio")
    assert birds.attributes.to_dict("list") == {"image.aspect_ratio": ["0.8"] * len(birds)}
    assert list(birds.others) == ["background"]
