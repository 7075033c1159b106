import numpy as np
import pytest

from tests.trees import mnist_tree
from unskew.datasets.mnist import TEN_COLORS
from unskew.errors import UnskewError

SPLITS = ("train", "validation", "test")


def test_colored_mnist_is_near_table_3_of_bridging(public_data, opened, group_sizes):
    dataset = opened("colored-mnist", public_data("mnist"))
    assert [len(dataset.where(split)) for split in SPLITS] == [48_000, 12_000, 10_000]
    groups = [("0-4", "green"), ("0-4", "red"), ("5-9", "green"), ("5-9", "red")]
    published = [(2454, 21758, 21365, 2423), (5324, 621, 604, 5451), (4545, 523, 465, 4467)]
    for split, sizes in zip(SPLITS, published, strict=True):
        assert group_sizes(dataset, split) == pytest.approx(dict(zip(groups, sizes, strict=True)), rel=0.05, abs=60)


def test_ten_color_mnist_is_correlated_except_in_test(public_data, opened, group_sizes):
    dataset = opened("ten-color-mnist", public_data("mnist"))
    own = {(str(digit), color) for digit, color in enumerate(TEN_COLORS)}
    for split, rows, aligned in (("train", 48_000, 45_600), ("validation", 12_000, 11_400)):
        sizes = group_sizes(dataset, split)
        assert (sum(sizes.values()), sum(sizes[group] for group in own)) == (rows, aligned)
    test = group_sizes(dataset, "test")
    assert (len(test), sum(test.values())) == (100, 10_000)
    assert {size for (digit, _), size in test.items() if digit == "0"} == {98}


def test_aligned_sets_the_training_colours_alone(tmp_path, opened, group_sizes):
    usual, pure = opened("colored-mnist", mnist_tree(tmp_path)), opened("colored-mnist", tmp_path, aligned=1)
    assert group_sizes(pure, "train") == {("0-4", "red"): 120, ("5-9", "green"): 120}
    assert all(group_sizes(pure, split) == group_sizes(usual, split) for split in SPLITS[1:])
    assert (usual.rows["path"][123], usual.root, usual.positive) == (
        "colored-mnist/aligned-0.9/seed-0/00123",
        None,
        "5-9",
    )


@pytest.mark.parametrize("name", ["colored-mnist", "ten-color-mnist"])
def test_every_digit_has_the_colour_that_its_row_names(name, tmp_path, opened):
    dataset = opened(name, mnist_tree(tmp_path), aligned=0.5)
    for row, color in enumerate(dataset.attributes["color"]):
        assert tuple(dataset.images.read(row, 28)[4 + 2 * (row % 10), 10]) == TEN_COLORS[color]


def test_the_ten_colours_lie_far_apart():
    colors = np.array(list(TEN_COLORS.values()))
    assert np.abs(colors[:, None] - colors).max(axis=-1)[~np.eye(10, dtype=bool)].min() >= 127


def test_torchvisions_folder_and_unzipped_files_give_the_same_images(tmp_path, opened):
    usual = opened("colored-mnist", mnist_tree(tmp_path / "a"))
    other = opened("colored-mnist", mnist_tree(tmp_path / "b", folder="MNIST/raw", zipped=False))
    assert np.array_equal(usual.images.read(399, 28), other.images.read(399, 28))


def test_the_fingerprint_follows_the_draw_and_the_files_but_not_their_place(tmp_path, opened):
    def fingerprint(root, **flags):
        return opened("colored-mnist", root, **flags).images.fingerprint()

    root = mnist_tree(tmp_path / "a")
    known = {fingerprint(root), fingerprint(root, aligned=0.8), fingerprint(root, data_seed=1)}
    moved = root.rename(tmp_path / "b")
    assert fingerprint(moved) in known
    (moved / "mnist/train-images-idx3-ubyte.gz").write_bytes(b"changed")
    assert len(known | {fingerprint(moved)}) == 4


def test_images_are_read_only_when_needed_and_a_cut_file_is_named(tmp_path, opened):
    path = mnist_tree(tmp_path) / "mnist/train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:1000])
    dataset = opened("colored-mnist", tmp_path)
    with pytest.raises(UnskewError, match=r"train-images-idx3-ubyte\.gz cannot be read"):
        dataset.images.read(0, 28)
