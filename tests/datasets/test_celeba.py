import pytest

from tests.trees import celeba_tree
from unskew.data.settings import DataSettings
from unskew.datasets import celeba
from unskew.errors import UnskewError

GROUPS = [("not blond", "female"), ("not blond", "male"), ("blond", "female"), ("blond", "male")]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return celeba_tree(tmp_path_factory.mktemp("root"))


@pytest.mark.parametrize("layout", ["official", "kaggle"])
@pytest.mark.parametrize("folder", [".", "celeba"])
def test_both_layouts_are_read(layout, folder, tmp_path, opened, group_sizes):
    dataset = opened("celeba", celeba_tree(tmp_path, layout=layout) / folder)
    assert group_sizes(dataset, "train") == dict(zip(GROUPS, (50, 20, 12, 3), strict=True))
    assert group_sizes(dataset, "test") == dict.fromkeys(GROUPS, 4)
    assert (list(dataset.attributes), dataset.positive, dataset.rows["path"][0]) == (["Male"], "blond", "000001.jpg")
    assert dataset.images.shape(0) == (40, 32)


def test_the_official_downloads_own_folders_are_read(tmp_path, opened):
    folder = celeba_tree(tmp_path) / "celeba"
    for part, name in {
        "Anno": "list_attr_celeba.txt",
        "Eval": "list_eval_partition.txt",
        "Img": "img_align_celeba",
    }.items():
        (folder / part).mkdir()
        (folder / name).rename(folder / part / name)
    assert opened("celeba", tmp_path).images.shape(0) == (40, 32)


def test_any_column_may_be_the_label_or_an_attribute(root, opened):
    dataset = opened("celeba", root, label="smiling", attributes=["Wearing_Hat", "Male"])
    assert dataset.rows["label"][:3].tolist() == ["smiling", "not smiling", "smiling"]
    assert dataset.attributes.iloc[2].to_dict() == {"Wearing_Hat": "wearing hat", "Male": "female"}
    assert dataset.positive == "smiling"


@pytest.mark.parametrize(("label", "message"), [("Blonde_Hair", "Did you mean Blond_Hair"), ("Male", "cannot be both")])
def test_a_column_that_cannot_be_the_label_is_named(label, message, root, opened):
    with pytest.raises(UnskewError, match=message):
        opened("celeba", root, label=label)


def test_the_cut_gives_table_5_of_bridging(tmp_path, group_sizes):
    whole = ((71629, 66874, 22880, 1387), (8535, 8276, 2874, 182), (9767, 7535, 2480, 180))
    dataset = celeba.load_cut(DataSettings(data="celeba-cut", root=celeba_tree(tmp_path, whole, images=False)))
    for split, sizes in zip(("train", "validation", "test"), [(4297, *whole[0][1:]), *whole[1:]], strict=True):
        assert group_sizes(dataset, split) == dict(zip(GROUPS, sizes, strict=True))


def test_the_cut_follows_the_data_seed(root, opened):
    first, again, other = (opened("celeba-cut", root, data_seed=seed).rows for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)


def test_an_incomplete_copy_fails_with_what_is_missing_and_the_steps(tmp_path, opened):
    (celeba_tree(tmp_path, images=False) / "celeba/list_eval_partition.txt").unlink()
    with pytest.raises(UnskewError, match=r"(?s): list_eval_partition\.txt not found.*1\. Read the agreement"):
        opened("celeba", tmp_path)


def test_a_cut_off_partition_is_named(tmp_path, opened):
    (celeba_tree(tmp_path, images=False) / "celeba/list_eval_partition.txt").write_text("000001.jpg 0\n")
    with pytest.raises(UnskewError, match=r"no split for 000002\.jpg"):
        opened("celeba", tmp_path)
