import os
import pickle
import struct

import numpy as np
import pytest
from PIL import Image

from tests.trees import cifar10_images, cifar10_tree
from unskew.datasets import cifar10, corrupted_cifar10, frost
from unskew.errors import UnskewError

PAIRS = {
    "airplane": "brightness",
    "automobile": "contrast",
    "bird": "gaussian noise",
    "cat": "frost",
    "deer": "elastic",
    "dog": "gaussian blur",
    "frog": "defocus",
    "horse": "impulse",
    "ship": "saturate",
    "truck": "pixelate",
}


def all_pixels(dataset, split=None):
    return np.stack([dataset.images.read(row, 32) for row in (dataset.where(split) if split else range(len(dataset)))])


@pytest.mark.parametrize(("aligned", "conflicting"), [(None, 2250), (0.98, 900), (0.99, 450), (0.995, 225)])
def test_the_papers_four_correlations(aligned, conflicting, public_data, empty_cache, opened, group_sizes):
    public_data("frost")
    dataset = opened("corrupted-cifar10", public_data("cifar10"), aligned=aligned)
    for split, rows, expected in (("train", 45_000, conflicting), ("validation", 5_000, conflicting // 9)):
        sizes = group_sizes(dataset, split)
        assert (sum(sizes.values()), rows - sum(sizes[pair] for pair in PAIRS.items())) == (rows, expected)
    assert list(group_sizes(dataset, "test").values()) == [100] * 100
    assert not list(empty_cache.rglob("*.npy"))


@pytest.mark.parametrize("layout", ["parquet", "batches"])
def test_both_layouts_give_the_images_that_were_stored(layout, tmp_path):
    cifar = cifar10.open_cifar10(cifar10_tree(tmp_path, 50, 20, layout))
    (train, train_classes), (test, test_classes) = cifar10_images(50), cifar10_images(20)
    assert (cifar.classes.tolist(), cifar.train_rows) == ([*train_classes, *test_classes], 50)
    assert np.array_equal(cifar10.read_pixels(cifar), np.concatenate([train, test]))


def test_a_batch_as_python_2_wrote_it_is_read(tmp_path):
    planes = bytes(np.repeat([200, 130, 7], 1024).astype(np.uint8))
    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R(K\x01K\x01M\x00\x0c\x86"
    array += dtype + b"\x89T" + struct.pack("<I", 3072) + planes + b"tb"
    folder = cifar10_tree(tmp_path, 50, 20, "batches") / "cifar10" / cifar10.BATCHES
    (folder / "test_batch").write_bytes(b"\x80\x02}(U\x04data" + array + b"U\x06labels](K\x03eu.")
    cifar = cifar10.open_cifar10(tmp_path)
    assert cifar.classes[50:].tolist() == [3]
    assert (cifar10.read_pixels(cifar)[50] == (200, 130, 7)).all()


def test_a_batch_cannot_run_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    folder = cifar10_tree(tmp_path, 50, 20, "batches") / "cifar10" / cifar10.BATCHES
    (folder / "data_batch_2").write_bytes(pickle.dumps({b"labels": MakesAFolder()}))
    with pytest.raises(UnskewError, match=r"data_batch_2 cannot be read .*mkdir"):
        cifar10.open_cifar10(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("layout", ["parquet", "batches"])
def test_a_cut_off_file_is_named(layout, tmp_path):
    [path] = cifar10_tree(tmp_path, 50, 20, layout).glob("cifar10/*/test*")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UnskewError, match=f"{path.name} cannot be read"):
        cifar10.open_cifar10(tmp_path)


def test_a_row_has_the_corruption_that_it_names(tmp_path, opened):
    dataset = opened("corrupted-cifar10", cifar10_tree(tmp_path), aligned=0.5)
    pixels = all_pixels(dataset)
    flat = np.ptp(pixels, axis=(1, 2)).max(axis=1) <= 0.15 * 255
    assert flat.tolist() == (dataset.attributes["corruption"] == "contrast").tolist()
    assert (pixels != np.concatenate([cifar10_images(200)[0], cifar10_images(100)[0]])).any(axis=(1, 2, 3)).all()


def test_images_are_built_once_and_the_same_every_time(tmp_path, empty_cache, monkeypatch, opened):
    first = all_pixels(opened("corrupted-cifar10", cifar10_tree(tmp_path)))
    with monkeypatch.context() as patch:
        patch.delattr(corrupted_cifar10, "read_pixels")
        assert np.array_equal(all_pixels(opened("corrupted-cifar10", tmp_path)), first)
    other_layout = cifar10_tree(tmp_path / "other", layout="batches")
    assert np.array_equal(all_pixels(opened("corrupted-cifar10", other_layout)), first)
    assert len(list(empty_cache.rglob("*.npy"))) == 2


def test_the_test_images_are_the_same_at_every_correlation(tmp_path, opened):
    cifar10_tree(tmp_path)
    weak, strong = (opened("corrupted-cifar10", tmp_path, aligned=aligned) for aligned in (0.5, 0.99))
    assert np.array_equal(all_pixels(weak, "test"), all_pixels(strong, "test"))


def test_a_photograph_is_shrunk_to_a_fifth_and_loses_its_alpha(tmp_path):
    Image.new("RGBA", (200, 160), (255, 51, 0, 10)).save(tmp_path / "frost.png")
    photograph = frost.read_photograph(tmp_path / "frost.png", 32)
    assert photograph.shape == (32, 40, 3)
    assert photograph[0, 0] == pytest.approx([1, 0.2, 0])
    with pytest.raises(UnskewError, match="too small"):
        frost.read_photograph(tmp_path / "frost.png", 33)


def test_truncated_images_in_the_cache_are_built_again(tmp_path, empty_cache, opened):
    first = opened("corrupted-cifar10", cifar10_tree(tmp_path)).images.load().copy()
    (built,) = empty_cache.rglob("*.npy")
    built.write_bytes(built.read_bytes()[:1000])
    assert np.array_equal(opened("corrupted-cifar10", tmp_path).images.load(), first)
