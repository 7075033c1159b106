import hashlib

import pytest

from tests.trees import waterbirds_tree
from unskew.datasets import waterbirds
from unskew.errors import UnskewError

GROUPS = [("landbird", "land"), ("landbird", "water"), ("waterbird", "land"), ("waterbird", "water")]


def test_group_sizes_are_table_4_of_bridging(public_data, opened, group_sizes):
    dataset = opened("waterbirds", public_data("waterbirds"))
    published = {"train": (3498, 184, 56, 1057), "validation": (467, 466, 133, 133), "test": (2255, 2255, 642, 642)}
    for split, sizes in published.items():
        assert group_sizes(dataset, split) == dict(zip(GROUPS, sizes, strict=True))
    table = (dataset.root / "metadata.csv").read_bytes()
    assert waterbirds.REMOTE.checksum == f"sha256:{hashlib.sha256(table).hexdigest()}"


@pytest.mark.parametrize("folder", ["waterbirds/waterbird_complete95_forest2water2", "waterbirds_v1.0"])
def test_the_published_folders_are_found(folder, tmp_path, opened, group_sizes):
    dataset = opened("waterbirds", waterbirds_tree(tmp_path, folder=folder))
    assert group_sizes(dataset, "train") == dict(zip(GROUPS, (16, 4, 3, 12), strict=True))
    assert (list(dataset.attributes), dataset.positive) == (["background"], "waterbird")
    assert dataset.root == tmp_path / folder
    assert dataset.images.shape(0) == (40, 32)


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "cannot be read"), ("path,y\n", "no column img_filename"), ("img_filename,y,split,place\na,2,0,0", '"2"')],
)
def test_another_table_of_that_name_is_named(content, message, tmp_path, opened):
    (tmp_path / "metadata.csv").write_text(content)
    with pytest.raises(UnskewError, match=rf"metadata\.csv .*{message}"):
        opened("waterbirds", tmp_path)
