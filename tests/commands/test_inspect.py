import shutil

import pytest

import unskew
from tests.scenes import scans


@pytest.mark.parametrize(
    ("validation", "sizes"), [("as-given", [467, 466, 133, 133]), ("train-like", [467, 25, 7, 133])]
)
def test_waterbirds_has_table_4(public_data, monkeypatch, validation, sizes):
    monkeypatch.setattr("unskew.images.cache._fill", lambda batch, images, rows: [])  # the pixels are not in question
    found = unskew.inspect("waterbirds", root=public_data("waterbirds"), validation=validation)
    counts = [[group.n for group in split.groups] for split in found.splits.values()]
    assert counts == [[3498, 184, 56, 1057], sizes, [2255, 2255, 642, 642]]


def test_every_unreadable_file_a_leaked_image_and_an_unnamed_shortcut_are_told_at_once(tmp_path):
    table, images = scans(tmp_path), tmp_path / "images"
    (images / "1.png").unlink()
    (images / "2.png").write_bytes((images / "2.png").read_bytes()[:60])
    shutil.copy(images / "0.png", images / "395.png")
    found = unskew.inspect(table, unit="patient")
    assert ["1.png" in found.unreadable[0], "2.png" in found.unreadable[1], len(found.unreadable)] == [True, True, 2]
    assert found.identical_images == [["images/0.png", "images/395.png"]]
    assert [(one.flag, one.accuracy) for one in found.suggestions] == [
        ("--attribute hospital", pytest.approx(90 / 102))
    ]
